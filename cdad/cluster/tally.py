"""Score every possible merge of two groups: by likeness, by the known classes and by size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdad.cluster.geometry import renumber, sums
from cdad.cluster.likeness import link_threshold, true_length

SMALLEST_CATEGORY = 3
_LINK_GAIN = 1.1
_RIVAL_CLASSES = 0.25
_SIZE_EVIDENCE = 0.06
_MOST_SIZE_EVIDENCE = 0.25
_LEAST_SPREAD = 0.25
_UNRELATED = 0.24
_EVEN_SHARES = (0.6, 0.8)


@dataclass(frozen=True)
class Evidence:
    features: np.ndarray  # [N, D] unit rows, which place single images.
    traits: np.ndarray  # [N, E] unit rows, which compare groups: the features, and words if any.
    classes: np.ndarray  # [C, E] centres of the known classes among the traits.
    grain: float  # Groups more alike than this are one category.


class UsualSize(NamedTuple):
    middle: float  # The median, and then the spread, of the log of the size of an image's group.
    spread: float
    leeway: float  # The most that size may add to a merge's score.


def usual_size(groups: np.ndarray, grain: float) -> UsualSize:
    sizes = np.bincount(groups)
    logs = np.log(sizes[groups])
    middle = float(np.median(logs))
    spread = max(_LEAST_SPREAD, 1.48 * float(np.median(np.abs(logs - middle))))
    # Where small groups are common they are categories, and size must not join unrelated ones.
    even = np.mean(sizes[sizes >= min(SMALLEST_CATEGORY, sizes.max())] > np.exp(middle) / 3)
    least = np.clip(grain - _UNRELATED, 0, _MOST_SIZE_EVIDENCE)
    leeway = np.interp(even, _EVEN_SHARES, (least, _MOST_SIZE_EVIDENCE))
    return UsualSize(middle, spread, float(leeway))


class Tally:
    """The products of the groups' sums, from which any merge is scored without the images."""

    def __init__(
        self, evidence: Evidence, groups: np.ndarray, usual: UsualSize | None = None
    ) -> None:
        totals = sums(evidence.traits, groups)
        self.sizes = np.bincount(groups).astype(np.float32)
        self.usual = usual or usual_size(groups, evidence.grain)
        self.products = totals @ totals.T
        self.to_classes = totals @ evidence.classes.T

    def join(self, kept: np.ndarray, absorbed: np.ndarray) -> np.ndarray:
        """Returns each old group's new number."""
        number = np.arange(len(self.sizes))
        number[absorbed] = kept
        number = renumber(number)
        self.sizes = sums(self.sizes, number)
        self.products = sums(sums(self.products, number).T, number)
        self.to_classes = sums(self.to_classes, number)
        return number

    def merge_scores(self, final: bool) -> np.ndarray:
        sizes, squared = self.sizes, self.products.diagonal()
        length = true_length(squared, sizes)
        scores = self.products / length[:, None] / length + self._class_evidence(length)
        if final:
            scores += self._size_evidence()
        np.fill_diagonal(scores, -np.inf)
        return np.minimum(scores, scores.T)

    def _size_evidence(self) -> np.ndarray:
        """Where this target's categories are of a size, fragments and doubles stand out.

        In a long-tailed target the spread is wide, and this says little.
        """
        middle, spread, leeway = self.usual

        def surprise(sizes: np.ndarray) -> np.ndarray:
            return 2 * np.log1p(np.square((np.log(sizes) - middle) / spread) / 3)

        apart = surprise(self.sizes)
        together = surprise(self.sizes[:, None] + self.sizes)
        evidence = _SIZE_EVIDENCE * (apart[:, None] + apart - together)
        return evidence.clip(max=leeway)

    def _class_evidence(self, length: np.ndarray) -> np.ndarray:
        """Two parts of a known class resemble it more together; a stranger dilutes it."""
        sizes, squared = self.sizes, self.products.diagonal()
        likeness = self.to_classes / length[:, None]
        real = sizes >= min(SMALLEST_CATEGORY, sizes.max())
        best, strength = likeness.argmax(axis=1), likeness.max(axis=1)
        linked = strength > link_threshold(likeness[real])

        joint_size = sizes[:, None] + sizes
        joint_length = true_length(squared[:, None] + squared + 2 * self.products, joint_size)
        towards = self.to_classes[:, best]
        gain = (towards.diagonal()[:, None] + towards.T) / joint_length - strength[:, None]
        balance = (4 * sizes[:, None] * sizes / joint_size**2).clip(min=0.3)
        gain *= linked[:, None] / balance
        gain = np.where(strength[:, None] >= strength, gain, gain.T)

        owner = linked & real & (strength >= likeness[real].max(axis=0)[best])
        rivals = owner[:, None] & owner & (best[:, None] != best)
        return _LINK_GAIN * gain - _RIVAL_CLASSES * rivals
