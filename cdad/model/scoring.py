"""Accuracy against true classes. Used only after a result is fixed."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment


def matched(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Which rows are right under the best one-to-one match of clusters to classes."""
    if not len(truth):
        return np.zeros(0, dtype=bool)
    classes, clusters = pd.factorize(truth, sort=True)[0], pd.factorize(predicted, sort=True)[0]
    counts = np.zeros((clusters.max() + 1, classes.max() + 1))
    np.add.at(counts, (clusters, classes), 1)
    rows, columns = linear_sum_assignment(counts, maximize=True)
    class_of = np.full(len(counts), -1)
    class_of[rows] = columns
    return class_of[clusters] == classes


def named_right(truth: np.ndarray, predicted: np.ndarray, known: Collection[str]) -> np.ndarray:
    """A known class must carry its own name; new clusters are matched to new classes only."""
    old = np.isin(truth, list(known))
    both_new = ~old & ~np.isin(predicted, list(known))
    right = old & (truth == predicted)
    right[both_new] = matched(truth[both_new], predicted[both_new])
    return right


def scores(
    truth: Sequence[str], predicted: Sequence[str], known: Collection[str]
) -> dict[str, float | None]:
    """All, Old, New and Named in percent; None where there are no such images."""
    classes, clusters = np.asarray(truth), np.asarray(predicted)
    right, old = matched(classes, clusters), np.isin(classes, list(known))
    parts = {
        "all": right,
        "old": right[old],
        "new": right[~old],
        "named": named_right(classes, clusters, known),
    }
    return {name: 100 * float(part.mean()) if len(part) else None for name, part in parts.items()}
