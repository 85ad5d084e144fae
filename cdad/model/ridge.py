"""A ridge classifier that can score each of its own rows as if that row had been left out."""

from dataclasses import dataclass

import numpy as np

from cdad.model.arrays import Array, floats, like, namespace

_WIDEST = 256  # Features are in the order of their variance, and inverting costs the cube.
_MOST_LEVERAGE = 0.95


@dataclass(frozen=True)
class Ridge:
    """For fixed rows. Their labels may change, since most of the work does not depend on those."""

    inverse: np.ndarray  # Of the rows' Gram matrix, with the penalty on its diagonal.

    @classmethod
    def of(cls, rows: np.ndarray, penalty: float) -> "Ridge":
        gram = rows[:, :_WIDEST].T @ rows[:, :_WIDEST]
        return cls(np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=np.float32)))

    def scores(self, features: Array, totals: np.ndarray, own: Array = None) -> Array:
        """[rows, categories], each near 1 or 0. `totals` sums up each category's fitted rows.

        `own` is the category that a row was fitted with, or -1 if it is not among the fitted.
        """
        features = features[:, :_WIDEST]
        solved = features @ like(features, self.inverse)
        scores = solved @ like(features, totals[:, :_WIDEST].T)
        if own is None:
            return scores
        xp, own = namespace(features), own[:, None]
        leverage = xp.sum(solved * features, axis=1, keepdims=True)
        leverage = leverage.clip(max=_MOST_LEVERAGE) * (own >= 0)
        is_own = floats(own == like(features, np.arange(len(totals))))
        return (scores - leverage * is_own) / (1 - leverage)

    def left_out(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For the fitted rows and any `targets` of theirs, what the other rows predict of each."""
        rows = rows[:, :_WIDEST]
        solved = rows @ self.inverse
        leverage = np.sum(solved * rows, axis=1, keepdims=True).clip(max=_MOST_LEVERAGE)
        return (solved @ (rows.T @ targets) - leverage * targets) / (1 - leverage)
