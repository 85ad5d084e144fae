"""Weigh the feature blocks, so that images of one class come closest.

This is neighbourhood components analysis (Goldberger et al., 2004) with one parameter for each
block. A row's cosines to other rows, summed over the blocks by their weights, go through a softmax,
and the loss is its cross-entropy with the row's class mates.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

_PULL = 0.003  # Towards the prior, for each squared difference of a log weight.
_STEPS = 12  # More would give one block nearly all of the weight.
_FIRST_SHARPNESS = 2  # The log of the softmax's inverse temperature, which is fitted too.


@dataclass(frozen=True)
class Comparison:
    """Some rows against others, in every block."""

    cosines: np.ndarray  # [blocks, rows, others]
    mates: np.ndarray  # [rows, others]: a row's share for each class mate, which sum to 1.
    barred: np.ndarray  # [rows, others]: a large number where the two are the same row.
    worth: float

    @classmethod
    def of(
        cls,
        rows: Sequence[np.ndarray],
        labels: np.ndarray,
        others: Sequence[np.ndarray],
        their_labels: np.ndarray,
        worth: float = 1,
    ) -> "Comparison":
        """Both are unit rows for each block. They may be the very same."""
        itself = np.eye(len(labels), len(their_labels), dtype=bool) & (rows is others)
        mates = ((labels[:, None] == their_labels) & ~itself).astype(np.float32)
        kept = mates.any(axis=1)
        cosines = np.stack([a[kept] @ b.T for a, b in zip(rows, others, strict=True)])
        shares = mates[kept] / mates[kept].sum(axis=1, keepdims=True)
        return cls(cosines, shares, itself[kept] * np.float32(1e4), worth)

    def loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """With its gradient."""
        logits = np.tensordot(weights.astype(np.float32), self.cosines, 1) - self.barred
        logs, scale = log_softmax(logits, axis=1), self.worth / len(logits)
        slopes = np.tensordot(self.cosines, np.exp(logs) - self.mates)
        return -scale * float(np.sum(logs * self.mates)), scale * slopes


def fit_weights(comparisons: Sequence[Comparison], prior: np.ndarray) -> np.ndarray:
    """Each block's share of a cosine. Without any class mates, it is the `prior`."""
    start = np.log(prior / prior.sum()) + _FIRST_SHARPNESS

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.exp(logs), logs - start - np.mean(logs - start)
        loss, gradient = _PULL * offsets @ offsets, 2 * _PULL * offsets
        for comparison in comparisons:
            if comparison.mates.size:
                part, slopes = comparison.loss(weights)
                loss, gradient = loss + part, gradient + slopes * weights
        return loss, gradient

    bounds, options = [(-12, 8)] * len(start), {"maxiter": _STEPS}
    return softmax(minimize(objective, start, jac=True, bounds=bounds, options=options).x)
