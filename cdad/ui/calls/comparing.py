"""The page's calls for setting a run beside its untrained sorting, or beside another run."""

from typing import Literal

import numpy as np
from fastapi import APIRouter
from typing_extensions import TypedDict

from cdad.model.geometry import evenly_spaced
from cdad.project.store import Project
from cdad.queries import comparison, maps
from cdad.queries.overview import data_url
from cdad.ui.calls.needs import Desk, Posted, Viewer

_MOST_LISTED, _PREVIEWS = 30, 4
_MOST_ROWS = 5000  # They travel in an address.
_MOST_DOTS = 600  # Of each domain.
router = APIRouter()


class Moved(TypedDict):
    other: str
    category: str
    count: int
    rows: list[int]
    pictures: list[str]


class Compared(TypedDict):
    shared: int  # The images that both sortings have.
    moved: int
    moves: list[Moved]
    verdict: str
    better: Literal["own", "other"] | None


@router.post("/compare")
def compare(desk: Viewer, other: Posted[str | None] = None) -> Compared:
    project, assignments = desk.project, desk.project.assignments()
    theirs = comparison.other_sorting(project, assignments, _project(desk, other))
    found, moves = (
        comparison.verdict(project, assignments, theirs),
        comparison.differences(assignments, theirs),
    )
    names = ("this run", "the other run") if other else ("the trained sorting", "the untrained one")
    return {
        "shared": int(np.sum(theirs.labels >= 0)),
        "moved": sum(len(move.rows) for move in moves),
        "moves": [
            Moved(
                other=move.other,
                category=move.category,
                count=len(move.rows),
                rows=move.rows[:_MOST_ROWS].tolist(),
                pictures=list(map(data_url, project.target.thumbnails(move.rows[:_PREVIEWS]))),
            )
            for move in moves[:_MOST_LISTED]
        ],
        "verdict": comparison.in_words(found, *names),
        "better": found.better if found else None,
    }


class SmallMap(TypedDict):
    source: list[tuple[float, float]]
    target: list[tuple[float, float]]
    likeness: float | None  # Of the two domains.


@router.post("/compared_maps")
def compared_maps(desk: Viewer, other: Posted[str | None] = None) -> tuple[SmallMap, SmallMap]:
    """The other sorting's, and this one's. A call of its own, since a map may have to be drawn."""
    second = _project(desk, other)
    theirs = _small_map(second, "after") if second else _small_map(desk.project, "before")
    return theirs, _small_map(desk.project, "after")


def _project(desk: Desk, run: str | None) -> Project | None:
    return desk.site.project(desk.caller.job(run, "review")) if run else None


def _small_map(project: Project, when: maps.When) -> SmallMap:
    source, target = (
        places[evenly_spaced(len(places), _MOST_DOTS)].astype(float).round(2).tolist()
        for _, places in maps.positions(project, "umap", when)
    )
    likeness = comparison.domain_likeness(project, project.assignments(), when)
    return {"source": source, "target": target, "likeness": likeness}
