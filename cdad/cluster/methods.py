"""Choose how embeddings become categories: the default, the paper's way, or plain k-means."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite

from cdad.cluster import estimate
from cdad.cluster.categories import Categories
from cdad.cluster.discovery import FEWEST_TO_CLUSTER, discover_categories
from cdad.cluster.embeddings import Embeddings
from cdad.cluster.estimator import CategoryDiscovery
from cdad.cluster.geometry import MOST_CLUSTERED, class_sample, evenly_spaced, renumber, sums, unit
from cdad.cluster.grouping import partition
from cdad.cluster.kmeans import semi_supervised_kmeans
from cdad.cluster.learned import Learned
from cdad.cluster.learning import Studied, learn_metric
from cdad.cluster.linking import known_from, link, linked_labels
from cdad.cluster.metric import Columns, Metric, centring_metric
from cdad.cluster.placement import Placement
from cdad.cluster.vocabulary import Vocabulary
from cdad.config import Config

Sorted = tuple[Learned, Placement]


class _ImageDiscovery(CategoryDiscovery):
    """The estimator, told where each kind of feature lies among the columns."""

    def __init__(
        self,
        columns: Sequence[Columns],
        untrained: Studied | None,
        n_categories: int | None,
        random_state: Any,
    ):
        super().__init__(n_categories, random_state)
        self.columns = columns
        self.untrained = untrained

    def _discover(
        self, labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray
    ) -> tuple[Metric, Categories]:
        task = (labelled, labels, pile, self.columns)
        return discover_categories(*task, self.n_categories, self.untrained)

    def sort(
        self, source: Embeddings, labels: np.ndarray, pile: Embeddings, words: Vocabulary | None
    ) -> Sorted:
        def take(rows: np.ndarray) -> np.ndarray:
            """Made on demand, since all of a large pile's columns would take a gigabyte."""
            of_pile = bool(np.any(rows >= len(source)))
            side = pile.take(rows - len(source)) if of_pile else source.take(rows)
            columns = np.concatenate([batch.columns(words, of_pile) for batch in side.batches()])
            assert_all_finite(columns)
            return columns

        self._fit(take, np.concatenate([labels, np.full(len(pile), -1)]))
        return Learned(self._metric, self._categories.known, words), self._placement


def sort_pile(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    config: Config,
    untrained: Learned | None = None,
) -> Sorted:
    """Labels below the number of known classes are those classes.

    `untrained` is what this gave before training, if that is at hand, and saves half of the work.
    """
    method = config.cluster.method
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        if method == "semi_supervised" and len(pile) >= FEWEST_TO_CLUSTER:
            return _as_in_the_paper(source, labels, pile, config)
        if method == "kmeans" and len(pile) >= FEWEST_TO_CLUSTER:
            return _plain_kmeans(source, labels, pile, config)
        count = config.clusters
        if config.cluster.estimate != "auto" and len(pile) >= FEWEST_TO_CLUSTER:
            count = min(count_categories(source, labels, pile, words, config), len(pile))
        return _discover(source, labels, pile, words, count, config.seed, untrained)


def count_categories(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    config: Config,
) -> int:
    if config.clusters:
        return config.clusters
    if config.cluster.estimate == "auto":
        return len(np.unique(_discover(source, labels, pile, words, None, config.seed)[1].labels))
    target = pile.after[evenly_spaced(len(pile), MOST_CLUSTERED)]
    if config.cluster.estimate == "elbow":
        return estimate.elbow(target, int(labels.max()) + 1, config.seed)
    rows = class_sample(labels, MOST_CLUSTERED)
    return estimate.brent(source.after[rows], labels[rows], target, config.seed)


def untrained_metric(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, words: Vocabulary | None = None
) -> Studied:
    """From the backbone's own features. `words` must have been fitted."""
    rows = class_sample(labels, MOST_CLUSTERED)
    source = source.take(rows).untrained()
    pile = pile.take(evenly_spaced(len(pile), MOST_CLUSTERED)).untrained()
    columns = source.columns(words, False), pile.columns(words, True)
    return learn_metric(columns[0], labels[rows], columns[1], source.layout(words))


def sort_by_classifier(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, weights: np.ndarray, config: Config
) -> Sorted:
    metric = centring_metric(source.after, pile.after, config.train.centre_domains)
    found = (metric.pile(pile.after) @ unit(weights).T).argmax(axis=1)
    return _with_confidence(metric, source, labels, pile, found)


def _discover(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    count: int | None,
    seed: int,
    earlier: Learned | None = None,
) -> Sorted:
    vocabulary = (
        earlier.vocabulary if earlier else words and words.fitted(source.before, pile.before)
    )
    untrained = None
    if len(pile) >= FEWEST_TO_CLUSTER and not np.array_equal(pile.before, pile.after):
        known_already = earlier and (earlier.metric, earlier.known.validation)
        untrained = known_already or untrained_metric(source, labels, pile, vocabulary)
    model = _ImageDiscovery(source.layout(vocabulary), untrained, count, seed)
    return model.sort(source, labels, pile, vocabulary)


def _as_in_the_paper(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, config: Config
) -> Sorted:
    count, pin = count_categories(source, labels, pile, None, config), config.cluster.pin_threshold
    found, _ = semi_supervised_kmeans(source.after, labels, pile.after, count, pin, config.seed)
    metric = centring_metric(source.after, pile.after, centred=False)
    return _with_confidence(metric, source, labels, pile, found)


def _plain_kmeans(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, config: Config
) -> Sorted:
    count = count_categories(source, labels, pile, None, config)
    return label_groups(source, labels, pile, partition(pile.after, count, config.seed))


def label_groups(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, groups: np.ndarray
) -> Sorted:
    """Give every known class the group that matches it best, once both domains are centred."""
    metric, groups = centring_metric(source.after, pile.after, centred=True), renumber(groups)
    classes = unit(sums(metric.labelled(source.after), labels))
    pairs = link(unit(sums(metric.pile(pile.after), groups)) @ classes.T, -2)
    return _with_confidence(
        metric, source, labels, pile, linked_labels(groups, pairs, len(classes))
    )


def _with_confidence(
    metric: Metric, source: Embeddings, labels: np.ndarray, pile: Embeddings, found: np.ndarray
) -> Sorted:
    features = metric.pile(pile.after)
    known = known_from(metric.labelled(source.after), labels, features)
    return Learned(metric, known), Categories.of(features, found, known).place_members()
