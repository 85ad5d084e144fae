"""Cut the target into many small groups, and merge them up to the grain of the known classes."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from cdad.cluster.geometry import neighbour_mean, renumber, sums, unit
from cdad.cluster.likeness import centres
from cdad.cluster.tally import SMALLEST_CATEGORY, Evidence, Tally, usual_size

NEIGHBOURS = 6
_FIRST_SIZE = 7
_DOUBT_WIDTH = 0.06
_ROUNDS = ((0.3, False), (0.2, False), (0.1, False), (0, False), (0, True), (0, True), (0, False))


def first_groups(features: np.ndarray, neighbours: np.ndarray, most: int) -> np.ndarray:
    if len(features) < 2 * SMALLEST_CATEGORY:
        return np.arange(len(features))
    # By matrix product, which is ten times faster than linkage's own distances.
    distances = euclidean_distances(unit(neighbour_mean(features, neighbours)))
    tree = linkage(squareform(distances, checks=False), "ward")
    return fcluster(tree, min(len(features) // _FIRST_SIZE + 2, most), "maxclust") - 1


def find_groups(evidence: Evidence, groups: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The surest merges come first, and images change groups in between.

    Then every group is halved and has to merge again, which undoes a merge made too early.
    """
    for caution, halve in _ROUNDS:
        usual = usual_size(groups, evidence.grain)
        groups = _halved(evidence.features, groups) if halve else groups
        groups = _merge(
            Tally(evidence, groups, usual),
            groups,
            evidence.grain + caution,
            final=not caution,
        )
        for _ in range(2):
            smallest = 1 if caution else SMALLEST_CATEGORY
            groups = _reassign(evidence.features, groups, neighbours, smallest)
    return groups


def soundness(evidence: Evidence, groups: np.ndarray) -> np.ndarray:
    """For each image, 0 to 1: how clearly its group is neither a fragment nor two categories."""
    tally = Tally(evidence, groups)
    # Of two groups that nearly merged, the smaller is the one in doubt.
    larger = tally.sizes >= tally.sizes[:, None]
    nearly_merged = np.where(larger, tally.merge_scores(final=True), -np.inf).max(axis=1)
    halves = _halved(evidence.features, groups)
    held = Tally(evidence, halves, tally.usual).merge_scores(final=True)[halves, groups]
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
        if len(rows) >= SMALLEST_CATEGORY:
            halves[rows], count = count, count + 1
    return halves


def with_count(evidence: Evidence, groups: np.ndarray, count: int) -> np.ndarray:
    """Merge the most alike groups, or split the least uniform, until there are `count`."""
    tally = Tally(evidence, groups)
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
    sliver = side.sum() < SMALLEST_CATEGORY
    return float(1 - first @ second - sliver), rows[side == 1]


def partition(features: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """k-means, numbered by falling size. Identical rows give fewer parts."""
    parts = min(parts, len({row.tobytes() for row in features}))
    labels = KMeans(parts, n_init=2, random_state=seed).fit_predict(features)
    return renumber(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def _merge(tally: Tally, groups: np.ndarray, threshold: float, final: bool) -> np.ndarray:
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
    if sizes.max() < smallest or len(groups) < 2 * SMALLEST_CATEGORY:
        return groups
    scores[:, sizes < smallest] = -np.inf
    return renumber((scores + neighbour_mean(scores, neighbours)).argmax(axis=1))
