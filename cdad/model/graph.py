"""The target's nearest-neighbour graph, and what the source says about its classes.

A group of near-duplicates, such as a burst of frames, counts as one row: its representative.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from cdad.model.arrays import Array, best_other, like, namespace
from cdad.model.geometry import (
    centroids,
    class_sample,
    cohesions,
    evenly_spaced,
    nearest,
    quantile,
    renumber,
    unit,
)
from cdad.model.ridge import Ridge

ASIDE = -1  # The label of a row that a person has set aside: an example of "none of these".
UNASSIGNED = -2  # Of a row that is in no category, or not yet.
# The rows that are compared with one another. Those of a larger target are compared with these.
MOST_POOLED = 4000
# With fewer, a target has no clusters to find, and its mean says nothing about its domain.
FEWEST_TO_CLUSTER = 8
_NEIGHBOURS = 10
_NEAR_DUPLICATE = 0.12  # Of the usual distance within a class, or between neighbours.
_SAME_ROW = 1e-4
_PENALTY = 0.5
_MOST_MEASURED, _MOST_RANKED = 300, 600
Neighbourhood = tuple[Array, Array, Array]  # Representatives, neighbours and cosines.


@dataclass(frozen=True)
class SourceClasses:
    """The labelled classes, in the space."""

    centroids: np.ndarray  # [classes, D]
    sizes: np.ndarray
    cohesion: float  # The usual cosine between two rows of a class. NaN with one row a class,
    precision: float  # and so is the mean average precision of finding a row's class mates.

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray) -> "SourceClasses":
        centres, sizes = centroids(features, labels), np.bincount(labels)
        cohesion = quantile(cohesions(features, labels)[sizes > 1], np.nan)
        return cls(centres, sizes, cohesion, average_precision(features, labels))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def confusion(self) -> np.ndarray:
        """For each class, the cosine to the closest other."""
        return best_other((self.centroids @ self.centroids.T).clip(max=1)).diagonal()

    @property
    def width(self) -> float:
        """The usual cosine distance within a class, or 0 where that is unknown."""
        return float(np.nan_to_num(1 - self.cohesion))


@dataclass(frozen=True)
class Graph:
    """Target rows, each with its nearest neighbours among a bounded pool of them."""

    features: np.ndarray  # [N, D] unit rows.
    classes: SourceClasses
    pool: np.ndarray  # The rows that can be neighbours, in order. No two are near-duplicates.
    radius: float  # The cosine distance within a group of near-duplicates.
    representatives: np.ndarray  # [N]: the row that stands for each one, which is mostly itself.
    neighbours: np.ndarray  # [N, few] rows, closest first.
    cosines: np.ndarray  # To those.
    ridge: Ridge  # Of the pool.

    @classmethod
    def of(
        cls, features: np.ndarray, classes: SourceClasses, pool: np.ndarray, fewest: int = 1
    ) -> "Graph":
        """Near-duplicates stay apart if their representatives would be fewer than `fewest`."""
        for radius in (duplicate_radius(features[pool], classes.width), _SAME_ROW):
            if len(distinct := pool[representatives_among(features[pool], radius)]) >= fewest:
                break
        rows = np.arange(len(features))
        found = _neighbourhood(features, rows, features[distinct], distinct, radius)
        ridge = Ridge.of(features[distinct], _PENALTY)
        return cls(features, classes, distinct, radius, *found, ridge)

    def __len__(self) -> int:
        return len(self.features)

    def of_its_pool(self) -> "Graph":
        """Without the rows outside the pool."""
        pool, rows = self.pool, np.arange(len(self.pool))
        near = np.searchsorted(pool, self.neighbours[pool]), self.cosines[pool]
        return Graph(self.features[pool], self.classes, rows, self.radius, rows, *near, self.ridge)

    def search(self, features: Array) -> Neighbourhood:
        """For further rows. One that is a near-duplicate of none here has the representative -1."""
        rows = np.full(len(features), -1)
        return _neighbourhood(features, rows, self.features[self.pool], self.pool, self.radius)

    def extended(self, features: np.ndarray, found: Neighbourhood) -> "Graph":
        """With further rows, which are nobody's neighbours. `found` is what `search` gave."""
        rows = np.where(found[0] < 0, len(self) + np.arange(len(features)), found[0])
        larger = replace(
            self,
            features=np.concatenate([self.features, features]),
            representatives=np.concatenate([self.representatives, rows]),
            neighbours=np.concatenate([self.neighbours, found[1]]),
            cosines=np.concatenate([self.cosines, found[2]]),
        )
        # These are of the pool alone, and slow to work out with many classes.
        vars(larger).update(inputs=self.inputs, _standardising=self._standardising)
        return larger

    @cached_property
    def rank_weights(self) -> np.ndarray:
        """Of a row's neighbours. They fall with the rank, and sum to 1."""
        weights = 1 / np.arange(2, self.neighbours.shape[1] + 2, dtype=np.float32)
        return weights / weights.sum()

    @cached_property
    def adjacency(self) -> sparse.csr_matrix:
        """[N, N], with the `rank_weights`."""
        rows, count = self.neighbours.shape
        parts = np.tile(self.rank_weights, rows), self.neighbours.flatten()
        return sparse.csr_matrix((*parts, np.arange(rows + 1) * count), (rows, rows))

    @cached_property
    def closeness(self) -> np.ndarray:
        return closeness_of(self.cosines)

    @cached_property
    def sample(self) -> np.ndarray:
        """Some of the pool, by which the whole is measured."""
        return self.pool[evenly_spaced(len(self.pool), _MOST_MEASURED)]

    def standard_scores(self, features: Array) -> Array:
        """[rows, classes]: how far above the target's usual cosine to each class a row's is."""
        directions, offsets = self._standardising
        return features @ like(features, directions) - like(features, offsets)

    @cached_property
    def _standardising(self) -> tuple[np.ndarray, np.ndarray]:
        directions = self.classes.centroids
        if len(directions) > 1:
            directions = directions - directions.mean(axis=0)
        cosines = self.features[self.sample] @ unit(directions).T
        scale = cosines.std(axis=0) + np.float32(0.02)
        return unit(directions).T / scale, cosines.mean(axis=0) / scale

    @cached_property
    def inputs(self) -> dict[str, float]:
        """What the nets are told of the task as a whole."""
        classes, rows = self.classes, self.sample
        closeness, near = quantile(self.closeness[self.pool]), self.neighbours[rows, :3]
        return {
            "closeness": closeness,
            "examples": np.log1p(quantile(classes.sizes)),
            "cohesion": np.nan_to_num(classes.cohesion, nan=closeness),
            "confusion": quantile(classes.confusion),
            "agreement": agreement(self.features[rows], self.features[near], classes.centroids),
        }


def closeness_of(cosines: Array) -> Array:
    """Each row's mean cosine to its three nearest neighbours."""
    return cosines[:, :3].mean(axis=1)


def pool_of(labels: np.ndarray) -> np.ndarray:
    """Some rows of every category, however rare, and as many unassigned as the rest together."""
    free, assigned = np.flatnonzero(labels == UNASSIGNED), np.flatnonzero(labels != UNASSIGNED)
    room = max(MOST_POOLED - len(free), MOST_POOLED // 2)
    assigned = assigned[class_sample(renumber(labels[assigned]), room)]
    free = free[evenly_spaced(len(free), MOST_POOLED - min(len(assigned), room))]
    return np.union1d(assigned, free)


def agreement(rows: np.ndarray, neighbours: np.ndarray, classes: np.ndarray) -> float:
    """How often a row and its neighbours, [N, few, D], are nearest to the same class."""
    if len(classes) < 2:
        return 1
    # Both centred, or what is left of a shift would make all rows agree on one class.
    directions = unit(classes - classes.mean(axis=0)).T
    origin = rows.mean(axis=0) @ directions
    own, theirs = (
        (np.tensordot(part, directions, 1) - origin).argmax(axis=-1) for part in (rows, neighbours)
    )
    return float(np.mean(own[:, None] == theirs))


def average_precision(features: np.ndarray, labels: np.ndarray) -> float:
    """The mean average precision of retrieving each row's class mates. NaN if none has any."""
    rows = class_sample(labels, _MOST_RANKED)
    features, labels = features[rows], labels[rows]
    queries = np.flatnonzero(np.bincount(labels)[labels] > 1)[:_MOST_RANKED]
    if not len(queries):
        return np.nan
    cosines = features[queries] @ features.T
    cosines[np.arange(len(queries)), queries] = -np.inf
    hits = labels[np.argsort(-cosines, axis=1)[:, :-1]] == labels[queries, None]
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return float(np.mean((precisions * hits).sum(axis=1) / hits.sum(axis=1)))


def duplicate_radius(features: np.ndarray, class_width: float) -> float:
    """The cosine distance within which two rows are near-duplicates."""
    sample = features[evenly_spaced(len(features), _MOST_MEASURED)]
    # Not the farthest neighbours of a handful, which are of other categories.
    count = int(np.clip(len(features) // 10, 1, _NEIGHBOURS)) + 1
    usual = 1 - quantile(nearest(sample, features, count)[1][:, -1])
    return max(_NEAR_DUPLICATE * max(class_width, usual), _SAME_ROW)


def representatives_among(features: np.ndarray, radius: float) -> np.ndarray:
    """The rows that are left when each group of near-duplicates is cut to its first."""
    close, kept = features @ features.T > 1 - radius, np.ones(len(features), bool)
    for row in np.flatnonzero(close.sum(axis=1) > 1):
        kept[row + 1 :] &= ~(kept[row] & close[row, row + 1 :])
    return np.flatnonzero(kept)


def _neighbourhood(
    features: Array, rows: np.ndarray, pooled: np.ndarray, pool: np.ndarray, radius: float
) -> Neighbourhood:
    xp, (places, cosines) = namespace(features), nearest(features, pooled, _NEIGHBOURS + 1)
    found, is_outside = like(features, pool)[places], like(features, ~np.isin(rows, pool))
    is_duplicate = (cosines[:, 0] > 1 - float(radius)) & is_outside
    representatives = xp.where(is_duplicate, found[:, 0], like(features, rows))
    # A row's representative is not its neighbour, so those behind it move up.
    count = min(_NEIGHBOURS, max(len(pool) - 1, 1))
    is_behind = xp.cumulative_sum(xp.where(found == representatives[:, None], 1, 0), axis=1)
    others = (xp.arange(count) + is_behind[:, :count]).clip(max=found.shape[1] - 1)
    neighbours, cosines = (xp.take_along_axis(part, others, axis=1) for part in (found, cosines))
    return representatives, neighbours, cosines
