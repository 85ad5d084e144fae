"""From labelled rows and a pile to a metric and categories: the steps in order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cdad.cluster import grouping
from cdad.cluster.bursts import without_bursts
from cdad.cluster.categories import Categories
from cdad.cluster.geometry import centroids, renumber
from cdad.cluster.learning import Studied, domain_shift, learn_metric, realigned
from cdad.cluster.linking import Known, link, linked_labels
from cdad.cluster.metric import Columns, Metric

# With fewer, a pile has no groups to find, and its mean says nothing about its style.
FEWEST_TO_CLUSTER = 8
_ROWS_PER_CLASS = 6  # A pile with fewer distinct shots than this keeps its bursts.
_MOST_SMALL_GROUPS = 400  # Or four for each class, since merging costs their square.
_OTHER_DOMAIN = 0.3  # The shift at which a true match may no longer be a close one.
_CLOSE_MATCH = 0.9
_SAME_DOMAIN = 0.7


def discover_categories(
    labelled: np.ndarray,
    labels: np.ndarray,
    pile: np.ndarray,
    layout: Sequence[Columns],
    count: int | None,
    untrained: Studied | None = None,
) -> tuple[Metric, Categories]:
    """Labels below the number of known classes are those classes."""
    if len(labels) and len(pile) < FEWEST_TO_CLUSTER and not (count and len(pile)):
        return _only_known(labelled, labels, layout)
    metric, validation = learn_metric(labelled, labels, pile, layout, untrained)
    classes = len(validation.confusion)
    fewest = max(_ROWS_PER_CLASS * (classes + 1), 2 * (count or 0))
    pile = pile[without_bursts(metric.pile(pile), validation.radius, fewest)]

    features = metric.pile(pile)
    graph = grouping.symmetric_graph(features)
    most = max(_MOST_SMALL_GROUPS, 4 * classes, 2 * (count or 0))
    small = grouping.small_groups(features, graph, most)
    known = Known(centroids(metric.labelled(labelled), labels), validation)
    same = _same_domain(metric, centroids(features, small), known)

    if same < _SAME_DOMAIN and classes:
        known = Known(known.centroids, validation, _CLOSE_MATCH * same)
        groups = grouping.merged(features, small, graph, known)
        metric = realigned(metric, labelled, labels, pile, groups, _pairs(features, groups, known))
        features = metric.pile(pile)
        graph = grouping.symmetric_graph(features)
    known = Known(centroids(metric.labelled(labelled), labels), validation, _CLOSE_MATCH * same)
    groups = grouping.merged(features, small, graph, known)
    if count:
        groups = grouping.with_count(features, groups, known, count)
    found = linked_labels(groups, _pairs(features, groups, known), classes)
    if count:
        return metric, Categories.of(features, found, known, fixed_count=True)
    return metric, _without_losers(Categories.of(features, found, known))


def _without_losers(categories: Categories) -> Categories:
    """Dissolve the categories that no member would choose, and number the new ones afresh."""
    chosen, classes = categories.members_choices(), len(categories.known.centroids)
    labels = np.where(np.isin(categories.labels, chosen), categories.labels, chosen)
    labels[labels >= classes] = classes + renumber(labels[labels >= classes])
    return replace(categories, labels=labels)


def _pairs(features: np.ndarray, groups: np.ndarray, known: Known) -> tuple[np.ndarray, np.ndarray]:
    cosines = centroids(features, groups) @ known.centroids.T
    return link(cosines, known.link_thresholds(cosines))


def _same_domain(metric: Metric, groups: np.ndarray, known: Known) -> float:
    """0 to 1: the origins agree, and the groups lie as near to classes as classes to each other."""
    if not len(known.centroids):
        return 0
    nearest_class = np.median((groups @ known.centroids.T).max(axis=1))
    among_them = np.clip(nearest_class / max(np.median(known.validation.confusion), 1e-3), 0, 1)
    return float(max(1 - domain_shift(metric) / _OTHER_DOMAIN, 0) * among_them)


def _only_known(
    labelled: np.ndarray, labels: np.ndarray, layout: Sequence[Columns]
) -> tuple[Metric, Categories]:
    metric, validation = learn_metric(labelled, labels, labelled, layout)
    features = metric.pile(labelled)
    known = Known(centroids(features, labels), validation, _CLOSE_MATCH)
    return metric, Categories.of(features, labels, known)
