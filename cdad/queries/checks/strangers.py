"""Junk: images that are nothing like the rest, in the backbone's own features."""

import numpy as np

from cdad.model.strangers import strangeness
from cdad.project.model_files import BEFORE
from cdad.project.sorting import Sorting, among
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found, undecided


def check(project: Project, sorting: Sorting) -> Found:
    def measure() -> np.ndarray:
        pile, source = project.target.of_model(BEFORE), project.source.of_model(BEFORE)
        return strangeness(pile, np.flatnonzero(~sorting.flawed), source).distance

    distances = project.remembered(strangeness, None, measure)
    named = among(sorting.labels, [c.id for c in sorting.categories if c.named_by_user])
    rows = np.flatnonzero(sorting.flawed | (distances > 1) & undecided(sorting) & ~named)
    scores = 1 - 0.5 / distances[rows].clip(min=1).astype(float)
    pairs = zip(rows.tolist(), scores.tolist(), strict=True)
    return Found(
        [Finding("target", n, "junk", score, "nothing like the rest") for n, score in pairs]
    )
