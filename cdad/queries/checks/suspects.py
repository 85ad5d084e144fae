"""Rows whose label is worth a second look."""

import numpy as np

from cdad.model.geometry import middle, sums, unit

_SMALLEST_CLASS = 3  # Of two images that differ, either could be the odd one.
_CLEAR_LEAD = 0.2


def suspects(
    raw: np.ndarray, learned: np.ndarray, labels: np.ndarray, clear_lead: float = _CLEAR_LEAD
) -> list[tuple[int, int, float]]:
    """(row, the class that it looks like, a score from 0.5 to 1), plainest first.

    That class's centre must be clearly closer than that of the rest of the row's own.
    """
    if labels.max(initial=0) < 1:
        return []
    # Features that were learned from the labels have learned the wrong ones too.
    fits = (_fits(unit(raw - raw.mean(axis=0)), labels) + _fits(learned, labels)) / 2
    own = np.arange(len(labels)), labels
    leads = fits - fits[own][:, None]
    other, leads = leads.argmax(axis=1), leads.max(axis=1)
    rows = np.flatnonzero((leads > clear_lead) & (np.bincount(labels)[labels] >= _SMALLEST_CLASS))
    rows = rows[np.argsort(-leads[rows])]
    return [(int(n), int(other[n]), 1 - clear_lead / 2 / float(leads[n])) for n in rows]


def _fits(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[rows, classes] cosines, in units of the usual lead of a row's best class over the others."""
    totals = sums(features, labels)
    cosines = features @ unit(totals).T
    own = np.einsum("nd,nd->n", features, unit(totals[labels] - features))
    cosines[np.arange(len(labels)), labels] = own
    return cosines / max(middle(cosines.max(axis=1) - np.median(cosines, axis=1)), 1e-3)
