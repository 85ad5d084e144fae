"""A person's answers: what they say about the other rows, and what to ask next."""

from dataclasses import dataclass, replace

import numpy as np

from cdad.model.arrays import Array, best_other, floats, like, namespace, segment_max, segment_sum
from cdad.model.geometry import evenly_spaced, renumber, sums, unit
from cdad.model.graph import Graph
from cdad.model.ridge import Ridge

_MOST_COMPARED = 2000
_BANDWIDTH = 0.25  # Of the usual cosine distance between neighbours.
_PENALTY, _ANCHOR = 0.15, 0.7  # Of the ridge on the answers. A class's centre is a weaker answer.
_MOST_CANDIDATES = 2500
_REACH = 0.5  # Of a usual row's distance from its category's centre.
# What each row of a category adds to the worth of its first question, as a chance of being wrong.
_NO_NAME_YET = 1
_NO_ANSWER_YET = 0.05


@dataclass(frozen=True)
class Answers:
    """An entry for each row."""

    checked: np.ndarray  # Whether a person has put it where it is, which may be aside.
    asked: np.ndarray  # Whether cdad chose it. One that a person picks out is often an exception.
    homes: np.ndarray  # Its label as it would be without any answer, or UNASSIGNED.
    endorsed: np.ndarray  # Whether a person has seen its home as a whole, and named it.

    @classmethod
    def none(cls, homes: np.ndarray) -> "Answers":
        nobody = np.zeros(len(homes), bool)
        return cls(nobody, nobody, homes, nobody)

    @classmethod
    def settled(cls, labels: np.ndarray, checked: np.ndarray) -> "Answers":
        """For further rows, to which it is all one how the categories came about."""
        return replace(cls.none(labels), checked=checked)


class AnswerEvidence:
    """The answers as inputs of the nets. `columns` is each row's category among `centres`."""

    def __init__(
        self,
        graph: Graph,
        answers: Answers,
        columns: np.ndarray,
        centres: np.ndarray,
        anchors: np.ndarray,
    ):
        """`anchors` are the source's centres, with zeros for a category that is no class."""
        rows = np.flatnonzero(answers.checked & (columns >= 0))
        self._counts = np.bincount(columns[rows], minlength=len(centres))
        # Those that say most come first, in case there are too many.
        rows = rows[np.argsort(~answers.asked[rows], kind="stable")]
        rows = np.union1d(
            rows[: _MOST_COMPARED // 2], rows[evenly_spaced(len(rows), _MOST_COMPARED)]
        )
        rows = rows[np.argsort(columns[rows], kind="stable")]
        self._features, self._columns = graph.features[rows], columns[rows]
        self._asked, self._their_homes = answers.asked[rows], answers.homes[rows]
        self._homes, places = np.unique(answers.homes, return_inverse=True)
        self._home_centres, self._centres = unit(sums(graph.features, places)), centres
        self._bandwidth = float(max(_BANDWIDTH * (1 - graph.inputs["closeness"]), 0.03))
        if len(rows):
            self._ridge = Ridge.of(np.concatenate([self._features, _ANCHOR * anchors]), _PENALTY)
            self._totals = sums(self._features, self._columns, len(centres)) + _ANCHOR**2 * anchors
        self._is_foreseeable = (self._counts > 1) | anchors.any(axis=1)

    def surprises(self) -> dict[str, float]:
        """How often an answer was not what the other answers and the source would have said."""
        rows, wrong = np.flatnonzero(self._is_foreseeable[self._columns]), 0
        if len(rows):
            own = self._columns[rows]
            guesses = self._ridge.scores(self._features[rows], self._totals, own).argmax(axis=1)
            wrong = int(np.sum(guesses != own))
        return {
            "surprises": wrong / (len(rows) + 2),
            "answers for each category": np.log1p(len(rows) / len(self._counts)),
        }

    def of(self, features: Array, closeness: Array, homes: Array) -> dict[str, Array]:
        """For some rows, each input as [rows, categories] or [rows, 1]."""
        xp, count = namespace(features), len(self._counts)
        is_home = (homes[:, None] == like(features, self._homes)) & (homes[:, None] >= 0)
        nearest = for_it = near_for_it = ridge = xp.zeros((len(features), count), dtype=xp.float32)
        questions = corrections = nearest[:, :1]
        if len(self._columns):
            cosines = features @ like(features, self._features.T)
            at_home = floats(
                (homes[:, None] == like(features, self._their_homes)) & (homes[:, None] >= 0)
            )
            asked = at_home * like(features, floats(self._asked))
            kernel = xp.exp((cosines - xp.max(cosines, axis=1, keepdims=True)) / self._bandwidth)
            ridge = self._ridge.scores(features, self._totals)
            nearest = segment_max(cosines, self._columns, count)
            for_it, near_for_it = self._shares(asked), self._shares(kernel * at_home)
            questions = xp.sum(asked, axis=1, keepdims=True)
            corrections = xp.sum(at_home - asked, axis=1, keepdims=True)
        has_home = xp.any(is_home, axis=1, keepdims=True)
        home_centres = like(features, self._home_centres)[floats(is_home).argmax(axis=1)]
        likeness = home_centres @ like(features, self._centres.T)
        return {
            "ridge on answers": ridge,
            "its margin": ridge - best_other(ridge),
            "nearest answer": nearest,
            "margin by answers": (nearest - best_other(nearest)) * (nearest > 0),
            "answer beside neighbours": (nearest - closeness[:, None]) * (nearest > 0),
            "answers": like(features, np.log1p(self._counts)[None]),
            "home's answers for it": for_it,
            "home's near answers for it": near_for_it,
            "home's questions": xp.log1p(questions),
            "home's corrections": xp.log1p(corrections),
            "home's likeness": likeness * has_home,
            "has a home": has_home,
        }

    def _shares(self, weights: Array) -> Array:
        votes = segment_sum(weights, self._columns, len(self._counts))
        return votes / namespace(votes).sum(votes, axis=1, keepdims=True).clip(min=1e-30)


def questions(
    graph: Graph,
    labels: np.ndarray,
    checked: np.ndarray,
    doubt: np.ndarray,
    named: np.ndarray,
    open_rows: np.ndarray,
    count: int,
) -> np.ndarray:
    """Of `open_rows`, those that stand for the most doubt, each given the ones before it.

    `doubt` is each row's chance of being wrong, and `named` whether its category has a name.
    """
    rows = open_rows[evenly_spaced(len(open_rows), max(_MOST_CANDIDATES, count))]
    answered = np.flatnonzero(checked)
    answered = answered[evenly_spaced(len(answered), _MOST_CANDIDATES)]
    smoothed, told = (
        unit(graph.features[r] + graph.adjacency[r] @ graph.features) for r in (rows, answered)
    )
    groups = renumber(labels[rows])
    totals = sums(smoothed, groups)
    reach = np.float32(_REACH * max(1 - np.linalg.norm(totals, axis=1).sum() / len(rows), 1e-3))
    covers, by_answers = (
        np.exp((smoothed @ r.T - 1).clip(max=0) / reach) for r in (smoothed, told)
    )
    untold = 1 - by_answers.max(axis=1, initial=0)
    # A category's first question is its most typical row, since that answer speaks for the rest.
    typical = np.exp(np.einsum("nd,nd->n", smoothed, unit(totals)[groups]) - 1)
    first = typical * np.bincount(groups)[groups] * ~np.isin(labels[rows], labels[checked])
    first *= np.where(named[rows], _NO_ANSWER_YET, _NO_NAME_YET)
    chosen = np.zeros(min(count, len(rows)), int)
    for turn in range(len(chosen)):
        gains = first + covers @ (untold * doubt[rows]).astype(np.float32)
        gains[chosen[:turn]] = -np.inf
        best = chosen[turn] = gains.argmax()
        untold *= 1 - covers[best]
        first[groups == groups[best]] = 0
    return rows[chosen]
