"""How like one another, and their categories, a project's images are."""

import numpy as np

from cdad.model.geometry import evenly_spaced, unit
from cdad.project.arrays import Rows
from cdad.project.sorting import Sorting
from cdad.project.store import Project

_MOST_AVERAGED = 1000
_PART = 4096


def products(rows: Rows | np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.concatenate([rows[n : n + _PART] @ vector for n in range(0, len(rows), _PART)])


def likeness_to(project: Project, row: int) -> np.ndarray:
    return products(project.target.features, project.target.features[row])


def centre_of(project: Project, sorting: Sorting, label: int) -> np.ndarray:
    members = sorting.members[label]
    fitting = members[~sorting.unfit[members]]
    members = fitting if len(fitting) else members
    return unit(
        project.target.features[members[evenly_spaced(len(members), _MOST_AVERAGED)]].mean(0)
    )


def typicality(project: Project, sorting: Sorting, rows: np.ndarray) -> np.ndarray:
    """Each one's cosine to the mean of its category. That of one which fits none is lower by 1."""
    features, labels = project.target.features, sorting.labels[rows]
    result = np.zeros(len(rows), dtype=np.float32)
    for label in np.unique(labels).tolist():
        result[labels == label] = features[rows[labels == label]] @ centre_of(
            project, sorting, label
        )
    return result - sorting.unfit[rows]
