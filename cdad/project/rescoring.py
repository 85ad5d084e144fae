"""A sorting as the model sees it, and the confidence that follows from it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from cdad.model.answers import Answers
from cdad.model.categories import Categories
from cdad.model.net import shipped
from cdad.model.pile import Pile, pool_of
from cdad.model.placement import LOOSE
from cdad.project.folder import RunFolder, reading
from cdad.project.inherited import load_inherited
from cdad.project.learned import load_known
from cdad.project.sorting import ASIDE, Held, Placed, Sorting
from cdad.project.trainings import REVISIONS

_SUREST_LEFT_OUT = 0.5


def categories_of(folder: RunFolder, sorting: Sorting) -> Categories:
    """Its rows are the run's, and after them those of earlier batches."""
    earlier = load_inherited(folder)
    theirs = sorting.existing(earlier.labels)
    # Where nothing else is left of the categories, even a row that fits none has to stand for one.
    unfit = sorting.unfit & np.any(~sorting.unfit & (sorting.labels != ASIDE) | folder.is_batch)
    # A person has seen what they named, so one answer does not speak for all of it.
    endorsed = np.isin(sorting.groups, [c.id for c in sorting.categories if c.named_by_user])
    answers = Answers(
        checked=np.concatenate([sorting.placed, earlier.placed]) == Placed.BY_HAND,
        asked=np.pad(sorting.asked & ~endorsed, (0, len(theirs))),
        homes=np.concatenate([sorting.groups, theirs]),
        endorsed=np.pad(endorsed, (0, len(theirs))),
    )
    labels = np.concatenate([np.where(unfit, LOOSE, sorting.labels), theirs])
    return Categories(pile_of(folder), labels, answers, shipped(), tuple(sorting.merged))


def concerned(before: Sorting, after: Sorting) -> np.ndarray:
    """Whether each row is in, or next to, a category that this edit has touched."""
    edited = (before.labels != after.labels) | (before.placed != after.placed)
    touched = np.union1d(before.labels[edited], after.labels[edited])
    return np.isin(before.labels, touched) | np.isin(before.runner_up, touched)


def rescored(folder: RunFolder, sorting: Sorting, before: Sorting | None = None) -> Sorting:
    """With `before`, the rows that the edit does not concern keep the confidence that they had."""
    confidence, runner_up = sorting.confidence.copy(), sorting.runner_up.copy()
    wanted = concerned(before, sorting) if before else True
    if len(rows := np.flatnonzero((sorting.labels != ASIDE) & wanted)):
        found = categories_of(folder, sorting).place(rows, sorting.labels[rows])
        confidence[rows], runner_up[rows] = found.confidence, found.runner_up
    left_out = sorting.held == Held.LEFT_OUT
    confidence[left_out] = confidence[left_out].clip(max=_SUREST_LEFT_OUT)
    confidence[(sorting.placed == Placed.BY_HAND) | (sorting.labels == ASIDE)] = 1
    runner_up[sorting.labels == ASIDE] = ASIDE
    return replace(sorting, confidence=confidence, runner_up=runner_up)


@lru_cache(maxsize=2)
def pile_of(folder: RunFolder) -> Pile:
    """It never changes, and takes seconds for a large run."""
    earlier = load_inherited(folder)
    with reading(folder.path / REVISIONS / f"{0:06}.npz") as file:
        labels = np.concatenate([Sorting.load(file).labels, earlier.labels])
    features = np.concatenate([folder.features, earlier.features])
    return Pile.of(features, load_known(folder), pool_of(labels))
