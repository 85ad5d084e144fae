"""The oddest images of the target and of each category, where a rare class may hide."""

from functools import partial

import numpy as np

from cdad.project.arrays import BEFORE
from cdad.project.assignments import Assignments, among, stamp
from cdad.project.edits.cleaning import dismissed, junk_detector
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found, undecided
from cdad.queries.likeness import typicality

_SMALLEST = 10
_DEVIATIONS = 3  # Robust ones, below the category's median likeness to its centre.
_MOST_EACH = 5


def of_the_pile(project: Project, assignments: Assignments) -> Found:
    """Those that are far from the rest, but not so plainly that they were taken for junk."""
    measure = partial(
        junk_detector(project, assignments).strangeness, project.target.of_model(BEFORE)
    )
    distances = project.remembered(of_the_pile, stamp(assignments.source), measure)
    named = among(assignments.labels, [c.id for c in assignments.categories if c.named_by_user])
    is_open = undecided(assignments) & ~named & ~dismissed(assignments, "target", "junk")
    return Found(
        [
            Finding("target", row, "outlier", 0.5, "far from the rest")
            for row in np.flatnonzero((distances > 1) & is_open).tolist()
        ]
    )


def check(project: Project, assignments: Assignments) -> Found:
    is_open, flawed, found = undecided(assignments), assignments.flawed, []
    for category in assignments.categories:
        rows = assignments.members[category.id]
        if len(rows := rows[~flawed[rows]]) >= _SMALLEST:
            measure = partial(_oddness, project, assignments, rows)
            oddness = project.remembered((_oddness, category.id), stamp(rows), measure)
            oddest = [n for n in np.argsort(-oddness)[:_MOST_EACH] if oddness[n] > _DEVIATIONS]
            found += [
                Finding("target", int(rows[n]), "outlier", 0.5 - 1 / float(oddness[n]))
                for n in oddest
                if is_open[rows[n]]
            ]
    return Found(found)


def _oddness(project: Project, assignments: Assignments, rows: np.ndarray) -> np.ndarray:
    likeness = typicality(project, assignments, rows)
    below = np.median(likeness) - likeness
    return below / max(1.48 * float(np.median(np.abs(below))), 0.02)
