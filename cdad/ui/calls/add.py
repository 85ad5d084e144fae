"""The page's calls for adding images and starting runs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from cdad.common.errors import CdadError, Unclear
from cdad.common.locations import DEMO_SOURCE, DEMO_TARGET
from cdad.intake.parts import BadPart, Part, blaming
from cdad.jobs.job import ACTIVE, PARENT, SIDES, Job
from cdad.pipeline.forecast import forecast_before_run
from cdad.settings.config import PRESETS, UNTRAINED, Config, Input
from cdad.ui.calls.jobs import settings_of
from cdad.ui.name_lists import read_name_list
from cdad.ui.preview import preview
from cdad.ui.refusal import Refusal
from cdad.ui.settings import Settings
from cdad.ui.site import Place, Site
from cdad.ui.uploads import Batch

DEMO_NAME = "Demo: 3D emoji to line drawings"
_DEMO = {
    "source": Place(name="3D emoji", demo="source"),
    "target": Place(name="line drawings", demo="target"),
}
Side = Literal["source", "target"]
Places = Annotated[list[Place], Field(min_length=1, max_length=2000)]


class AddCalls:
    def __init__(self, site: Site, owner: str) -> None:
        self._site = site
        self._owner = owner

    def upload(
        self, name: str, batches: Annotated[list[Batch], Field(min_length=1)], zipped: bool
    ) -> str:
        return self._site.uploads.receive(self._owner, name, batches, zipped)

    def hold(self, uploads: list[str]) -> list[str]:
        """Keep what a page still shows from expiring. Returns the uploads that are gone."""
        return [token for token in uploads if not self._site.uploads.hold(self._owner, token)]

    def discard(self, uploads: list[str]) -> None:
        for token in uploads:
            self._site.uploads.discard(self._owner, token)

    def preview(self, side: Side, places: Places, extra: str = "") -> dict[str, Any]:
        return self._preview(side, places, self._reading(extra))

    def candidate_names(self, place: Place) -> dict[str, Any]:
        """The file's names, or the question of its encoding."""
        part = self._site.locate(self._owner, place)
        try:
            return {"lines": read_name_list(part, self._site.config.limits).lines}
        except Unclear as asked:
            return {"question": asked.question, "setting": asked.setting, "options": asked.options}

    def estimate(
        self, settings: Settings, source: int, target: int | None, probes: list[str]
    ) -> dict[str, float]:
        """Seconds for each preset that these settings work with. The chosen one must."""
        settings.resolve(self._site.config, self._site.public, target)
        digests, seconds = [probe for probe in probes[:100] if probe.isalnum()], {}
        for preset in PRESETS if target else ():
            with suppress(Refusal):
                other = settings.model_copy(update={"preset": preset})
                config = other.resolve(self._site.config, self._site.public, target)
                if not source:  # Nothing is trained without labels.
                    config = config.updated(UNTRAINED)
                seconds[preset] = forecast_before_run(config, source, target or 0, digests)
        return seconds

    def start(self, source: Places | None, target: Places | None, settings: Settings) -> str:
        """Without a target, the source's unlabelled images are sorted. The source may go too."""
        site = self._site
        reading = settings.resolve(site.config, site.public)
        settings.check_backbone()
        known = self._whole("source", source, reading) if source else {}
        pile = self._whole("target", target, reading) if target else {}
        if known and (known["place"] == pile["place"] if pile else known["rest"]):
            target, pile = None, known["pile"]
        if not pile.get("count"):
            raise CdadError("Add the images to sort first.")
        config = settings.resolve(site.config, site.public, pile["different"])
        sides = {
            side: places for side, places in zip(SIDES, (source, target), strict=True) if places
        }
        is_demo = source and all(place.demo for places in sides.values() for place in places)
        own_images = "its unlabelled images" if known.get("rest") else "itself"
        names = [*map(_short, sides.values()), *([] if target else [own_images])]
        request = {
            "source": None,
            "name": DEMO_NAME if is_demo else " → ".join(names),
            "config": config.model_dump(mode="json"),
            "settings": settings.model_dump(),
        }
        return self._submit(request, {}, config, **sides)

    def start_batch(self, run: str, target: Places, discover: bool = True) -> str:
        """It goes on from the project's newest batch, whichever of them is open."""
        parent = self._site.queue.project(self._site.job(self._owner, run), self._owner)[-1]
        if parent.status()["state"] in ACTIVE:
            raise CdadError(
                f"“{parent.request['name']}” is still being sorted. Let it finish first."
            )
        self._site.history(parent)
        reading = self._reading()
        self._whole("target", target, reading)
        request = {
            "name": _short(target),
            "earlier": [*parent.earlier, parent.id],
            "discover": discover,
            "config": {"limits": self._site.config.limits.model_dump(), "input.zip_encoding": None},
        }
        return self._submit(request, {PARENT: parent.run_path}, reading, target=target)

    def demo(self) -> str:
        """Always with the server's own settings, whatever the page holds."""
        site, usual = self._site, Settings()
        if site.finished_demo is None:
            return self.start([_DEMO["source"]], [_DEMO["target"]], usual)
        for job in site.queue.jobs(self._owner):
            if job.request.get("demo"):
                return job.id
        request = {
            "owner": self._owner,
            "name": DEMO_NAME,
            "demo": True,
            "config": site.config.model_dump(mode="json"),
            "settings": usual.model_dump(),
        }
        return Job.create(site.queue.root, request, {"run": site.finished_demo}).id

    def inputs_of(self, run: str) -> dict[str, Any]:
        """What a run was given, ready to be shown on Add images again."""
        job = self._site.queue.get(self._owner, run)
        closed = {"extra": ""} if self._site.public else {}
        found: dict[str, Any] = {"settings": settings_of(job).model_dump() | closed}
        typed = self._reading(found["settings"]["extra"]).input
        for side in SIDES:
            parts = [] if side == "target" and job.is_partly_labelled else job.parts(side)
            if "folder" in job.request and side == "target":
                location = self._site.history(job).folder.target_location()
                parts = [Part(location, str(location))]
            places = [self._place(job, part, typed) for part in parts]
            places = [_DEMO[side]] if job.request.get("demo") else places
            found[side] = [place.model_dump(exclude_defaults=True) for place in places]
        found["lostSource"] = "folder" in job.request and bool(
            self._site.history(job).folder.classes
        )
        return found

    def _reading(self, extra: str = "") -> Config:
        """The settings that images are read by. A line that is wrong is refused at its field."""
        site = self._site
        with suppress(Refusal):
            return Settings(extra=extra).resolve(site.config, site.public)
        return self._reading()

    def _preview(self, side: Side, places: Places, reading: Config) -> dict[str, Any]:
        try:
            return preview(self._parts(places, reading), side == "source", reading.limits)
        except BadPart as error:
            raise Refusal("part", str(error), part=error.index) from error

    def _whole(self, side: Side, places: Places, reading: Config) -> dict[str, Any]:
        found = self._preview(side, places, reading)
        if found["lacks"]:
            raise CdadError(found["lacks"])
        return found

    def _place(self, job: Job, part: Part, typed: Input) -> Place:
        if part.location in (DEMO_SOURCE, DEMO_TARGET):
            return _DEMO["source" if part.location == DEMO_SOURCE else "target"]
        answers = {key: str(value) for key, value in part.answers if value != getattr(typed, key)}
        if not part.location.is_relative_to(job.path):
            return Place(name=part.name, path=str(part.location), answers=answers)
        token = self._site.uploads.restore(self._owner, part.location)
        return Place(name=part.name, upload=token, loose=part.loose, answers=answers)

    def _parts(self, places: list[Place], reading: Config) -> list[Part]:
        """A part's own answers count for more than those among the settings."""
        parts = []
        for index, place in enumerate(places):
            with blaming(index):
                answers = reading.updated({"input": place.answers}).input
                parts.append(replace(self._site.locate(self._owner, place), answers=answers))
        return parts

    def _submit(
        self, request: dict[str, Any], kept: dict[str, Path], reading: Config, **sides: list[Place]
    ) -> str:
        for side, places in sides.items():
            stored, parts = [], self._parts(places, reading)
            for index, (place, part) in enumerate(zip(places, parts, strict=True)):
                path = (
                    f"{side}/{index}/{part.location.name}" if place.upload else str(part.location)
                )
                kept |= {path: part.location} if place.upload else {}
                answers = part.answers.model_dump(exclude_defaults=True)
                stored.append(
                    {"name": part.name, "path": path, "loose": part.loose, "answers": answers}
                )
            joined = {"name": _short(places), "path": f"{side}.zip", "parts": stored}
            # A run has one encoding for both sides, so a ZIP that needs its own is written anew.
            as_it_is = len(stored) == 1 and not parts[0].answers.zip_encoding
            request[side] = stored[0] if as_it_is else joined
        request.setdefault("target", request.get("source"))
        request |= {"owner": self._owner, "from": sorted(map(str, kept.values()))}
        return self._site.queue.submit(request, kept).id


def _short(places: list[Place]) -> str:
    first = places[0].name
    more = f" and {len(places) - 1} more" * (len(places) > 1)
    return (Path(first.strip("\"' ")).name or first)[:50] + more
