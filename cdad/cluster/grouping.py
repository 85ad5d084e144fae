"""Cut the target into many small groups, and merge them up to the grain of the known classes."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import expit
from sklearn.cluster import KMeans

from cdad.cluster.geometry import neighbour_mean, renumber, sums, unit
from cdad.cluster.likeness import centres, link_threshold, true_length

NEIGHBOURS = 6
_SMALLEST_CATEGORY = 3
_FIRST_SIZE = 7
_LINK_GAIN = 1.1
_RIVAL_CLASSES = 0.25
_DOUBT_WIDTH = 0.06
_SIZE_EVIDENCE = 0.06
_MOST_SIZE_EVIDENCE = 0.25
_LEAST_SPREAD = 0.25
_ROUNDS = ((0.3, False), (0.2, False), (0.1, False), (0, False), (0, True), (0, True), (0, False))


@dataclass(frozen=True)
class Evidence:
    features: np.ndarray  # [N, D] unit rows, which place single images.
    traits: np.ndarray  # [N, E] unit rows, which compare groups: the features, and words if any.
    classes: np.ndarray  # [C, E] centres of the known classes among the traits.
    grain: float  # Groups more alike than this are one category.


def first_groups(features: np.ndarray, neighbours: np.ndarray, most: int) -> np.ndarray:
    if len(features) < 2 * _SMALLEST_CATEGORY:
        return np.arange(len(features))
    tree = linkage(unit(neighbour_mean(features, neighbours)), "ward")
    return fcluster(tree, min(len(features) // _FIRST_SIZE + 2, most), "maxclust") - 1


def find_groups(evidence: Evidence, groups: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The surest merges come first, and images change groups in between.

    Then every group is halved and has to merge again, which undoes a merge made too early.
    """
    for caution, halve in _ROUNDS:
        usual_size = _usual_size(groups)
        groups = _halved(evidence.features, groups) if halve else groups
        groups = _merge(
            _Tally(evidence, groups, usual_size),
            groups,
            evidence.grain + caution,
            final=not caution,
        )
        for _ in range(2):
            smallest = 1 if caution else _SMALLEST_CATEGORY
            groups = _reassign(evidence.features, groups, neighbours, smallest)
    return groups


def soundness(evidence: Evidence, groups: np.ndarray) -> np.ndarray:
    """For each image, 0 to 1: how clearly its group is neither a fragment nor two categories."""
    tally = _Tally(evidence, groups)
    # Of two groups that nearly merged, the smaller is the one in doubt.
    larger = tally.sizes >= tally.sizes[:, None]
    nearly_merged = np.where(larger, tally.merge_scores(final=True), -np.inf).max(axis=1)
    halves = _halved(evidence.features, groups)
    held = _Tally(evidence, halves, tally.usual_size).merge_scores(final=True)[halves, groups]
    margin = np.minimum(
        evidence.grain - nearly_merged[groups],
        np.where(halves == groups, np.inf, held - evidence.grain),
    )
    return expit(1 + margin / _DOUBT_WIDTH)


def _halved(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The larger half of each group keeps its number."""
    halves, count = groups.copy(), groups.max() + 1
    for group in range(count):
        _, rows = best_split(features, np.flatnonzero(groups == group))
        if len(rows) >= _SMALLEST_CATEGORY:
            halves[rows], count = count, count + 1
    return halves


def with_count(evidence: Evidence, groups: np.ndarray, count: int) -> np.ndarray:
    """Merge the most alike groups, or split the least uniform, until there are `count`."""
    tally = _Tally(evidence, groups)
    while groups.max() + 1 > count:
        scores = tally.merge_scores(final=True)
        first, second = np.unravel_index(scores.argmax(), scores.shape)
        groups = tally.join(np.array([first]), np.array([second]))[groups]
    splits: dict[int, tuple[float, np.ndarray]] = {}
    while groups.max() + 1 < count:
        for group in set(range(groups.max() + 1)) - splits.keys():
            splits[group] = best_split(evidence.traits, np.flatnonzero(groups == group))
        _, rows = splits.pop(max(splits, key=lambda group: splits[group][0]))
        if not len(rows):
            break
        groups = groups.copy()
        groups[rows] = groups.max() + 1
    return groups


def best_split(features: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """How different a group's two halves are, and the rows of the smaller one."""
    side = partition(features[rows], 2)
    if not side.any():
        return -np.inf, rows[:0]
    first, second = centres(features[rows], side)
    sliver = side.sum() < _SMALLEST_CATEGORY
    return float(1 - first @ second - sliver), rows[side == 1]


def partition(features: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """k-means, numbered by falling size. Identical rows give fewer parts."""
    parts = min(parts, len({row.tobytes() for row in features}))
    labels = KMeans(parts, n_init=2, random_state=seed).fit_predict(features)
    return renumber(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


class _Tally:
    """The products of the groups' sums, from which any merge is scored without the images."""

    def __init__(
        self, evidence: Evidence, groups: np.ndarray, usual_size: tuple[float, float] | None = None
    ) -> None:
        totals = sums(evidence.traits, groups)
        self.sizes = np.bincount(groups).astype(np.float32)
        self.usual_size = usual_size or _usual_size(groups)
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
        middle, spread = self.usual_size

        def surprise(sizes: np.ndarray) -> np.ndarray:
            return 2 * np.log1p(np.square((np.log(sizes) - middle) / spread) / 3)

        apart = surprise(self.sizes)
        together = surprise(self.sizes[:, None] + self.sizes)
        evidence = _SIZE_EVIDENCE * (apart[:, None] + apart - together)
        return evidence.clip(max=_MOST_SIZE_EVIDENCE)

    def _class_evidence(self, length: np.ndarray) -> np.ndarray:
        """Two parts of a known class resemble it more together; a stranger dilutes it."""
        sizes, squared = self.sizes, self.products.diagonal()
        likeness = self.to_classes / length[:, None]
        real = sizes >= min(_SMALLEST_CATEGORY, sizes.max())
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


def _usual_size(groups: np.ndarray) -> tuple[float, float]:
    """The median and the spread of the logarithm of the size of an image's group."""
    logs = np.log(np.bincount(groups)[groups])
    middle = float(np.median(logs))
    return middle, max(_LEAST_SPREAD, 1.48 * float(np.median(np.abs(logs - middle))))


def _merge(tally: _Tally, groups: np.ndarray, threshold: float, final: bool) -> np.ndarray:
    while True:
        scores = tally.merge_scores(final)
        own, partner, score = np.arange(len(scores)), scores.argmax(axis=1), scores.max(axis=1)
        ready = (partner[partner] == own) & (own < partner)
        ready &= score > max(threshold, score.max() - 0.05)
        if not ready.any():
            return groups
        groups = tally.join(own[ready], partner[ready])[groups]


def _reassign(
    features: np.ndarray, groups: np.ndarray, neighbours: np.ndarray, smallest: int
) -> np.ndarray:
    """A k-means step in which no image votes for itself, and its neighbours have a say."""
    sizes, totals, rows = np.bincount(groups), sums(features, groups), np.arange(len(groups))
    squared, scores = np.square(totals).sum(axis=1), features @ totals.T
    own = scores[rows, groups]
    without_self = (own - 1) / np.sqrt((squared[groups] - 2 * own + 1).clip(min=1e-6))
    scores /= np.sqrt(squared + 1e-9)
    scores[rows, groups] = np.where(sizes[groups] > 1, without_self, -1)
    if sizes.max() < smallest or len(groups) < 2 * _SMALLEST_CATEGORY:
        return groups
    scores[:, sizes < smallest] = -np.inf
    return renumber((scores + neighbour_mean(scores, neighbours)).argmax(axis=1))
