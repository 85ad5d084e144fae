"""The paper's two estimates of the number of categories."""

from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.cluster import KMeans

from cdad.model.scoring import matched

_PAPER_MOST = 1000
_ELBOW_POINTS = 16


def brent(source: np.ndarray, labels: np.ndarray, target: np.ndarray, seed: int) -> int:
    """The K at which plain k-means on all images clusters the labelled ones best."""
    everything = np.concatenate([source, target])
    known = int(labels.max()) + 1

    @cache
    def error(clusters: int) -> float:
        found = KMeans(clusters, n_init=1, random_state=seed).fit_predict(everything)
        return 1 - float(matched(labels, found[: len(source)]).mean())

    most = max(known, min(_PAPER_MOST, len(everything) // 2))
    options = {"xatol": 0.5}
    search = minimize_scalar(lambda k: error(round(k)), bounds=(known, most), options=options)
    return round(search.x)


def elbow(target: np.ndarray, known: int, seed: int) -> int:
    """The K where the target's k-means inertia lies farthest below the chord between its ends."""
    most = min(max(5 * known, 30), _PAPER_MOST, len(target) // 2)
    if most <= known + 1:
        return known
    counts = np.unique(np.geomspace(known, most, _ELBOW_POINTS).round().astype(int))
    inertia = [KMeans(k, n_init=1, random_state=seed).fit(target).inertia_ for k in counts]
    chord = np.interp(counts, counts[[0, -1]], [inertia[0], inertia[-1]])
    return int(counts[np.argmax(chord - inertia)])
