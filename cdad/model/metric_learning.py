"""Fit the space to a task: whiten each feature block, weigh the blocks, and join them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cdad.model.arrays import softmax
from cdad.model.embeddings import (
    DIRECTIONS,
    KINDS,
    OUTPUT,
    PROFILE,
    Blocks,
    Embeddings,
    Task,
    backbone_of,
    block_name,
    kind_of,
    take,
)
from cdad.model.geometry import (
    centroids,
    class_sample,
    evenly_spaced,
    means,
    nearest,
    nearest_others,
    principal_axes,
    quantile,
)
from cdad.model.graph import (
    FEWEST_TO_CLUSTER,
    SourceClasses,
    agreement,
    average_precision,
    duplicate_radius,
    representatives_among,
)
from cdad.model.net import Inputs, Net, shipped
from cdad.model.outliers import mislabelled
from cdad.model.space import Space, Transform, nearest_subdomain
from cdad.model.vocabulary import Vocabulary
from cdad.model.whitening import Whitener, centred_transform, domain_shift, find_subdomains

MOST_FITTED = 2000  # Rows of each domain.
_NEIGHBOURS = 6
_ROWS_FOR_EACH = 25  # A small target has fewer neighbours, or they would be of other categories.
_PROFILE_WEIGHT = 0.3  # Words rank neighbours well, but with their full weight they join by chance.
_WIDER = 2.5  # Times the usual radius of near-duplicates. A thinner sample costs little.
_WIDTH = 256  # Or the number of classes. More columns hold more noise than directions.
_LEAST_SHIFT = 0.03  # Sets of one domain come to 0.005 at most, and those of two to 0.045 at least.
_MOST_QUERIES, _QUERY_NEIGHBOURS = 300, 3


def fit_space(task: Task, words: Vocabulary | None, untrained: Space | None = None) -> Space:
    """The space of a task. Its blocks keep the weights and words of `untrained`, if that is given.

    Features that were trained on the labels overrate them, so the untrained ones are weighed.
    """
    task = task._replace(target=task.target.take(evenly_spaced(len(task.target), MOST_FITTED)))
    weights = None
    if untrained:
        words = untrained.vocabulary
        weights = {name: transform.weight for name, transform in untrained.transforms.items()}
    else:
        words = words and words.fitted(task.source.before, task.target.before)
        if not np.array_equal(task.target.before, task.target.after):
            weights = untrained_weights(task, words)
    return replace(_learner(task, words).space(weights), vocabulary=words)


def untrained_weights(task: Task, words: Vocabulary | None) -> dict[str, float]:
    """Each block's weight, from the backbones' own features. `words` must have been fitted."""
    return _learner(task.untrained(), words).weights(shipped().weigh)


def invariant_space(task: Task, space: Space, plain: Embeddings, augmented: Embeddings) -> Space:
    """`space` fitted again, now also blind to what tells some images from their augmentations."""
    words = space.vocabulary
    before, after = (side.blocks(words, "target") for side in (plain, augmented))
    changes = {name: before[name] - after[name] for name in after}
    return replace(_learner(task, words, changes).space(), vocabulary=words)


def output_space(task: Task, untrained: Space) -> Space:
    """Of the trained output alone, with the whitening in which it was trained.

    Whitening it again would fit it to the sample.
    """
    source, target = task.source.after, task.target.after
    projection = untrained.transforms[OUTPUT].projection
    transform = centred_transform(projection, source, task.labels, target)
    space = Space({OUTPUT: transform}, target.mean(axis=0, keepdims=True))
    return _reduced(space, {OUTPUT: source}, task.labels, {OUTPUT: target})


def has_domain_shift(task: Task) -> bool:
    """Whether source and target lie further apart than other content would explain."""
    if not len(task.labels) or len(task.target) < FEWEST_TO_CLUSTER:
        return False
    identity = np.eye(task.target.before.shape[1], dtype=np.float32)
    transform = centred_transform(identity, task.source.before, task.labels, task.target.before)
    return domain_shift(transform) > _LEAST_SHIFT


def _learner(
    task: Task, words: Vocabulary | None, changes: Blocks | None = None
) -> "MetricLearner":
    rows = class_sample(task.labels, MOST_FITTED)
    source = task.source.take(rows).blocks(words, "source")
    target = task.target.take(evenly_spaced(len(task.target), MOST_FITTED)).blocks(words, "target")
    return MetricLearner(source, task.labels[rows], target, changes)


class MetricLearner:
    """Both domains' blocks, whitened at first by how the target's neighbours differ.

    `changes` are, for some of the blocks, the differences between images and their augmentations.
    """

    def __init__(
        self, source: Blocks, labels: np.ndarray, target: Blocks, changes: Blocks | None = None
    ) -> None:
        self._changes = changes or {}
        rows, first = class_sample(labels, MOST_FITTED), next(iter(target))
        self._source, self._labels = take(source, rows), labels[rows]
        if len(labels) and len(target[first]) < FEWEST_TO_CLUSTER:
            target = self._source
        target = take(target, evenly_spaced(len(target[first]), MOST_FITTED))
        self._subdomains = find_subdomains(target[first], means(self._source[first], self._labels))
        self._use(target)
        equal = dict.fromkeys(target, 1 / len(target))
        centred = self._space(equal, None).transform(target, "target")
        distinct = representatives_among(centred, _WIDER * duplicate_radius(centred, 0))
        if len(distinct) < len(centred):
            self._use(take(target, distinct))
        self._first = self._space(equal, _neighbours(centred[distinct]))

    def space(self, weights: Mapping[str, float] | None = None) -> Space:
        """The finished space. Without `weights`, the net that ships with cdad gives them."""
        whitened = self.whitened(weights or self.weights(shipped().weigh))
        return _reduced(whitened, self._source, self._labels, self._target)

    def weights(self, weigh: Net) -> dict[str, float]:
        """Each block's share of a cosine."""
        is_profile = np.array([kind_of(name) == PROFILE for name in self._target])
        weights = softmax(weigh(self.weigh_inputs()) + np.log(_PROFILE_WEIGHT) * is_profile)
        return dict(zip(self._target, weights.tolist(), strict=True))

    def whitened(self, weights: Mapping[str, float]) -> Space:
        """Whitened again: by the neighbours that these weights give, and by the classes."""
        weighted = {n: replace(t, weight=weights[n]) for n, t in self._first.transforms.items()}
        first = replace(self._first, transforms=weighted)
        # A wrong label would make the difference between two classes pass for variation.
        examples = first.transform(self._source, "source")
        wrong = mislabelled(examples, self._labels, SourceClasses.of(examples, self._labels))
        trusted = np.delete(np.arange(len(examples)), [row for row, _ in wrong])
        return self._space(weights, _neighbours(first.transform(self._target, "target")), trusted)

    def weigh_inputs(self) -> Inputs:
        """The evidence for how much each block should count, from features that saw no labels."""
        transforms, labels = self._first.transforms, self._labels
        subdomains = nearest_subdomain(next(iter(self._target.values())), self._subdomains)
        target = {
            name: t.features(self._target[name], subdomains) for name, t in transforms.items()
        }
        queries = evenly_spaced(len(subdomains), _MOST_QUERIES)
        cosines = {name: rows[queries] @ rows.T for name, rows in target.items()}
        standard = {name: (c - c.mean()) / (c.std() + 1e-6) for name, c in cosines.items()}
        near = {
            name: nearest(rows[queries], rows, _QUERY_NEIGHBOURS + 1)[0][:, -_QUERY_NEIGHBOURS:]
            for name, rows in target.items()
        }

        def support(judge: str, name: str) -> float:
            return float(np.take_along_axis(standard[judge], near[name], axis=1).mean())

        def evidence(name: str) -> dict[str, float]:
            rows, source = target[name], transforms[name].features(self._source[name], None)
            classes = centroids(source, labels)
            others = [other for other in target if other != name] or [name]
            return {
                "precision": float(np.nan_to_num(average_precision(source, labels))),
                # Labels alone cannot show what survives the domain shift. The target can.
                "agreement": agreement(rows[queries], rows[near[name]], classes),
                "match": quantile((rows[queries] @ classes.T).max(axis=0), share=0.7),
                "shift": np.log(domain_shift(transforms[name]) + 0.02),
                "closeness": float(np.take_along_axis(cosines[name], near[name], axis=1).mean()),
                "spread": float(cosines[name].std()),
                "others like its neighbours": float(np.mean([support(o, name) for o in others])),
                "it likes others' neighbours": float(np.mean([support(name, o) for o in others])),
            }

        found = [evidence(name) for name in target]
        inputs: dict[str, np.ndarray] = {}
        for key in found[0]:
            values = np.array([one[key] for one in found])
            inputs |= {f"mean {key}": values.mean(), key: values - values.mean()}
        kinds = np.array([kind_of(name) for name in target])
        inputs |= {f"is {kind}": kinds == kind for kind in KINDS}
        return inputs | {
            "reads words": np.array(
                [block_name(backbone_of(n), DIRECTIONS) in target for n in target]
            ),
            "examples": np.log1p(quantile(np.bincount(labels))),
            "classes": np.log1p(labels.max(initial=-1) + 1),
            "rows": np.log(len(queries)),
        }

    def _use(self, target: Blocks) -> None:
        subdomains = nearest_subdomain(next(iter(target.values())), self._subdomains)
        used, subdomains = np.unique(subdomains, return_inverse=True)
        self._target, self._subdomains = target, self._subdomains[used]
        self._whiteners = {
            name: Whitener(
                self._source[name], self._labels, rows, subdomains, self._changes.get(name)
            )
            for name, rows in target.items()
            if kind_of(name) != PROFILE
        }

    def _space(
        self,
        weights: Mapping[str, float],
        neighbours: np.ndarray | None,
        trusted: np.ndarray | None = None,
    ) -> Space:
        transforms = {}
        for name, rows in self._target.items():
            if name in self._whiteners:
                transform = self._whiteners[name].transform(neighbours, trusted)
            else:  # The product of two word profiles is their overlap already.
                zeros = np.zeros((len(self._subdomains), rows.shape[1]), np.float32)
                transform = Transform(np.eye(rows.shape[1], dtype=np.float32), zeros[0], zeros)
            transforms[name] = replace(transform, weight=weights[name])
        return Space(transforms, self._subdomains)


def _reduced(space: Space, source: Blocks, labels: np.ndarray, target: Blocks) -> Space:
    rows = np.concatenate([space.transform(source, "source"), space.transform(target, "target")])
    width = max(_WIDTH, labels.max(initial=0) + 1)
    if rows.shape[1] <= width:
        return space
    return replace(space, reduction=principal_axes(rows, width))


def _neighbours(features: np.ndarray) -> np.ndarray | None:
    count = int(np.clip(len(features) // _ROWS_FOR_EACH, 2, _NEIGHBOURS))
    return nearest_others(features, count)[0] if len(features) > 1 else None
