"""Choose how embeddings become categories: the default, the paper's way, or plain k-means."""

import warnings
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite

from cdad.model.baselines import estimate
from cdad.model.baselines.kmeans import semi_supervised_kmeans
from cdad.model.categories import Categories
from cdad.model.embeddings import LEAD, Embeddings
from cdad.model.geometry import class_sample, evenly_spaced, renumber, sums, unit
from cdad.model.growing import discovered
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.learning import MOST_STUDIED, Study, learn_space, reduced
from cdad.model.net import shipped
from cdad.model.pile import FEWEST_TO_GROUP
from cdad.model.placement import Placement
from cdad.model.space import EMBEDDING, Space, Views, centring_space, view_name
from cdad.model.splitting import partition
from cdad.model.vocabulary import Vocabulary
from cdad.model.whitening import centred_block, shift_of
from cdad.settings.config import Config

OUTPUT = view_name(LEAD, EMBEDDING)
_LEAST_SHIFT = 0.03  # Sets of one style come to 0.005 at most, and those of two to 0.045 at least.
_MOST_ESTIMATED = 8000
_MOST_PLACED = 50_000  # At a time.


class Sorted(NamedTuple):
    learned: Learned
    placement: Placement
    features: np.ndarray  # The pile's.


def sort_pile(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    config: Config,
    learned: Learned | None = None,
    idle: np.ndarray | None = None,
) -> Sorted:
    """Labels below the number of known classes are those classes.

    The default method learns its space, unless that is given. With it, `idle` rows found no
    category, and are only put in the nearest.
    """
    method = config.cluster.method
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        if method == "semi_supervised" and len(pile) >= FEWEST_TO_GROUP:
            return _as_in_the_paper(source, labels, pile, config)
        if method == "kmeans" and len(pile) >= FEWEST_TO_GROUP:
            return _plain_kmeans(source, labels, pile, config)
        count = config.clusters
        if config.cluster.estimate != "auto" and len(pile) >= FEWEST_TO_GROUP:
            count = min(count_categories(source, labels, pile, words, config), len(pile))
        return _discover(source, labels, pile, words, count, learned, idle)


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
        return len(np.unique(_discover(source, labels, pile, words, None).placement.labels))
    target = pile.after[evenly_spaced(len(pile), _MOST_ESTIMATED)]
    if config.cluster.estimate == "elbow":
        return estimate.elbow(target, int(labels.max()) + 1, config.seed)
    rows = class_sample(labels, _MOST_ESTIMATED)
    return estimate.brent(source.after[rows], labels[rows], target, config.seed)


def untrained_weights(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, words: Vocabulary | None
) -> dict[str, float]:
    """Of each view, from the backbones' own features. `words` must have been fitted."""
    return Study(*_studied(source.untrained(), labels, pile.untrained(), words)).weights(
        shipped().weigh
    )


def learn_from(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    untrained: Learned | None = None,
) -> Learned:
    """Features that were trained on the labels flatter them, so the untrained ones are weighed."""
    weights, pile = None, pile.take(evenly_spaced(len(pile), MOST_STUDIED))
    if untrained:
        words = untrained.vocabulary
        weights = {name: block.weight for name, block in untrained.space.blocks.items()}
    else:
        words = words and words.fitted(source.before, pile.before)
        if not np.array_equal(pile.before, pile.after):
            weights = untrained_weights(source, labels, pile, words)
    return Learned(learn_space(*_studied(source, labels, pile, words), weights), words)


def learn_with_changes(
    learned: Learned,
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    pairs: tuple[Embeddings, Embeddings] | None,
) -> Learned:
    """The space again, now blind to what tells the images in `pairs` from their altered copies."""
    if pairs is None:
        return learned
    words = learned.vocabulary
    plain, altered = (side.views(words, True) for side in pairs)
    changes = {name: plain[name] - altered[name] for name in altered}
    return Learned(learn_space(*_studied(source, labels, pile, words), None, changes), words)


def changes_style(source: Embeddings, labels: np.ndarray, pile: Embeddings) -> bool:
    """Whether the sides lie further apart than other content would explain."""
    if not len(labels) or len(pile) < FEWEST_TO_GROUP:
        return False
    as_it_is = np.eye(pile.before.shape[1], dtype=np.float32)
    return shift_of(centred_block(as_it_is, source.before, labels, pile.before)) > _LEAST_SHIFT


def output_alone(
    untrained: Learned, source: Embeddings, labels: np.ndarray, pile: Embeddings
) -> Learned:
    """The space in which the tail was trained. Whitening it again would fit it to the sample."""
    block = centred_block(
        untrained.space.blocks[OUTPUT].projection, source.after, labels, pile.after
    )
    space = Space({OUTPUT: block}, pile.after.mean(axis=0, keepdims=True))
    return Learned(reduced(space, {OUTPUT: source.after}, labels, {OUTPUT: pile.after}))


def _studied(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, words: Vocabulary | None
) -> tuple[Views, np.ndarray, Views]:
    rows, sample = class_sample(labels, MOST_STUDIED), evenly_spaced(len(pile), MOST_STUDIED)
    return source.take(rows).views(words, False), labels[rows], pile.take(sample).views(words, True)


def sort_by_classifier(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, weights: np.ndarray, config: Config
) -> Sorted:
    learned = _centring(source, pile, config.train.centre_domains)
    found = (learned.pile(pile) @ unit(weights).T).argmax(axis=1)
    return _with_confidence(learned, source, labels, pile, found)


def _discover(
    source: Embeddings,
    labels: np.ndarray,
    pile: Embeddings,
    words: Vocabulary | None,
    count: int | None,
    learned: Learned | None = None,
    idle: np.ndarray | None = None,
) -> Sorted:
    for batch in chain(source.batches(), pile.batches()):
        for values in vars(batch).values():
            assert_all_finite(values)
    used = np.arange(len(pile)) if idle is None else np.flatnonzero(~idle)
    studied = pile.take(used[evenly_spaced(len(used), MOST_STUDIED)])
    learned = learned or learn_from(source, labels, studied, words)
    features = learned.pile(pile)
    model = discovered(learned.labelled(source), labels, features, count, idle)
    parts = np.split(features, range(_MOST_PLACED, len(features), _MOST_PLACED))
    return Sorted(learned, Placement.joined(list(map(model.predict, parts))), features)


def _as_in_the_paper(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, config: Config
) -> Sorted:
    count, pin = count_categories(source, labels, pile, None, config), config.cluster.pin_threshold
    found, _ = semi_supervised_kmeans(source.after, labels, pile.after, count, pin, config.seed)
    return _with_confidence(_centring(source, pile, centred=False), source, labels, pile, found)


def _plain_kmeans(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, config: Config
) -> Sorted:
    count = count_categories(source, labels, pile, None, config)
    return label_groups(source, labels, pile, partition(pile.after, count, config.seed))


def label_groups(
    source: Embeddings, labels: np.ndarray, pile: Embeddings, groups: np.ndarray
) -> Sorted:
    """Give every known class the group that matches it best, once both domains are centred."""
    learned, groups = _centring(source, pile, centred=True), renumber(groups)
    classes = unit(sums(learned.labelled(source), labels))
    cosines = unit(sums(learned.pile(pile), groups)) @ classes.T
    linked, names = linear_sum_assignment(cosines, maximize=True)
    label_of = len(classes) + np.cumsum(~np.isin(np.arange(len(cosines)), linked)) - 1
    label_of[linked] = names
    return _with_confidence(learned, source, labels, pile, label_of[groups])


def _centring(source: Embeddings, pile: Embeddings, centred: bool) -> Learned:
    return Learned(centring_space(OUTPUT, source.after, pile.after, centred))


def _with_confidence(
    learned: Learned, source: Embeddings, labels: np.ndarray, pile: Embeddings, found: np.ndarray
) -> Sorted:
    features = learned.pile(pile)
    categories = Categories.of(features, found, Known.of(learned.labelled(source), labels))
    return Sorted(learned, categories.place(np.arange(len(pile))), features)
