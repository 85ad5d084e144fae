"""The page's calls for adding images and starting runs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from pydantic import Field
from typing_extensions import TypedDict

from cdad.common.errors import CdadError, Unclear
from cdad.common.locations import DEMO_SOURCE, DEMO_TARGET
from cdad.intake.containers.listing import without_archive_ending
from cdad.intake.inputs import BadPart, Part, blaming, splitting_of
from cdad.intake.tables import is_table
from cdad.jobs.job import SIDES, Job
from cdad.pipeline.progress import seconds_for
from cdad.project.batches import checked_name
from cdad.project.edits.cleaning import Side
from cdad.queries.search import READER
from cdad.settings import PRESETS, UNTRAINED, Config, Input
from cdad.ui.access import GUEST, Caller, Refusal
from cdad.ui.calls.needs import Anyone, OwnJob, Posted, Unsettled, unsettled
from cdad.ui.calls.runs import settings_of
from cdad.ui.name_preview import NamePreview, preview_names
from cdad.ui.preview import Preview, preview, read_name_list
from cdad.ui.settings import Settings
from cdad.ui.site import Place, Site
from cdad.ui.uploads import UploadBatch

DEMO_NAME = "Demo: hand signs, from 3D to drawings at any angle"
_DEMO = {
    "source": Place(name="3D hand signs", demo="source"),
    "target": Place(name="drawn hand signs", demo="target"),
}
Places = Annotated[list[Place], Field(min_length=1, max_length=2000)]


def _refuse_guests(caller: Anyone) -> None:
    if caller.id == GUEST:
        raise CdadError("A project's link lets you review it, and no more.")


router = APIRouter(dependencies=[Depends(_refuse_guests)])


@router.post("/upload")
def upload(
    caller: Anyone,
    name: Posted[str],
    batches: Posted[Annotated[list[UploadBatch], Field(min_length=1)]],
    zipped: Posted[bool],
) -> str:
    return caller.site.uploads.receive(caller.id, name, batches, zipped)


@router.post("/hold")
def hold(caller: Anyone, uploads: Posted[list[str]]) -> list[str]:
    """Keep what a page still shows from expiring. Returns the uploads that are gone."""
    return [token for token in uploads if not caller.site.uploads.hold(caller.id, token)]


@router.post("/discard")
def discard(caller: Anyone, uploads: Posted[list[str]]) -> None:
    for token in uploads:
        caller.site.uploads.discard(caller.id, token)


@router.post("/preview")
def preview_zone(
    caller: Anyone,
    side: Posted[Side],
    places: Posted[Places],
    extra: Posted[str] = "",
    further: Posted[bool] = False,
) -> Preview:
    """`further` labelled images may be of one class alone."""
    return _preview(caller, side, places, _reading(caller.site, extra), further)


@router.post("/candidate_names")
def candidate_names(caller: Anyone, place: Posted[Place]) -> list[str] | Unsettled:
    """The file's names, or the question of its encoding."""
    part = caller.site.locate(caller.id, place)
    try:
        return read_name_list(part, caller.site.config.limits).lines
    except Unclear as error:
        return unsettled(error)


@router.post("/preview_names")
def preview_expected(
    caller: Anyone, places: Posted[Places], classes: Posted[str], prompt: Posted[str]
) -> NamePreview:
    site = caller.site
    config = Settings(classes=classes, prompt=prompt, backbone=READER).resolve(
        site.config, site.public
    )
    with site.heavy:
        return preview_names(_parts(caller, places, config), config)


@router.post("/estimate")
def estimate(
    caller: Anyone,
    settings: Posted[Settings],
    source: Posted[int],
    probes: Posted[list[str]],
    target: Posted[int | None] = None,
) -> dict[str, float]:
    """Seconds for each preset that these settings work with. The chosen one must."""
    site = caller.site
    settings.resolve(site.config, site.public, target)
    digests, seconds = [probe for probe in probes[:100] if probe.isalnum()], {}
    for preset in PRESETS if target else ():
        with suppress(Refusal):
            other = settings.model_copy(update={"preset": preset})
            config = other.resolve(site.config, site.public, target)
            if not source:  # Nothing is trained without labels.
                config = config.updated(UNTRAINED)
            seconds[preset] = seconds_for(config, source, target or 0, digests)
    return seconds


@router.post("/start")
def start(
    caller: Anyone,
    settings: Posted[Settings],
    source: Posted[Places | None] = None,
    target: Posted[Places | None] = None,
) -> str:
    """Without a target, the source's unlabelled images are sorted. The source may go too."""
    site = caller.site
    reading = settings.resolve(site.config, site.public)
    settings.check_backbone()
    known = _whole(caller, "source", source, reading) if source else None
    pile = _whole(caller, "target", target, reading) if target else None
    if known and (known["place"] == pile["place"] if pile else known["rest"]):
        target, pile = None, known["pile"]
    if not (pile and pile["count"]):
        raise CdadError("Add the images to sort first.")
    config = settings.resolve(site.config, site.public, pile["different"])
    sides = {side: places for side, places in zip(SIDES, (source, target), strict=True) if places}
    is_demo = source and all(place.demo for places in sides.values() for place in places)
    config = config.updated(config.demo_changes()) if is_demo else config
    own_images = "its unlabelled images" if known and known["rest"] else "itself"
    names = [*map(_short, sides.values()), *([] if target else [own_images])]
    request = {
        "source": None,
        "batch": without_archive_ending(_short(target or source or [])),
        "name": DEMO_NAME if is_demo else " → ".join(names),
        "config": config.model_dump(mode="json"),
        "settings": settings.model_dump(),
    }
    return _submit(caller, request, config, **sides)


@router.post("/start_batch")
def start_batch(
    caller: Anyone,
    job: OwnJob,
    side: Posted[Side],
    places: Posted[Places],
    name: Posted[str],
    discover: Posted[bool],
) -> None:
    """Images to sort, or further labelled ones."""
    site, reading = caller.site, _reading(caller.site)
    project, name = site.project(job), name.strip() and checked_name(name)
    project.check_writable()
    if name and name != project.free_name(name, side):
        raise CdadError(f"There is already a batch or a folder called “{name}”.")
    _whole(caller, side, places, reading, further=True)
    request = job.for_work("adds_to") | {
        "name": name or without_archive_ending(_short(places)),
        "reviewer": caller.reviewer,
        "discover": discover,
        "config": {"limits": site.config.limits.model_dump(), "input.zip_encoding": None}
        | {"input": splitting_of(_parts(caller, places, reading))},
    }
    _submit(caller, request, reading, **{side: places})


@router.post("/demo")
def demo(caller: Anyone) -> str:
    """Always with the server's own settings, whatever the page holds."""
    site, usual = caller.site, Settings()
    if site.finished_demo is None:
        return start(caller, usual, [_DEMO["source"]], [_DEMO["target"]])
    for job in site.queue.jobs(caller.id):
        if job.request.get("demo"):
            return job.id
    request = {
        "owner": caller.id,
        "name": DEMO_NAME,
        "demo": True,
        "config": site.config.model_dump(mode="json"),
        "settings": usual.model_dump(),
    }
    return Job.create(site.queue.root, request, {"run": site.finished_demo}).id


class Inputs(TypedDict):
    source: list[Place]
    target: list[Place]
    settings: Settings
    lostSource: bool


@router.post("/inputs_of", response_model_exclude_none=True)
def inputs_of(caller: Anyone, job: OwnJob) -> Inputs:
    """What a run was given, ready to be shown on Add images again."""
    site, is_adopted = caller.site, "folder" in job.request
    settings = settings_of(job).model_copy(update={"extra": ""} if site.public else {})
    typed = _reading(site, settings.extra).input

    def places(side: Side) -> list[Place]:
        if job.request.get("demo"):
            return [_DEMO[side]]
        parts = [] if side == "target" and job.is_partly_labelled else job.parts(side)
        if is_adopted and side == "target":
            project = site.project(job)
            location = project.originals(project.target.batches[0])
            parts = [Part(location, str(location))] if location else []
        return [_place(caller, job, part, typed) for part in parts]

    return {
        "source": places("source"),
        "target": places("target"),
        "settings": settings,
        "lostSource": is_adopted and bool(len(site.project(job).source)),
    }


def _reading(site: Site, extra: str = "") -> Config:
    """The settings that images are read by. A line that is wrong is refused at its field."""
    with suppress(Refusal):
        return Settings(extra=extra).resolve(site.config, site.public)
    return _reading(site)


def _preview(caller: Caller, side: Side, places: Places, reading: Config, further: bool) -> Preview:
    try:
        return preview(_parts(caller, places, reading), side == "source", reading.limits, further)
    except BadPart as error:
        raise Refusal(str(error), kind="part", part=error.index) from error


def _whole(
    caller: Caller, side: Side, places: Places, reading: Config, further: bool = False
) -> Preview:
    found = _preview(caller, side, places, reading, further)
    if found["lacks"]:
        raise CdadError(found["lacks"])
    return found


def _place(caller: Caller, job: Job, part: Part, typed: Input) -> Place:
    if part.location in (DEMO_SOURCE, DEMO_TARGET):
        return _DEMO["source" if part.location == DEMO_SOURCE else "target"]
    answers = {key: str(value) for key, value in part.answers if value != getattr(typed, key)}
    if not part.location.is_relative_to(job.path):
        return Place(name=part.name, path=str(part.location), answers=answers)
    token = caller.site.uploads.restore(caller.id, part.location)
    return Place(name=part.name, upload=token, loose=part.loose, answers=answers)


def _parts(caller: Caller, places: list[Place], reading: Config) -> list[Part]:
    """A part's own answers count for more than those among the settings."""
    parts = []
    for index, place in enumerate(places):
        with blaming(index):
            answers = reading.updated({"input": place.answers}).input
            parts.append(replace(caller.site.locate(caller.id, place), answers=answers))
    return parts


def _submit(caller: Caller, request: dict[str, Any], reading: Config, **sides: list[Place]) -> str:
    kept: dict[str, Path] = {}
    for side, places in sides.items():
        stored, parts = [], _parts(caller, places, reading)
        for index, (place, part) in enumerate(zip(places, parts, strict=True)):
            path = f"{side}/{index}/{part.location.name}" if place.upload else str(part.location)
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
    request |= {"owner": caller.id, "from": sorted(map(str, kept.values()))}
    return caller.site.queue.submit(request, kept).id


def _short(places: list[Place]) -> str:
    places = [place for place in places if not is_table(place.name)] or places
    first = places[0].name
    more = f" and {len(places) - 1} more" if len(places) > 1 else ""
    return (Path(first.strip("\"' ")).name or first)[:50] + more
