"""A sorting that puts images under other classes than the labelled images would."""

import numpy as np

from cdad.project.assignments import Assignments, Placed
from cdad.project.fitted import ProjectClassifier
from cdad.project.store import Project
from cdad.queries.checks.found import Found, is_too_small

_MOST = 0.1  # Of the images under a labelled class. Good sortings stay below it.
_ENOUGH_ANSWERS = 2  # For each category. Then the answers know better than the labelled images.


def check(project: Project, assignments: Assignments) -> Found:
    by_a_person = np.sum(assignments.placed != Placed.BY_MODEL)
    is_taught = by_a_person >= _ENOUGH_ANSWERS * len(assignments.sizes)
    if is_too_small(assignments) or len(assignments.classes) < 2 or is_taught:
        return Found()
    own, likelier = ProjectClassifier(project, assignments).classifier.classes_by_source()
    if np.sum(own != likelier) <= _MOST * (len(own) + 4):
        return Found()
    pairs, counts = np.unique([own, likelier], axis=1, return_counts=True)
    worst = pairs[:, (counts * (pairs[0] != pairs[1])).argmax()]
    first, second = (assignments.names()[id_] for id_ in assignments.classes[worst])
    return Found(
        warning=f"The labelled images disagree with this sorting: many images under {first} look "
        f"more like {second}. Answer cdad's questions, two for each category, before you use it."
    )
