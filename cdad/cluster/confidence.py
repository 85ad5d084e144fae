"""The probability that a row is in the right category: a logistic model on cues without units.

`python -m benchmarks.calibrate` fits the weights.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit

from cdad.cluster.geometry import centroids, sums, unit
from cdad.cluster.linking import Known
from cdad.cluster.merging import size_prior

WEIGHTS = {
    "bias": -1.23,
    # The row.
    "margin": 2.06,  # Its lead over the next category.
    "remoteness": -0.55,  # How far it falls short of resembling its own.
    "class_doubt": -1.38,  # Whether another labelled class is about as near as its own.
    "class_fit": 0.73,  # How near its labelled class is, beside the category's other rows.
    "checked_neighbours": 0.57,  # How many of its neighbours a person has put in its category.
    # Its category. These, and the two about classes, fade as a person answers for it.
    "link_lead": 0.99,  # How far past the threshold it matches its known class.
    "too_large": -4.19,  # Beside the pile's usual size, which suggests two categories in one,
    "too_small": -1.56,  # or a fragment.
    # The run.
    "disagreement": -4.65,  # Neighbours in the pile are nearest to different classes.
    "match": 2.35,  # The classes have groups that are like them.
}
_USUAL_MATCH = 0.75  # Stands in where there are no classes.
# Above these, more says nothing further.
_ENOUGH_COSINE = 0.45
_ENOUGH_AGREEMENT = 0.68
_ENOUGH_COHESION = 0.05


def probability(cues: dict[str, np.ndarray]) -> np.ndarray:
    return expit(sum(WEIGHTS[name] * cue for name, cue in cues.items())).astype(np.float32)


class Judge:
    """What the cues need to know of a set of categories, whose members are in `columns`."""

    def __init__(
        self,
        members: np.ndarray,
        ids: np.ndarray,
        columns: np.ndarray,
        checked: np.ndarray,
        graph: sparse.csr_matrix,
        known: Known,
    ) -> None:
        self._ids, self._radius, classes = ids, known.radius, len(known.centroids)
        self._classes = unit(known.centroids)
        self._to_classes = members @ self._classes.T
        self._answers = sparse.csr_matrix(
            (checked.astype(np.float32), (np.arange(len(columns)), columns)),
            (len(columns), len(ids)),
        )
        present, groups = np.unique(columns, return_inverse=True)
        sizes = np.bincount(columns, minlength=len(ids)).clip(min=1)
        self._open = 1 / (1 + 2 * np.bincount(columns, checked, len(ids)))
        prior = size_prior(groups, known.radius)
        self._excess = np.tanh((np.log(sizes) - prior.middle) / (1 + prior.deviation))

        cosines = centroids(members, groups) @ known.centroids.T
        leads = (cosines - known.link_thresholds(cosines)) / known.radius
        linked = np.flatnonzero(ids[present] < classes)
        self._link_lead = np.zeros(len(ids))
        self._link_lead[present[linked]] = np.tanh(leads[linked, ids[present[linked]]])
        self._usual_fit = (
            sums(self._class_cosines(members, graph, columns)[0], columns, len(ids)) / sizes
        )
        self._match = np.quantile(cosines.max(axis=0), 0.6).clip(0, 1) if classes else _USUAL_MATCH
        # Agreeing on classes that do not hold together is chance.
        cohesion = np.nan_to_num(known.validation.cohesion, nan=1) / _ENOUGH_COHESION
        self._agreement = known.validation.agreement * np.clip(cohesion, 0, 1)

    def cues(
        self,
        features: np.ndarray,
        graph: sparse.csr_matrix,
        columns: np.ndarray,
        cosines: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """For rows placed in `columns`. `cosines` are to centres that do not include the row."""
        rows, still_open = np.arange(len(columns)), self._open[columns]
        of_a_class = (self._ids[columns] < len(self._classes)) * still_open
        own, other = self._class_cosines(features, graph, columns)
        centre, rival = _own_and_best_other(cosines, columns, floor=0)
        everywhere = np.ones(len(columns))
        return {
            "bias": everywhere,
            "margin": np.tanh((centre - rival) / self._radius),
            "remoteness": (_ENOUGH_COSINE - centre).clip(min=0),
            "class_doubt": of_a_class * (1 - np.tanh(2 * (own - other) / self._radius)),
            "class_fit": of_a_class * np.tanh(2 * (own - self._usual_fit[columns]) / self._radius),
            "checked_neighbours": (graph @ self._answers).toarray()[rows, columns],
            "link_lead": still_open * self._link_lead[columns],
            "too_large": still_open * self._excess[columns].clip(min=0),
            "too_small": still_open * -self._excess[columns].clip(max=0),
            "disagreement": everywhere * max(_ENOUGH_AGREEMENT - self._agreement, 0),
            "match": everywhere * self._match,
        }

    def _class_cosines(
        self, features: np.ndarray, graph: sparse.csr_matrix, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With its neighbours', to a row's own labelled class, and to the nearest other."""
        cosines = (features @ self._classes.T + graph @ self._to_classes) / 2
        return _own_and_best_other(cosines, self._ids[columns], floor=-1)


def _own_and_best_other(
    cosines: np.ndarray, columns: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    is_own = columns[:, None] == np.arange(cosines.shape[1])
    return cosines.sum(axis=1, where=is_own), cosines.max(axis=1, where=~is_own, initial=floor)
