"""Junk: images that are nothing like the rest, in the backbone's own features."""

from functools import partial

import numpy as np

from cdad.model.geometry import evenly_spaced, middle
from cdad.project.model_files import BEFORE
from cdad.project.sorting import Sorting, among
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found, is_too_small, undecided

_COMPANY = 0.05  # The share of the pile that an image should be near. Junk is near other junk.
_FEWEST_NEAR, _MOST_COMPARED, _PART = 3, 1000, 8192
_FAR = 2.2, 1.5  # Times the median distance, and times that which nine in ten are within.


def check(project: Project, sorting: Sorting) -> Found:
    if is_too_small(sorting):
        return Found()
    distances = project.remembered(_distances, None, partial(_distances, project, sorting))
    named = among(sorting.labels, [c.id for c in sorting.categories if c.named_by_user])
    rows = np.flatnonzero((distances > 1) & undecided(sorting) & ~named).tolist()
    why = "nothing like the rest"
    return Found([Finding("target", n, "junk", 1 - 0.5 / float(distances[n]), why) for n in rows])


def _distances(project: Project, sorting: Sorting) -> np.ndarray:
    """Over 1 is far."""
    pile, source = project.target.of_model(BEFORE), project.source.of_model(BEFORE)
    sound = np.flatnonzero(~sorting.flawed | sorting.flawed.all())
    sample = sound[evenly_spaced(len(sound), _MOST_COMPARED)]
    pools = [(pile[sample], max(round(_COMPANY * len(sample)), _FEWEST_NEAR) + 1)]
    if len(source):
        pools.append((source[evenly_spaced(len(source), _MOST_COMPARED)], _FEWEST_NEAR))

    def of(rows: np.ndarray) -> np.ndarray:
        places = [min(count, len(pool)) - 1 for pool, count in pools]
        each = [
            np.partition(1 - rows @ pool.T, place, axis=1)[:, place]
            for (pool, _), place in zip(pools, places, strict=True)
        ]
        return np.min(each, axis=0)

    found = np.concatenate([of(pile[n : n + _PART]) for n in range(0, len(pile), _PART)])
    usual = middle(found[sample]), middle(found[sample], share=0.9)
    return found / max(*np.multiply(_FAR, usual), 1e-3)
