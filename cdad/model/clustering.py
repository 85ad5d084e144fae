"""From a task's embeddings to its categories."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from cdad.model.answers import Answers
from cdad.model.classify import Classifier, Predictions
from cdad.model.discovery import MOST_TRIED, fit_classifier, trial_groups
from cdad.model.embeddings import Task
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.graph import SourceClasses
from cdad.model.matching import with_every_class, without_absent_classes
from cdad.model.metric_learning import MOST_FITTED, fit_space
from cdad.model.net import shipped
from cdad.model.space import Space
from cdad.model.vocabulary import Vocabulary

_REFITS, _TRIED = 3, 600
_FILLS, _LARGE = 0.45, 110  # The share and the rows from which a category fills a target.
_FEWEST_KEPT = 30


@dataclass(frozen=True)
class Clustering:
    """A space, the target's features in it, and the rule for the categories that they form."""

    space: Space
    features: np.ndarray
    classifier: Classifier

    @classmethod
    def of_labels(cls, task: Task, space: Space, labels: np.ndarray) -> "Clustering":
        """Where the target's `labels` were found in some other way."""
        features = space.features(task.target, "target")
        classes = SourceClasses.of(space.features(task.source, "source"), task.labels)
        return cls(space, features, Classifier.of(features, labels, classes))

    @cached_property
    def predictions(self) -> Predictions:
        """For the target. Labels below the number of source classes are those classes."""
        graph = self.classifier.graph
        if not np.may_share_memory(graph.features, self.features):  # It holds only its pool.
            return self.classifier.predict(self.features)
        parts = [self.classifier.place(np.arange(len(graph)))]
        if len(rest := self.features[len(graph) :]):
            parts.append(self.classifier.predict(rest))
        return Predictions.joined(parts)


@dataclass(frozen=True)
class Assigned:
    """The categories that a project already has for a target's first rows."""

    labels: np.ndarray
    checked: np.ndarray  # Whether a person has put the row there.
    movable: np.ndarray  # Whether the model has.
    doubted: np.ndarray  # The categories from which a person has taken an image.

    def first(self, count: int) -> "Assigned":
        return Assigned(
            self.labels[:count], self.checked[:count], self.movable[:count], self.doubted
        )


@dataclass(frozen=True)
class Clusterer:
    """How tasks are clustered. With `assigned`, it keeps those categories, and discovers none."""

    words: Vocabulary | None = None
    count: int | None = None  # Of all categories, known and new. None finds the number.
    assigned: Assigned | None = None
    all_present: bool = False  # Whether the target is known to hold every source class.

    def cluster(
        self, task: Task, space: Space | None = None, excluded: np.ndarray | None = None
    ) -> Clustering:
        """Fit a space, unless that is given, and find the target's categories in it.

        Its `excluded` rows shape neither the space nor the categories, and only get the nearest.
        """
        from sklearn.utils import assert_all_finite  # Too slow an import for `predict`.

        for batch in chain(task.source.batches(), task.target.batches()):
            for values in vars(batch).values():
                assert_all_finite(values)
        if space is None:
            used = np.arange(len(task.target)) if excluded is None else np.flatnonzero(~excluded)
            space = balanced_space(
                used,
                task.labels,
                lambda rows: self._space(task, rows),
                lambda space, rows: (
                    space.features(task.source, "source"),
                    space.features(task.target.take(rows), "target"),
                ),
            )
        source, target = (
            space.features(task.source, "source"),
            space.features(task.target, "target"),
        )
        if (given := self.assigned) is None:
            classifier = fit_classifier(source, task.labels, target, self.count, excluded)
            review = with_every_class if self.all_present else without_absent_classes
            classifier = review(classifier, task, target)
        else:
            classes = SourceClasses.of(source, task.labels)
            classifier = Classifier.of(target[: len(given.labels)], given.labels, classes)
            answers = Answers.settled(given.labels, given.checked)
            classifier = replace(classifier, answers=answers).settled(np.flatnonzero(given.movable))
        return Clustering(space, target, classifier)

    def _space(self, task: Task, rows: np.ndarray) -> Space:
        told = None
        if given := self.assigned:
            told = np.append(given.labels, -1)[rows.clip(max=len(given.labels))]
        return fit_space(task._replace(target=task.target.take(rows)), self.words, told=told)


def balanced_space(
    rows: np.ndarray,
    labels: np.ndarray,
    fit: Callable[[np.ndarray], Space],
    features: Callable[[Space, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> Space:
    """Fit a space to some of the target's `rows`, and again if one category fills the target.

    That category would hold the origin, and all others would seem alike for not being it.
    `features` gives those of the source, which has `labels`, and of some target rows.
    """
    rows = rows[evenly_spaced(len(rows), MOST_TRIED)]
    fitted = evenly_spaced(len(rows), MOST_FITTED)
    space = fit(rows[fitted])
    for _ in range(_REFITS if len(rows) > _LARGE else 0):
        pool = fitted[evenly_spaced(len(fitted), _TRIED)]
        source, target = features(space, rows[pool])
        classes = SourceClasses.of(source, labels)
        sizes = np.bincount(trial_groups(target, np.arange(len(pool)), classes, shipped()))
        if len(sizes) < 2 or sizes.max() <= max(_FILLS * len(pool), _LARGE):
            break
        groups = trial_groups(features(space, rows)[1], pool, classes, shipped())
        sizes = np.sort(np.bincount(groups))
        room = np.minimum(sizes, max(sizes[:-1].max(initial=0) // 2, _FEWEST_KEPT)).sum()
        fitted = class_sample(groups, min(int(room), MOST_FITTED))
        space = fit(rows[fitted])
    return space
