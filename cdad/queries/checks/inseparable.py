"""Labelled classes that the features cannot tell apart."""

import numpy as np

from cdad.project.assignments import Assignments
from cdad.project.fitted import classes_of
from cdad.project.store import Project
from cdad.queries.checks.found import Found

_LOW_PRECISION = 0.5


def check(project: Project, assignments: Assignments) -> Found:
    known, names = classes_of(project, assignments), assignments.names()
    chance = 1 / max(len(known), 2)
    if len(known) < 2 or not (known.precision - chance) / (1 - chance) < _LOW_PRECISION:
        return Found()
    cosines = known.centroids @ known.centroids.T - 9 * np.eye(len(known.centroids))
    pair = assignments.classes[list(np.unravel_index(cosines.argmax(), cosines.shape))]
    first, second = (names[id_] for id_ in pair)
    return Found(
        warning=f"The features cannot tell the labelled classes apart well, least of all {first} "
        f"and {second}. Check those folders, crop the images to what matters, or try another "
        "backbone."
    )
