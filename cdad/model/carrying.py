"""Carry rows from one space into another, where their images are no longer at hand."""

import numpy as np

from cdad.model.geometry import evenly_spaced, unit
from cdad.model.graph import MOST_POOLED

_PENALTY = 0.1


def carried(old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`old` and `new` are the same images in both spaces."""
    from sklearn.linear_model import Ridge  # Too slow an import for opening a run.

    some = evenly_spaced(len(old), MOST_POOLED)
    ridge = Ridge(_PENALTY).fit(old[some], new[some].astype(np.float32))
    return unit(ridge.predict(rows)) if len(rows) else np.zeros((0, new.shape[1]), np.float32)
