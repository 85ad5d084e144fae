"""Answers to findings, where an ordinary correction would say the wrong thing."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from cdad.project.batches import Batch
from cdad.project.edits import corrections as edits
from cdad.project.sorting import Held, Sorting
from cdad.project.store import Project
from cdad.project.twins import copies as copies_in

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


def stranded_by(project: Project, batch: Batch) -> np.ndarray:
    """The ids of the images to bring back when `batch` goes.

    Each is the best remaining copy of a picture whose only copies in use are in that batch.
    """
    if not (sorting := project.sorting()).spare.any():
        return np.zeros(0, int)
    table = copies_in(project, sorting)
    goes = (table["side"] == batch.role) & table["row"].isin(project.items[batch.role].rows(batch))
    lost = np.setdiff1d(*(table["picture"][table["present"] & each] for each in (goes, ~goes)))
    left = table[~goes & (table["side"] == "target") & table["picture"].isin(lost)]
    left = left[sorting.spare[left["row"]]].drop_duplicates("picture")
    return project.target.ids[left["row"]]
