"""The page's calls for checking a result: what to ask next, what is wrong, and the counts."""

import threading
from collections import Counter
from typing import Annotated, NotRequired

import numpy as np
from fastapi import APIRouter
from pydantic import Field, NonNegativeInt
from typing_extensions import TypedDict

from cdad.project import claims
from cdad.project.assignments import Assignments
from cdad.project.duplicates import are_known, duplicate_pairs
from cdad.project.edits import spot_check, teaching
from cdad.project.edits.cleaning import KINDS, Kind, Side
from cdad.project.edits.regrouping import Level
from cdad.project.store import Project
from cdad.project.table import counted_rows
from cdad.queries import census, findings
from cdad.queries.checks import duplicates
from cdad.queries.counts import counts
from cdad.queries.gallery import Tile, tiles
from cdad.queries.levels import has_column, levels_of
from cdad.queries.overview import data_url
from cdad.queries.pairs import likely_pairs
from cdad.ui.calls.needs import (
    Desk,
    Posted,
    Reviewer,
    Viewer,
    existing_rows,
    paged,
    without_unknown,
)

# How far a spot check's keys may run ahead of the saving. Other reviewers need some images too.
_AHEAD, _AHEAD_IF_SHARED = 25, 8
_FINDINGS_A_PAGE = 60
_PATIENCE_SECONDS = 0.5
_MOST_COUNTED = 100  # Of a column's values.
router = APIRouter()


class Pictured(Tile):
    picture: str


class Asked(TypedDict):
    """The first item is asked about, and the others are so like it that one answer may serve."""

    version: str
    items: list[Pictured]
    choices: list[int]
    leads: bool  # Whether the rest of their category follows the answer.


class Asking(TypedDict):
    """Only a spot check knows its next questions, and has the last three fields."""

    questions: list[Asked]
    pairs: NotRequired[list[tuple[int, int]]]  # In Teach: categories that may be the same.
    waiting: NotRequired[int]
    drawn: NotRequired[int]
    interval: NotRequired[spot_check.Interval | None]


@router.post("/question")
def question(desk: Reviewer, skipped: Posted[list[int]]) -> Asking:
    project, shown = desk.project, []
    entry, assignments = project.log.latest()
    skipped = without_unknown(assignments, skipped)
    for found in claims.ask(desk.editor, 1, skipped, again=True):
        rows, assignments = np.array([found.row, *found.companions]), project.assignments()
        is_first = not assignments.checked[
            assignments.labels == assignments.labels[found.row]
        ].any()
        speaks = teaching.speaks_for_group(project, assignments, rows, skipped=skipped)
        shown.append(_asked(desk, found, entry, assignments, leads=is_first and speaks))
    return {"questions": shown, "pairs": likely_pairs(project, assignments)}


@router.post("/several_kinds")
def several_kinds(
    desk: Viewer, rows: Posted[Annotated[list[int], Field(min_length=1, max_length=100)]]
) -> list[Pictured]:
    """What is shown to be sorted in one grid, for the question that has these rows."""
    project, assignments = desk.project, desk.project.assignments()
    shown = teaching.around(project, assignments, existing_rows(project.target, rows))
    return _pictured(project, assignments, shown.tolist())


@router.post("/sign_off")
def sign_off(
    desk: Viewer, goal: Posted[Annotated[float, Field(gt=0, le=1)]], stopped: Posted[bool] = False
) -> Asking:
    """The spot check's next images for this reviewer, and what it has shown so far."""
    ahead = _AHEAD_IF_SHARED if desk.site.is_shared(desk.job) else _AHEAD
    rows = claims.ask_drawn(desk.editor, 0 if stopped else ahead)
    entry, assignments = desk.project.log.latest()
    waiting = spot_check.waiting(assignments)
    found = teaching.questions_about(desk.project, assignments, rows[np.isin(rows, waiting)])
    judged = spot_check.at_last_request(assignments) if found else assignments
    return {
        "questions": [_asked(desk, each, entry, assignments, leads=True) for each in found],
        "waiting": len(waiting),
        "drawn": len(assignments.spot_check.rows) if assignments.spot_check else 0,
        "interval": spot_check.interval(judged, goal),
    }


class Located(TypedDict):
    side: Side
    row: int
    path: str
    label: int


class Fault(Located):
    kind: Kind
    why: str
    twin: Located | None
    likelier: int | None


class Faults(TypedDict):
    counts: dict[Kind, int]
    inPile: dict[Kind, int]
    searching: bool  # Whether the duplicates are still to come.
    page: int
    pages: int
    items: list[Fault]


@router.post("/findings")
def list_findings(
    desk: Viewer, page: Posted[NonNegativeInt], kind: Posted[Kind | None] = None
) -> Faults:
    """What is wrong with the images. The fixes are among the edits."""
    project, is_ready = desk.project, _has_twins(desk.project)
    checks = [each for each in findings.OF_IMAGES if is_ready or each is not duplicates.check]
    assignments = project.assignments()
    every = findings.findings(project, assignments, checks)
    listed = [each for each in every if each.kind == kind or (not kind and each.kind != "outlier")]
    page, pages = paged(len(listed), _FINDINGS_A_PAGE, page)
    shown = listed[page * _FINDINGS_A_PAGE :][:_FINDINGS_A_PAGE]
    paths = findings.paths_in(project, shown)

    def located(side: Side, row: int) -> Located:
        label = (assignments.source if side == "source" else assignments.labels)[row]
        return {"side": side, "row": row, "path": paths[side, row], "label": int(label)}

    return {
        "counts": dict.fromkeys(KINDS, 0) | Counter(each.kind for each in every),
        "inPile": Counter(each.kind for each in every if each.side == "target"),
        "searching": not is_ready,
        "page": page,
        "pages": pages,
        "items": [
            {
                **located(each.side, each.row),
                "kind": each.kind,
                "why": each.why,
                "twin": located(*each.twin) if each.twin else None,
                "likelier": each.likelier,
            }
            for each in shown
        ],
    }


class CountsRow(TypedDict):
    """Each list has an entry for each level. An unchecked one has only its count."""

    id: int
    name: str
    count: list[int]
    estimate: list[float | None]
    low: list[float | None]
    high: list[float | None]
    change: list[int]


class CountsTable(TypedDict):
    by: str | None
    levels: list[str]
    isSeries: bool
    note: str
    copies: str  # Says how many images are left out as copies, if any are.
    rows: list[CountsRow]


class TooMany(TypedDict):
    by: str
    tooMany: int  # The column's number of values.


@router.post("/counts")
def count(
    desk: Viewer, level: Posted[Level], by: Posted[str | None] = None
) -> CountsTable | TooMany:
    project, by = desk.project, by if by and has_column(desk.project, by) else None
    if by and (values := len(levels_of(project, by).values)) > _MOST_COUNTED:
        return {"by": by, "tooMany": values}
    found = counts(project, project.assignments(), by, level)
    changes = found.changes()
    return {
        "by": by,
        "levels": found.levels.names,
        "isSeries": found.levels.is_a_series,
        "note": found.unchecked,
        "copies": found.copies,
        "rows": [
            {
                "id": id_,
                "name": name,
                "count": found.count[:, n].tolist(),
                "estimate": _rounded(found.estimate[:, n]),
                "low": _rounded(found.low[:, n]),
                "high": _rounded(found.high[:, n]),
                "change": changes[:, n].tolist(),
            }
            for n, (id_, name) in enumerate(zip(found.ids, found.names, strict=True))
        ],
    }


class MeasuredQuality(TypedDict):
    id: int
    category: str
    images: int
    precision: float
    precision_low: float
    precision_high: float
    recall: float
    recall_low: float
    recall_high: float
    confused_with: str


@router.post("/category_quality")
def category_quality(desk: Viewer, level: Posted[Level]) -> list[MeasuredQuality]:
    """Empty before a spot check."""
    project, assignments = desk.project, desk.project.assignments()
    if not len(spot_check.finished_sample(assignments)):
        return []
    table = census.category_quality(assignments, counted_rows(project, assignments), level).dropna()
    return table.reset_index(names="id").to_dict("records")


def _asked(
    desk: Desk, question: teaching.Question, entry: int, assignments: Assignments, *, leads: bool
) -> Asked:
    items = _pictured(desk.project, assignments, [question.row, *question.companions])
    return Asked(version=desk.version(entry), items=items, choices=question.choices, leads=leads)


def _pictured(project: Project, assignments: Assignments, rows: list[int]) -> list[Pictured]:
    shown = zip(tiles(project, assignments, rows), project.target.thumbnails(rows), strict=True)
    return [{**tile, "picture": data_url(jpeg)} for tile, jpeg in shown]


def _has_twins(project: Project) -> bool:
    """A large project takes minutes, so the search goes on between the calls."""

    def started() -> threading.Thread:
        search = threading.Thread(target=duplicate_pairs, args=(project,), daemon=True)
        search.start()
        return search

    if are_known(project):
        return True
    search = project.remembered(threading.Thread, None, started)
    search.join(_PATIENCE_SECONDS)
    return not search.is_alive()


def _rounded(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 2) for value in values.tolist()]
