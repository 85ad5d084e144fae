"""Fit the space to a task, so that what the labels tell apart is what counts as different.

The labelled classes pick their likeliest examples in the target. Those say how much each feature
block should weigh, and which variation is a nuisance. In the better space they are picked again.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cdad.model.block_weights import Comparison, fit_weights
from cdad.model.embeddings import (
    DEVIATION,
    DIRECTIONS,
    EMBEDDING,
    LAYOUT,
    MEAN,
    MIDDLE,
    NAMES,
    OUTPUT,
    PRIMARY,
    PROFILE,
    Blocks,
    Embeddings,
    Task,
    backbone_of,
    kind_of,
    take,
)
from cdad.model.geometry import (
    class_sample,
    evenly_spaced,
    means,
    nearest_others,
    principal_axes,
    renumber,
)
from cdad.model.graph import (
    FEWEST_TO_CLUSTER,
    SourceClasses,
    duplicate_radius,
    representatives_among,
)
from cdad.model.outliers import mislabelled
from cdad.model.pseudo_classes import (
    Examples,
    class_scores,
    disagreement,
    likeliest_examples,
    reliability,
    standardised,
)
from cdad.model.space import Space, Transform, nearest_subdomain
from cdad.model.vocabulary import Vocabulary
from cdad.model.whitening import (
    centred_transform,
    centring,
    class_scatter,
    domain_shift,
    find_subdomains,
    joint_transform,
    neighbour_scatter,
    shared_scatter,
    whitening,
)

MOST_FITTED = 2000  # Rows of each domain.
_MOST_COMPARED = 300  # Of those, for the weights.
_ROUNDS = 2
_NEIGHBOURS = 6
_ROWS_FOR_EACH = 25  # A small target has fewer neighbours, or they would be of other categories.
_WIDER = 2.5  # Times the usual radius of near-duplicates. A thinner sample costs little.
_WIDTH = 256  # Or the number of classes. More columns hold more noise than directions.
_LEAST_SHIFT = 0.03  # Sets of one domain come to 0.005 at most, and those of two to 0.045 at least.

_PRIOR = {MEAN: 0.5, DEVIATION: 0.5, PROFILE: 0.5, LAYOUT: 0.3}  # Beside an embedding's weight.
_LEAST_WEIGHT = 0.005
_WEIGHING_SHARE = 0.4  # Of the target, as the examples that the blocks are weighed by.
_ACROSS_DOMAINS = 1.5  # The worth of an example's finding its class in the source, beside a mate.
_NAMES_WEIGHT = 0.3  # Of a cosine, where the names are wholly reliable,
_NAMES_VOTE = 0.5  # and of a class's score.

_TRAINED_WEIGHT = 0.75  # Of the weight that the output had earned before training.

_SOURCE_WEIGHT = 3  # In the whitening, beside a target row's differences from its neighbours.
_EXAMPLE_WEIGHT = 30  # Likewise, times the square of how often neighbours disagree on the class.
_TOLD_WEIGHT = 3  # Likewise, for rows whose categories a person has worked on.
_EXAMPLE_SHARES = (0.2, 0.7)  # Within these, as much of the target is taken as disagrees.


def fit_space(task: Task, words: Vocabulary | None, told: np.ndarray | None = None) -> Space:
    """The space of a task. `told` has each target row's category in a project, and else -1.

    Features that were trained on the labels overrate them, so the untrained ones are weighed.
    """
    rows = evenly_spaced(len(task.target), MOST_FITTED)
    task, weights = task._replace(target=task.target.take(rows)), None
    told = None if told is None else told[rows]
    words = words and words.fitted(task.source.before, task.target.before)
    if not np.array_equal(task.target.before, task.target.after):
        weights = _learner(task.untrained(), words, told).space().weights()
    return replace(_learner(task, words, told).space(weights), vocabulary=words)


def output_whitening(
    task: Task, space: Space, augmented: tuple[Embeddings, Embeddings] | None = None
) -> np.ndarray:
    """[D, D]: for the primary backbone's output alone, by the neighbours that `space` gives.

    It is also blind to what tells some images from their augmentations, if those are given.
    """
    target = task.target.take(evenly_spaced(len(task.target), MOST_FITTED))
    scatter = neighbour_scatter(target.after, _neighbours(space.features(target, "target")))
    if augmented:
        changes = augmented[0].after - augmented[1].after
        scatter += changes.T @ changes * (np.trace(scatter) / (np.square(changes).sum() + 1e-12))
    else:
        scatter += _SOURCE_WEIGHT * class_scatter(task.source.after, task.labels)
    return whitening(scatter, len(target))


def trained_space(task: Task, untrained: Space, white: np.ndarray) -> Space:
    """The trained output, with the whitening that it was trained in, beside the `untrained` space.

    Together they err less than either. Whitening the output again would fit it to the sample.
    """
    source, labels, target = _sample(task)
    output = centred_transform(white, source.after, labels, target.after)
    earned = sum(
        weight
        for name, weight in untrained.weights().items()
        if backbone_of(name) == PRIMARY and kind_of(name) not in MIDDLE
    )
    transforms = {OUTPUT: replace(output, weight=_TRAINED_WEIGHT * earned)}
    space = Space(transforms, target.after.mean(axis=0, keepdims=True), untrained=untrained)
    joined = [space.features(source, "source"), space.features(target, "target")]
    axes = principal_axes(np.concatenate(joined), _width(labels))
    origin = np.zeros((1, axes.shape[1]), np.float32)
    return replace(space, joint=Transform(axes, origin[0], origin))


def has_domain_shift(task: Task) -> bool:
    """Whether source and target lie further apart than other content would explain."""
    if not len(task.labels) or len(task.target) < FEWEST_TO_CLUSTER:
        return False
    source, labels, target = _sample(task)
    return domain_shift(source.before, labels, target.before) > _LEAST_SHIFT


def _sample(task: Task) -> Task:
    rows = class_sample(task.labels, MOST_FITTED)
    target = task.target.take(evenly_spaced(len(task.target), MOST_FITTED))
    return Task(task.source.take(rows), task.labels[rows], target)


def _learner(task: Task, words: Vocabulary | None, told: np.ndarray | None) -> "MetricLearner":
    rows = class_sample(task.labels, MOST_FITTED)
    source = task.source.take(rows).blocks(words, "source")
    return MetricLearner(source, task.labels[rows], task.target.blocks(words, "target"), told)


class MetricLearner:
    """A sample of both domains' feature blocks, each centred and at length 1."""

    def __init__(
        self, source: Blocks, labels: np.ndarray, target: Blocks, told: np.ndarray | None = None
    ) -> None:
        """`told` is as in `fit_space`. Those rows take the place of the labels' own picks."""
        rows, first = class_sample(labels, MOST_FITTED), next(iter(target))
        source, self._labels = take(source, rows), labels[rows]
        if len(labels) and len(target[first]) < FEWEST_TO_CLUSTER:
            target, told = source, None
        rows = evenly_spaced(len(target[first]), MOST_FITTED)
        self._subdomains = find_subdomains(target[first][rows], means(source[first], self._labels))
        self._centre(source, take(target, rows))
        joined = self._joined(self._prior())[1]
        distinct = representatives_among(joined, _WIDER * duplicate_radius(joined, 0))
        if len(distinct) < len(rows):
            self._centre(source, take(target, rows := rows[distinct]))
        self._told = None
        if told is not None and len(vouched := np.flatnonzero(told[rows] >= 0)):
            self._told = Examples(vouched, told[rows][vouched])
        self._named, self._reliability = self._by_names(take(target, rows))

    def space(self, weights: Mapping[str, float] | None = None) -> Space:
        """The finished space. Without `weights`, they are fitted too."""
        found = weights or self._prior()
        source, target = self._joined(found)
        for _ in range(1 if weights else _ROUNDS):
            found = weights or self._weights(self._scores(source, target))
            source, target = self._joined(found)
            axes = principal_axes(np.concatenate([source, target]), _width(self._labels))
            joint, source, target = self._whitened(source @ axes, target @ axes)
        origins = np.repeat(joint.target_origins, len(self._subdomains), axis=0)
        joint = replace(joint, projection=axes @ joint.projection, target_origins=origins)
        transforms = {name: replace(t, weight=found[name]) for name, t in self._transforms.items()}
        return Space(transforms, self._subdomains, joint)

    def _centre(self, source: Blocks, target: Blocks) -> None:
        subdomains = nearest_subdomain(next(iter(target.values())), self._subdomains)
        used, subdomains = np.unique(subdomains, return_inverse=True)
        self._subdomains, self._transforms = self._subdomains[used], dict[str, Transform]()
        for name, rows in target.items():
            if kind_of(name) == PROFILE:  # The product of two is their overlap already.
                zeros = np.zeros((len(used), rows.shape[1]), np.float32)
                self._transforms[name] = Transform(zeros[0] + 1, zeros[0], zeros)
            else:
                self._transforms[name] = centring(source[name], self._labels, rows, subdomains)
        self._source = {n: t.features(source[n], None) for n, t in self._transforms.items()}
        self._target = {n: t.features(target[n], subdomains) for n, t in self._transforms.items()}

    def _by_names(self, target: Blocks) -> tuple[np.ndarray | None, float]:
        """The zero-shot scores, and their reliability among neighbours by the same embedding."""
        name = next((name for name in target if kind_of(name) == NAMES), None)
        if name is None or len(target[name]) < FEWEST_TO_CLUSTER:
            return None, 0
        alike = {
            other: 1 / 3
            for other in target
            if backbone_of(other) == backbone_of(name)
            and kind_of(other) in (EMBEDDING, DIRECTIONS, PROFILE)
        }
        scores = standardised(target[name])
        return scores, reliability(scores, _neighbours(self._joined(alike)[1]))

    def _prior(self) -> dict[str, float]:
        shares = {n: _PRIOR.get(kind_of(n), 1) * (kind_of(n) != NAMES) for n in self._target}
        return {name: share / sum(shares.values()) for name, share in shares.items()}

    def _joined(self, weights: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
        source, target = (
            np.hstack([side[n] * np.float32(weights[n] ** 0.5) for n in side if weights.get(n)])
            for side in (self._source, self._target)
        )
        return source, target

    def _scores(self, source: np.ndarray, target: np.ndarray) -> np.ndarray | None:
        """[target, classes], or None where there are no two classes to tell apart."""
        if not self._labels.any() or len(target) < FEWEST_TO_CLUSTER:
            return None
        scores = class_scores(source, self._labels, target)
        if self._named is None:
            return scores
        vote = np.float32(_NAMES_VOTE * self._reliability)
        return standardised(scores + vote * self._named[:, : scores.shape[1]])

    def _weights(self, scores: np.ndarray | None) -> dict[str, float]:
        """The names are not weighed with the others, since they help to pick the examples."""
        prior = {name: share for name, share in self._prior().items() if share}
        examples, comparisons = self._told, []
        if examples is None and scores is not None:
            examples = likeliest_examples(scores, _WEIGHING_SHARE)
        if examples is not None and len(prior) > 1:
            some = class_sample(renumber(examples.labels), _MOST_COMPARED)[: 2 * _MOST_COMPARED]
            rows, labels = examples.rows[some], examples.labels[some]
            theirs = np.flatnonzero(np.isin(self._labels, labels))
            theirs = theirs[class_sample(renumber(self._labels[theirs]), _MOST_COMPARED)]
            target = [self._target[name][rows] for name in prior]
            source = [self._source[name][theirs] for name in prior]
            comparisons = [
                Comparison.of(target, labels, target, labels),
                Comparison.of(target, labels, source, self._labels[theirs], _ACROSS_DOMAINS),
            ]
        weights = fit_weights(comparisons, np.array(list(prior.values())))
        weights *= weights >= _LEAST_WEIGHT
        of_names = _NAMES_WEIGHT * self._reliability
        found = dict(zip(prior, ((1 - of_names) * weights / weights.sum()).tolist(), strict=True))
        return {name: found.get(name, of_names) for name in self._target}

    def _whitened(
        self, source: np.ndarray, target: np.ndarray
    ) -> tuple[Transform, np.ndarray, np.ndarray]:
        """By how neighbours, labelled class mates and examples differ. With both sides' features.

        Where neighbours disagree on the class, the target is grouped by something else than the
        labels mean. Then the examples count most, since their neighbours would bear that out.
        """
        labels, rows, features = self._labels, len(target), (source, target)
        # A wrong label would make the difference between two classes pass for variation.
        wrong = mislabelled(source, labels, SourceClasses.of(source, labels))
        trusted = np.delete(np.arange(len(labels)), [row for row, _ in wrong])
        of_source = _SOURCE_WEIGHT * class_scatter(source[trusted], labels[trusted])
        doubt = None
        for _ in range(_ROUNDS):
            neighbours, scores = _neighbours(features[1]), self._scores(*features)
            scatter = of_source + neighbour_scatter(target, neighbours)
            if self._told:
                weight = np.float32(_TOLD_WEIGHT * rows / len(self._told.rows))
                scatter += weight * shared_scatter(target[self._told.rows], self._told.labels)
            elif scores is not None:
                doubt = disagreement(scores, neighbours) if doubt is None else doubt
                examples = likeliest_examples(scores, np.clip(doubt, *_EXAMPLE_SHARES))
                weight = np.float32(_EXAMPLE_WEIGHT * doubt**2 * rows / len(examples.rows))
                scatter += weight * shared_scatter(target[examples.rows], examples.labels)
            white = whitening(scatter, rows + len(labels) - labels.max(initial=-1) - 1)
            joint = joint_transform(white, source, labels, target)
            features = joint.features(source, None), joint.features(target, np.zeros(rows, int))
        return joint, *features


def _width(labels: np.ndarray) -> int:
    return max(_WIDTH, labels.max(initial=0) + 1) - 1  # The lift is one more.


def _neighbours(features: np.ndarray) -> np.ndarray:
    """A row that is alone is its own."""
    count = int(np.clip(len(features) // _ROWS_FOR_EACH, 2, _NEIGHBOURS))
    return nearest_others(features, count)[0] if len(features) > 1 else np.zeros((1, 1), int)
