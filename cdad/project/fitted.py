"""The classifier that a project's features and answers give.

A bounded sample stands for a large target, so that an edit costs the same at any size.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.answers import Answers
from cdad.model.classify import Classifier, Predictions
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.graph import ASIDE, MOST_POOLED, UNASSIGNED, Graph, SourceClasses, pool_of
from cdad.model.net import shipped
from cdad.project.assignments import Assignments, Held, Placed, among, stamp
from cdad.project.store import Project

_SUREST_LEFT_OUT = 0.5
_MOST_EXAMPLES = 20_000
_MOST_ANSWERS = 1000
_MOST_JUDGED = 300  # By one edit of a target that is larger than the pool.
_MOST_SEARCHED = 10_000
_PART = 8000
_NONE = np.zeros(0, int)


class ModelLabels:
    """The model wants the labelled classes numbered first, and any category can become one."""

    def __init__(self, assignments: Assignments) -> None:
        self._classes = assignments.classes

    def of(self, ids: np.ndarray) -> np.ndarray:
        classes = self._classes
        numbers = np.where(among(ids, classes), np.searchsorted(classes, ids), ids + len(classes))
        return np.where(ids < 0, ids, numbers)

    def ids(self, labels: np.ndarray) -> np.ndarray:
        classes = np.append(self._classes, 0)
        own = np.where(
            labels < len(self._classes),
            classes[labels.clip(0, len(self._classes))],
            labels - len(self._classes),
        )
        return np.where(labels < 0, labels, own)

    def with_ids(self, found: Predictions) -> Predictions:
        return replace(found, labels=self.ids(found.labels), runner_up=self.ids(found.runner_up))


def classes_of(project: Project, assignments: Assignments) -> SourceClasses:
    def measure() -> SourceClasses:
        rows, labels = examples(assignments)
        sample = class_sample(labels, _MOST_EXAMPLES)
        width = project.target.features[:0].shape[1]
        features = project.source.features[rows[sample]].reshape(-1, width)
        return SourceClasses.of(features, labels[sample])

    return project.remembered(SourceClasses, stamp(assignments.source), measure)


def examples(assignments: Assignments) -> tuple[np.ndarray, np.ndarray]:
    """The source's rows that have a label, and their places in `assignments.classes`."""
    rows = np.flatnonzero(assignments.source >= 0)
    return rows, np.searchsorted(assignments.classes, assignments.source[rows])


def features_of(project: Project, rows: np.ndarray) -> np.ndarray:
    """Here and below, rows count on from the target's into the inherited examples'.

    These must be in order.
    """
    own, others = np.split(rows, [np.searchsorted(rows, len(project.target))])
    features = project.target.features[own]
    if not len(others):
        return features
    return np.concatenate([features, project.inherited.features[others - len(project.target)]])


def standing_labels(project: Project, assignments: Assignments) -> np.ndarray:
    """The category that each row is an example of. A rejected row is one of none."""
    labels = np.where(assignments.rejected, UNASSIGNED, assignments.labels)
    every = np.concatenate([labels, project.inherited.labels(assignments)])
    # Where nothing else is left of the categories, even such a row has to be.
    return every if every.max() >= 0 or len(project.inherited) else assignments.labels


def placed_by(project: Project, assignments: Assignments) -> np.ndarray:
    """Who placed each row, as in `Placed`."""
    return np.concatenate([assignments.placed, project.inherited.placed(assignments)])


def telling_rows(project: Project, assignments: Assignments) -> np.ndarray:
    """Those that the model may go by: all but junk and duplicates."""
    idle = np.pad(assignments.held >= Held.AS_FLAWED.value, (0, len(project.inherited)))
    return np.flatnonzero(~idle | idle.all())


def answered_rows(project: Project, assignments: Assignments) -> np.ndarray:
    """A bounded sample of those that a person has placed."""
    spare = np.pad(assignments.spare, (0, len(project.inherited)))
    rows = np.flatnonzero((placed_by(project, assignments) == Placed.BY_HAND.value) & ~spare)
    return rows[evenly_spaced(len(rows), _MOST_ANSWERS)]


def representatives(project: Project, assignments: Assignments) -> np.ndarray:
    """For each row, the one that speaks for all byte-identical copies of its file.

    That is the copy that a person has placed, or else the first. One that is junk or was set aside
    as a duplicate speaks only for want of another, and one without a label comes after even that.
    """
    inherited = project.inherited
    content = np.concatenate([project.target.content, inherited.content])
    is_new = np.pad(assignments.labels == UNASSIGNED, (0, len(inherited)))
    is_unassigned = np.pad(
        inherited.labels(assignments) == UNASSIGNED, (len(assignments.labels), 0)
    )
    is_idle = np.pad(assignments.held >= Held.AS_FLAWED.value, (0, len(inherited)))
    order = np.lexsort((-placed_by(project, assignments), is_idle, is_unassigned, is_new))
    contents, first = np.unique(content[order], return_index=True)
    found = order[first[np.searchsorted(contents, content)]]
    return np.where(content == 0, np.arange(len(content)), found)  # Those have no hash.


class _Pool:
    """The rows that others are compared with. It remembers where those lie among them."""

    def __init__(self, project: Project, assignments: Assignments) -> None:
        self._project, labels = project, standing_labels(project, assignments)
        telling = telling_rows(project, assignments)
        self.rows = telling[pool_of(labels[telling])]
        features = features_of(project, self.rows)
        self._graph = Graph.of(
            features, classes_of(project, assignments), np.arange(len(self.rows))
        )
        self._is_found = np.zeros(len(labels), bool)
        self._found = [  # Memory is taken only as it is filled.
            np.zeros((len(labels), *part.shape[1:]), kind)
            for part, kind in zip(self._graph.search(features[:1]), ("i2", "i2", "f4"), strict=True)
        ]

    def graph_with(self, rows: np.ndarray) -> Graph:
        if not len(rows):
            return self._graph
        features, new = features_of(self._project, rows), ~self._is_found[rows]
        for kept, found in zip(self._found, self._graph.search(features[new]), strict=True):
            kept[rows[new]] = found
        self._is_found[rows] = True
        nearest, neighbours, cosines = (kept[rows] for kept in self._found)
        return self._graph.extended(features, (nearest.astype(int), neighbours, cosines))


def _pool(project: Project, assignments: Assignments) -> _Pool:
    make = partial(_Pool, project, assignments)
    pool = project.remembered(_Pool, stamp(assignments.source), make)
    if np.any(
        assignments.held[pool.rows[pool.rows < len(assignments.held)]] >= Held.AS_FLAWED.value
    ):
        project.forget(_Pool)
    return project.remembered(_Pool, stamp(assignments.source), make)


class ProjectClassifier:
    """Fitted to the pool, the answers and the `wanted` rows, which it can then place."""

    def __init__(
        self, project: Project, assignments: Assignments, wanted: np.ndarray = _NONE
    ) -> None:
        self.project, self.labels = project, ModelLabels(assignments)
        pool, standing = _pool(project, assignments), standing_labels(project, assignments)
        further = np.union1d(wanted, answered_rows(project, assignments))
        present = set(standing[np.r_[pool.rows, further]].tolist())
        for label in {category.id for category in assignments.categories} - present:
            further = np.r_[further, np.flatnonzero(standing == label)[:1]]
        further = np.setdiff1d(further, pool.rows)
        self.rows = np.concatenate([pool.rows, further])
        self._order = np.argsort(self.rows)
        labels, is_own = standing[self.rows], self.rows < len(assignments.labels)
        homes = np.where(is_own, self.each(assignments.groups), labels)
        # A person has seen what they named, so one answer does not speak for all of it.
        endorsed = is_own & among(homes, [c.id for c in assignments.categories if c.named_by_user])
        answers = Answers(
            checked=placed_by(project, assignments)[self.rows] == Placed.BY_HAND,
            asked=self.each(assignments.asked) & ~endorsed,
            homes=self.labels.of(homes),
            endorsed=endorsed,
        )
        closed = tuple(self.labels.of(np.array(list(assignments.merged), int)).tolist())
        self.classifier = Classifier(
            pool.graph_with(further), self.labels.of(labels), answers, shipped(), closed
        )

    def each(self, values: np.ndarray, otherwise: int = 0) -> np.ndarray:
        """For its rows, from an array of the target's. An inherited example gets `otherwise`."""
        found, is_own = np.full(len(self.rows), otherwise, values.dtype), self.rows < len(values)
        found[is_own] = values[self.rows[is_own]]
        return found

    def place(self, rows: np.ndarray, labels: np.ndarray) -> Predictions:
        """How sure it is that these rows have these labels."""
        return self.labels.with_ids(
            self.classifier.place(self._among(rows), self.labels.of(labels))
        )

    def settle(self, rows: np.ndarray) -> Predictions:
        rows = self._among(rows)
        return self.labels.with_ids(self.classifier.settled(rows).place(rows))

    def ranked(self, rows: np.ndarray) -> np.ndarray:
        return self.labels.ids(self.classifier.ranked(self._among(rows)))

    def weighed(self, row: int, label: int) -> tuple[np.ndarray, ...]:
        """What decides about a row: the candidates' ids, shares and cosines, and its neighbours."""
        own = self._among(np.array([row]))
        queries = self.classifier.queries(own, self.labels.of(np.array([label])))
        scores = self.classifier.scores(queries)
        found = self.labels.ids(scores.candidates[0]), scores.shares[0], scores.inputs["centre"]
        return *found[:2], np.ravel(found[2]), self.rows[queries.neighbours[0]]

    def _among(self, rows: np.ndarray) -> np.ndarray:
        return self._order[np.searchsorted(self.rows, rows, sorter=self._order)]


def standing_classifier(project: Project, assignments: Assignments) -> Classifier:
    """For further images. `ModelLabels` turns its labels into the categories' ids."""
    if not len(assignments.classes) and standing_labels(project, assignments).max() < 0:
        raise CdadError("Every image of this run is set aside, so it has no categories.")
    own = ProjectClassifier(project, assignments).classifier
    return replace(own, answers=Answers.settled(own.labels, own.answers.checked))


def in_parts(project: Project, assignments: Assignments, rows: np.ndarray) -> Iterator[np.ndarray]:
    """So many rows as fit in one model. The pool's come first, since the others go by them."""
    if len(rows) <= _PART:
        yield from [rows] if len(rows) else []
        return
    pooled = np.isin(rows, _pool(project, assignments).rows)
    rest, parts = rows[~pooled], -(-len(rows) // _PART)
    yield from filter(len, [rows[pooled], *(rest[start::parts] for start in range(parts))])


def concerned(before: Assignments, after: Assignments) -> np.ndarray:
    """Whether each row is in, or next to, a category that this edit has touched."""
    edited, mended = _edited(before, after), before.source != after.source
    labels = [s.labels[edited] for s in (before, after)] + [
        s.source[mended] for s in (before, after)
    ]
    touched = np.unique(np.concatenate(labels))
    return among(before.labels, touched) | among(before.runner_up, touched)


def worth_judging(project: Project, rows: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Of many `rows` in a large target, the closest to the rows `near`, and some of the others."""
    if len(rows) <= _MOST_JUDGED or len(project.target) <= MOST_POOLED:
        return rows
    features, half = project.target.features, _MOST_JUDGED // 2
    some = rows[evenly_spaced(len(rows), _MOST_SEARCHED)]
    cosines = features[some] @ features[near[evenly_spaced(len(near), 32)]].T
    closest = some[np.argsort(-cosines.max(axis=1, initial=-1))[:half]]
    return np.union1d(closest, rows[evenly_spaced(len(rows), half)])


def rescored(
    project: Project, assignments: Assignments, before: Assignments | None = None
) -> Assignments:
    """With `before`, the rows that the edit does not concern keep the confidence that they had."""
    confidence, runner_up = assignments.confidence.copy(), assignments.runner_up.copy()
    aside = assignments.labels == ASIDE
    rows = np.flatnonzero(~aside & (concerned(before, assignments) if before else True))
    if before:
        rows = worth_judging(project, rows, _edited(before, assignments))
    for part in in_parts(project, assignments, rows):
        found = ProjectClassifier(project, assignments, part).place(part, assignments.labels[part])
        confidence[part], runner_up[part] = found.confidence, found.runner_up
    left_out = assignments.held == Held.LEFT_OUT.value
    confidence[left_out] = confidence[left_out].clip(max=_SUREST_LEFT_OUT)
    confidence[assignments.flawed] = 0
    confidence[assignments.by_hand | aside] = 1
    runner_up[aside] = ASIDE
    return replace(assignments, confidence=confidence, runner_up=runner_up)


def _edited(before: Assignments, after: Assignments) -> np.ndarray:
    return np.flatnonzero((before.labels != after.labels) | (before.placed != after.placed))
