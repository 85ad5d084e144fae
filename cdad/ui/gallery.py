"""Which images the gallery shows, and in what order."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt

from cdad.intake.classes import clean_name
from cdad.runs.folder import RunFolder
from cdad.runs.overview import typicality
from cdad.runs.sorting import ASIDE, Placed, Sorting

PAGE_SIZE = 48


class Query(BaseModel):
    category: int | None = None
    rows: list[int] | None = None
    like: int | None = None
    review: bool = False
    text: str = ""
    sort: Literal["typical", "uncertain", "name"] = "typical"
    page: NonNegativeInt = 0
    every_row: bool = False


def gallery(folder: RunFolder, sorting: Sorting, query: Query) -> dict[str, Any]:
    rows = _matching(folder, sorting, query)
    if query.like is not None:
        key = -(folder.features @ folder.features[query.like])
    elif query.review or query.sort == "uncertain":
        key = sorting.confidence - sorting.unfit
    else:
        key = np.array(folder.paths) if query.sort == "name" else -typicality(folder, sorting)
    rows = rows[np.argsort(key[rows], kind="stable")]
    pages = max(1, -(-len(rows) // PAGE_SIZE))
    page = min(query.page, pages - 1)
    return {
        "count": len(rows),
        "page": page,
        "pages": pages,
        "rows": rows.tolist() if query.every_row else None,
        "items": [
            {
                "row": row,
                "path": folder.paths[row],
                "label": int(sorting.labels[row]),
                "runnerUp": int(sorting.runner_up[row]),
                "confidence": float(sorting.confidence[row]),
                "byHand": bool(sorting.placed[row] == Placed.BY_HAND),
                "unfit": bool(sorting.unfit[row]),
            }
            for row in rows[page * PAGE_SIZE : (page + 1) * PAGE_SIZE].tolist()
        ],
    }


def _matching(folder: RunFolder, sorting: Sorting, query: Query) -> np.ndarray:
    shown = np.ones(len(sorting.labels), dtype=bool)
    if query.category is not None:
        shown &= sorting.labels == query.category
    if query.rows is not None:
        shown &= np.isin(np.arange(len(shown)), query.rows)
    if query.review:
        shown &= (sorting.placed != Placed.BY_HAND) & (sorting.labels != ASIDE)
    if text := clean_name(query.text).casefold():
        shown &= np.array([text in clean_name(path).casefold() for path in folder.paths])
    return np.flatnonzero(shown)
