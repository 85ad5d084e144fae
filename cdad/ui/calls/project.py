"""The page's calls about a project as a whole: its batches, labels, history and exports."""

import secrets
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from fastapi import APIRouter
from pydantic import NonNegativeInt
from typing_extensions import TypedDict

from cdad.common.errors import CdadError, Unclear
from cdad.export.datasets import DATASET_FORMATS
from cdad.export.formats import FILE_NAMES, MODELS, Choices, export
from cdad.pipeline import apply
from cdad.project import metadata
from cdad.project.batches import Role
from cdad.project.edits import arrivals
from cdad.project.originals import MissingOriginals
from cdad.project.table import skipped_csv, to_csv
from cdad.queries.counts import counts
from cdad.queries.evaluate import evaluate
from cdad.queries.history import Move, with_moves
from cdad.ui.access import Refusal
from cdad.ui.calls.needs import (
    Exporter,
    Owner,
    Posted,
    Saved,
    Unsettled,
    Viewer,
    existing_rows,
    paged,
    unsettled,
)
from cdad.ui.site import Place

_ENTRIES_A_PAGE, _IMAGES_A_PAGE = 100, 48
_DOWNLOAD_NAMES = (
    FILE_NAMES
    | {name: f"{name}.zip" for name in DATASET_FORMATS}
    | {"folders": "class-folders.zip"}
)
router = APIRouter()


class ListedBatch(TypedDict):
    name: str
    role: Role
    count: int
    created: float


@router.post("/batches")
def batches(desk: Viewer) -> list[ListedBatch]:
    return [
        {"name": b.name, "role": b.role, "count": b.count, "created": b.details.created}
        for b in desk.project.batches
    ]


@router.post("/remove_batch")
def remove_batch(desk: Owner, name: Posted[str]) -> Saved:
    return desk.saved(apply.remove_batch(desk.editor, name))


@router.post("/add_metadata")
def add_metadata(
    desk: Owner, place: Posted[Place], batch: Posted[str | None] = None
) -> Saved | Unsettled:
    if place.demo:
        raise CdadError("Choose a table.")
    part = desk.site.locate(desk.caller.id, place)
    config = desk.site.config.updated({"input": part.answers.model_dump()})
    try:
        entry, notes = metadata.add_metadata(desk.editor, part.location, config, batch, part.name)
    except Unclear as error:
        return unsettled(error)
    return {**desk.saved(entry), "notes": notes}


class Labelled(TypedDict):
    page: int
    pages: int
    items: list[tuple[int, str]]  # Rows and paths.


@router.post("/labelled")
def labelled(desk: Viewer, category: Posted[int], page: Posted[NonNegativeInt]) -> Labelled:
    """A page of the source images of one class, or of those that have lost their label."""
    rows = np.flatnonzero(desk.project.assignments().source == category)
    page, pages = paged(len(rows), _IMAGES_A_PAGE, page)
    shown = rows[page * _IMAGES_A_PAGE :][:_IMAGES_A_PAGE].tolist()
    items = list(zip(shown, desk.project.source.paths_of(shown), strict=True))
    return {"page": page, "pages": pages, "items": items}


@router.post("/relabel")
def relabel(
    desk: Owner, row: Posted[int], path: Posted[str], to: Posted[str | None] = None
) -> Saved:
    project, rows = desk.project, existing_rows(desk.project.source, [row])
    rows = existing_rows(project.source, [row if project.source.paths_of(rows) == [path] else -1])
    return desk.saved(desk.editor.edit(lambda now: arrivals.relabel(now, project, rows, to)))


class Logged(TypedDict):
    id: int
    time: float
    reviewer: str
    action: str
    undone: bool
    moves: list[Move]
    moveCount: int


class History(TypedDict):
    page: int
    pages: int
    entries: list[Logged]


@router.post("/history")
def history(desk: Viewer, page: Posted[NonNegativeInt]) -> History:
    log, names = desk.project.log, desk.project.reviewers()
    page, pages = paged(log.last_id() - 1, _ENTRIES_A_PAGE, page)
    found = islice(with_moves(desk.project, page * _ENTRIES_A_PAGE), _ENTRIES_A_PAGE)
    undone = {entry.undoes for entry in log.entries("kind = 'undo'")}
    entries: list[Logged] = [
        {
            "id": entry.id,
            "time": entry.time,
            "reviewer": names[entry.reviewer],
            "action": entry.action,
            "undone": entry.id in undone,
            "moves": moves,
            "moveCount": count,
        }
        for entry, moves, count in found
    ]
    return {"page": page, "pages": pages, "entries": entries}


class Score(TypedDict):
    all: float | None
    old: float | None
    new: float | None
    named: float | None
    by_name: float | None
    images: int
    set_aside: int
    categories: int
    confusion: dict[str, dict[str, int]]


@router.post("/score", response_model=Score)
def score(desk: Exporter, by: Posted[str | None] = None) -> dict[str, Any]:
    return evaluate(desk.project, desk.project.assignments(), by)


class Download(TypedDict):
    path: str | None  # None while a model is being written.
    notes: list[str]


@router.post("/download")
def download(
    desk: Exporter,
    format: Posted[str],
    choices: Posted[Choices | None] = None,
    images: Posted[str | None] = None,
    by: Posted[str | None] = None,
) -> Download:
    """A file to serve, in a folder whose name cannot be guessed.

    `images` is the originals' new place. It is remembered once they have been found there.
    `by` is for the counts.
    """
    project, site, choices = desk.project, desk.site, choices or Choices()
    folder = site.downloads / desk.job.id / secrets.token_hex(16)
    if format in ("skipped", "counts"):
        folder.mkdir(parents=True)
        file = folder / f"{format}.csv"
        if format == "skipped":
            file.write_bytes(skipped_csv(project))
        else:
            table = counts(project, project.assignments(), by, choices.level).whole_table()
            file.write_bytes(to_csv(table))
        return {"path": str(file), "notes": []}
    if format in MODELS:
        version, dest = desk.version(project.log.last_id()), folder / f"model-{format}.zip"
        model = site.models.written(desk.caller.id, project.home, version, format, dest)
        return {"path": str(model) if model else None, "notes": []}
    if format not in _DOWNLOAD_NAMES:
        raise CdadError("There is no such format. Reload the page.")
    place = images and site.locate(desk.caller.id, Place(name=images, path=images))
    typed, found = place.location if place else None, set[str]()
    dest = folder / _DOWNLOAD_NAMES[format]
    try:
        path, notes = export(project, project.assignments(), dest, format, typed, choices, found)
    except MissingOriginals as error:
        cause = error.cause("the server" if site.public else error.searched.places)
        paths = [] if error.every_one else error.paths
        raise Refusal(cause, kind="missing", paths=paths) from error
    finally:
        with suppress(OSError):
            while typed and found:
                project.relocate(project.batch(found.pop()), typed)
    return {"path": str(path), "notes": notes}
