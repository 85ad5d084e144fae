"""What every check returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cdad.project.edits.cleaning import Kind, Side
from cdad.project.sorting import ASIDE, Sorting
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


Check = Callable[[Project, Sorting], Found]


def is_too_small(sorting: Sorting) -> bool:
    return len(sorting.labels) - sorting.sizes.get(ASIDE, 0) < _FEWEST_TO_JUDGE


def undecided(sorting: Sorting) -> np.ndarray:
    return ~sorting.by_hand & (sorting.labels != ASIDE)
