"""Count a burst of near-identical shots as one image, so that it does not become a category."""

import numpy as np

from cdad.cluster.geometry import nearest, unit

_NEAR_IDENTICAL = 0.9
_UNRELATED = 0.25
_LONGEST_SEEN = 64


def without_bursts(vectors: np.ndarray, fewest: int) -> np.ndarray:
    """The rows that are left when each burst is cut to its first shot.

    Some categories really are that uniform. So a burst that resembles nothing else stays whole,
    and so do all of them if fewer than `fewest` rows would be left.
    """
    features = unit(vectors - vectors.mean(axis=0))
    neighbours, cosines = nearest(features, features, _LONGEST_SEEN)
    rows, leader = np.arange(len(features)), np.arange(len(features))
    for row, others, close in zip(rows, neighbours, cosines > _NEAR_IDENTICAL, strict=True):
        if leader[row] == row:
            leader[others[close & (others > row)]] = leader[row]
    leaders = np.flatnonzero(leader == rows)
    if len(leaders) < max(fewest, 2):
        return rows
    alone = leaders[nearest(features[leaders], features[leaders], 2)[1][:, 1] < _UNRELATED]
    return np.flatnonzero((leader == rows) | np.isin(leader, alone))
