"""The one rule from a row to its category: a probability for each, and for none of them.

Everything that `probabilities` calls also runs on traced tensors, which makes the ONNX model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdad.model.answers import AnswerEvidence, Answers
from cdad.model.arrays import (
    Array,
    best_other,
    floats,
    is_traced,
    largest,
    like,
    namespace,
    softmax,
    weighted_lookup,
    with_column,
)
from cdad.model.clusters import Clusters, category_inputs
from cdad.model.geometry import debiased_length, log_ratio, means, sums, unit
from cdad.model.graph import ASIDE, UNASSIGNED, Graph, SourceClasses, closeness_of, pool_of
from cdad.model.net import Inputs, Nets, shipped

_CANDIDATES = 5
_CHUNK = 2048
_ROUNDS = 6
_MARGIN_TO_MOVE = 0.1  # In probability. Without it, rows on a border would never come to rest.
_REJECTED = 0.7  # The probability of no category. At a half, one good image in twenty is lost.
_PLAIN_VOTES, _PLAIN_LEAD = 0.8, 0.1  # A share of the neighbours, and a logit.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Predictions:
    """Where each row is, and how sure that is."""

    labels: np.ndarray
    confidence: np.ndarray  # The probability that the label is right.
    runner_up: np.ndarray  # The label itself where there is only one category.
    rejected: np.ndarray  # Whether "none of these" is far likelier than all categories together.

    @staticmethod
    def joined(parts: Sequence["Predictions"]) -> "Predictions":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Predictions(*map(np.concatenate, columns))


class Queries(NamedTuple):
    """Rows to be classified, with all that the rule needs of each."""

    features: Array
    neighbours: Array  # [rows, few] rows of the graph, closest first,
    cosines: Array  # and the cosines to those.
    to_centres: Array  # [rows, columns] cosines, without the row's own part in a centre.
    fitted: Array  # The column with which the row is in the ridge's fit, or -1.
    labels: Array  # Among a row's candidates is this label.
    homes: Array  # As in `Answers`,
    endorsed: Array  # and so is this.


@dataclass(frozen=True)
class Scores:
    """What the net `place` says of some rows."""

    candidates: Array  # [rows, few] labels.
    shares: Array  # Their probabilities. What is left to 1 is that of none of them.
    aside: Array  # The part of that which is for being like what was set aside.
    inputs: Inputs

    @property
    def best(self) -> Array:
        places = self.shares.argmax(axis=1)[:, None]
        return namespace(places).take_along_axis(self.candidates, places, axis=1)[:, 0]

    @property
    def none(self) -> Array:
        return 1 - self.shares.sum(axis=1)

    def of(self, labels: Array, values: Array = None) -> Array:
        """Each row's share, or its entry of other `values`, for its one of `labels`."""
        values = self.shares if values is None else floats(like(labels, values))
        return (values * (self.candidates == labels[:, None])).sum(axis=1)


@dataclass(frozen=True)
class Classifier:
    """A graph's rows with labels. Those below the number of source classes are those classes."""

    graph: Graph
    labels: np.ndarray  # Also ASIDE and UNASSIGNED.
    answers: Answers
    nets: Nets
    closed: tuple[int, ...] = ()  # Source classes that take no row.

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, classes: SourceClasses) -> "Classifier":
        """For rows that got their labels in some other way."""
        graph = Graph.of(features, classes, pool_of(labels))
        return cls(graph, labels, Answers.none(labels), shipped())

    @cached_property
    def ids(self) -> np.ndarray:
        """The labels that a row can get, in order."""
        classes = np.setdiff1d(np.arange(len(self.graph.classes)), self.closed)
        return np.union1d(self.labels[self.labels >= 0], classes).astype(int)

    def of_its_pool(self) -> "Classifier":
        """All that it takes to classify further rows."""
        pool, graph = self.graph.pool, self.graph.of_its_pool()
        answers = Answers(*(values[pool] for values in vars(self.answers).values()))
        return replace(self, graph=graph, labels=self.labels[pool], answers=answers)

    def predict(self, features: np.ndarray) -> Predictions:
        """For further rows, each on its own. A near-duplicate of a graph row goes where that is."""
        return Predictions.joined([self._decide(self._further(f))[0] for f in _chunks(features)])

    def probabilities(self, features: Array, *, rejecting: bool = False) -> Array:
        """[rows, ids] for further rows. The largest is the prediction, and is its confidence.

        With `rejecting` there is a last column, which is the largest if a row fits no category.
        """
        xp, ids = namespace(features), like(features, self.ids)
        found, scores = self._decide(self._further(features))
        shares = (scores.shares[:, :, None] * (scores.candidates[:, :, None] == ids)).sum(axis=1)
        is_winner, sure = found.labels[:, None] == ids, found.confidence[:, None]
        if rejecting:
            none, rejected = scores.none[:, None], found.rejected[:, None]
            shares = xp.concat([shares, none], axis=1)
            is_winner = xp.concat([is_winner & ~rejected, rejected], axis=1)
            sure = xp.where(rejected, none, sure)
        return with_winner(shares, is_winner, sure)

    def place(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Predictions:
        """How sure it is that these rows of the graph have these labels, or else their own.

        An unassigned row is given its likeliest. Near-duplicates that agree are judged as one.
        """
        labels = self.labels[rows] if labels is None else labels
        standing = self.graph.representatives[rows]
        theirs = self.labels[standing]
        agrees = (labels == theirs) | (labels == UNASSIGNED) & (theirs >= 0)
        rows, labels = np.where(agrees, standing, rows), np.where(agrees, theirs, labels)
        queries = map(self.queries, _chunks(rows), _chunks(labels))
        return Predictions.joined([self._decide(part)[0] for part in queries])

    def settled(self, rows: np.ndarray, rounds: int = _ROUNDS) -> "Classifier":
        """Move these rows until each is in its likeliest category, or unassigned if none fits."""
        now = self
        for _ in range(rounds if len(rows) and len(self.ids) else 0):
            labels = now.labels.copy()
            labels[rows] = np.concatenate([now._choices(part) for part in _chunks(rows)])
            labels[rows] = now._with_duplicates(labels)[rows]
            moved = replace(now, labels=labels)
            # Without a source, rejecting every row would leave no category to be nearest to.
            if np.array_equal(labels, now.labels) or not len(moved.ids):
                break
            now = moved
        return now

    def ranked(self, rows: np.ndarray) -> np.ndarray:
        """[rows, ids]: the labels, nearest first."""
        centres = unit(self._totals[: len(self.ids)])
        return self.ids[np.argsort(-self.graph.features[rows] @ centres.T)]

    def classes_by_source(self) -> tuple[np.ndarray, np.ndarray]:
        """For a sample of the rows in source classes: their labels, and the source's own choice."""
        rows = self.graph.sample
        rows = rows[(self.labels[rows] >= 0) & (self.labels[rows] < len(self.graph.classes))]
        scores = with_column(self.graph.standard_scores(self.graph.features[rows]), -np.inf)
        return self.labels[rows], scores.argmax(axis=1)

    def like_aside(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is likelier to belong with what was set aside than anywhere else."""
        if not (len(rows) and np.any(self.labels == ASIDE)):
            return np.zeros(len(rows), bool)
        return self.scores(self.queries(rows)).aside > 0.5

    def queries(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Queries:
        """These rows of the graph, with these labels or else their own."""
        graph, answers = self.graph, self.answers
        labels = self.labels[rows] if labels is None else labels
        place = graph.features[rows], graph.neighbours[rows], graph.cosines[rows]
        told = answers.homes[rows], answers.endorsed[rows]
        return Queries(*place, self._to_centres(rows), self._fitted[rows], labels, *told)

    def scores(self, queries: Queries) -> Scores:
        candidates, inputs = self.place_inputs(queries)
        xp, logits, is_aside = namespace(candidates), self.nets.place(inputs), candidates == ASIDE
        # A stray answer must not draw a new row from where its centre and its neighbours all point.
        is_plain = (inputs["margin"] > 0) & (inputs["votes"] > _PLAIN_VOTES)
        is_plain = is_plain & (inputs["closest member"] >= 0) & (queries.homes < 0)[:, None]
        ceiling = -xp.max(xp.where(is_plain, -logits, -1e4), axis=1, keepdims=True) - _PLAIN_LEAD
        logits = xp.where(is_plain | is_aside | (logits < ceiling), logits, ceiling)
        shares = softmax(with_column(logits, 0))[:, :-1]
        aside = (shares * is_aside).sum(axis=1)
        return Scores(candidates, shares.clip(min=1e-12) * ~is_aside, aside, inputs)

    def place_inputs(self, queries: Queries) -> tuple[Array, Inputs]:
        """([rows, few] candidate labels, the inputs of `place` for each)"""
        features, near, cosines, centre = queries[:4]
        xp, count, closeness = namespace(features), len(self._every), closeness_of(cosines)
        every, is_class, usual_fit = (
            like(features, values[None])
            for values in (self._every, self._is_class, self._usual_fit)
        )
        anchor = features @ like(features, self._anchors.T)
        around = weighted_lookup(
            self._as_neighbours, len(self.graph), near, self.graph.rank_weights
        )
        smooth, votes, unassigned = around[:, :count], around[:, count:-1], around[:, -1:]
        ridge = self.graph.ridge.scores(features, self._pool_totals, queries.fitted)
        standard = self._standard_scores(features)
        for_each = self._evidence.of(features, closeness, queries.homes) | {
            "ridge": ridge,
            "ridge's margin": ridge - best_other(ridge),
            "score": standard,
            "score's margin": (standard - best_other(standard)) * is_class,
            "centre": centre,
            "margin": centre - best_other(centre),
            "beside its members": log_ratio(centre, usual_fit),
            "short of its members": centre - usual_fit,
            "beside all members": log_ratio(centre, self._clusters.usual(self._usual_fit)),
            "neighbours' centre": smooth,
            "neighbours' margin": smooth - best_other(smooth),
            "votes": votes,
            "anchor": anchor,
            "anchor's margin": (anchor - best_other(anchor)) * is_class,
            "is home": (every == queries.homes[:, None]) & (every != ASIDE),
            "size": like(features, np.log1p(self._clusters.sizes)[None]),
            "is a class": is_class,
            "is aside": every == ASIDE,
        }
        is_given = floats(every == queries.labels[:, None])
        by_answers = for_each["home's near answers for it"] + for_each["ridge on answers"]
        promise = centre + votes + by_answers + 9 * is_given
        chosen = largest(promise, _CANDIDATES)

        def of_candidates(values: Array) -> Array:
            return xp.take_along_axis(xp.broadcast_to(values, centre.shape), chosen, axis=1)

        is_theirs = like(features, self._columns)[near][:, None] == chosen[:, :, None]
        closest = xp.max(xp.where(is_theirs, cosines[:, None], cosines[:, None, -1:]), axis=2)
        of_the_row = {
            "endorsed": queries.endorsed[:, None],
            "closest member": closest - cosines[:, :1],
            "its closeness": closeness[:, None],
            "its closeness, beside the usual": log_ratio(
                closeness[:, None], self._whole["closeness"]
            ),
            "unassigned neighbours": unassigned,
        }
        inputs = {name: of_candidates(values) for name, values in for_each.items()}
        return of_candidates(every), self._whole | inputs | of_the_row

    def trust_inputs(self, scores: Scores, labels: Array) -> Inputs:
        """The evidence that each row is right to have its one of `labels`."""
        xp = namespace(labels)
        column = floats(labels[:, None] == like(labels, self.ids)).argmax(axis=1)
        rival = xp.max(scores.shares * (scores.candidates != labels[:, None]), axis=1)
        inputs = {name: scores.of(labels, values) for name, values in scores.inputs.items()}
        shares = {"share": scores.of(labels), "rival's share": rival, "share of none": scores.none}
        for name, share in shares.items():
            share = share.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
            inputs[name] = xp.log(share / (1 - share))
        return inputs | {name: like(labels, each)[column] for name, each in self._of_each.items()}

    def _further(self, features: Array) -> Queries:
        """Rows from outside the graph. A near-duplicate is replaced by its representative."""
        xp, graph, one = namespace(features), self.graph, np.ones(1, np.float32)
        rows, neighbours, cosines = graph.search(features)
        follows, rows = rows >= 0, rows.clip(min=0)
        follows = follows & (like(features, self.labels)[rows] != ASIDE)

        def choose(theirs: np.ndarray, own: Array) -> Array:
            return xp.where(
                follows[:, None] if theirs.ndim > 1 else follows, like(rows, theirs)[rows], own
            )

        lengths = debiased_length(np.square(self._totals).sum(axis=1), self._sizes)
        to_centres = features @ like(features, self._totals.T) / like(features, lengths)
        theirs = weighted_lookup(self._to_centres, len(graph), rows[:, None], one)
        nowhere = xp.full_like(rows, UNASSIGNED)
        return Queries(
            choose(graph.features, features),
            choose(graph.neighbours, neighbours),
            choose(graph.cosines, cosines),
            xp.where(follows[:, None], theirs, to_centres),
            choose(self._fitted, xp.full_like(rows, -1)),
            choose(self.labels, nowhere),
            choose(self.answers.homes, nowhere),
            like(rows, self.answers.endorsed)[rows] & follows,
        )

    def _decide(self, queries: Queries) -> tuple[Predictions, Scores]:
        """With the scores from which an unassigned row's label was chosen."""
        xp, is_free = namespace(queries.labels), queries.labels == UNASSIGNED
        first = scores = self.scores(queries)
        rejected = is_free & (first.none > _REJECTED)
        labels = xp.where(is_free, first.best, queries.labels)
        # Among the rows that `trust` was fitted on, those without a home had fitted nowhere.
        arrives = (queries.homes == UNASSIGNED) & ~rejected
        if is_traced(arrives) or arrives.any():
            homes = xp.where(arrives, labels, queries.homes)
            scores = self.scores(queries._replace(labels=labels, homes=homes))
        others = xp.where(scores.candidates == labels[:, None], 1e-13, scores.shares)
        logits = self.nets.trust(self.trust_inputs(scores, labels))
        confidence = softmax(with_column(logits[:, None], 0))[:, 0]
        return Predictions(labels, confidence, replace(scores, shares=others).best, rejected), first

    def _choices(self, rows: np.ndarray) -> np.ndarray:
        scores, now = self.scores(self.queries(rows)), self.labels[rows]
        best = np.where(scores.none > 0.5, UNASSIGNED, scores.best)
        # To be unassigned, none of them has to beat all categories together.
        margin = np.where(
            (now == UNASSIGNED) | (best == UNASSIGNED),
            np.abs(2 * scores.none - 1),
            scores.of(best) - scores.of(now),
        )
        return np.where(margin > _MARGIN_TO_MOVE * (now != UNASSIGNED), best, now)

    def _with_duplicates(self, labels: np.ndarray) -> np.ndarray:
        """Near-duplicates go where a person has put one of them, or else with the first."""
        standing, checked = self.graph.representatives, self.answers.checked & (labels != ASIDE)
        shared = labels.copy()
        shared[standing[checked]] = labels[checked]
        return np.where(shared[standing] == ASIDE, labels, shared[standing])

    def _to_centres(self, rows: np.ndarray) -> np.ndarray:
        """[rows, columns] cosines, as if the row and its near-duplicates were in no category."""
        features, counted = self.graph.features[rows], self._clusters.counted[rows]
        products, squares = features @ self._totals.T, np.square(self._totals).sum(axis=1)
        cosines = products / debiased_length(squares, self._sizes)
        inside = np.flatnonzero((self._columns[rows] >= 0) & (self._sizes[self._columns[rows]] > 1))
        own, parts = self._columns[rows[inside]], self.graph.features[counted[inside]]
        rest = squares[own] - 2 * np.einsum("nd,nd->n", parts, self._totals[own]) + 1
        product = products[inside, own] - np.einsum("nd,nd->n", parts, features[inside])
        cosines[inside, own] = product / debiased_length(rest.clip(min=1e-2), self._sizes[own] - 1)
        return cosines

    def _standard_scores(self, features: Array) -> Array:
        """[rows, columns], with zeros for the categories that are no class."""
        scores = with_column(self.graph.standard_scores(features), 0)
        places = np.where(self._is_class, self._every, len(self.graph.classes))
        return scores[:, like(features, places)]

    def _as_neighbours(self, rows: np.ndarray) -> np.ndarray:
        """Side by side: `_to_centres`, a vote for each column, and one for being unassigned."""
        votes = self._columns[rows, None] == np.append(np.arange(len(self._every)), -1)
        return np.hstack([self._to_centres(rows), votes])

    @cached_property
    def _every(self) -> np.ndarray:
        """The label of each column. What was set aside competes as one more category."""
        return np.append(self.ids, np.unique(self.labels[self.labels == ASIDE])).astype(int)

    @cached_property
    def _columns(self) -> np.ndarray:
        columns = np.where(
            self.labels == ASIDE, len(self.ids), np.searchsorted(self.ids, self.labels)
        )
        return np.where(self.labels == UNASSIGNED, -1, columns)

    @cached_property
    def _fitted(self) -> np.ndarray:
        columns = np.full(len(self.labels), -1)
        columns[self.graph.pool] = self._columns[self.graph.pool]
        return columns[self.graph.representatives]

    @cached_property
    def _pool_totals(self) -> np.ndarray:
        pool = self.graph.pool
        return sums(self.graph.features[pool], self._columns[pool], len(self._every))

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self.graph, self._columns, len(self._every))

    @cached_property
    def _is_class(self) -> np.ndarray:
        return (self._every >= 0) & (self._every < len(self.graph.classes))

    @cached_property
    def _anchors(self) -> np.ndarray:
        anchors = np.zeros_like(self._clusters.totals)
        anchors[self._is_class] = unit(self.graph.classes.centroids[self._every[self._is_class]])
        return anchors

    @cached_property
    def _totals(self) -> np.ndarray:
        """A class's source rows count as one more member."""
        return self._clusters.totals + self._anchors

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._clusters.sizes + self._is_class

    @cached_property
    def _usual_fit(self) -> np.ndarray:
        """A member's usual cosine to its centre. A small category's leans on the others'."""
        clusters = self._clusters
        pairs = (clusters.sizes - 1).clip(min=0)
        cohesion = (pairs * clusters.cohesion + 2 * clusters.inputs["usual cohesion"]) / (pairs + 2)
        return np.sqrt(cohesion.clip(min=0))

    @cached_property
    def _evidence(self) -> AnswerEvidence:
        centres = unit(self._totals)
        return AnswerEvidence(self.graph, self.answers, self._columns, centres, self._anchors)

    @cached_property
    def _whole(self) -> dict[str, float]:
        picked = self.answers.checked & ~self.answers.asked
        moved = self.labels != self.answers.homes
        rows = self.graph.sample[self._columns[self.graph.sample] >= 0]
        features, own = self.graph.features[rows], self._columns[rows]
        by_ridge = self.graph.ridge.scores(features, self._pool_totals, own).argmax(axis=1)
        by_source = self._standard_scores(features).argmax(axis=1)
        in_class, centres = self._is_class[own], self._to_centres(rows)
        margins = (centres - best_other(centres))[np.arange(len(rows)), own]
        scatter = np.square(margins - means(margins[:, None], own)[own, 0]).sum()
        deviation = np.sqrt(scatter / max(len(rows) - len(np.unique(own)), 1) + 1e-6)
        return (
            self._clusters.inputs
            | self._evidence.surprises()
            | {
                "separation": np.arcsinh(margins.sum() / max(len(rows), 1) / deviation),
                "ridge agrees": np.sum(by_ridge == own) / max(len(rows), 1),
                "source disagrees": np.sum(in_class & (by_source != own)) / (in_class.sum() + 1),
                "classes found": np.sum(self._is_class & (self._clusters.sizes > 0))
                / max(len(self.graph.classes), 1),
                "corrected": float(np.mean(picked & moved)),
                "confirmed": np.log1p(np.sum(picked & ~moved)),
            }
        )

    @cached_property
    def _of_each(self) -> dict[str, np.ndarray]:
        return category_inputs(self._clusters, np.where(self._is_class, self._every, -1), self.nets)


def with_winner(shares: Array, is_winner: Array, sure: Array) -> Array:
    """Rows of probabilities in which the winner has `sure`, [rows, 1], and is the largest.

    The others divide the rest by their `shares`, flattened just so far that none overtakes it.
    """
    xp, count = namespace(shares), shares.shape[1]
    if count == 1:
        return xp.ones_like(shares)
    rest = (shares + _LEAST_SHARE / count) * ~is_winner
    rest, flat = rest / xp.sum(rest, axis=1, keepdims=True), 1 / (count - 1)
    sure = sure.clip(1.001 / count, 1.0)
    room = 0.9995 * sure / (1 - sure).clip(min=1e-9)
    excess = (xp.max(rest, axis=1, keepdims=True) - flat).clip(min=1e-9)
    kept = ((room - flat) / excess).clip(0, 1)
    return xp.where(is_winner, sure, (1 - sure) * (kept * rest + (1 - kept) * flat))


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(_CHUNK, len(values), _CHUNK))
