"""Find a target's categories: cluster its unassigned rows, and link the clusters to classes.

In a first run all rows are unassigned. In a later batch, the others are in categories already.
"""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform

from cdad.model.answers import Answers
from cdad.model.classify import Classifier
from cdad.model.clusters import (
    Clusters,
    close_classes,
    close_pairs,
    judged_halves,
    likeliest_pair,
    link_inputs,
    merge_inputs,
)
from cdad.model.geometry import (
    SMALLEST_CATEGORY,
    best_split,
    class_sample,
    evenly_spaced,
    halved,
    nearest,
    renumber,
    sums,
    unit,
)
from cdad.model.graph import (
    FEWEST_TO_CLUSTER,
    MOST_POOLED,
    UNASSIGNED,
    Graph,
    SourceClasses,
    pool_of,
)
from cdad.model.net import Net, Nets, shipped

# `merge` was fitted on categories of up to this size, and takes a larger one's parts for several.
_ROWS_FOR_EACH, _LEEWAY = 110, 1.5
_TRIALS, MOST_TRIED = 3, 24_000
_PASSES = 2  # In the second, the rows of a large target that fitted nothing are among the pool.
_FIRST_SIZE = 5  # Small enough to be pure, and large enough for its mean to say something.
_MOST_CLUSTERS = 600  # Or four for each class, since merging costs their square.
_LEAST_LOGIT = -0.4  # That a merge needs.
_NEARLY_BEST = 1  # Merges within this of the best logit are made together, for speed.
_WIDE_GAP = 2  # The log of two clusters' distance, over that within the wider one.
_HALVINGS = 2
_REASSIGN = 2
_NEIGHBOUR_WEIGHT = 0.3  # Beside a row's own, in choosing its cluster.
# A target of two or three classes is centred between them, which lowers all of its cosines. So a
# match that has no rival by this margin gains this logit.
_CLEAR_MARGIN, _UNRIVALLED = 0.4, 0.7
_SURELY = 1  # A logit.


def fit_classifier(
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
    count: int | None = None,
    excluded: np.ndarray | None = None,
) -> Classifier:
    """Find the categories of `target`, and return the rule for them. Both sides are unit features.

    `count` is the number of all categories, if that is known. `excluded` rows found no category.
    """
    classes = SourceClasses.of(source, labels)
    used = len(target) - (0 if excluded is None else excluded.sum())
    if len(labels) and used < FEWEST_TO_CLUSTER and not (count and len(target)):
        return Classifier.of(source, labels, classes).of_its_pool()
    return find_categories(target, classes, shipped(), count, excluded).of_its_pool()


def find_categories(
    features: np.ndarray,
    source: SourceClasses,
    nets: Nets,
    count: int | None = None,
    excluded: np.ndarray | None = None,
) -> Classifier:
    """A first clustering of unit features. `count` is that of all categories, known and new."""
    nowhere = np.full(len(features), UNASSIGNED)
    used = _used(len(features), excluded)
    pool = _balanced_pool(features, used, source, nets, count or 1)
    if not count:
        unchecked = nowhere != UNASSIGNED
        return assign_rows(features, nowhere, unchecked, source, nets, excluded=excluded, pool=pool)
    graph = Graph.of(features, source, pool, count)
    clusters = agglomerate(graph, nowhere, graph.pool, nets.merge)
    if clusters.max() + 1 < count and len(pool) < len(used):
        # The pool has few rows of a large cluster, which may now prove to be several categories.
        pool = np.union1d(pool, used[evenly_spaced(len(used), MOST_POOLED // 2)])
        centres = unit(sums(graph.features, clusters))
        graph, clusters = Graph.of(features, source, pool, count), clusters.copy()
        added = graph.pool[clusters[graph.pool] < 0]
        clusters[added] = nearest(features[added], centres, 1)[0][:, 0]
    clusters = with_count(graph, clusters, count, nets.merge)
    classes = linked(Clusters(graph, clusters), nets.link, one_each=True)
    classes[classes < 0] = len(source) + np.arange(np.sum(classes < 0))
    labels = np.where(clusters < 0, UNASSIGNED, classes[clusters.clip(min=0)])
    closed = tuple(np.setdiff1d(np.arange(len(source)), classes).tolist())
    end = Classifier(graph, labels, Answers.none(labels), nets, closed).settled(graph.pool)
    emptied = np.isin(labels, np.setdiff1d(classes, end.labels))
    return replace(end, labels=np.where(emptied, labels, end.labels))


def _used(count: int, excluded: np.ndarray | None) -> np.ndarray:
    return np.arange(count) if excluded is None or excluded.all() else np.flatnonzero(~excluded)


def trial_groups(
    features: np.ndarray, pool: np.ndarray, source: SourceClasses, nets: Nets
) -> np.ndarray:
    """A rough group for every row, from clustering those of the `pool`."""
    graph = Graph.of(features[pool], source, np.arange(len(pool)))
    labels = agglomerate(graph, np.full(len(pool), UNASSIGNED), graph.pool, nets.merge, rough=True)
    found, cosines = nearest(features, unit(sums(graph.features, labels)), 1)
    # A row that is far from every cluster may be of a category that the pool lacks.
    return renumber(np.where(cosines[:, 0] < cosines[pool].min(), -1, found[:, 0]))


def _balanced_pool(
    features: np.ndarray, used: np.ndarray, source: SourceClasses, nets: Nets, count: int
) -> np.ndarray:
    """Of the `used` rows, few of a large category and all of a rare one.

    So a target is clustered alike whatever its size.
    """
    most = max(MOST_POOLED, 2 * count)
    sample = used[evenly_spaced(len(used), max(MOST_TRIED, most))]
    pool, too_many = evenly_spaced(len(sample), most), _ROWS_FOR_EACH * _LEEWAY
    for _ in range(_TRIALS if len(pool) > max(too_many, 2 * count) else 0):
        groups = trial_groups(features[sample], pool, source, nets)
        if np.bincount(groups[pool]).max() <= too_many:
            break
        room = np.minimum(np.bincount(groups), _ROWS_FOR_EACH).sum()
        pool = class_sample(groups, int(np.clip(room, 2 * count, most)))
    return sample[pool]


def assign_rows(
    features: np.ndarray,
    labels: np.ndarray,
    checked: np.ndarray,
    source: SourceClasses,
    nets: Nets,
    closed: tuple[int, ...] = (),
    *,
    discover: bool = True,
    excluded: np.ndarray | None = None,
    first_id: int = 0,
    pool: np.ndarray | None = None,
) -> Classifier:
    """Put the unassigned rows into the categories of `labels`, or with `discover` into new ones.

    Those are numbered from `first_id` at least. `excluded` rows stay unassigned, and are nobody's
    neighbours. `closed` classes take no row. `pool` is that of the first pass, if it is settled.
    """
    used = _used(len(labels), excluded)
    for _ in range(_PASSES):
        # Without discovery, each is judged on its own, as `predict` does it.
        among = used if discover or labels[used].max() < 0 else used[labels[used] != UNASSIGNED]
        graph = Graph.of(features, source, among[pool_of(labels[among])] if pool is None else pool)
        pool = None
        now = Classifier(graph, labels, Answers.settled(labels, checked), nets, closed)
        free = used[labels[used] == UNASSIGNED]
        pooled = np.intersect1d(free, graph.pool) if discover else free[:0]
        pooled = pooled[~now.like_aside(pooled)]
        now = _grown(now, pooled, first_id) if len(pooled) else now
        rest = np.setdiff1d(free, pooled)
        now = now.settled(rest, rounds=1)
        labels = now.labels
        outside = np.setdiff1d(graph.representatives[rest], graph.pool)
        if not discover or not np.any(labels[outside] == UNASSIGNED):
            break
    return now


def _grown(classifier: Classifier, rows: np.ndarray, first_id: int) -> Classifier:
    graph, nets, labels = classifier.graph, classifier.nets, classifier.labels.copy()
    ids = np.unique(labels[labels >= 0])
    start = np.where(labels >= 0, np.searchsorted(ids, labels), UNASSIGNED)
    if len(ids):  # A person may have merged what does not look alike.
        start = unlike_halves(Clusters(graph, start), nets.merge)
    ids = labels[labels >= 0][np.unique(start[labels >= 0], return_index=True)[1]]
    found = agglomerate(graph, start, rows, nets.merge)

    clusters = Clusters(graph, found, settled=len(ids))
    classes = linked(clusters, nets.link, one_each=False)
    classes[np.isin(classes, classifier.closed)] = -1
    fewest = (
        SMALLEST_CATEGORY
        if len(classifier.ids)
        else min(SMALLEST_CATEGORY, clusters.member_counts.max())
    )
    first_id = max(first_id, len(graph.classes), labels.max() + 1)
    new = np.where(clusters.member_counts >= fewest, first_id + np.arange(len(classes)), UNASSIGNED)
    labels[rows] = np.concatenate([ids, np.where(classes >= 0, classes, new)[len(ids) :]])[
        found[rows]
    ]
    result = replace(classifier, labels=labels, answers=replace(classifier.answers, homes=labels))
    # Beside large categories of earlier batches, a few founders would never hold their own.
    founders = (labels[rows] >= first_id) & bool(len(ids))
    return _by_falling_size(result.settled(rows[~founders]), first_id)


def linked(clusters: Clusters, link: Net, *, one_each: bool) -> np.ndarray:
    """Each cluster's source class, or -1. With `one_each`, no two get the same."""
    found = np.full(len(clusters), -1)
    if not len(clusters.classes):
        return found
    classes = close_classes(clusters)
    logits = np.zeros((len(clusters), len(clusters.classes)))
    inputs = link_inputs(clusters, classes)
    margin = np.minimum(inputs["margin over classes"], inputs["margin over clusters"])
    odds = link(inputs) + _UNRIVALLED * (margin > _CLEAR_MARGIN) * (not clusters.settled)
    np.put_along_axis(logits, classes, odds.clip(min=0), axis=1)
    rows, columns = np.arange(len(clusters)), logits.argmax(axis=1)
    if one_each:
        rows, columns = linear_sum_assignment(logits * clusters.sizes[:, None], maximize=True)
    found[rows] = np.where(logits[rows, columns] > 0, columns, -1)
    return found


def _by_falling_size(classifier: Classifier, first_id: int) -> Classifier:
    labels = classifier.labels.copy()
    is_new = labels >= first_id
    clusters = renumber(labels[is_new])
    labels[is_new] = (
        first_id + np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
    )
    return replace(classifier, labels=labels, answers=replace(classifier.answers, homes=labels))


def unlike_halves(whole: Clusters, merge: Net) -> np.ndarray:
    """Its labels, with a further number for each half that would not merge with its other."""
    labels = whole.labels.copy()
    halves, pairs, logits = judged_halves(whole, labels, np.arange(len(whole)), merge)
    for number, half in enumerate(pairs[1, logits < -_SURELY], len(whole)):
        labels[halves == half] = number
    return labels


def agglomerate(
    graph: Graph, labels: np.ndarray, free: np.ndarray, merge: Net, *, rough: bool = False
) -> np.ndarray:
    """Cut the `free` rows into small clusters, and merge those while the net says so.

    Returns `labels`, where they have joined its clusters or further ones.
    The clusters of `labels` are numbered without gaps. They keep their numbers, and never merge.
    """
    frozen, labels = labels.max(initial=-1) + 1, labels.copy()
    labels[free] = frozen + renumber(_small_clusters(graph)[np.searchsorted(graph.pool, free)])
    for turn in range(1 if rough else 1 + _HALVINGS):
        reference = None
        if turn:  # Halves have to merge again, which undoes an early mistake.
            count = len(reference := Clusters(graph, labels))
            labels = halved(graph.features, labels, np.arange(frozen, count), count)
        labels = _merged(graph, labels, frozen, merge, reference)
        for _ in range(_REASSIGN):
            labels = _reassigned(graph, labels, free, frozen)
    return labels


def with_count(graph: Graph, labels: np.ndarray, count: int, merge: Net) -> np.ndarray:
    """Merge the likeliest pair, or cut the least uniform cluster, until there are `count`."""
    while labels.max() + 1 > count:
        first, second = likeliest_pair(Clusters(graph, labels), merge)
        labels = _compact(np.where(labels == second, first, labels), 0)
    labels = labels.copy()
    cuts: dict[int, tuple[float, np.ndarray]] = {}
    while labels.max() + 1 < count:
        for cluster in set(range(labels.max() + 1)) - cuts.keys():
            members = np.flatnonzero(labels == cluster)
            gap, rows = best_split(graph.features, members)
            # The gap alone favours small clusters, whose halves differ by chance.
            cuts[cluster] = gap * max(1, len(members) / _ROWS_FOR_EACH), rows
        _, rows = cuts.pop(max(cuts, key=lambda cluster: cuts[cluster][0]))
        if not len(rows):
            break
        labels[rows] = labels.max() + 1
    return labels


def _small_clusters(graph: Graph) -> np.ndarray:
    """Of the pool, by Ward's method on rows that have been drawn towards their neighbours."""
    count = min(len(graph.pool) // _FIRST_SIZE, max(_MOST_CLUSTERS, 4 * len(graph.classes)))
    if count < 8:
        return np.arange(len(graph.pool))
    rows = unit(graph.features[graph.pool] + graph.adjacency[graph.pool] @ graph.features)
    distances = np.sqrt(squareform(2 - 2 * rows @ rows.T, checks=False).clip(min=0), dtype=float)
    return fcluster(linkage(distances, "ward"), count, "maxclust")


def _merged(
    graph: Graph, labels: np.ndarray, frozen: int, merge: Net, reference: Clusters | None
) -> np.ndarray:
    while True:
        clusters = Clusters(graph, labels, settled=frozen)
        is_free = np.arange(len(clusters)) >= frozen
        pairs = close_pairs(clusters, is_free[:, None] | is_free)
        logits = _merge_logits(clusters, pairs, merge, reference) if pairs.size else np.zeros(0)
        least = max(_LEAST_LOGIT, logits.max(initial=0) - _NEARLY_BEST)
        number, taken = np.arange(len(clusters)), set[int]()
        for pair in np.argsort(-logits, kind="stable")[: np.sum(logits > least)]:
            kept, absorbed = pairs[:, pair]
            if not taken & {kept, absorbed}:
                number[absorbed] = kept
            taken |= {kept, absorbed}
        if not taken:
            return labels
        labels = _compact(np.where(labels < 0, labels, number[labels]), frozen)


def _merge_logits(
    clusters: Clusters, pairs: np.ndarray, merge: Net, reference: Clusters | None
) -> np.ndarray:
    """Only labels can say that a category reaches across a wide gap."""
    inputs = merge_inputs(clusters, pairs, reference)
    is_apart = np.minimum(inputs["small gap"], inputs["large gap"]) > _WIDE_GAP
    return np.where(is_apart & (len(clusters.classes) == 0), -np.inf, merge(inputs))


def _reassigned(graph: Graph, labels: np.ndarray, free: np.ndarray, frozen: int) -> np.ndarray:
    """A k-means step in which no row votes for itself. A row that is alone stays so."""
    clusters, rows = Clusters(graph, labels), graph.pool[labels[graph.pool] >= 0]
    own, scores = labels[rows], np.zeros((len(graph), len(clusters)), np.float32)
    scores[graph.pool] = graph.features[graph.pool] @ clusters.totals.T
    product = scores[rows, own]
    scores /= np.sqrt(clusters.squares + 1e-9)
    scores[rows, own] = (product - 1) / np.sqrt(
        (clusters.squares[own] - 2 * product + 1).clip(1e-2)
    )
    moving = free[clusters.sizes[labels[free]] >= SMALLEST_CATEGORY]
    scores = scores[moving] + _NEIGHBOUR_WEIGHT * (graph.adjacency[moving] @ scores)
    result = labels.copy()
    result[moving] = np.where(clusters.sizes >= SMALLEST_CATEGORY, scores, -np.inf).argmax(axis=1)
    return _compact(result, frozen)


def _compact(labels: np.ndarray, frozen: int) -> np.ndarray:
    result, free = labels.copy(), labels >= frozen
    result[free] = frozen + renumber(labels[free])
    return result
