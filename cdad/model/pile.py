"""Rows to be sorted, with their neighbours. A burst of near-identical shots counts as one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from cdad.model.geometry import class_sample, evenly_spaced, middle, nearest, renumber, unit
from cdad.model.known import Known
from cdad.model.placement import LOOSE

# The rows that are compared with one another. Those of a larger pile are compared with these.
MOST_POOLED = 4000
# With fewer, a pile has no groups to find, and its mean says nothing about its style.
FEWEST_TO_GROUP = 8
NEIGHBOURS = 10
_NEAR_IDENTICAL = 0.12  # Of the usual distance within a class, or between neighbours.
_SAME_ROW = 1e-4
_MOST_MEASURED = 300
Around = tuple[np.ndarray, np.ndarray, np.ndarray]  # Leaders, neighbours and cosines.


@dataclass(frozen=True)
class Pile:
    features: np.ndarray  # [N, D] unit rows.
    known: Known
    pool: np.ndarray  # The rows that can be neighbours, in order. No two are of one burst.
    reach: float  # The cosine distance within a burst.
    leaders: np.ndarray  # [N]: the row that stands for its burst, which is mostly itself.
    neighbours: np.ndarray  # [N, few] rows, closest first.
    cosines: np.ndarray  # To those.

    @classmethod
    def of(cls, features: np.ndarray, known: Known, pool: np.ndarray, fewest: int = 1) -> "Pile":
        """Bursts stay whole if their first shots would be fewer than `fewest`."""
        for reach in (burst_reach(features[pool], known.width), _SAME_ROW):
            if len(shots := pool[first_shots(features[pool], reach)]) >= fewest:
                break
        around = _around(features, np.arange(len(features)), features[shots], shots, reach)
        return cls(features, known, shots, reach, *around)

    def of_its_pool(self) -> "Pile":
        pool, rows = self.pool, np.arange(len(self.pool))
        neighbours = np.searchsorted(pool, self.neighbours[pool])
        return Pile(
            self.features[pool], self.known, rows, self.reach, rows, neighbours, self.cosines[pool]
        )

    def extended(self, features: np.ndarray, around: Around | None = None) -> "Pile":
        """With further rows, which are nobody's neighbours. `around` is theirs, if at hand."""
        joined, rows = np.concatenate([self.features, features]), np.arange(len(features))
        leaders, *near = around or self.around(features)
        found = np.where(leaders < 0, len(self) + rows, leaders), *near
        own = self.leaders, self.neighbours, self.cosines
        leaders, neighbours, cosines = map(np.concatenate, zip(own, found, strict=True))
        return replace(
            self, features=joined, leaders=leaders, neighbours=neighbours, cosines=cosines
        )

    def around(self, features: np.ndarray) -> Around:
        """Of further rows. One that is of no burst here has the leader -1."""
        strangers = np.full(len(features), -1)
        return _around(features, strangers, self.features[self.pool], self.pool, self.reach)

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def graph(self) -> sparse.csr_matrix:
        """[N, N]: weights that fall with a neighbour's rank, and sum to 1 in each row."""
        rows, count = self.neighbours.shape
        weights = 1 / np.arange(2, count + 2, dtype=np.float32)
        parts = np.tile(weights / weights.sum(), rows), self.neighbours.flatten()
        return sparse.csr_matrix((*parts, np.arange(rows + 1) * count), (rows, rows))

    @cached_property
    def closeness(self) -> np.ndarray:
        return self.cosines[:, :3].mean(axis=1)

    @cached_property
    def cues(self) -> dict[str, float]:
        """What is known of the task as a whole."""
        known, rows = self.known, self.pool[evenly_spaced(len(self.pool), _MOST_MEASURED)]
        closeness, near = middle(self.closeness[self.pool]), self.neighbours[rows, :3]
        return {
            "closeness": closeness,
            "examples": np.log1p(middle(known.sizes)),
            "cohesion": np.nan_to_num(known.cohesion, nan=closeness),
            "confusion": middle(known.confusion),
            "agreement": agreement(self.features[rows], self.features[near], known.centroids),
        }


def pool_of(labels: np.ndarray) -> np.ndarray:
    """Some rows of every category, however rare, and as many loose ones as the rest together."""
    loose, placed = np.flatnonzero(labels == LOOSE), np.flatnonzero(labels != LOOSE)
    room = max(MOST_POOLED - len(loose), MOST_POOLED // 2)
    placed = placed[class_sample(renumber(labels[placed]), room)]
    return np.union1d(
        placed, loose[evenly_spaced(len(loose), MOST_POOLED - min(len(placed), room))]
    )


def agreement(rows: np.ndarray, neighbours: np.ndarray, classes: np.ndarray) -> float:
    """How often a row and its neighbours, [N, few, D], are nearest to the same class."""
    if len(classes) < 2:
        return 1
    # Both centred, or what is left of a shift would make all rows agree on one class.
    directions = unit(classes - classes.mean(axis=0)).T
    origin = rows.mean(axis=0) @ directions
    own, theirs = ((part @ directions - origin).argmax(axis=-1) for part in (rows, neighbours))
    return float(np.mean(own[:, None] == theirs))


def burst_reach(features: np.ndarray, width: float) -> float:
    sample = features[evenly_spaced(len(features), _MOST_MEASURED)]
    # Not the farthest neighbours of a handful, which are of other categories.
    count = int(np.clip(len(features) // 10, 1, NEIGHBOURS)) + 1
    usual = 1 - middle(nearest(sample, features, count)[1][:, -1])
    return max(_NEAR_IDENTICAL * max(width, usual), _SAME_ROW)


def first_shots(features: np.ndarray, reach: float) -> np.ndarray:
    """The rows that are left when each burst is cut to its first shot."""
    close, kept = features @ features.T > 1 - reach, np.ones(len(features), bool)
    for row in np.flatnonzero(close.sum(axis=1) > 1):
        kept[row + 1 :] &= ~(kept[row] & close[row, row + 1 :])
    return np.flatnonzero(kept)


def _around(
    features: np.ndarray, rows: np.ndarray, pooled: np.ndarray, pool: np.ndarray, reach: float
) -> Around:
    places, cosines = nearest(features, pooled, NEIGHBOURS + 1)
    found = pool[places]
    leaders = np.where((cosines[:, 0] > 1 - reach) & ~np.isin(rows, pool), found[:, 0], rows)
    others = np.argsort(found == leaders[:, None], axis=1, kind="stable")[
        :, : max(len(pool) - 1, 1)
    ]
    others = others[:, :NEIGHBOURS]
    return leaders, np.take_along_axis(found, others, 1), np.take_along_axis(cosines, others, 1)
