"""Sort the target again, given that some of its images have been placed by the user."""

import numpy as np

from cdad.cluster.assign import MOST_CLUSTERED, Placement, affinities, place
from cdad.cluster.geometry import nearest, spread, sums, unit

_CORRECTION_WEIGHT = 4
_PULL = 0.5
_ROUNDS = 4


def refit(
    features: np.ndarray, labels: np.ndarray, fixed: np.ndarray, corrected: np.ndarray
) -> Placement:
    """`fixed` rows keep their labels. `corrected` ones, a subset, also teach their neighbours."""
    ids, columns = np.unique(labels, return_inverse=True)
    given = columns.copy()
    weighted = features * np.where(corrected, _CORRECTION_WEIGHT, 1).astype(np.float32)[:, None]
    pull = _pull_of_corrections(features, given, np.flatnonzero(corrected), len(ids))
    affinity_to = affinities(features, len(ids))
    for _ in range(_ROUNDS):
        scores = affinity_to(unit(sums(weighted, columns, len(ids)))) + pull
        columns = np.where(fixed, given, scores.argmax(axis=1))
    return place(scores, ids, ids[columns])


def _pull_of_corrections(
    features: np.ndarray, columns: np.ndarray, rows: np.ndarray, count: int
) -> np.ndarray:
    """A bonus for the category of a corrected image that is closer than an image's own centre."""
    pull = np.zeros((len(features), count), dtype=np.float32)
    if len(rows):
        rows = rows[spread(len(rows), MOST_CLUSTERED)]
        closest, cosines = (found[:, 0] for found in nearest(features, features[rows], 1))
        own = np.einsum("nd,nd->n", features, unit(sums(features, columns))[columns])
        lead = (cosines - 0.6 * own).clip(min=0)
        pull[np.arange(len(pull)), columns[rows[closest]]] = _PULL * lead
    return pull
