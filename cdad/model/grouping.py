"""Gather loose rows: cut them into small groups, and merge those while the net says so."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from cdad.model.geometry import renumber, unit
from cdad.model.groups import Groups
from cdad.model.merging import close_pairs, likeliest_pair, merge_cues
from cdad.model.net import Net
from cdad.model.pile import Pile
from cdad.model.splitting import SMALLEST_CATEGORY, best_split, halved

_FIRST_SIZE = 5  # Small enough to be pure, and large enough for its mean to say something.
_MOST_GROUPS = 600  # Or four for each class, since merging costs their square.
_CAUTIONS = (2.5, 1, -0.3, -0.3, -0.3)  # The logit that a merge needs, round by round.
_NEARLY_BEST = 1  # Merges within this of the best logit are made together, for speed.
_FIRST_HALVING = 3
_REASSIGN = 2
_NEIGHBOURS_SAY = 0.3  # Beside a row's own, in choosing its group.


def gathered(pile: Pile, labels: np.ndarray, loose: np.ndarray, merge: Net) -> np.ndarray:
    """`labels`, where the `loose` rows have joined its groups or further ones.

    The groups of `labels` are numbered without gaps. They keep their numbers, and never merge.
    """
    frozen, labels = labels.max(initial=-1) + 1, labels.copy()
    labels[loose] = frozen + renumber(_small_groups(pile)[np.searchsorted(pile.pool, loose)])
    for turn, caution in enumerate(_CAUTIONS):
        norm = None
        if turn >= _FIRST_HALVING:  # Halves have to merge again, which undoes an early mistake.
            norm, labels = Groups(pile, labels), halved(pile.features, labels, frozen)
        labels = _merged(pile, labels, frozen, merge, caution, norm)
        for _ in range(_REASSIGN):
            labels = _reassigned(pile, labels, loose, frozen)
    return labels


def with_count(pile: Pile, labels: np.ndarray, count: int, merge: Net) -> np.ndarray:
    """Merge the likeliest pair, or cut the least uniform group, until there are `count`."""
    while labels.max() + 1 > count:
        first, second = likeliest_pair(Groups(pile, labels), merge)
        labels = _compact(np.where(labels == second, first, labels), 0)
    labels = labels.copy()
    cuts: dict[int, tuple[float, np.ndarray]] = {}
    while labels.max() + 1 < count:
        for group in set(range(labels.max() + 1)) - cuts.keys():
            cuts[group] = best_split(pile.features, np.flatnonzero(labels == group))
        _, rows = cuts.pop(max(cuts, key=lambda group: cuts[group][0]))
        if not len(rows):
            break
        labels[rows] = labels.max() + 1
    return labels


def _small_groups(pile: Pile) -> np.ndarray:
    """Of the pool, by Ward's method on rows that have been drawn towards their neighbours."""
    count = min(len(pile.pool) // _FIRST_SIZE, max(_MOST_GROUPS, 4 * len(pile.known)))
    if count < 8:
        return np.arange(len(pile.pool))
    rows = unit(pile.features[pile.pool] + pile.graph[pile.pool] @ pile.features)
    distances = np.sqrt(squareform(2 - 2 * rows @ rows.T, checks=False).clip(min=0), dtype=float)
    return fcluster(linkage(distances, "ward"), count, "maxclust")


def _merged(
    pile: Pile, labels: np.ndarray, frozen: int, merge: Net, caution: float, norm: Groups | None
) -> np.ndarray:
    while True:
        groups = Groups(pile, labels, settled=frozen)
        is_free = np.arange(len(groups)) >= frozen
        pairs = close_pairs(groups, is_free[:, None] | is_free)
        logits = merge(merge_cues(groups, pairs, norm)) if pairs.size else np.zeros(0)
        least = max(caution, logits.max(initial=0) - _NEARLY_BEST)
        number, taken = np.arange(len(groups)), set[int]()
        for pair in np.argsort(-logits, kind="stable")[: np.sum(logits > least)]:
            kept, absorbed = pairs[:, pair]
            if not taken & {kept, absorbed}:
                number[absorbed] = kept
            taken |= {kept, absorbed}
        if not taken:
            return labels
        labels = _compact(np.where(labels < 0, labels, number[labels]), frozen)


def _reassigned(pile: Pile, labels: np.ndarray, loose: np.ndarray, frozen: int) -> np.ndarray:
    """A k-means step in which no row votes for itself. A row that is alone stays so."""
    groups, rows = Groups(pile, labels), pile.pool[labels[pile.pool] >= 0]
    own, scores = labels[rows], np.zeros((len(pile), len(groups)), np.float32)
    scores[pile.pool] = pile.features[pile.pool] @ groups.totals.T
    product = scores[rows, own]
    scores /= np.sqrt(groups.squares + 1e-9)
    scores[rows, own] = (product - 1) / np.sqrt((groups.squares[own] - 2 * product + 1).clip(1e-2))
    moving = loose[groups.sizes[labels[loose]] >= SMALLEST_CATEGORY]
    scores = scores[moving] + _NEIGHBOURS_SAY * (pile.graph[moving] @ scores)
    result = labels.copy()
    result[moving] = np.where(groups.sizes >= SMALLEST_CATEGORY, scores, -np.inf).argmax(axis=1)
    return _compact(result, frozen)


def _compact(labels: np.ndarray, frozen: int) -> np.ndarray:
    result, free = labels.copy(), labels >= frozen
    result[free] = frozen + renumber(labels[free])
    return result
