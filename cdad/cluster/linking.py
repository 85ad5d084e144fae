"""Decide which groups of the pile are known classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.cluster.geometry import centroids
from cdad.cluster.validation import Validation, validate

# These two are shares of the cosine that a true match has.
_USUAL_SHARE = 0.58
_LENIENT_SHARE = 0.5
_PRESENT_SHARES = (0.7, 0.9)  # Of the classes: from where leniency starts, to where it is full.
_LEAST_COSINE = 0.25  # The best of many strangers reaches this by chance.


@dataclass(frozen=True)
class Known:
    """What the labelled rows say about categories."""

    centroids: np.ndarray  # [classes, D]
    validation: Validation
    least_match: float = 0  # Within one domain a true match is near 1, even if the pile has none.

    @cached_property
    def radius(self) -> float:
        return self.validation.radius

    def link_thresholds(self, cosines: np.ndarray) -> np.ndarray:
        """For each class, the cosine above which a group is that class. From [groups, classes].

        The pairs that choose each other show what a true match is. A group must come at least
        halfway to that from the class's closest rival.
        """
        if not cosines.size:
            return np.zeros(cosines.shape[1])
        best_group = cosines.argmax(axis=0)
        mutual = cosines.argmax(axis=1)[best_group] == np.arange(cosines.shape[1])
        matches = cosines.max(axis=0)[mutual]
        match = max(float(np.quantile(matches, 0.6)), self.least_match)
        strict = np.clip((1 + self.validation.confusion) / 2, _USUAL_SHARE, 0.95)
        # The more of the known classes are plainly there, the likelier the rest are there too.
        present = np.sum(matches > _USUAL_SHARE * match) / (cosines.shape[1] + 1)
        leniency = np.interp(present, _PRESENT_SHARES, (0, 1))
        return np.maximum(_LEAST_COSINE, match * (strict + leniency * (_LENIENT_SHARE - strict)))


def known_from(labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray) -> Known:
    """For features that were not learned from these labels."""
    return Known(centroids(labelled, labels), validate(labelled, labels, pile))


def link(cosines: np.ndarray, thresholds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """(groups, classes) that are one another. A class with no good match stays empty."""
    leads = cosines - thresholds
    groups, classes = linear_sum_assignment(np.maximum(leads, 0), maximize=True)
    good = leads[groups, classes] > 0
    return groups[good], classes[good]


def linked_labels(
    groups: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], classes: int
) -> np.ndarray:
    """Each row's class if its group has one, and otherwise a number above the classes."""
    label_of = np.full(groups.max() + 1, -1)
    label_of[pairs[0]] = pairs[1]
    label_of[label_of < 0] = classes + np.arange(np.sum(label_of < 0))
    return label_of[groups]
