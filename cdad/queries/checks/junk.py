"""The images that were taken for junk when they came, and the labelled ones that look like it."""

import numpy as np

from cdad.model.outliers import BLURRED, FOREIGN, REASONS, Images
from cdad.project.assignments import Assignments, stamp
from cdad.project.edits.cleaning import Side, junk_detector
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found

_SCORES = {BLURRED: 0.9, FOREIGN: 0.7}  # The other reasons leave no doubt.


def check(project: Project, assignments: Assignments) -> Found:
    detector = junk_detector(project, assignments)

    def of_source() -> np.ndarray:
        # They may be from another domain than the target, so only their plain flaws count.
        return np.where(assignments.source >= 0, detector.reasons(Images(project.source.traits)), 0)

    flaws = project.remembered(check, stamp(assignments.source), of_source)
    rows = np.flatnonzero(assignments.flawed)
    found = detector.reasons(Images(project.target.traits[rows]))
    return Found(
        _findings("target", rows, np.where(found > 0, found, FOREIGN))
        + _findings("source", np.flatnonzero(flaws), flaws[flaws > 0])
    )


def _findings(side: Side, rows: np.ndarray, reasons: np.ndarray) -> list[Finding]:
    return [
        Finding(side, row, "junk", _SCORES.get(reason, 1.0), REASONS[reason])
        for row, reason in zip(rows.tolist(), reasons.tolist(), strict=True)
    ]
