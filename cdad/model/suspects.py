"""Labelled rows that are so plainly of another class that the space is learned without them."""

import numpy as np

from cdad.model.geometry import class_sample, nearest, quantile, sums, unit
from cdad.model.graph import MOST_POOLED, SourceClasses

_NEIGHBOURS = 3
_SMALLEST_CLASS = 3  # Of two images that differ, either could be the odd one.
_CLEAR_LEAD = 0.3  # Of the usual distance between neighbouring classes.


def mislabelled(
    features: np.ndarray, labels: np.ndarray, known: SourceClasses
) -> list[tuple[int, int]]:
    """(row, the class that it looks like), plainest first.

    That class must be clearly closer than the rest of the row's own, and hold its neighbours.
    """
    if len(labels) <= _NEIGHBOURS:
        return []
    totals = sums(features, labels)
    cosines = features @ unit(totals).T
    own = np.einsum("nd,nd->n", features, unit(totals[labels] - features))
    cosines[np.arange(len(labels)), labels] = -np.inf
    apart = max(1 - quantile(known.confusion), 1e-3)
    other, leads = cosines.argmax(axis=1), (cosines.max(axis=1) - own) / apart
    rows = np.flatnonzero((leads > _CLEAR_LEAD) & (np.bincount(labels)[labels] >= _SMALLEST_CLASS))
    pool = np.union1d(class_sample(labels, MOST_POOLED), rows)
    neighbours = pool[nearest(features[rows], features[pool], _NEIGHBOURS + 1)[0][:, 1:]]
    rows = rows[(labels[neighbours] == other[rows, None]).mean(axis=1) > 0.5]
    return [(int(row), int(other[row])) for row in rows[np.argsort(-leads[rows])]]
