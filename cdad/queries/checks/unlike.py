"""A target that looks like none of the labelled images."""

import numpy as np

from cdad.model.geometry import centroids, evenly_spaced
from cdad.model.graph import MOST_POOLED
from cdad.project.assignments import ASIDE, Assignments, among
from cdad.project.fitted import classes_of
from cdad.project.store import Project
from cdad.queries.checks.found import Found, is_too_small

_POOR_MATCH = 0.45


def check(project: Project, assignments: Assignments) -> Found:
    if is_too_small(assignments) or not len(assignments.classes) or len(project.inherited):
        return Found()
    rows = np.flatnonzero(assignments.labels != ASIDE)
    rows = rows[evenly_spaced(len(rows), MOST_POOLED)]
    ids, groups = np.unique(assignments.labels[rows], return_inverse=True)
    is_class = among(ids, assignments.classes)
    found = centroids(project.target.features[rows], groups)[is_class]
    known = classes_of(project, assignments).centroids[
        np.searchsorted(assignments.classes, ids[is_class])
    ]
    if is_class.any() and np.median(np.einsum("cd,cd->c", found, known)) >= _POOR_MATCH:
        return Found()
    return Found(
        warning="The pile looks like none of the labelled images, so any known name on it is a "
        "guess. Check that the two folders belong together, or label a few images from the pile "
        "itself."
    )
