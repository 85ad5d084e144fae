"""What happens to a task in its space: a first sorting, later batches, answers and corrections."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.tasks import Task
from cdad.model.answers import Answers, questions
from cdad.model.classify import Classifier
from cdad.model.discovery import assign_rows, find_categories
from cdad.model.graph import ASIDE, FEWEST_TO_CLUSTER, UNASSIGNED, SourceClasses
from cdad.model.metric_learning import MetricLearner
from cdad.model.net import Nets
from cdad.model.scoring import named_right

NAMED = 10_000  # A person calls a new class by its number and this.


@dataclass(frozen=True)
class Episode:
    known: SourceClasses
    target: np.ndarray
    truth: np.ndarray  # Junk is -1.
    later: np.ndarray
    later_truth: np.ndarray

    @classmethod
    def of(cls, task: Task) -> "Episode":
        learner = MetricLearner(task.source.blocks, task.numbers(task.source), task.target.blocks)
        space = learner.space()
        known = SourceClasses.of(
            space.transform(task.source.blocks, "source"), task.numbers(task.source)
        )
        target, later = (
            space.transform(side.blocks, "target") for side in (task.target, task.later)
        )
        return cls(known, target, task.numbers(task.target), later, task.numbers(task.later))

    def thinned(self, rng: np.random.Generator) -> "Episode":
        """Another target in the same space, which is far cheaper than another space."""
        names, sizes = np.unique(self.truth, return_counts=True)
        if rng.random() < 0.5:
            sizes = np.minimum(sizes, np.quantile(sizes, rng.uniform(0.1, 0.6)))
        else:
            sizes = sizes * rng.permutation(np.geomspace(1, rng.uniform(0.1, 0.8), len(sizes)))
        sizes = sizes.clip(min=3) * ((rng.random(len(sizes)) > 0.15) | (len(sizes) < 5))
        order = rng.permutation(len(self.truth))
        kept = [
            order[self.truth[order] == name][: round(size)]
            for name, size in zip(names, sizes, strict=True)
        ]
        rows = np.sort(np.concatenate(kept))
        return (
            self
            if len(rows) < FEWEST_TO_CLUSTER
            else replace(self, target=self.target[rows], truth=self.truth[rows])
        )

    def with_fewer_classes(self, rng: np.random.Generator) -> "Episode":
        """The others are no longer labelled."""
        known, order = self.known, rng.permutation(len(self.known))
        kept = order[: rng.integers(1, max(len(known), 2))]
        every = np.arange(
            max(len(known), self.truth.max() + 1, self.later_truth.max(initial=0) + 1)
        )
        number = np.append(np.argsort(np.concatenate([order, every[len(known) :]])), -1)
        known = replace(known, centroids=known.centroids[kept], sizes=known.sizes[kept])
        return Episode(known, self.target, number[self.truth], self.later, number[self.later_truth])

    def first(self, nets: Nets, count: int | None = None) -> Classifier:
        return find_categories(self.target, self.known, nets, count)


def names_for(truth: np.ndarray, classes: int) -> np.ndarray:
    return np.where(truth < classes, truth, NAMED + truth)


def right(now: Classifier, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """By Named. Junk is never right."""
    classes, real = len(now.graph.classes), truth >= 0
    names = [*range(classes), *np.intersect1d(now.labels, names_for(truth, classes))]
    result = np.zeros(len(truth), bool)
    result[real] = named_right(names_for(truth, classes)[real], labels[real], names)
    return result


def taught(
    start: Classifier, truth: np.ndarray, answers_each: list[float], rng: np.random.Generator | None
) -> Iterator[Classifier]:
    """After so many true answers for each category: to questions, or with `rng` on any rows."""
    now, rows, names = start, np.arange(len(truth)), names_for(truth, len(start.graph.classes))
    homes = start.place(rows).labels
    for each in answers_each:
        checked, found = now.answers.checked.copy(), now.place(rows)
        count = max(round(each * len(set(truth))) - checked.sum(), 1)
        named = (found.labels < len(now.graph.classes)) | (found.labels >= NAMED)
        if checked.all():
            return
        asked = (
            rng.permutation(rows[~checked])[:count]
            if rng
            else questions(
                now.graph, found.labels, checked, 1 - found.confidence, named, rows[~checked], count
            )
        )
        checked[asked] = True
        answers = Answers(checked, checked, homes, now.answers.endorsed)
        now = replace(now, labels=np.where(checked, names, now.labels), answers=answers)
        yield (now := now.settled(rows[~checked]))


def with_exceptions(truth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(truth, rows): a person knows that these are of another class, for no visible reason."""
    rows, truth = rng.choice(len(truth), rng.integers(len(set(truth)) + 1)), truth.copy()
    truth[rows] = rng.integers(truth.max() + 2, size=len(rows))
    return truth, rows


def corrected(
    start: Classifier, truth: np.ndarray, exceptions: np.ndarray, rng: np.random.Generator
) -> Classifier:
    """A person names some categories, mends some errors and confirms a little, before a refit."""
    rows, names = np.arange(len(truth)), names_for(truth, len(start.graph.classes))
    homes = start.place(rows).labels
    is_right, endorsed = right(start, homes, truth), np.zeros(len(rows), bool)
    for label in np.unique(homes[is_right & (homes != names)]):
        own = homes == label
        if rng.random() < 0.5:
            homes[own], endorsed[own] = names[own & is_right][0], True
        else:
            names[names == names[own & is_right][0]] = label
    chances = np.where(
        is_right, rng.choice([0, 0, 0.02, 0.1]), rng.choice([0.03, 0.1, 0.2, 0.5, 1])
    )
    checked = (rng.random(len(rows)) < chances) | np.isin(rows, exceptions)
    # Poor shots of any class are set aside too.
    names[checked & (rng.random(len(rows)) < rng.choice([0, 0.3], p=[0.8, 0.2]))] = ASIDE
    labels = np.where(checked, names, np.where(start.labels == UNASSIGNED, UNASSIGNED, homes))
    return replace(start, labels=labels, answers=Answers(checked, checked & False, homes, endorsed))


def with_batch(now: Classifier, features: np.ndarray, *, discover: bool) -> Classifier:
    labels = np.concatenate([now.labels, np.full(len(features), UNASSIGNED)])
    checked = np.concatenate([now.answers.checked, np.zeros(len(features), bool)])
    joined = np.concatenate([now.graph.features, features])
    known, first_id = now.graph.classes, 2 * NAMED
    return assign_rows(
        joined, labels, checked, known, now.nets, discover=discover, first_id=first_id
    )


def batch_rows(episode: Episode, rng: np.random.Generator) -> list[np.ndarray]:
    """Up to three batches from the later rows: few or many of the target's classes, and others."""
    truth = episode.later_truth
    unseen = rng.permutation(np.setdiff1d(truth, episode.truth))[: rng.choice([0, 1, 2, 2, 3, 4])]
    left, each, batches = np.ones(len(truth), bool), rng.choice([1, 2, 3, 3, 5, 10]), []
    seen = round(np.exp(rng.uniform(np.log(4), np.log(100))))
    for _ in range(rng.integers(1, 4)):
        rows = [np.flatnonzero(left & np.isin(truth, episode.truth))[:seen]]
        rows += [np.flatnonzero(left & (truth == label))[:each] for label in unseen]
        left[batch := np.concatenate(rows)] = False
        if len(batch):
            batches.append(batch)
    return batches
