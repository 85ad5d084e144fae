"""The page's calls for adding images, starting runs and following them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from cdad.config import Config, load_config, parse_assignments, split_words
from cdad.errors import CdadError
from cdad.forecast import forecast_before_run
from cdad.jobs.job import Job
from cdad.locations import DEMO_SOURCE, DEMO_TARGET
from cdad.nets.weights import ALIASES
from cdad.progress import STAGES
from cdad.ui.preview import preview
from cdad.ui.site import Place, Site
from cdad.ui.uploads import Batch

DEMO_NAME = "Demo: 3D emoji to line drawings"
_DEMO = {
    "source": {"name": "3D emoji", "path": str(DEMO_SOURCE)},
    "target": {"name": "line drawings", "path": str(DEMO_TARGET)},
}


class Settings(BaseModel):
    preset: Literal["default", "quick", "paper"] = "default"
    backbone: str | None = None
    clusters: int | None = None
    seed: int | None = None
    words: str | None = None
    extra: str | None = None


class JobCalls:
    def __init__(self, site: Site, owner: str) -> None:
        self._site = site
        self._owner = owner

    def hello(self) -> dict[str, Any]:
        site = self._site
        return {
            "public": site.public,
            "limits": site.config.limits.model_dump(),
            "stages": STAGES,
            "demoReady": site.finished_demo is not None,
        }

    def upload(
        self, name: str, batches: Annotated[list[Batch], Field(min_length=1)], zipped: bool
    ) -> str:
        return self._site.uploads.receive(self._owner, name, batches, zipped)

    def preview(self, place: Place, labelled: bool) -> dict[str, Any]:
        location = self._site.locate(self._owner, place)
        return preview(location, place.name, labelled, self._site.config.limits)

    def estimate(self, settings: Settings, source: int, target: int, digests: list[str]) -> float:
        probes = [digest for digest in digests[:100] if digest.isalnum()]
        return forecast_before_run(self._config(settings), source, target, probes)

    def start(self, source: Place, target: Place, settings: Settings) -> str:
        request = {"name": f"{_short(source)} → {_short(target)}"}
        return self._submit(
            request, self._config(settings).model_dump(), source=source, target=target
        )

    def start_apply(self, run: str, target: Place) -> str:
        parent = self._job(run)
        self._site.history(parent)
        request = {"name": f"{_short(target)}, sorted like {parent.request['name']}"[:120]}
        limits = {"limits": self._site.config.limits.model_dump()}
        return self._submit(request, limits, {"parent": parent.run_path}, target=target)

    def demo(self) -> str:
        site = self._site
        request = {"owner": self._owner, "name": DEMO_NAME, "config": site.config.model_dump()}
        if site.finished_demo is None:
            return site.queue.submit(request | _DEMO, {}).id
        for job in site.queue.jobs(self._owner):
            if job.request.get("demo"):
                return job.id
        return Job.create(site.queue.root, request | {"demo": True}, {"run": site.finished_demo}).id

    def runs(self) -> list[dict[str, Any]]:
        jobs = self._site.queue.jobs(self._owner)
        return [self._describe(job) | {"state": job.status()["state"]} for job in jobs]

    def status(self, run: str) -> dict[str, Any]:
        job = self._job(run)
        status = job.status()
        ahead = self._site.queue.ahead_of(job) if status["state"] == "queued" else 0
        return status | self._describe(job) | {"ahead": ahead}

    def cancel(self, run: str) -> None:
        self._site.queue.cancel(self._job(run))

    def retry(self, run: str) -> None:
        self._site.queue.retry(self._job(run))

    def name_run(self, run: str, name: str) -> None:
        if not name.strip():
            raise CdadError("A run needs a name.")
        self._job(run).rename(name.strip()[:120])

    def delete(self, run: str) -> None:
        job = self._job(run)
        self._site.queue.delete(job)
        self._site.forget_downloads(job)

    def _job(self, run: str) -> Job:
        return self._site.job(self._owner, run)

    def _describe(self, job: Job) -> dict[str, Any]:
        return {
            "id": job.id,
            "name": job.request["name"],
            "created": job.request["created"],
            "expires": self._site.queue.expiry(job),
        }

    def _submit(
        self,
        request: dict[str, Any],
        config: dict[str, Any],
        kept: dict[str, Path] | None = None,
        **places: Place,
    ) -> str:
        kept = dict(kept or {})
        for side, place in places.items():
            location = self._site.locate(self._owner, place)
            path = f"{side}/{location.name}" if place.upload else str(location)
            kept |= {path: location} if place.upload else {}
            request[side] = {"name": place.name, "path": path}
        return self._site.queue.submit(request | {"owner": self._owner, "config": config}, kept).id

    def _config(self, settings: Settings) -> Config:
        site = self._site
        offered = (*ALIASES, site.config.backbone, None, "")
        if site.public and (settings.backbone not in offered or settings.extra):
            raise CdadError("Only the listed backbones and presets can be used on this server.")
        config = site.config
        if settings.preset != "default":
            machine = config.model_dump(include={"limits", "device", "precision"})
            config = load_config(settings.preset, **machine)
        chosen = {
            "backbone": (settings.backbone or "").strip() or None,
            "clusters": settings.clusters or None,
            "seed": settings.seed,
            "words": split_words(settings.words or "") or None,
        }
        extra = parse_assignments(filter(str.strip, (settings.extra or "").splitlines()))
        return config.updated({k: v for k, v in chosen.items() if v is not None} | extra)


def _short(place: Place) -> str:
    return (Path(place.name.strip("\"' ")).name or place.name)[:50]
