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
    "bias": -1.83,
    # The row.
    "margin": 2.21,  # Its lead over the next category.
    "class_doubt": -1.55,  # Whether another labelled class is about as near as its own.
    "class_fit": 0.69,  # How near its labelled class is, beside the category's other rows.
    "checked_neighbours": 0.64,  # How many of its neighbours a person has put in its category.
    # Its category. These fade as a person answers for it.
    "link_lead": 0.98,  # How far past the threshold it matches its known class.
    "too_large": -4.0,  # Beside the pile's usual size, which suggests two categories in one,
    "too_small": -1.97,  # or a fragment.
    "poor_transfer": -1.11,  # Both of the next two are low.
    # The run.
    "agreement": 0.41,  # Neighbours in the pile are nearest to the same class.
    "match": 2.4,  # The classes have groups that are like them.
}
_USUAL_MATCH = 0.75  # Stands in where there are no classes.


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
        self._agreement = known.validation.agreement

    def cues(
        self,
        features: np.ndarray,
        graph: sparse.csr_matrix,
        columns: np.ndarray,
        margin: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """For rows placed in `columns`. `margin` is in cosines, without a row's own say."""
        rows, still_open = np.arange(len(columns)), self._open[columns]
        of_a_class = (self._ids[columns] < len(self._classes)) * still_open
        own, other = self._class_cosines(features, graph, columns)
        everywhere = np.ones(len(columns))
        return {
            "bias": everywhere,
            "margin": np.tanh(margin / self._radius),
            "class_doubt": of_a_class * (1 - np.tanh(2 * (own - other) / self._radius)),
            "class_fit": of_a_class * np.tanh(2 * (own - self._usual_fit[columns]) / self._radius),
            "checked_neighbours": (graph @ self._answers).toarray()[rows, columns],
            "link_lead": still_open * self._link_lead[columns],
            "too_large": still_open * self._excess[columns].clip(min=0),
            "too_small": still_open * -self._excess[columns].clip(max=0),
            "poor_transfer": still_open * (1 - self._agreement) * (1 - self._match),
            "agreement": everywhere * np.log(self._agreement / (1.05 - self._agreement) + 1e-3),
            "match": everywhere * self._match,
        }

    def _class_cosines(
        self, features: np.ndarray, graph: sparse.csr_matrix, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """With its neighbours', to a row's own labelled class, and to the nearest other."""
        cosines = (features @ self._classes.T + graph @ self._to_classes) / 2
        is_own = self._ids[columns, None] == np.arange(len(self._classes))
        return cosines.sum(axis=1, where=is_own), cosines.max(axis=1, where=~is_own, initial=-1)
