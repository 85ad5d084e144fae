"""Another sorting of the same images: which categories its clusters are, and adopting it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.project.arrays import SORTINGS, load_rows
from cdad.project.assignments import ASIDE, Assignments, Held, Placed
from cdad.project.batches import Batch
from cdad.project.edits import corrections as edits
from cdad.project.store import Project

UNKNOWN = -1
_LEAST_OVERLAP = 0.25  # Of the smaller of two groups.


class Sorting(NamedTuple):
    """A label for each target row, or UNKNOWN."""

    labels: np.ndarray
    claims: Mapping[int, int]  # The labels that have a name, each with its category's id.

    @classmethod
    def of_model(cls, labels: np.ndarray, classes: list[int]) -> "Sorting":
        """A model numbers the labelled classes first."""
        return cls(labels.clip(min=UNKNOWN), dict(enumerate(classes)))

    def in_ids(self, assignments: Assignments) -> np.ndarray:
        """As the categories' ids. A nameless cluster is the category that it shares most rows with.

        Those that match none are numbered from `first_free`.
        """
        ids = np.full(max(self.labels.max(), *self.claims, UNKNOWN) + 2, UNKNOWN)
        claimed = assignments.existing(np.array(list(self.claims.values()), int))
        ids[list(self.claims)] = claimed.clip(min=UNKNOWN)
        nameless = np.setdiff1d(self.labels, [UNKNOWN, *np.flatnonzero(ids >= 0)])
        free = np.setdiff1d(list(assignments.sizes), [ASIDE, *claimed])
        both = np.isin(self.labels, nameless) & np.isin(assignments.labels, free)
        cells = (
            nameless.searchsorted(self.labels[both]),
            free.searchsorted(assignments.labels[both]),
        )
        overlaps = np.zeros((len(nameless), len(free)))
        np.add.at(overlaps, cells, 1)
        sizes = np.bincount(self.labels + 1)[nameless + 1], [assignments.sizes[n] for n in free]
        overlaps *= overlaps >= _LEAST_OVERLAP * np.minimum.outer(*sizes)
        rows, columns = linear_sum_assignment(overlaps, maximize=True)
        ids[nameless] = first_free(assignments) + np.arange(len(nameless))
        found = overlaps[rows, columns] > 0
        ids[nameless[rows[found]]] = free[columns[found]]
        return ids[self.labels]


def first_free(assignments: Assignments) -> int:
    return 1 + max((category.id for category in assignments.categories), default=-1)


def has_sortings(project: Project) -> bool:
    return any(_file(project, batch).exists() for batch in project.target.batches)


def _file(project: Project, batch: Batch) -> Path:
    return project.model_folder / batch.key / f"{SORTINGS}.npy"


def stored_sortings(project: Project) -> tuple[Sorting, Sorting] | None:
    """Without training and with it, as the project's model first had them, if it was trained.

    Later batches are in neither. The images that it was taught are not in the second.
    """
    if not has_sortings(project):
        return None
    labels = np.full((len(project.target), 2), UNKNOWN)
    for batch in project.target.batches:
        if (file := _file(project, batch)).exists():
            labels[project.target.rows(batch)] = load_rows(file)
    untrained, trained = (Sorting.of_model(n, project.training_facts["classes"]) for n in labels.T)
    return untrained, trained


def adopted(assignments: Assignments, sorting: Sorting, rejected: np.ndarray) -> Assignments:
    """With the model's own rows where `sorting` has them. Names and answers stay."""
    ids, result = sorting.in_ids(assignments), assignments
    movable = (assignments.placed == Placed.BY_MODEL) & (assignments.labels != ASIDE)
    movable &= (assignments.held != Held.LEFT_OUT) & (ids != UNKNOWN)
    labels = assignments.labels.copy()
    labels[movable] = ids[movable]
    for unmatched in np.unique(ids[movable & (ids >= first_free(assignments))]):
        result, category = result.with_category()
        labels[movable & (ids == unmatched)] = category.id
    result = edits.relabelled(result, np.flatnonzero(movable), labels[movable], Placed.BY_MODEL)
    rejected = np.where(movable, rejected | assignments.flawed, assignments.rejected)
    return edits.finish(replace(result, rejected=rejected), "")
