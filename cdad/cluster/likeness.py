"""How alike two groups of images are, whatever their sizes."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.cluster.geometry import sums

_LINK_SHARE = 0.58
_LENIENT_SHARE = 0.35
_LINK_FLOOR = 0.25


def true_length(squared_sum: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The length that a sum of unit vectors would have without their noise.

    A small group's mean is mostly noise, which makes its cosine to anything too low. The mean
    product of *different* members is free of it.
    """
    signal = (squared_sum - sizes) * sizes / np.maximum(sizes - 1, 1)
    signal = np.where(sizes > 1, signal, 0.6 * squared_sum)
    return np.sqrt(np.maximum(signal, 0.3 * squared_sum + 1e-6))


def centres(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Vectors whose products are the noise-free cosines between the groups."""
    totals = sums(features, labels)
    length = true_length(np.square(totals).sum(axis=1), np.bincount(labels))
    return totals / length[:, None].astype(np.float32)


def link_threshold(likeness: np.ndarray) -> float:
    """From [groups, classes]: the pairs that choose each other show what a true match is."""
    best_group = likeness.argmax(axis=0)
    mutual = likeness.argmax(axis=1)[best_group] == np.arange(likeness.shape[1])
    matches = likeness.max(axis=0)[mutual]
    typical = float(np.quantile(matches, 0.6))
    # The more of the known classes are plainly there, the likelier the rest are there too.
    present = np.sum(matches > _LINK_SHARE * typical) / (likeness.shape[1] + 1)
    share = np.interp(present, (0.7, 0.9), (_LINK_SHARE, _LENIENT_SHARE))
    return max(_LINK_FLOOR, float(share) * typical)


def link(likeness: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """(groups, classes) that are one another. A class with no good match stays empty."""
    groups, classes = linear_sum_assignment(np.maximum(likeness - threshold, 0), maximize=True)
    good = likeness[groups, classes] > threshold
    return groups[good], classes[good]


def linked_labels(
    groups: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], classes: int
) -> np.ndarray:
    """Each image's class if its group has one, and otherwise a number above the classes."""
    label_of = np.full(groups.max() + 1, -1)
    label_of[pairs[0]] = pairs[1]
    label_of[label_of < 0] = classes + np.arange(np.sum(label_of < 0))
    return label_of[groups]
