"""Which images the gallery shows, and in what order."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from cdad.intake.layouts.classes import clean_name
from cdad.project.folder import RunFolder
from cdad.project.history import History
from cdad.project.sorting import ASIDE, Placed, Sorting
from cdad.queries.overview import typicality
from cdad.queries.subgroups import subgroups

PAGE_SIZE = 60
_SURE_ENOUGH = 0.7


class Query(BaseModel):
    category: int | None = None
    rows: list[int] | None = None
    like: NonNegativeInt | None = None
    review: bool = False
    moved: bool = False
    text: str = ""
    sort: Literal["typical", "uncertain", "name"] = "typical"
    page: NonNegativeInt = 0


def gallery(history: History, sorting: Sorting, query: Query) -> dict[str, Any]:
    folder, rows = history.folder, matching(history, sorting, query)
    if query.like is not None and query.like < len(sorting.labels):
        key = -(folder.features @ folder.features[query.like])
    elif query.review or query.sort == "uncertain":
        key = sorting.confidence - sorting.unfit
    else:
        key = _name_ranks(folder) if query.sort == "name" else -typicality(folder, sorting)
    rows = rows[np.argsort(key[rows], kind="stable")]
    pages = max(1, -(-len(rows) // PAGE_SIZE))
    page = min(query.page, pages - 1)
    shown = rows[page * PAGE_SIZE : (page + 1) * PAGE_SIZE].tolist()
    was = _last_moved(history) if query.moved else {}
    items = [tile(folder, sorting, row) | {"was": was.get(row)} for row in shown]
    groups = []
    if query.category not in (None, ASIDE):
        groups = subgroups(folder.features, np.flatnonzero(sorting.labels == query.category))
    return {"count": len(rows), "page": page, "pages": pages, "items": items, "groups": groups}


def needs_review(sorting: Sorting) -> np.ndarray:
    unchecked = (sorting.placed != Placed.BY_HAND) & (sorting.labels != ASIDE)
    return unchecked & ((sorting.confidence < _SURE_ENOUGH) | sorting.unfit)


def _last_moved(history: History) -> dict[int, str]:
    """The rows that a refit or an answer last moved, each with the category that it left."""
    for after, before in pairwise(history.newest_first()):
        if after.moved:
            names = before.names()
            return {row: names[before.labels[row]] for row in after.moved}
    return {}


def tile(folder: RunFolder, sorting: Sorting, row: int) -> dict[str, Any]:
    home = sorting.homes.get(row)
    homes = [c for c in (*sorting.categories, *sorting.retired) if home and c.id == home.label]
    return {
        "row": row,
        "path": folder.paths[row],
        "label": int(sorting.labels[row]),
        "runnerUp": int(sorting.runner_up[row]),
        "confidence": float(sorting.confidence[row]),
        "byHand": bool(sorting.placed[row] == Placed.BY_HAND),
        "unfit": bool(sorting.unfit[row]),
        "home": homes[0].name if homes else None,
    }


def natural(path: str) -> list[Any]:
    """A sort key that puts 2 before 10. Text and numbers alternate, so like meets like."""
    pieces = re.split(r"(\d{1,100})", clean_name(path).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


@lru_cache(maxsize=4)
def _name_ranks(folder: RunFolder) -> np.ndarray:
    paths = folder.paths
    return np.argsort(sorted(range(len(paths)), key=lambda row: natural(paths[row])))


def matching(history: History, sorting: Sorting, query: Query) -> np.ndarray:
    shown = np.ones(len(sorting.labels), dtype=bool)
    if query.category is not None:
        shown &= sorting.labels == query.category
    if query.rows is not None:
        shown &= np.isin(np.arange(len(shown)), query.rows)
    if query.review:
        shown &= needs_review(sorting)
    if query.moved:
        shown &= np.isin(np.arange(len(shown)), list(_last_moved(history)))
    if text := clean_name(query.text).casefold():
        shown &= np.array([text in clean_name(path).casefold() for path in history.folder.paths])
    return np.flatnonzero(shown)
