"""Find labelled rows that look like another class."""

import numpy as np

from cdad.cluster.geometry import MOST_CLUSTERED, class_sample, nearest, sums, unit

_NEIGHBOURS = 3
_SMALLEST_CLASS = 3  # Of two images that differ, either could be the odd one.
_CLEAR_LEAD = 0.5  # In radii.


def mislabelled(features: np.ndarray, labels: np.ndarray, radius: float) -> list[tuple[int, int]]:
    """(row, the class that it looks like), plainest first.

    That class must be clearly closer than the rest of the row's own, and hold its neighbours.
    """
    if len(labels) <= _NEIGHBOURS:
        return []
    totals = sums(features, labels)
    cosines = features @ unit(totals).T
    own = np.einsum("nd,nd->n", features, unit(totals[labels] - features))
    cosines[np.arange(len(labels)), labels] = -np.inf
    other, leads = cosines.argmax(axis=1), (cosines.max(axis=1) - own) / radius
    rows = np.flatnonzero((leads > _CLEAR_LEAD) & (np.bincount(labels)[labels] >= _SMALLEST_CLASS))
    pool = np.union1d(class_sample(labels, MOST_CLUSTERED), rows)
    neighbours = pool[nearest(features[rows], features[pool], _NEIGHBOURS + 1)[0][:, 1:]]
    rows = rows[(labels[neighbours] == other[rows, None]).mean(axis=1) > 0.5]
    return [(int(row), int(other[row])) for row in rows[np.argsort(-leads[rows])]]
