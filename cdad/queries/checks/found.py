"""What every check returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cdad.project.assignments import ASIDE, Assignments
from cdad.project.edits.cleaning import Kind, Side
from cdad.project.store import Project

_FEWEST_TO_JUDGE = 20


class Finding(NamedTuple):
    side: Side
    row: int
    kind: Kind
    score: float  # From 0 to 1. The plainer the fault, the higher.
    why: str = ""
    twin: tuple[Side, int] | None = None
    likelier: int | None = None  # A category.


class Found(NamedTuple):
    findings: Sequence[Finding] = ()
    warning: str = ""  # About the whole project. It says what to do next.


Check = Callable[[Project, Assignments], Found]


def is_too_small(assignments: Assignments) -> bool:
    return len(assignments.labels) - assignments.sizes.get(ASIDE, 0) < _FEWEST_TO_JUDGE


def undecided(assignments: Assignments) -> np.ndarray:
    return ~assignments.by_hand & (assignments.labels != ASIDE)
