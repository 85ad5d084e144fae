"""Let loose rows found categories. A first sorting has no others, and a later batch has many."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.model.answers import Answers
from cdad.model.categories import Categories
from cdad.model.geometry import class_sample, evenly_spaced, renumber
from cdad.model.grouping import gathered, with_count
from cdad.model.groups import Groups
from cdad.model.known import Known
from cdad.model.linking import close_classes, link_cues
from cdad.model.merging import unlike_halves
from cdad.model.net import Net, Nets, shipped
from cdad.model.pile import FEWEST_TO_GROUP, MOST_POOLED, Pile, pool_of
from cdad.model.placement import LOOSE
from cdad.model.splitting import SMALLEST_CATEGORY

# `merge` was fitted on categories of up to this size, and takes a larger one's parts for several.
_ROWS_FOR_EACH, _ROWS_OF_EACH_GROUP = 110, 10
_PASSES = 2  # In the second, the rows of a large pile that fitted nothing are among the pool.


def discovered(
    labelled: np.ndarray,
    labels: np.ndarray,
    pile: np.ndarray,
    count: int | None,
    idle: np.ndarray | None = None,
) -> Categories:
    """A first sorting, kept as all that it takes to `predict`. Both sides are unit features."""
    known = Known.of(labelled, labels)
    used = len(pile) - (0 if idle is None else idle.sum())
    if len(labels) and used < FEWEST_TO_GROUP and not (count and len(pile)):
        return Categories.of(labelled, labels, known).of_its_pool()
    return first_categories(pile, known, shipped(), count, idle).of_its_pool()


def first_categories(
    features: np.ndarray,
    known: Known,
    nets: Nets,
    count: int | None = None,
    idle: np.ndarray | None = None,
) -> Categories:
    """`count` is that of all the pile's categories, known and new."""
    nowhere = np.full(len(features), LOOSE)
    if not count:
        return sorted_among(features, nowhere, nowhere != LOOSE, known, nets, idle=idle)
    used = np.arange(len(features)) if idle is None else np.flatnonzero(~idle)
    pile = Pile.of(
        features, known, used[evenly_spaced(len(used), max(MOST_POOLED, 2 * count))], count
    )
    groups, most = gathered(pile, nowhere, pile.pool, nets.merge), _ROWS_FOR_EACH * count
    if len(pile.pool) > 1.5 * most:
        pool, found = pile.pool, groups[pile.pool]
        rare = class_sample(renumber(found), _ROWS_OF_EACH_GROUP * len(set(found)))
        rows = pool[np.union1d(evenly_spaced(len(pool), most), rare)]
        pile = Pile.of(features, known, rows, count)
        groups = gathered(pile, nowhere, pile.pool, nets.merge)
    groups = with_count(pile, groups, count, nets.merge)
    classes = linked(Groups(pile, groups), nets.link, one_each=True)
    classes[classes < 0] = len(known) + np.arange(np.sum(classes < 0))
    labels = np.where(groups < 0, LOOSE, classes[groups.clip(min=0)])
    closed = tuple(np.setdiff1d(np.arange(len(known)), classes).tolist())
    end = Categories(pile, labels, Answers.none(labels), nets, closed).settled(pile.pool)
    emptied = np.isin(labels, np.setdiff1d(classes, end.labels))
    return replace(end, labels=np.where(emptied, labels, end.labels))


def sorted_among(
    features: np.ndarray,
    labels: np.ndarray,
    checked: np.ndarray,
    known: Known,
    nets: Nets,
    closed: tuple[int, ...] = (),
    *,
    discover: bool = True,
    idle: np.ndarray | None = None,
    first_id: int = 0,
) -> Categories:
    """Sort the loose rows. The categories that they found are numbered from `first_id` at least.

    `idle` rows stay loose, and are nobody's neighbours.
    """
    used = np.arange(len(labels)) if idle is None or idle.all() else np.flatnonzero(~idle)
    for _ in range(_PASSES):
        # Where they found nothing, each is judged on its own, as `predict` does it.
        among = used if discover or labels[used].max() < 0 else used[labels[used] != LOOSE]
        pile = Pile.of(features, known, among[pool_of(labels[among])])
        now = Categories(pile, labels, Answers.settled(labels, checked), nets, closed)
        loose = used[labels[used] == LOOSE]
        pooled = np.intersect1d(loose, pile.pool) if discover else loose[:0]
        pooled = pooled[~now.like_aside(pooled)]
        now = _grown(now, pooled, first_id) if len(pooled) else now
        rest = np.setdiff1d(loose, pooled)
        now = now.settled(rest, rounds=1)
        labels = now.labels
        outside = np.setdiff1d(pile.leaders[rest], pile.pool)
        if not discover or not np.any(labels[outside] == LOOSE):
            break
    return now


def _grown(categories: Categories, rows: np.ndarray, first_id: int) -> Categories:
    pile, nets, labels = categories.pile, categories.nets, categories.labels.copy()
    ids = np.unique(labels[labels >= 0])
    start = np.where(labels >= 0, np.searchsorted(ids, labels), LOOSE)
    if len(ids):  # A person may have merged what does not look alike.
        start = unlike_halves(Groups(pile, start), nets.merge)
    ids = labels[labels >= 0][np.unique(start[labels >= 0], return_index=True)[1]]
    found = gathered(pile, start, rows, nets.merge)

    groups = Groups(pile, found, settled=len(ids))
    classes = linked(groups, nets.link, one_each=False)
    classes[np.isin(classes, categories.closed)] = -1
    fewest = (
        SMALLEST_CATEGORY if len(categories.ids) else min(SMALLEST_CATEGORY, groups.shots.max())
    )
    first_id = max(first_id, len(pile.known), labels.max() + 1)
    new = np.where(groups.shots >= fewest, first_id + np.arange(len(classes)), LOOSE)
    labels[rows] = np.concatenate([ids, np.where(classes >= 0, classes, new)[len(ids) :]])[
        found[rows]
    ]
    result = replace(categories, labels=labels, answers=replace(categories.answers, homes=labels))
    # Beside large categories of earlier batches, a few founders would never hold their own.
    founders = (labels[rows] >= first_id) & bool(len(ids))
    return _by_falling_size(result.settled(rows[~founders]), first_id)


def linked(groups: Groups, link: Net, *, one_each: bool) -> np.ndarray:
    """Each group's labelled class, or -1."""
    found = np.full(len(groups), -1)
    if not len(groups.known):
        return found
    classes = close_classes(groups)
    logits = np.zeros((len(groups), len(groups.known)))
    np.put_along_axis(logits, classes, link(link_cues(groups, classes)).clip(min=0), axis=1)
    rows, columns = np.arange(len(groups)), logits.argmax(axis=1)
    if one_each:
        rows, columns = linear_sum_assignment(logits * groups.sizes[:, None], maximize=True)
    found[rows] = np.where(logits[rows, columns] > 0, columns, -1)
    return found


def _by_falling_size(categories: Categories, first_id: int) -> Categories:
    labels = categories.labels.copy()
    is_new = labels >= first_id
    groups = renumber(labels[is_new])
    labels[is_new] = first_id + np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
    return replace(categories, labels=labels, answers=replace(categories.answers, homes=labels))
