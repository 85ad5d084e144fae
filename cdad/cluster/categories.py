"""A set of categories: which of them a row belongs to, and how sure that is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdad.cluster.confidence import Judge, probability
from cdad.cluster.geometry import (
    NEIGHBOURS_SAY,
    graph_among,
    nearest,
    neighbour_count,
    rank_graph,
    sums,
    unit,
)
from cdad.cluster.linking import Known
from cdad.cluster.placement import Placement

_CHECKED_WEIGHT = 3  # In a centre, beside an unchecked member's.
_SOFTNESS = 0.25  # In radii: the temperature at which the other categories share the doubt.
_SAME_ROW = 1 - 1e-5


@dataclass(frozen=True)
class Categories:
    """Labels below the number of known classes are those classes."""

    members: np.ndarray  # [M, D] unit features.
    labels: np.ndarray  # [M]
    known: Known
    graph: sparse.csr_matrix  # [M, M], to each member's neighbours.
    checked: np.ndarray  # [M]: whether a person has said that its label is right.
    fixed_count: bool = False  # Then no row opens an absent class, and no category is voted away.

    @classmethod
    def of(
        cls, members: np.ndarray, labels: np.ndarray, known: Known, fixed_count: bool = False
    ) -> "Categories":
        return cls(
            members, labels, known, graph_among(members), np.zeros(len(labels), bool), fixed_count
        )

    @cached_property
    def ids(self) -> np.ndarray:
        """The labels that a row can get, in order."""
        classes = 0 if self.fixed_count else len(self.known.centroids)
        return np.union1d(self.labels, np.arange(classes))

    def place(self, features: np.ndarray) -> Placement:
        return self._place(features)[0]

    def place_members(self) -> Placement:
        """Each stays where it is."""
        scores = self.scores_of(np.arange(len(self.labels)))
        return self._placement(scores, self._columns, self.members_cues())

    def members_cues(self) -> dict[str, np.ndarray]:
        apart = self._without_self(self._of_members, self._columns, self._weights)
        return self._judge.cues(self.members, self.graph, self._columns, apart)

    def scores_without_self(self) -> np.ndarray:
        """As `scores_of` every member, but no member's own centre includes it."""
        cosines = self._without_self(self._of_members, self._columns, self._weights)
        return (cosines + NEIGHBOURS_SAY * (self.graph @ cosines)) / (1 + NEIGHBOURS_SAY)

    def scores_of(self, rows: np.ndarray) -> np.ndarray:
        """[rows, ids], for some of the members."""
        return self._scores(self.members[rows], self.graph[rows])

    def members_choices(self) -> np.ndarray:
        return self.ids[self._scores(self.members, self.graph).argmax(axis=1)]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """[N, ids]. The chosen category has its confidence, unless that would not be the most."""
        found, scores = self._place(features)
        rows, best = np.arange(len(scores)), np.searchsorted(self.ids, found.labels)
        if len(self.ids) == 1:
            return np.ones(scores.shape)
        even = 1 / len(self.ids)
        sure = found.confidence.astype(float).clip(min=even * 1.001)[:, None]
        scores[rows, best] = -np.inf
        rest = softmax(scores.astype(float) / (_SOFTNESS * self.known.radius), axis=1)
        # Flatten the rest just so far that none overtakes the choice.
        flat, room = 1 / (len(self.ids) - 1), 0.9995 * sure / (1 - sure).clip(min=1e-9)
        kept = ((room - flat) / (rest.max(axis=1, keepdims=True) - flat).clip(min=1e-9)).clip(0, 1)
        result = (1 - sure) * (kept * rest + (1 - kept) * flat)
        result[rows, best] = sure[:, 0]
        return result

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.searchsorted(self.ids, self.labels)

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.where(self.checked, np.float32(_CHECKED_WEIGHT), np.float32(1))

    @cached_property
    def _totals(self) -> np.ndarray:
        """A known class's labelled rows count as one more member."""
        totals = sums(self.members, self._columns, len(self.ids), self._weights)
        classes = self.ids[self.ids < len(self.known.centroids)]
        totals[: len(classes)] += unit(self.known.centroids[classes])
        return totals

    @cached_property
    def _centres(self) -> np.ndarray:
        return unit(self._totals)

    @cached_property
    def _of_members(self) -> np.ndarray:
        return self.members @ self._centres.T

    def _scores(self, features: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
        """[N, ids]: the cosine to each centre, of a row and of its neighbours."""
        own, near = features @ self._centres.T, graph @ self._of_members
        return (own + NEIGHBOURS_SAY * near) / (1 + NEIGHBOURS_SAY)

    def _place(self, features: np.ndarray) -> tuple[Placement, np.ndarray]:
        indices, cosines = nearest(features, self.members, neighbour_count(len(self.members)))
        graph = rank_graph(indices, len(self.members))
        scores, closest = self._scores(features, graph), self._columns[indices[:, 0]]
        is_member, best = cosines[:, 0] > _SAME_ROW, scores.argmax(axis=1)
        if self._would_lose_one:
            best = np.where(is_member, closest, best)
        apart = self._without_self(features @ self._centres.T, best, is_member & (best == closest))
        return self._placement(scores, best, self._judge.cues(features, graph, best, apart)), scores

    def _without_self(
        self, cosines: np.ndarray, columns: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Cosines to the centres, had each row not been in its column's with that weight."""
        result, rows = cosines.copy(), np.arange(len(columns))
        length = np.linalg.norm(self._totals, axis=1)[columns]
        product = cosines[rows, columns] * length
        rest = np.sqrt((length**2 - 2 * weights * product + weights * weights).clip(min=1e-2))
        result[rows, columns] = (product - weights) / rest
        return result

    @cached_property
    def _would_lose_one(self) -> bool:
        return self.fixed_count and len(np.unique(self.members_choices())) < len(self.ids)

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.members, self.ids, self._columns, self.checked, self.graph, self.known)

    def _placement(
        self, scores: np.ndarray, columns: np.ndarray, cues: dict[str, np.ndarray]
    ) -> Placement:
        others = np.where(columns[:, None] == np.arange(len(self.ids)), -np.inf, scores)
        return Placement(self.ids[columns], probability(cues), self.ids[others.argmax(axis=1)])
