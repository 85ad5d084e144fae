"""Cut a group of rows in two, or in more."""

import numpy as np

from cdad.model.geometry import centroids, renumber, unit

SMALLEST_CATEGORY = 3


def best_split(features: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """How far apart a group's two halves are, and the rows of the smaller one."""
    side = bisect(features[rows])
    if not side.any():
        return -np.inf, rows[:0]
    first, second = centroids(features[rows], side)
    sliver = side.sum() < SMALLEST_CATEGORY
    return float(1 - first @ second - sliver), rows[side == 1]


def halved(features: np.ndarray, labels: np.ndarray, first: int = 0) -> np.ndarray:
    """The smaller half of each group from `first` on gets a further number."""
    halves = labels.copy()
    for group in range(first, labels.max() + 1):
        _, rows = best_split(features, np.flatnonzero(labels == group))
        if len(rows) >= SMALLEST_CATEGORY:
            halves[rows] = halves.max() + 1
    return halves


def bisect(features: np.ndarray) -> np.ndarray:
    """2-means from a cut across the principal axis, so without chance. 1 marks the smaller side."""
    centred = features - features.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(8):
        axis = unit(centred.T @ (centred @ axis))
    side = centred @ axis > 1e-6
    for _ in range(4):
        if side.all() or not side.any():
            return np.zeros(len(features), dtype=int)
        first, second = centred[~side].mean(axis=0), centred[side].mean(axis=0)
        side = (centred - (first + second) / 2) @ (second - first) > 0
    return (side if 2 * side.sum() <= len(side) else ~side).astype(int)


def partition(features: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """k-means, numbered by falling size. Identical rows give fewer parts."""
    from sklearn.cluster import KMeans  # Too slow an import for opening a run.

    parts = min(parts, len({row.tobytes() for row in features}))
    labels = KMeans(parts, n_init=2, random_state=seed).fit_predict(features)
    return renumber(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])
