"""How alike a project's images and categories are, and the groups that this suggests."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from cdad.model.geometry import evenly_spaced, unit
from cdad.project.arrays import Rows
from cdad.project.assignments import Assignments, Category
from cdad.project.store import Project

_MOST_AVERAGED = 1000
_PART = 4096
_LEAST_LIKENESS = 0.3  # The mean cosine between a group's categories, seen from the middle of all.
_FEWEST_CATEGORIES, _MOST_SUGGESTED = 4, 6


def products(rows: Rows | np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[n : n + _PART] @ vector for n in range(0, len(rows), _PART)])


def likeness_to(project: Project, row: int) -> np.ndarray:
    return products(project.target.features, project.target.features[row])


def centre_of(project: Project, assignments: Assignments, label: int) -> np.ndarray:
    members = assignments.members[label]
    fitting = members[~assignments.rejected[members]]
    members = fitting if len(fitting) else members
    return unit(
        project.target.features[members[evenly_spaced(len(members), _MOST_AVERAGED)]].mean(0)
    )


def typicality(project: Project, assignments: Assignments, rows: np.ndarray) -> np.ndarray:
    """Each one's cosine to the mean of its category. That of one which fits none is lower by 1."""
    features, labels = project.target.features, assignments.labels[rows]
    result = np.zeros(len(rows), dtype=np.float32)
    for label in np.unique(labels).tolist():
        result[labels == label] = features[rows[labels == label]] @ centre_of(
            project, assignments, label
        )
    return result - assignments.rejected[rows]


class Suggestion(NamedTuple):
    name: str  # A word that most of their names have, if there is one.
    ids: list[int]


def suggested_groups(project: Project, assignments: Assignments) -> list[Suggestion]:
    """Of the categories that are in none, closest first."""
    present = [category for category in assignments.categories if category.id in assignments.sizes]
    free = [number for number, category in enumerate(present) if not category.group]
    if len(present) < _FEWEST_CATEGORIES or len(free) < 2:
        return []
    centres = np.stack([centre_of(project, assignments, category.id) for category in present])
    centres = unit(centres - centres.mean(axis=0) + 1e-6)[free]
    groups = fcluster(linkage(centres, "average", "cosine"), 1 - _LEAST_LIKENESS, "distance")
    found = [rows for group in set(groups) if len(rows := np.flatnonzero(groups == group)) > 1]
    found.sort(key=lambda rows: -(centres[rows] @ centres[rows].T).mean())
    members = [[present[free[row]] for row in rows] for rows in found[:_MOST_SUGGESTED]]
    return [Suggestion(_shared_word(own), [c.id for c in own]) for own in members]


def _shared_word(categories: list[Category]) -> str:
    names = (category.name.casefold() for category in categories if category.named)
    words = Counter(word for name in names for word in set(re.findall(r"[^\W\d_]{3,}", name)))
    word, uses = max(sorted(words.items()), key=lambda pair: pair[1], default=("", 0))
    return word if uses > 1 and 2 * uses >= len(categories) else ""
