"""A person's answers that may be slips."""

import numpy as np

from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.graph import MOST_POOLED
from cdad.project.arrays import BEFORE
from cdad.project.assignments import Assignments
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found, undecided
from cdad.queries.checks.suspects import suspects

_MOST_JUDGED = 20_000


def check(project: Project, assignments: Assignments) -> Found:
    if not len(checked := np.flatnonzero(assignments.checked)):
        return Found()
    others = np.flatnonzero(undecided(assignments) & ~assignments.rejected)
    others = others[class_sample(assignments.labels[others], MOST_POOLED)]
    rows = np.union1d(checked[evenly_spaced(len(checked), _MOST_JUDGED)], others)
    ids, labels = np.unique(assignments.labels[rows], return_inverse=True)
    embeddings = project.target.of_model(BEFORE)[rows]
    return Found(
        [
            Finding("target", int(rows[row]), "label", score, likelier=int(ids[other]))
            for row, other, score in suspects(embeddings, labels)
            if assignments.by_hand[rows[row]]
        ]
    )
