"""Rows whose label is worth a second look."""

import numpy as np

from cdad.model.geometry import sums, unit

_SMALLEST_CLASS = 3  # Of two images that differ, either could be the odd one.
_FULL_CLASS = 4  # A larger class weighs no more, or it would claim the images of rare ones.
_CLEAR_LEAD = 0.2


def suspects(embeddings: np.ndarray, labels: np.ndarray) -> list[tuple[int, int, float]]:
    """(row, the class that it looks like, a score from 0.5 to 1), plainest first.

    `embeddings` are the untrained ones, since learned features have learned the wrong labels too.
    """
    if labels.max(initial=0) < 1:
        return []
    fits = _left_out_fits(unit(embeddings - embeddings.mean(axis=0)), labels)
    leads = fits - fits[np.arange(len(labels)), labels][:, None]
    other, leads = leads.argmax(axis=1), leads.max(axis=1)
    rows = np.flatnonzero((leads > _CLEAR_LEAD) & (np.bincount(labels)[labels] >= _SMALLEST_CLASS))
    rows = rows[np.argsort(-leads[rows])]
    return [(int(n), int(other[n]), 1 - _CLEAR_LEAD / 2 / float(leads[n])) for n in rows]


def _left_out_fits(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[rows, classes]: what a ridge classifier says of each row when it is fitted without it.

    That has a closed form, so one fit serves for all rows.
    """
    weights = np.minimum(1, _FULL_CLASS / np.bincount(labels)[labels]).astype(np.float32)
    weighted = weights[:, None] * rows
    solved = rows @ np.linalg.inv(rows.T @ weighted + np.eye(rows.shape[1], dtype=np.float32))
    leverages, fits = np.einsum("nd,nd->n", solved, weighted), solved @ sums(weighted, labels).T
    fits[np.arange(len(labels)), labels] -= leverages
    return fits / (1 - leverages[:, None])
