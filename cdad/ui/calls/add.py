"""The page's calls for adding images and starting runs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from cdad.common.errors import CdadError, Unclear
from cdad.common.locations import DEMO_SOURCE, DEMO_TARGET
from cdad.intake.containers.listing import without_archive_ending
from cdad.intake.inputs import BadPart, Part, blaming, splitting_of
from cdad.intake.tables import is_table
from cdad.jobs.job import SIDES, Job
from cdad.pipeline.progress import seconds_for
from cdad.project.batches import checked_name
from cdad.settings import PRESETS, UNTRAINED, Config, Input
from cdad.ui.access import GUEST, Caller, Refusal
from cdad.ui.calls.jobs import settings_of
from cdad.ui.preview import preview, read_name_list
from cdad.ui.settings import Settings
from cdad.ui.site import Place
from cdad.ui.uploads import Batch

DEMO_NAME = "Demo: 3D emoji to line drawings"
_DEMO = {
    "source": Place(name="3D emoji", demo="source"),
    "target": Place(name="line drawings", demo="target"),
}
Side = Literal["source", "target"]
Places = Annotated[list[Place], Field(min_length=1, max_length=2000)]


class AddCalls:
    def __init__(self, caller: Caller) -> None:
        if caller.id == GUEST:
            raise CdadError("A project's link lets you review it, and no more.")
        self._caller, self._site, self._owner = caller, caller.site, caller.id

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

    def preview(
        self, side: Side, places: Places, extra: str = "", further: bool = False
    ) -> dict[str, Any]:
        """`further` labelled images may be of one class alone."""
        return self._preview(side, places, self._reading(extra), further)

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
                seconds[preset] = seconds_for(config, source, target or 0, digests)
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
            "batch": without_archive_ending(_short(target or source or [])),
            "name": DEMO_NAME if is_demo else " → ".join(names),
            "config": config.model_dump(mode="json"),
            "settings": settings.model_dump(),
        }
        return self._submit(request, config, **sides)

    def start_batch(self, run: str, side: Side, places: Places, name: str, discover: bool) -> None:
        """Images to sort, or further labelled ones."""
        job, reading = self._caller.own_job(run), self._reading()
        project, name = self._site.project(job), name.strip() and checked_name(name)
        project.check_writable()
        if name and name != project.free_name(name, side):
            raise CdadError(f"There is already a batch or a folder called “{name}”.")
        self._whole(side, places, reading, further=True)
        request = job.for_work("adds_to") | {
            "name": name or without_archive_ending(_short(places)),
            "reviewer": self._caller.reviewer,
            "discover": discover,
            "config": {"limits": self._site.config.limits.model_dump(), "input.zip_encoding": None}
            | {"input": splitting_of(self._parts(places, reading))},
        }
        self._submit(request, reading, **{side: places})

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
                project = self._site.project(job)
                location = project.originals(project.target.batches[0])
                parts = [Part(location, str(location))] if location else []
            places = [self._place(job, part, typed) for part in parts]
            places = [_DEMO[side]] if job.request.get("demo") else places
            found[side] = [place.model_dump(exclude_defaults=True) for place in places]
        found["lostSource"] = "folder" in job.request and bool(len(self._site.project(job).source))
        return found

    def _reading(self, extra: str = "") -> Config:
        """The settings that images are read by. A line that is wrong is refused at its field."""
        site = self._site
        with suppress(Refusal):
            return Settings(extra=extra).resolve(site.config, site.public)
        return self._reading()

    def _preview(
        self, side: Side, places: Places, reading: Config, further: bool
    ) -> dict[str, Any]:
        try:
            return preview(self._parts(places, reading), side == "source", reading.limits, further)
        except BadPart as error:
            raise Refusal("part", str(error), part=error.index) from error

    def _whole(
        self, side: Side, places: Places, reading: Config, further: bool = False
    ) -> dict[str, Any]:
        found = self._preview(side, places, reading, further)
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

    def _submit(self, request: dict[str, Any], reading: Config, **sides: list[Place]) -> str:
        kept: dict[str, Path] = {}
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
        if "adds_to" not in request:
            request.setdefault("target", request["source"])
        request |= {"owner": self._owner, "from": sorted(map(str, kept.values()))}
        return self._site.queue.submit(request, kept).id


def _short(places: list[Place]) -> str:
    places = [place for place in places if not is_table(place.name)] or places
    first = places[0].name
    more = f" and {len(places) - 1} more" * (len(places) > 1)
    return (Path(first.strip("\"' ")).name or first)[:50] + more
