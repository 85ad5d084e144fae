"""Place each image among given categories, and say how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cdad.cluster.geometry import nearest, neighbour_mean, spread
from cdad.cluster.grouping import NEIGHBOURS

_TEMPERATURE = 0.07
MOST_CLUSTERED = 8000


@dataclass(frozen=True)
class Placement:
    labels: np.ndarray
    confidence: np.ndarray
    runner_up: np.ndarray  # The label itself where there is only one category.


def affinities(features: np.ndarray, categories: int) -> Callable[[np.ndarray], np.ndarray]:
    """From centres to [N, K] cosines, each averaged with those of the image's neighbours."""
    pool = features[spread(len(features), MOST_CLUSTERED)]
    # In a handful of images, the nearest ones need not be near.
    count = int(np.clip(len(pool) // (2 * categories), 1, NEIGHBOURS))
    neighbours, _ = nearest(features, pool, count)
    return lambda centres: (features @ centres.T + neighbour_mean(pool @ centres.T, neighbours)) / 2


def place(scores: np.ndarray, ids: np.ndarray, labels: np.ndarray | None = None) -> Placement:
    """Columns of `scores` belong to the sorted `ids`. `labels` keeps an earlier decision."""
    rows = np.arange(len(scores))
    chosen = scores.argmax(axis=1) if labels is None else np.searchsorted(ids, labels)
    # "None of these" competes too, so that an image far from everything is never certain.
    nothing = np.full((len(scores), 1), 0.4 * np.median(scores.max(axis=1)), dtype=np.float32)
    shares = softmax(np.hstack([scores, nothing]) / _TEMPERATURE, axis=1)
    confidence = shares[rows, chosen]
    shares[rows, chosen] = -1
    return Placement(ids[chosen], confidence, ids[shares[:, :-1].argmax(axis=1)])
