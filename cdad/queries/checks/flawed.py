"""Junk: images that are blank, black, blurred or noise."""

from functools import partial

import numpy as np

from cdad.intake.pixels.flaws import FLAWS, flaws
from cdad.project.edits.cleaning import Side
from cdad.project.fitted import examples
from cdad.project.sorting import Sorting, stamp
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found, undecided

_PLAIN_BLUR = 0.04


def check(project: Project, sorting: Sorting) -> Found:
    open_rows: dict[Side, np.ndarray] = {
        "target": undecided(sorting),
        "source": sorting.source >= 0,
    }
    found = []
    for side, is_open in open_rows.items():
        measure = partial(_flaws, project, sorting, side)
        reasons = project.remembered((flaws, side), stamp(sorting.source), measure)
        rows = np.flatnonzero(is_open & (reasons > 0))
        blurs = (project.items[side].traits["blur"][rows].astype(float) / _PLAIN_BLUR).clip(0, 0.99)
        for row, reason, blur in zip(rows.tolist(), reasons[rows], blurs.tolist(), strict=True):
            why = FLAWS[reason]
            found.append(Finding(side, row, "junk", blur if why == "blurred" else 1.0, why))
    return Found(found)


def _flaws(project: Project, sorting: Sorting, side: Side) -> np.ndarray:
    rows, labels = examples(sorting)
    return flaws(project.items[side].traits, project.source.traits[rows], labels)
