"""Training examples for the nets: each decision on simulated tasks, with its right answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import simulation
from benchmarks.simulation import Episode
from cdad.model import discovery
from cdad.model.classify import Classifier
from cdad.model.clusters import Clusters
from cdad.model.geometry import nearest_others
from cdad.model.graph import ASIDE, UNASSIGNED
from cdad.model.net import Inputs, Nets, stacked

_OPTIONS = {"merge": 1, "link": 3, "place": 5, "trust": 1}
# To miss a class that no earlier batch had is this much worse than to doubt a seen one.
_UNSEEN = 3
_MOST = {"merge": 160, "link": 60, "place": 50, "trust": 50}  # From each stage of an episode.


@dataclass(frozen=True)
class Examples:
    """Choices among a few options, and always one more: none of them."""

    names: tuple[str, ...]
    inputs: np.ndarray  # [choices, options, inputs]
    right: np.ndarray  # [choices, options]: 1 if right, 0 if wrong and -1 if there is no such.
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.names, self.inputs[rows], self.right[rows], self.weights[rows])

    @staticmethod
    def joined(parts: list["Examples"]) -> "Examples":
        arrays = zip(*((part.inputs, part.right, part.weights) for part in parts), strict=True)
        return Examples(parts[0].names, *map(np.concatenate, arrays))


class Recorder:
    def __init__(self, rng: np.random.Generator) -> None:
        self.examples: dict[str, list[Examples]] = {net: [] for net in _OPTIONS}
        self.truth = np.zeros(0, int)
        self._worth = np.ones(0)  # Of each row.
        self._stake = self._size = 1.0  # Of the episode.
        self._rng = rng
        self._pending: dict[str, list[Examples]] = {net: [] for net in _OPTIONS}

    def episode(self, episode: Episode, nets: Nets, stages: list[str], worth: float = 1) -> None:
        rng, self.truth, self._worth = self._rng, episode.truth, np.ones(len(episode.truth))
        # Where even neighbours are seldom of one class, no decision changes much.
        nearest = nearest_others(episode.target, 1)[0][:, 0]
        self._stake = np.mean(self.truth[nearest] == self.truth) ** 3 + 0.01
        self._size = worth * len(self.truth) ** 0.7
        with self._recording():
            first = episode.first(nets)
        self._trust(first, np.arange(len(self.truth)), 3)
        if "teach" in stages:
            each = np.cumsum(rng.choice([0.15, 0.5, 1], 3)).tolist()
            with self._recording():
                *_, now = (
                    first,
                    *simulation.taught(
                        first, self.truth, each, rng if rng.random() < 0.2 else None
                    ),
                )
            self._trust(now, np.flatnonzero(~now.answers.checked), 1)
        if "correct" in stages:
            self.truth, exceptions = simulation.with_exceptions(episode.truth, rng)
            now = simulation.corrected(first, self.truth, exceptions, rng)
            with self._recording():
                now = now.settled(np.flatnonzero(~now.answers.checked), rounds=3)
            self._trust(now, np.flatnonzero(~now.answers.checked), 0.5)
            self.truth = episode.truth
        if "batches" in stages:
            self._batches(episode, first)

    def _batches(self, episode: Episode, now: Classifier) -> None:
        junk = (episode.truth < 0) & (self._rng.random() < 0.8)
        answers = replace(now.answers, checked=junk)
        labels, truth = now.labels, np.concatenate([episode.truth, episode.later_truth])
        if self._rng.random() < 0.5:  # A person has put the first batch right,
            for label in np.unique(truth[truth >= len(episode.known)]):
                if self._rng.random() < 0.04:  # and may have merged what does not look alike.
                    truth[truth == label] = self._rng.choice(episode.truth[episode.truth >= 0])
            self.truth, later = np.split(truth, [len(labels)])
            episode = replace(episode, truth=self.truth, later_truth=later)
            labels = np.where(
                self.truth < 0, UNASSIGNED, simulation.names_for(self.truth, len(episode.known))
            )
        now = replace(now, labels=np.where(junk, ASIDE, labels), answers=answers)
        with self._recording():
            for rows in simulation.batch_rows(episode, self._rng):
                self.truth = np.concatenate([self.truth, episode.later_truth[rows]])
                self._worth = np.where(
                    np.isin(self.truth, episode.truth) & (self.truth >= 0), 1.0, _UNSEEN
                )
                simulation.with_batch(now, episode.later[rows], discover=False)
                now = simulation.with_batch(now, episode.later[rows], discover=True)
        self._trust(now, np.arange(len(episode.truth), len(self.truth)), 1)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        def spy(owner: Any, name: str, note: Any) -> Any:
            real = getattr(owner, name)

            def recorded(*given: Any) -> Any:
                note(found := real(*given), *given)
                return found

            return patch.object(owner, name, recorded)

        with (
            spy(discovery, "merge_inputs", self._merge),
            spy(discovery, "link_inputs", self._link),
            spy(Classifier, "_choices", self._place),
        ):
            yield
        self._keep(self._stake)

    def _keep(self, worth: float) -> None:
        """A sample by weight. Each stage counts alike, however many decisions it took."""
        for net, parts in self._pending.items():
            if parts:
                found = Examples.joined(parts)
                chances = (_MOST[net] * found.weights / found.weights.sum()).clip(max=1)
                weights = worth * self._size * found.weights / found.weights.sum() / chances
                kept = self._rng.random(len(chances)) < chances
                self.examples[net].append(replace(found, weights=weights).take(kept))
                parts.clear()

    def _note(self, net: str, inputs: Inputs, right: np.ndarray, weights: np.ndarray) -> None:
        values = stacked(inputs, names := tuple(inputs)).reshape(*right.shape, -1)
        missing = (0, 0), (0, _OPTIONS[net] - right.shape[1])
        right = np.pad(right.astype(np.int8), missing, constant_values=-1)
        self._pending[net].append(
            Examples(names, np.pad(values, (*missing, (0, 0)), "edge"), right, weights)
        )

    def _tally(self, labels: np.ndarray, count: int) -> np.ndarray:
        """[clusters, junk and then the classes]"""
        tally, inside = np.zeros((count, self.truth.max() + 2)), labels >= 0
        np.add.at(tally, (labels[inside], self.truth[inside] + 1), 1)
        return tally

    def _majority(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Each cluster's commonest class. Where that is junk, or it is empty, one of its own."""
        commonest = self._tally(labels, count).argmax(axis=1) - 1
        return np.where(commonest >= 0, commonest, -2 - np.arange(count))

    def _merge(self, inputs: Inputs, clusters: Clusters, pairs: np.ndarray, *_: Any) -> None:
        """A wrong merge costs little if it takes a splinter, and impure clusters teach little."""
        if len(clusters.labels) != len(self.truth):  # A trial, on some of the rows.
            return
        tally = self._tally(clusters.labels, len(clusters))
        purity, holding = tally.max(axis=1) / tally.sum(axis=1), tally / tally.max(axis=0).clip(1)
        small = np.where(clusters.sizes[pairs[0]] <= clusters.sizes[pairs[1]], *pairs)
        same = np.equal(*self._majority(clusters.labels, len(clusters))[pairs])
        loss = np.where(same, 1, 0.2 + 0.8 * holding[small, tally[small].argmax(axis=1)])
        self._note(
            "merge",
            inputs,
            same[:, None],
            (clusters.members @ self._worth**1.5)[small] * loss * purity[pairs].prod(axis=0),
        )

    def _link(self, inputs: Inputs, clusters: Clusters, classes: np.ndarray) -> None:
        right = self._majority(clusters.labels, len(clusters))[:, None] == classes
        tally = self._tally(clusters.labels, len(clusters))
        weights = (
            tally.max(axis=1) ** 2
            / tally.sum(axis=1)
            * (np.arange(len(clusters)) >= clusters.settled)
        )
        self._note("link", inputs, right, weights * clusters.mean_of(self._worth**1.5) + 1e-6)

    def _place(self, _: Any, now: Classifier, rows: np.ndarray) -> None:
        candidates, inputs = now.place_inputs(now.queries(rows))
        answers, truth = now.answers, self.truth[rows, None]
        columns = np.where(now.labels >= 0, np.searchsorted(now.ids, now.labels), UNASSIGNED)
        meant = self._majority(np.where(answers.checked, columns, UNASSIGNED), len(now.ids))
        by_rows = self._majority(np.where(answers.checked, UNASSIGNED, columns), len(now.ids))
        empty = (now.ids < len(now.graph.classes)) & ~np.isin(now.ids, now.labels)
        by_rows = np.where(empty, now.ids, by_rows)
        at = np.searchsorted(now.ids, candidates)
        # What a person has answered for is what they said, and then the only right one.
        answered = (meant[at] == truth) & (candidates != ASIDE)
        others = np.where(candidates == ASIDE, truth < 0, (meant[at] < 0) & (by_rows[at] == truth))
        # A row is not lost merely because its class has been joined to a larger one.
        tally = self._tally(columns, len(now.ids))
        shared = (tally / tally.sum(axis=1, keepdims=True).clip(min=1))[at, truth + 1] > 0.15
        others = np.where(
            others.any(axis=1, keepdims=True), others, shared & (truth >= 0) & (candidates != ASIDE)
        )
        right = np.where(answered.any(axis=1, keepdims=True), answered, others)
        self._note("place", inputs, right, self._worth[rows])

    def _trust(self, now: Classifier, rows: np.ndarray, worth: float) -> None:
        if len(rows):
            labels = now.place(np.arange(len(self.truth))).labels
            right = simulation.right(now, labels, self.truth)[rows, None]
            representatives = now.graph.representatives[rows]
            inputs = now.trust_inputs(
                now.scores(now.queries(representatives, labels[rows])), labels[rows]
            )
            self._note("trust", inputs, right, np.ones(len(rows)))
            self._keep(worth)
