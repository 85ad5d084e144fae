"""The page's calls for following, naming and deleting runs."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.launch import on_space
from cdad.common.progress import STAGES
from cdad.jobs.job import ACTIVE, OWNER, Job
from cdad.pipeline.forecast import forecast_before_run
from cdad.pipeline.retraining_settings import retraining_settings
from cdad.project.folder import REVISIONS, RunFolder
from cdad.project.history import History
from cdad.queries import training
from cdad.queries.overview import summary
from cdad.settings.config import read_layer
from cdad.ui.settings import Settings
from cdad.ui.site import Site


class JobCalls:
    def __init__(self, site: Site, owner: str) -> None:
        self._site = site
        self._owner = owner

    def hello(self) -> dict[str, Any]:
        site = self._site
        return {
            "public": site.public,
            "hasOwner": not on_space(),
            "limits": site.config.limits.model_dump(),
            "stages": STAGES,
            "demoReady": site.finished_demo is not None,
            "shown": site.shown and site.shown.id,
        }

    def runs(self) -> list[dict[str, Any]]:
        site = self._site
        shared = [job for job in site.queue.jobs(OWNER) if site.public and site.is_shown(job.id)]
        jobs = shared + site.queue.jobs(self._owner)
        return [self._describe(job, job.status()["state"]) for job in jobs if not job.retrains]

    def status(self, run: str) -> dict[str, Any]:
        job = self._site.job(self._owner, run)
        status = self._progress(job)
        if status["state"] == "done":
            history = self._site.history(job)
            folder, again = history.folder, self._site.queue.retrainings(job)
            status |= {
                "version": history.version(),
                "made": f"{folder.manifest['created']} {folder.stamp}",
                "training": {
                    "account": training.account(folder),
                    "curves": training.curves(folder),
                },
                "retraining": self._progress(again[0]) if again else None,
            }
        project = [other.id for other in self._site.queue.project(job, self._owner)]
        return status | self._describe(job, status["state"]) | {"project": project}

    def first_look(self, run: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError):  # The run has ended since it was announced.
            return atomic.read_json(self._site.job(self._owner, run).first_look)
        return None

    def cancel(self, run: str) -> None:
        self._site.queue.cancel(self._own(run))

    def enough(self, run: str) -> None:
        self._own(run).enough_flag.touch()

    def retraining_offer(self, run: str) -> dict[str, Any]:
        history = self._site.history(self._own(run))
        folder, seconds = history.folder, {}
        counts, probes = (
            (len(folder.source_labels), len(folder.paths)),
            folder.images["target_digests"],
        )
        thorough = retraining_settings(folder, self._retraining("thorough"))
        for preset in ("same", "thorough"):
            config = retraining_settings(folder, self._retraining(preset))
            if preset == "thorough" or config != thorough:
                seconds[preset] = forecast_before_run(config, *counts, probes[:100])
        return {"checked": int(history.current().checked.sum()), "seconds": seconds}

    def retrain(self, run: str, preset: Literal["same", "thorough"]) -> None:
        job, queue = self._own(run), self._site.queue
        self._site.history(job)
        for earlier in queue.retrainings(job):
            if earlier.status()["state"] in ACTIVE:
                return
            queue.delete(earlier)
        request = {"owner": self._owner, "name": job.request["name"], "retrains": job.id}
        queue.submit(request | {"config": self._retraining(preset)}, {})

    def retry(self, run: str) -> None:
        self._site.queue.retry(self._own(run))

    def name_run(self, run: str, name: str) -> None:
        if not name.strip():
            raise CdadError("Type a name for the run.")
        self._own(run).amend(name=name.strip()[:120])

    def delete(self, run: str) -> None:
        self._site.queue.delete(self._own(run))

    def _own(self, run: str) -> Job:
        return self._site.queue.get(self._owner, run)

    def _progress(self, job: Job) -> dict[str, Any]:
        status = job.status()
        ahead = self._site.queue.ahead_of(job) if status["state"] == "queued" else 0
        return status | {"id": job.id, "ahead": ahead, "stopping": job.enough_flag.exists()}

    def _retraining(self, preset: str) -> dict[str, Any]:
        machine = self._site.config.of_the_machine()
        return ({} if preset == "same" else read_layer(preset)) | machine

    def _describe(self, job: Job, state: str) -> dict[str, Any]:
        settings, result = [], None
        with suppress(CdadError, OSError):  # Opening a damaged run says what is wrong with it.
            settings = [] if job.is_batch else settings_of(job).in_words()
            if state == "done":
                result = _result(job.run_path, (job.run_path / REVISIONS).stat().st_mtime_ns)
        return {
            "id": job.id,
            "name": job.request["name"],
            "state": state,
            "created": job.request["created"],
            "expires": self._site.queue.expiry(job),
            "own": job.request["owner"] == self._owner,
            "folder": None if self._site.public else job.request.get("folder"),
            "batch": job.is_batch,
            "earlier": job.earlier,
            "trains": not job.is_batch and job.request.get("source", True) is not None,
            "settings": settings,
            "result": result,
        }


def settings_of(job: Job) -> Settings:
    if "settings" in job.request:
        return Settings.model_validate(job.request["settings"])
    config = job.request.get("config", {})
    return Settings.behind(
        config if "seed" in config else RunFolder(job.run_path).manifest["config"]
    )


@lru_cache(maxsize=1024)
def _result(path: Path, edited: int) -> str:
    sorting = History(RunFolder(path)).current()
    return f"{len(sorting.labels):,} image{'s' * (len(sorting.labels) != 1)}: {summary(sorting)}"
