"""Count a burst of near-identical shots as one image, so that it does not become a category."""

import numpy as np

from cdad.cluster.geometry import nearest

# Both in radii of a category.
_NEAR_IDENTICAL = 0.12
_UNRELATED = 1.5
_SURELY_UNRELATED = 0.67  # A cosine distance. Even strangers are not much farther apart.
_LONGEST_SEEN = 64


def without_bursts(features: np.ndarray, radius: float, fewest: int) -> np.ndarray:
    """The rows that are left when each burst is cut to its first shot.

    Some categories really are that uniform. So a burst that resembles nothing else stays whole,
    and so do all of them if fewer than `fewest` rows would be left.
    """
    neighbours, cosines = nearest(features, features, _LONGEST_SEEN)
    rows, leader = np.arange(len(features)), np.arange(len(features))
    for row, others, distances in zip(rows, neighbours, (1 - cosines) / radius, strict=True):
        if leader[row] == row:
            leader[others[(distances < _NEAR_IDENTICAL) & (others > row)]] = row
    leaders = np.flatnonzero(leader == rows)
    if len(leaders) < max(fewest, 2):
        return rows
    distances = 1 - nearest(features[leaders], features[leaders], 2)[1][:, 1]
    alone = leaders[distances > min(_UNRELATED * radius, _SURELY_UNRELATED)]
    return np.flatnonzero((leader == rows) | np.isin(leader, alone))
