"""Review which categories are the source's classes, by the untrained embeddings.

The space leans towards its own guesses of that, so it cannot show where they are wrong.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.model.classify import Classifier
from cdad.model.embeddings import Task
from cdad.model.geometry import (
    SMALLEST_CATEGORY,
    centroids,
    class_sample,
    evenly_spaced,
    means,
    unit,
)
from cdad.model.graph import FEWEST_TO_CLUSTER, representatives_among
from cdad.model.metric_learning import MOST_FITTED, has_domain_shift
from cdad.model.whitening import class_scatter, whitening

_RECENTRINGS = 3
_STARTS = 100  # Divided by the number of classes, since the mean of many is steady.
# Within one domain, a class has a cosine near 1 to its own category, and near 0.5 to a look-alike.
_LEAST_COSINE = 0.75
_DEVIATIONS = 4


def without_absent_classes(classifier: Classifier, task: Task, features: np.ndarray) -> Classifier:
    """Without a domain shift, categories that lie far from their classes are new ones.

    That holds only if most do, since a class's labelled images may show just one kind of it.
    """
    if not len(task.labels) or len(features) < FEWEST_TO_CLUSTER or has_domain_shift(task):
        return classifier
    source, labels, target, found = _sample(classifier, task, features)
    count = labels.max() + 1
    sizes = np.bincount(labels), np.bincount(found, minlength=count)[:count]
    # The mean of fewer images is too noisy to rule anything out.
    tested = np.flatnonzero(np.minimum(*sizes) >= SMALLEST_CATEGORY)
    origin = np.concatenate([source, target]).mean(axis=0)
    absent = [
        label
        for label in tested.tolist()
        if _differ(source[labels == label] - origin, target[found == label] - origin)
    ]
    if 2 * len(absent) <= len(tested):
        return classifier
    names = np.arange(max(classifier.ids.max() + 1, count))
    names[absent] = len(names) + np.arange(len(absent))
    return _renamed(classifier, names, (*classifier.closed, *absent))


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two groups of rows point in other directions, and not by chance."""
    rows, groups = np.concatenate([first, second]), np.repeat([0, 1], [len(first), len(second)])
    centres, directions = means(rows, groups), centroids(unit(rows), groups)
    residuals = rows - centres[groups]
    # The covariance that the difference of the means has by chance (Bai and Saranadasa, 1996).
    scale = (1 / len(first) + 1 / len(second)) / (len(rows) - 2)
    chance = scale * (residuals @ residuals.T)  # It has that trace and norm, and is smaller.
    excess = np.square(centres[0] - centres[1]).sum() - np.trace(chance)
    is_significant = excess > _DEVIATIONS * 2**0.5 * np.linalg.norm(chance)
    return bool(is_significant and directions[0] @ directions[1] < _LEAST_COSINE)


def with_every_class(classifier: Classifier, task: Task, features: np.ndarray) -> Classifier:
    """For a target that is known to hold all classes."""
    source, labels, target, found = _sample(classifier, task, features)
    used, groups = np.unique(found, return_inverse=True)
    if not 1 < (classes := len(classifier.graph.classes)) <= len(used):
        return classifier
    names = classes + np.arange(classifier.ids.max() + 1)
    names[used[matched_groups(source, labels, target, groups)]] = np.arange(classes)
    return _renamed(classifier, names, ())


def _sample(classifier: Classifier, task: Task, features: np.ndarray) -> tuple[np.ndarray, ...]:
    """Some embeddings of the source with their labels, and of the target with their categories."""
    rows, examples = (
        evenly_spaced(len(features), MOST_FITTED),
        class_sample(task.labels, MOST_FITTED),
    )
    rows = rows[representatives_among(features[rows], classifier.graph.radius)]
    source, target = task.source.take(examples).before, task.target.take(rows).before
    return source, task.labels[examples], target, classifier.predict(features[rows]).labels


def _renamed(classifier: Classifier, names: np.ndarray, closed: tuple[int, ...]) -> Classifier:
    labels = np.where(
        classifier.labels < 0, classifier.labels, names[classifier.labels.clip(min=0)]
    )
    answers = replace(classifier.answers, homes=labels)
    return replace(classifier, labels=labels, answers=answers, closed=closed)


def matched_groups(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Each class's group. There must be at least as many groups as classes.

    New categories shift the target's mean, so the classes and their matches are each centred among
    themselves. That takes a search, from several sets of groups.
    """
    scatter = class_scatter(source, labels) + class_scatter(target, groups)
    white = whitening(scatter, len(source) + len(target))
    classes, centres = means(source, labels) @ white, means(target, groups) @ white
    classes, rng = unit(classes - classes.mean(axis=0)), np.random.default_rng(0)

    def improved(chosen: np.ndarray) -> tuple[float, list[int]]:
        for _ in range(_RECENTRINGS):
            cosines = classes @ unit(centres - centres[chosen].mean(axis=0)).T
            chosen = linear_sum_assignment(cosines, maximize=True)[1]
        fit = np.sum(classes * unit(centres[chosen] - centres[chosen].mean(axis=0)))
        return float(fit), chosen.tolist()

    count = 1 + _STARTS // len(classes)
    starts = [rng.permutation(len(centres))[: len(classes)] for _ in range(count)]
    return np.array(max(map(improved, starts))[1])
