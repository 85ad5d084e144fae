"""Place a later batch among categories that already exist."""

import numpy as np

from cdad.cluster.estimator import CategoryDiscovery
from cdad.cluster.geometry import MOST_CLUSTERED, evenly_spaced, nearest, renumber, sums, unit
from cdad.cluster.metric import Metric

_LOOSEST_MEMBERS = 0.02
_NEAR_COPY = 0.9


def transfer(
    examples: np.ndarray, labels: np.ndarray, corrected: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and whether it fits no category as well as nearly all examples do."""
    ids, columns = np.unique(labels, return_inverse=True)
    totals = sums(examples, columns)
    to_centres = features @ unit(totals).T
    best = to_centres.max(axis=1)
    rows = np.union1d(evenly_spaced(len(columns), MOST_CLUSTERED), np.flatnonzero(corrected))
    closest, cosines = (found[:, 0] for found in nearest(features, examples[rows], 1))
    # A near copy of an example goes where that is, so a correction outweighs the centres.
    vote = 0.1 * cosines + 20 * (cosines - np.maximum(best, _NEAR_COPY)).clip(min=0)
    vote += corrected[rows[closest]] * (cosines - 0.6 * best).clip(min=0) / 2
    scores = to_centres.copy()
    scores[np.arange(len(scores)), columns[rows[closest]]] += vote

    others = unit(totals[columns] - examples)
    usual = np.einsum("nd,nd->n", examples, others)[np.bincount(columns)[columns] > 1]
    lowest = np.quantile(usual, _LOOSEST_MEMBERS) if len(usual) else 0
    return ids[scores.argmax(axis=1)], (best < lowest) & (cosines < _NEAR_COPY)


def transfer_or_discover(
    examples: np.ndarray, labels: np.ndarray, corrected: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `transfer`, and also the number of each row's new category, or -1 if it is in none.

    The examples are the labelled rows of a discovery of their own, which learns a metric from them.
    """
    known = renumber(labels)
    y = np.concatenate([known, np.full(len(features), -1)])
    model = _BatchDiscovery().fit(np.concatenate([examples, features]), y)
    found = model.labels_[len(known) :]
    new, groups = found > known.max(), np.full(len(found), -1)
    groups[new] = renumber(found[new])
    placed, unfit = transfer(
        model.metric.labelled(examples), labels, corrected, model.metric.pile(features)
    )
    return placed, unfit & ~new, groups


class _BatchDiscovery(CategoryDiscovery):
    @property
    def metric(self) -> Metric:
        return self._metric
