"""Place a later batch among categories that already exist."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.assign import MOST_CLUSTERED, Placement, place
from cdad.cluster.geometry import nearest, spread, sums, unit

_LOOSEST_MEMBERS = 0.02


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    labels: np.ndarray
    corrected: np.ndarray


def transfer(examples: Examples, features: np.ndarray) -> tuple[Placement, np.ndarray]:
    """The placement, and which images fit no category as well as nearly all examples fit theirs."""
    ids, columns = np.unique(examples.labels, return_inverse=True)
    totals = sums(examples.features, columns)
    to_centres = features @ unit(totals).T
    rows = np.union1d(spread(len(columns), MOST_CLUSTERED), np.flatnonzero(examples.corrected))
    closest, cosines = (found[:, 0] for found in nearest(features, examples.features[rows], 1))
    # A near copy of an example goes where that is, so a correction outweighs the centres.
    vote = 0.1 * cosines + 20 * (cosines - 0.9).clip(min=0)
    vote += (
        examples.corrected[rows[closest]] * (cosines - 0.6 * to_centres.max(axis=1)).clip(min=0) / 2
    )
    scores = to_centres.copy()
    scores[np.arange(len(scores)), columns[rows[closest]]] += vote
    placement = place(scores, ids)

    others = unit(totals[columns] - examples.features)
    usual = np.einsum("nd,nd->n", examples.features, others)[np.bincount(columns)[columns] > 1]
    lowest = np.quantile(usual, _LOOSEST_MEMBERS) if len(usual) else 0
    unfit = (to_centres.max(axis=1) < lowest) & (cosines < 0.9)
    confidence = np.where(unfit, np.minimum(placement.confidence, 0.2), placement.confidence)
    return Placement(placement.labels, confidence, placement.runner_up), unfit
