"""The one rule from a row to its category: a probability for each, and for none of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, softmax

from cdad.model.answers import AnswerCues, Answers
from cdad.model.geometry import best_other, debiased_length, largest, log_ratio, membership, unit
from cdad.model.groups import Groups
from cdad.model.known import Known
from cdad.model.net import Cues, Nets, shipped
from cdad.model.pile import Pile, pool_of
from cdad.model.placement import ASIDE, LOOSE, Placement
from cdad.model.trust import category_cues

CANDIDATES = 5
_CHUNK = 2048
_ROUNDS = 6
_LEAD_TO_MOVE = 0.1  # In probability. Without it, rows on a border would never come to rest.


@dataclass(frozen=True)
class Odds:
    """What the rule says of some rows."""

    labels: np.ndarray  # [rows, few] candidates.
    shares: np.ndarray  # Their probabilities. What is left to 1 is that of none of them.
    aside: np.ndarray  # The part of that which is for being like what was set aside.
    cues: Cues

    @property
    def best(self) -> np.ndarray:
        return self.labels[np.arange(len(self.labels)), self.shares.argmax(axis=1)]

    @property
    def none(self) -> np.ndarray:
        return 1 - self.shares.sum(axis=1)

    def of(self, labels: np.ndarray, values: np.ndarray | float | None = None) -> np.ndarray:
        """Each row's share, or other value, for its one of `labels`."""
        values = np.broadcast_to(self.shares if values is None else values, self.labels.shape)
        return (values * (self.labels == labels[:, None])).sum(axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Tables:
    arrays: dict[str, np.ndarray]
    of_the_whole: Cues
    of_each: Cues  # For each column.
    of_homes: dict[str, np.ndarray]  # [categories, columns or 1], for a row that is at home there.


@dataclass(frozen=True)
class Categories:
    """A pile's rows with labels. Those below the number of labelled classes are those classes."""

    pile: Pile
    labels: np.ndarray  # Also ASIDE and LOOSE.
    answers: Answers
    nets: Nets
    closed: tuple[int, ...] = ()  # Labelled classes that take no row.

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, known: Known) -> "Categories":
        """Of rows that were sorted in some other way."""
        return cls(
            Pile.of(features, known, pool_of(labels)), labels, Answers.none(labels), shipped()
        )

    @cached_property
    def ids(self) -> np.ndarray:
        """The labels that a row can get, in order."""
        classes = np.setdiff1d(np.arange(len(self.pile.known)), self.closed)
        return np.union1d(self.labels[self.labels >= 0], classes).astype(int)

    def of_its_pool(self) -> "Categories":
        """All that it takes to place further rows."""
        pool = self.pile.pool
        answers = Answers(*(values[pool] for values in vars(self.answers).values()))
        return replace(
            self, pile=self.pile.of_its_pool(), labels=self.labels[pool], answers=answers
        )

    def predict(self, features: np.ndarray) -> Placement:
        """Each row is placed on its own. A copy of one of the pile's goes where that is."""
        return self.extended(features).place(len(self.labels) + np.arange(len(features)))

    def extended(self, features: np.ndarray) -> "Categories":
        """With further rows, all loose. They change nothing of what is known of the whole."""
        labels = np.concatenate([self.labels, np.full(len(features), LOOSE)])
        answers = self.answers.extended(len(features), LOOSE)
        both = replace(self, pile=self.pile.extended(features), labels=labels, answers=answers)
        vars(both).update(_whole=self._whole, _category_cues=self._category_cues)
        return both

    def tables(self) -> Tables:
        """What `predict` goes by. The answers must be `Answers.settled`."""
        pool, groups, answered = self.pile.pool, self._groups, self._answer_cues.rows
        lengths = debiased_length(
            np.square(self._totals).sum(axis=1), groups.sizes + self._is_class
        )
        arrays = {
            "pool": self.pile.features[pool],
            "pool_columns": self._columns[pool],
            "pool_to_centres": self._to_centres(pool),
            "answered": self.pile.features[answered],
            "answered_columns": self._columns[answered],
            "centres": self._totals / lengths[:, None],
            "anchors": self._anchors,
            "usual_fit": self._usual_fit,
            "overall_fit": np.array(groups.usual(self._usual_fit)),
        }
        of_each = {
            "size": np.log1p(groups.sizes),
            "answers": np.log1p(self._answer_cues.counts),
            "is a class": self._is_class,
            "is aside": self._every == ASIDE,
        }
        told = self._answer_cues.of(pool[:1].repeat(len(self.ids)), self.ids)
        of_homes = {name: cue for name, cue in told.items() if "home" in name}
        of_homes["is home"] = self._every == self.ids[:, None]
        return Tables(arrays, self._whole, of_each | self._category_cues, of_homes)

    def settled(self, rows: np.ndarray, rounds: int = _ROUNDS) -> "Categories":
        """Move these rows until each is in its likeliest category, or loose if it fits none."""
        now = self
        for _ in range(rounds if len(rows) and len(self.ids) else 0):
            labels = now.labels.copy()
            labels[rows] = np.concatenate([now._choices(part) for part in _chunks(rows)])
            labels[rows] = now._of_their_bursts(labels)[rows]
            if np.array_equal(labels, now.labels):
                break
            now = replace(now, labels=labels)
        return now

    def place(self, rows: np.ndarray, labels: np.ndarray | None = None) -> Placement:
        """How sure it is that these rows have these labels, or else their own.

        A loose row is given its likeliest. The shots of a burst that agree are judged as one.
        """
        labels = self.labels[rows] if labels is None else labels
        leaders = self.pile.leaders[rows]
        agrees = (labels == self.labels[leaders]) | (labels == LOOSE) & (self.labels[leaders] >= 0)
        labels, rows = (
            np.where(agrees, self.labels[leaders], labels),
            np.where(agrees, leaders, rows),
        )
        return Placement.joined(list(map(self._place, _chunks(rows), _chunks(labels))))

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """[rows, ids], given that it is one of them. The predicted one has its confidence."""
        both, start = self.extended(features), len(self.labels)
        leaders = both.pile.leaders[start:]
        fresh = leaders >= start
        result = self._own_probabilities[leaders * ~fresh]
        if fresh.any():
            result[fresh] = both._probabilities(leaders[fresh])
        return result

    @cached_property
    def _own_probabilities(self) -> np.ndarray:
        return self._probabilities(np.arange(len(self.labels)))

    def _probabilities(self, rows: np.ndarray) -> np.ndarray:
        found, odds = self.place(rows), self.odds(rows)
        own, count = found.labels[:, None] == self.ids, len(self.ids)
        if count == 1:
            return np.ones(own.shape)
        rest = np.full(own.shape, 1e-3 / count)
        places = np.arange(len(rows))[:, None], np.searchsorted(self.ids, odds.labels)
        np.add.at(rest, places, odds.shares)
        rest = ~own * rest / np.sum(rest, axis=1, keepdims=True, where=~own)
        sure = found.confidence.astype(float).clip(min=1.001 / count)[:, None]
        # Flatten the rest just so far that none overtakes the choice.
        flat, room = 1 / (count - 1), 0.9995 * sure / (1 - sure).clip(min=1e-9)
        kept = ((room - flat) / (rest.max(axis=1, keepdims=True) - flat).clip(min=1e-9)).clip(0, 1)
        return np.where(own, sure, (1 - sure) * (kept * rest + (1 - kept) * flat))

    def ranked(self, rows: np.ndarray) -> np.ndarray:
        """[rows, ids]: the labels, nearest first."""
        return self.ids[np.argsort(-self.pile.features[rows] @ self._centres[: len(self.ids)].T)]

    def odds(
        self, rows: np.ndarray, labels: np.ndarray | None = None, homes: np.ndarray | None = None
    ) -> Odds:
        """Among a row's candidates is its label, or its one of `labels`."""
        labels = self.labels[rows] if labels is None else labels
        candidates, cues = self.place_cues(rows, labels, homes)
        shares = softmax(np.pad(self.nets.place(cues), ((0, 0), (0, 1))), axis=1)[:, :-1]
        is_aside = candidates == ASIDE
        return Odds(candidates, (shares + 1e-12) * ~is_aside, (shares * is_aside).sum(axis=1), cues)

    def like_aside(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is likelier to belong with what was set aside than anywhere else."""
        if not (len(rows) and np.any(self.labels == ASIDE)):
            return np.zeros(len(rows), bool)
        return self.odds(rows).aside > 0.5

    def place_cues(
        self, rows: np.ndarray, labels: np.ndarray, homes: np.ndarray | None = None
    ) -> tuple[np.ndarray, Cues]:
        """([rows, few] candidate labels, their cues)"""
        pile, groups, every = self.pile, self._groups, self._every
        centre, anchor = self._to_centres(rows), pile.features[rows] @ self._anchors.T
        near = pile.neighbours[rows]
        around = np.unique(near)
        graph = pile.graph[rows][:, around]
        smooth = graph @ self._to_centres(around)
        votes = (graph @ membership(self._columns[around], len(every)).T).toarray()
        homes = self.answers.homes[rows] if homes is None else homes
        told, is_home = self._answer_cues.of(rows, homes), every == homes[:, None]
        promise = (
            centre + votes + told["home's near answers for it"] + 9 * (every == labels[:, None])
        )
        chosen = largest(promise, CANDIDATES)

        theirs = self._columns[near][:, None] == chosen[:, :, None]
        cosines, closeness = pile.cosines[rows, None], pile.closeness[rows, None]
        closest = np.where(theirs, cosines, cosines[:, :, -1:]).max(axis=2)
        wide = told | {
            "centre": centre,
            "lead": centre - best_other(centre),
            "beside its members": log_ratio(centre, self._usual_fit),
            "short of its members": centre - self._usual_fit,
            "beside all members": log_ratio(centre, groups.usual(self._usual_fit)),
            "neighbours' centre": smooth,
            "neighbours' lead": smooth - best_other(smooth),
            "votes": votes,
            "anchor": anchor,
            "anchor's lead": (anchor - best_other(anchor)) * self._is_class,
            "is home": is_home & (every != ASIDE),
        }
        cues = {
            name: values if values.shape[1] == 1 else np.take_along_axis(values, chosen, axis=1)
            for name, values in wide.items()
        }
        return every[chosen], self._whole | cues | {
            "closest member": closest - cosines[:, :, 0],
            "its closeness": closeness,
            "its closeness, beside the usual": log_ratio(closeness, pile.cues["closeness"]),
            "loose neighbours": (graph @ (self._columns[around] < 0))[:, None],
            "size": np.log1p(groups.sizes)[chosen],
            "is a class": self._is_class[chosen],
            "is aside": every[chosen] == ASIDE,
        }

    def trust_cues(self, odds: Odds, labels: np.ndarray) -> Cues:
        columns = np.searchsorted(self.ids, labels).clip(max=len(self.ids) - 1)
        rival = np.max(odds.shares, axis=1, where=odds.labels != labels[:, None], initial=0)
        shares = {"share": odds.of(labels), "rival's share": rival, "share of none": odds.none}
        return (
            {name: odds.of(labels, cue) for name, cue in odds.cues.items()}
            | {name: logit(share.clip(1e-3, 1 - 1e-3)) for name, share in shares.items()}
            | {name: cue[columns] for name, cue in self._category_cues.items()}
        )

    def _place(self, rows: np.ndarray, labels: np.ndarray) -> Placement:
        odds, homes = self.odds(rows, labels), self.answers.homes[rows]
        unfit = (labels == LOOSE) & (odds.none > 0.5)
        labels = np.where(labels == LOOSE, odds.best, labels)
        # Among the rows that `trust` was fitted on, those without a home had fitted nowhere.
        if np.any(arrives := (homes == LOOSE) & ~unfit):
            odds = self.odds(rows, labels, np.where(arrives, labels, homes))
        others = np.where(odds.labels == labels[:, None], 1e-13, odds.shares)
        confidence = expit(self.nets.trust(self.trust_cues(odds, labels)))
        return Placement(labels, confidence, replace(odds, shares=others).best, unfit)

    def _choices(self, rows: np.ndarray) -> np.ndarray:
        odds, now = self.odds(rows), self.labels[rows]
        best = np.where(odds.none > 0.5, LOOSE, odds.best)
        # To be loose, none of them has to beat all categories together.
        lead = np.where(
            (now == LOOSE) | (best == LOOSE),
            np.abs(2 * odds.none - 1),
            odds.of(best) - odds.of(now),
        )
        return np.where(lead > _LEAD_TO_MOVE * (now != LOOSE), best, now)

    def _of_their_bursts(self, labels: np.ndarray) -> np.ndarray:
        """A burst goes where a person has put one of its shots, and else where its first is."""
        of_burst, checked = labels.copy(), self.answers.checked & (labels != ASIDE)
        of_burst[self.pile.leaders[checked]] = labels[checked]
        return np.where(of_burst[self.pile.leaders] == ASIDE, labels, of_burst[self.pile.leaders])

    @cached_property
    def _every(self) -> np.ndarray:
        """The label of each column. What was set aside competes as one more category."""
        return np.append(self.ids, np.unique(self.labels[self.labels == ASIDE])).astype(int)

    @cached_property
    def _columns(self) -> np.ndarray:
        columns = np.where(
            self.labels == ASIDE, len(self.ids), np.searchsorted(self.ids, self.labels)
        )
        return np.where(self.labels == LOOSE, -1, columns)

    @cached_property
    def _groups(self) -> Groups:
        return Groups(self.pile, self._columns, len(self._every))

    @cached_property
    def _is_class(self) -> np.ndarray:
        return (self._every >= 0) & (self._every < len(self.pile.known))

    @cached_property
    def _anchors(self) -> np.ndarray:
        anchors = np.zeros_like(self._groups.totals)
        anchors[self._is_class] = unit(self.pile.known.centroids[self._every[self._is_class]])
        return anchors

    @cached_property
    def _totals(self) -> np.ndarray:
        """A class's labelled rows count as one more member."""
        return self._groups.totals + self._anchors

    @cached_property
    def _centres(self) -> np.ndarray:
        return unit(self._totals)

    def _to_centres(self, rows: np.ndarray) -> np.ndarray:
        """[rows, columns] cosines, as if the row's burst were in no category."""
        features, counted = self.pile.features[rows], self._groups.counted[rows]
        products, squares = features @ self._totals.T, np.square(self._totals).sum(axis=1)
        sizes = self._groups.sizes + self._is_class
        cosines = products / debiased_length(squares, sizes)
        inside = np.flatnonzero((self._columns[rows] >= 0) & (sizes[self._columns[rows]] > 1))
        own, shots = self._columns[rows[inside]], self.pile.features[counted[inside]]
        rest = squares[own] - 2 * np.einsum("nd,nd->n", shots, self._totals[own]) + 1
        product = products[inside, own] - np.einsum("nd,nd->n", shots, features[inside])
        cosines[inside, own] = product / debiased_length(rest.clip(min=1e-2), sizes[own] - 1)
        return cosines

    @cached_property
    def _usual_fit(self) -> np.ndarray:
        """A member's usual cosine to its centre. A small category's leans on the others'."""
        groups = self._groups
        pairs = (groups.sizes - 1).clip(min=0)
        cohesion = (pairs * groups.cohesion + 2 * groups.cues["usual cohesion"]) / (pairs + 2)
        return np.sqrt(cohesion.clip(min=0))

    @cached_property
    def _answer_cues(self) -> AnswerCues:
        return AnswerCues(self.pile, self.answers, self._columns, self._centres)

    @cached_property
    def _whole(self) -> dict[str, float]:
        answers = self.answers
        picked = answers.checked & ~answers.asked
        moved = self.labels != answers.homes
        return self._groups.cues | {
            "corrected": float(np.mean(picked & moved)),
            "confirmed": np.log1p(np.sum(picked & ~moved)),
        }

    @cached_property
    def _category_cues(self) -> dict[str, np.ndarray]:
        return category_cues(self._groups, np.where(self._is_class, self._every, -1), self.nets)


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(_CHUNK, len(values), _CHUNK))
