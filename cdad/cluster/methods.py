"""Choose how embeddings become categories: the default, the paper's way, or plain k-means."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cdad.cluster import estimate
from cdad.cluster.assign import MOST_CLUSTERED, Placement, place
from cdad.cluster.discovery import Embedded, Words, class_sample, discover_categories
from cdad.cluster.geometry import renumber, spread, sums, unit
from cdad.cluster.grouping import partition
from cdad.cluster.kmeans import semi_supervised_kmeans
from cdad.cluster.likeness import link, linked_labels
from cdad.cluster.space import Space, plain_space
from cdad.config import Config

# With fewer, a target has no groups to find, and its mean says nothing about its style.
_FEWEST_TO_CLUSTER = 8


def sort_target(embedded: Embedded, words: Words | None, config: Config) -> tuple[Space, Placement]:
    """Labels below the number of known classes are those classes."""
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        if len(embedded.target) < _FEWEST_TO_CLUSTER and not config.clusters:
            return _nearest_class(embedded)
        if config.cluster.method == "semi_supervised":
            return _as_in_the_paper(embedded, config)
        if config.cluster.method == "kmeans" or len(embedded.target) < _FEWEST_TO_CLUSTER:
            return _plain_kmeans(embedded, config)
        count = (
            None if config.cluster.estimate == "auto" else count_categories(embedded, words, config)
        )
        return discover_categories(embedded, words, config.clusters or count)


def count_categories(embedded: Embedded, words: Words | None, config: Config) -> int:
    if config.clusters:
        return config.clusters
    if config.cluster.estimate == "auto":
        return len(np.unique(discover_categories(embedded, words, None)[1].labels))
    target = embedded.target[spread(len(embedded.target), MOST_CLUSTERED)]
    if config.cluster.estimate == "elbow":
        return estimate.elbow(target, int(embedded.labels.max()) + 1, config.seed)
    rows = class_sample(embedded.labels, MOST_CLUSTERED)
    return estimate.brent(embedded.source[rows], embedded.labels[rows], target, config.seed)


def _nearest_class(embedded: Embedded) -> tuple[Space, Placement]:
    space = plain_space(embedded.source, embedded.source, centred=True)
    classes = unit(sums(space.source(embedded.source), embedded.labels))
    return space, place(space.target(embedded.target) @ classes.T, np.arange(len(classes)))


def _as_in_the_paper(embedded: Embedded, config: Config) -> tuple[Space, Placement]:
    labels, centres = semi_supervised_kmeans(
        embedded.source,
        embedded.labels,
        embedded.target,
        count_categories(embedded, None, config),
        config.cluster.pin_threshold,
        config.seed,
    )
    space = plain_space(embedded.source, embedded.target, centred=False)
    return space, place(embedded.target @ centres.T, np.arange(len(centres)), labels)


def _plain_kmeans(embedded: Embedded, config: Config) -> tuple[Space, Placement]:
    groups = partition(embedded.target, count_categories(embedded, None, config), config.seed)
    return label_groups(embedded, groups)


def label_groups(embedded: Embedded, groups: np.ndarray) -> tuple[Space, Placement]:
    """Give every known class the group that matches it best, once both domains are centred."""
    few = len(embedded.target) < _FEWEST_TO_CLUSTER
    space = plain_space(embedded.source, embedded.source if few else embedded.target, centred=True)
    features, groups = space.target(embedded.target), renumber(groups)
    classes = unit(sums(space.source(embedded.source), embedded.labels))
    labels = linked_labels(groups, link(unit(sums(features, groups)) @ classes.T, -2), len(classes))
    ids = np.unique(labels)
    return space, place(features @ unit(sums(features, labels))[ids].T, ids, labels)
