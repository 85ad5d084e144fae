"""A target that fell into one category."""

import numpy as np

from cdad.project.assignments import ASIDE, Assignments
from cdad.project.store import Project
from cdad.queries.checks.found import Found, is_too_small

_NEARLY_ALL = 0.9


def check(project: Project, assignments: Assignments) -> Found:
    if is_too_small(assignments):
        return Found()
    ids, sizes = np.array([pair for pair in assignments.sizes.items() if pair[0] != ASIDE]).T
    if sizes.max() < _NEARLY_ALL * sizes.sum():
        return Found()
    name = assignments.names()[ids[sizes.argmax()]]
    return Found(
        warning=f"Nearly all of the pile fell into one category, {name}. If it holds several "
        "kinds, split it, or run again with the number of categories."
    )
