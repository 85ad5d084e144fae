"""Answers to findings, where an ordinary correction would say the wrong thing."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from cdad.project.edits import corrections as edits
from cdad.project.sorting import Held, Sorting

Kind = Literal["junk", "duplicate", "label", "outlier"]
Side = Literal["source", "target"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_MARKS = {"source": "source_dismissed", "target": "dismissed"}


def dismissed(sorting: Sorting, side: Side, kind: Kind) -> np.ndarray:
    return getattr(sorting, _MARKS[side]) & (1 << KINDS.index(kind)) > 0


def dismiss(sorting: Sorting, side: Side, rows: np.ndarray, kind: Kind) -> Sorting:
    """A person says that nothing is wrong. An image that was taken for junk is then as others."""
    marks = getattr(sorting, _MARKS[side]).copy()
    marks[rows] |= 1 << KINDS.index(kind)
    result = replace(sorting, **{_MARKS[side]: marks})
    if side == "target" and kind == "junk":
        freed = np.isin(np.arange(len(marks)), rows) & sorting.flawed
        result = replace(result, held=sorting.held * ~freed, unfit=sorting.unfit & ~freed)
    what = {"junk": "no junk", "duplicate": "no duplicate", "label": "rightly labelled"}
    return edits.finish(result, f"Kept {edits.images(rows)} as {what.get(kind, 'no outlier')}")


def set_aside(sorting: Sorting, rows: np.ndarray, copies: np.ndarray) -> Sorting:
    """`copies` go as duplicates, so the model does not learn that such images are junk."""
    result = edits.set_aside(sorting, np.union1d(rows, copies).astype(int))
    held = result.held.copy()
    held[copies] = Held.AS_A_COPY
    return replace(result, held=held, action=result.action + " as duplicates" * (not len(rows)))
