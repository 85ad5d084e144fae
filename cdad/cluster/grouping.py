"""Cut the pile into many small groups, and merge them until they are as wide as known classes."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from cdad.cluster.geometry import NEIGHBOURS_SAY, centroids, graph_among, renumber, sums, unit
from cdad.cluster.linking import Known
from cdad.cluster.merging import SMALLEST_CATEGORY, GroupSums, size_prior

_FIRST_SIZE = 7  # Small enough to be pure, and large enough for its mean to say something.
# Each round's least score for a merge, in radii, and whether it starts by halving every group.
_ROUNDS = ((0.6, False), (0.3, False), (0, False), (0, True), (0, False))
_NEARLY_BEST = 0.1  # Merges within this many radii of the best are made together, for speed.


def symmetric_graph(features: np.ndarray) -> sparse.csr_matrix:
    graph = graph_among(features)
    graph = graph + graph.T
    return sparse.diags(1 / graph.sum(axis=1).A1).dot(graph).tocsr()


def small_groups(features: np.ndarray, graph: sparse.csr_matrix, most: int) -> np.ndarray:
    if len(features) < 2 * SMALLEST_CATEGORY:
        return np.arange(len(features))
    # By matrix product, which is ten times faster than linkage's own distances.
    # Cast here, or linkage would copy them while the narrower ones are still held.
    distances = squareform(euclidean_distances(unit(graph @ features)), checks=False).astype(float)
    tree = linkage(distances, "ward")
    return fcluster(tree, min(len(features) // _FIRST_SIZE + 2, most), "maxclust") - 1


def merged(
    features: np.ndarray, groups: np.ndarray, graph: sparse.csr_matrix, known: Known
) -> np.ndarray:
    """The surest merges come first, and rows change groups in between.

    Then every group is halved and has to merge again, which undoes a merge made too early.
    """
    for caution, halve in _ROUNDS:
        prior = size_prior(groups, known.radius)
        groups = halved(features, groups) if halve else groups
        groups = _merge(GroupSums(features, groups, known, prior), groups, caution)
        for _ in range(2):
            groups = _reassign(features, groups, graph, 1 if caution else 2)
    return groups


def halved(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The larger half of each group keeps its number."""
    halves, count = groups.copy(), groups.max() + 1
    for group in range(count):
        _, rows = best_split(features, np.flatnonzero(groups == group))
        if len(rows) >= SMALLEST_CATEGORY:
            halves[rows], count = count, count + 1
    return halves


def best_split(features: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """How far apart a group's two halves are, and the rows of the smaller one."""
    side = bisect(features[rows])
    if not side.any():
        return -np.inf, rows[:0]
    first, second = centroids(features[rows], side)
    sliver = side.sum() < SMALLEST_CATEGORY
    return float(1 - first @ second - sliver), rows[side == 1]


def bisect(features: np.ndarray) -> np.ndarray:
    """2-means from a cut across the principal axis, so without chance. 1 marks the smaller side."""
    centred = features - features.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(8):
        axis = unit(centred.T @ (centred @ axis))
    side = centred @ axis > 1e-6
    for _ in range(4):
        if side.all() or not side.any():
            return np.zeros(len(features), dtype=int)
        first, second = centred[~side].mean(axis=0), centred[side].mean(axis=0)
        side = (centred - (first + second) / 2) @ (second - first) > 0
    return (side if 2 * side.sum() <= len(side) else ~side).astype(int)


def partition(features: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """k-means, numbered by falling size. Identical rows give fewer parts."""
    parts = min(parts, len({row.tobytes() for row in features}))
    labels = KMeans(parts, n_init=2, random_state=seed).fit_predict(features)
    return renumber(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def _merge(totals: GroupSums, groups: np.ndarray, caution: float) -> np.ndarray:
    while True:
        scores = totals.merge_scores(by_size=not caution)
        own, partner, score = np.arange(len(scores)), scores.argmax(axis=1), scores.max(axis=1)
        ready = (partner[partner] == own) & (own < partner)
        ready &= score > max(caution, score.max() - _NEARLY_BEST)
        if not ready.any():
            return groups
        groups = totals.join(own[ready], partner[ready])[groups]


def _reassign(
    features: np.ndarray, groups: np.ndarray, graph: sparse.csr_matrix, smallest: int
) -> np.ndarray:
    """A k-means step in which no row votes for itself, and its neighbours have a say."""
    sizes, totals, rows = np.bincount(groups), sums(features, groups), np.arange(len(groups))
    if sizes.max() < smallest or len(groups) < 2 * SMALLEST_CATEGORY:
        return groups
    squared, scores = np.square(totals).sum(axis=1), features @ totals.T
    own = scores[rows, groups]
    without_self = (own - 1) / np.sqrt((squared[groups] - 2 * own + 1).clip(min=1e-6))
    scores /= np.sqrt(squared + 1e-9)
    scores[rows, groups] = np.where(sizes[groups] > 1, without_self, 0)
    scores = scores + NEIGHBOURS_SAY * (graph @ scores)
    scores[:, sizes < smallest] = -np.inf
    return renumber(scores.argmax(axis=1))


def with_count(features: np.ndarray, groups: np.ndarray, known: Known, count: int) -> np.ndarray:
    """Merge the most alike groups, or split the least uniform, until there are `count`."""
    totals = GroupSums(features, groups, known)
    while groups.max() + 1 > count:
        first, second = totals.closest_pair()
        groups = totals.join(np.array([first]), np.array([second]))[groups]
    splits: dict[int, tuple[float, np.ndarray]] = {}
    while groups.max() + 1 < count:
        for group in set(range(groups.max() + 1)) - splits.keys():
            splits[group] = best_split(features, np.flatnonzero(groups == group))
        _, rows = splits.pop(max(splits, key=lambda group: splits[group][0]))
        if not len(rows):
            break
        groups = groups.copy()
        groups[rows] = groups.max() + 1
    return groups
