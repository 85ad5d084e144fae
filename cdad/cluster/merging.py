"""Score every possible merge of two groups: by their cosine, the known classes and their sizes."""

from typing import NamedTuple

import numpy as np

from cdad.cluster.geometry import debiased_length, renumber, sums
from cdad.cluster.linking import Known

SMALLEST_CATEGORY = 3
# These four are in radii, as the scores are.
_CLASS_WEIGHT = 1.5  # Of a gain in cosine to a known class, which is surer than the pile's own.
_RIVAL_CLASSES = 0.5  # Against joining two groups that each best match another known class.
_SIZE_WEIGHT = 1 / 8  # Of a nat of evidence from the groups' sizes.
_MOST_FOR_SIZE = 0.5
_LEAST_DEVIATION = 0.25  # Of log sizes: even a balanced pile's groups differ by a quarter.
_UNRELATED = 0.24  # A cosine that strangers reach, and below which size must join nothing.
_EVEN_SHARES = (0.6, 0.8)  # Of groups of a usual size: from a long tail to an even pile.


class SizePrior(NamedTuple):
    middle: float  # The median, and then the deviation, of the log of the size of a row's group.
    deviation: float
    most: float  # The most that size may add to a merge's score.


def size_prior(groups: np.ndarray, radius: float) -> SizePrior:
    sizes = np.bincount(groups)
    logs = np.log(sizes[groups])
    middle = float(np.median(logs))
    deviation = max(_LEAST_DEVIATION, 1.48 * float(np.median(np.abs(logs - middle))))
    # Where small groups are common they are categories, and size must not join unrelated ones.
    even = np.mean(sizes[sizes >= min(SMALLEST_CATEGORY, sizes.max())] > np.exp(middle) / 3)
    least = np.clip((1 - _UNRELATED) / radius - 1, 0, _MOST_FOR_SIZE)
    return SizePrior(
        middle, deviation, float(np.interp(even, _EVEN_SHARES, (least, _MOST_FOR_SIZE)))
    )


class GroupSums:
    """The products of the groups' sums, from which any merge is scored without the rows."""

    def __init__(
        self, features: np.ndarray, groups: np.ndarray, known: Known, prior: SizePrior | None = None
    ) -> None:
        totals = sums(features, groups)
        self.known = known
        self.sizes = np.bincount(groups).astype(np.float32)
        self.prior = prior or size_prior(groups, known.radius)
        self.products = totals @ totals.T
        self.to_classes = totals @ known.centroids.T

    def join(self, kept: np.ndarray, absorbed: np.ndarray) -> np.ndarray:
        """Returns each old group's new number."""
        number = np.arange(len(self.sizes))
        number[absorbed] = kept
        number = renumber(number)
        self.sizes = sums(self.sizes, number)
        self.products = sums(sums(self.products, number).T, number)
        self.to_classes = sums(self.to_classes, number)
        return number

    def merge_scores(self, *, by_size: bool = True) -> np.ndarray:
        """[groups, groups], in radii. Above 0, the two are one category."""
        length = debiased_length(self.products.diagonal(), self.sizes)
        distances = 1 - self.products / length[:, None] / length
        scores = 1 - distances / self.known.radius + self._class_evidence(length)
        if by_size:
            scores += self._size_evidence()
        np.fill_diagonal(scores, -np.inf)
        return np.minimum(scores, scores.T)

    def closest_pair(self, allowed: np.ndarray | bool = True) -> tuple[int, int]:
        """The two groups that are likeliest to be one. `allowed` is [groups, groups]."""
        scores = np.where(allowed, self.merge_scores(), -np.inf)
        first, second = np.unravel_index(scores.argmax(), scores.shape)
        return int(first), int(second)

    def _size_evidence(self) -> np.ndarray:
        """Where this pile's categories are of a size, fragments and doubles stand out.

        In a long-tailed pile the deviation is wide, and this says little.
        """
        middle, deviation, most = self.prior

        def surprise(sizes: np.ndarray) -> np.ndarray:
            return 2 * np.log1p(np.square((np.log(sizes) - middle) / deviation) / 3)

        apart = surprise(self.sizes)
        together = surprise(self.sizes[:, None] + self.sizes)
        return (_SIZE_WEIGHT * (apart[:, None] + apart - together)).clip(max=most)

    def _class_evidence(self, length: np.ndarray) -> np.ndarray:
        """Two parts of a known class resemble it more together; a stranger dilutes it."""
        sizes, squared = self.sizes, self.products.diagonal()
        if not self.to_classes.size:
            return np.zeros_like(self.products)
        cosines = self.to_classes / length[:, None]
        real = sizes >= min(SMALLEST_CATEGORY, sizes.max())
        best, strength = cosines.argmax(axis=1), cosines.max(axis=1)
        linked = strength > self.known.link_thresholds(cosines[real])[best]

        joint_size = sizes[:, None] + sizes
        joint_length = debiased_length(squared[:, None] + squared + 2 * self.products, joint_size)
        towards = self.to_classes[:, best]
        gain = (towards.diagonal()[:, None] + towards.T) / joint_length - strength[:, None]
        balance = (4 * sizes[:, None] * sizes / joint_size**2).clip(min=0.3)
        gain *= linked[:, None] / balance
        gain *= _CLASS_WEIGHT / self.known.radius
        gain = np.where(strength[:, None] >= strength, gain, gain.T)

        owner = linked & real & (strength >= cosines[real].max(axis=0)[best])
        rivals = owner[:, None] & owner & (best[:, None] != best)
        return gain - _RIVAL_CLASSES * rivals
