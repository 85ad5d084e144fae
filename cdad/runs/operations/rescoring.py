"""A sorting as the clustering sees it, and the confidence that follows from it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from cdad.cluster.geometry import graph_among, restricted
from cdad.runs.store.folder import RunFolder
from cdad.runs.store.inherited import load_inherited
from cdad.runs.store.learned import load_known
from cdad.runs.store.sorting import ASIDE, Held, Placed, Sorting

if TYPE_CHECKING:
    from cdad.cluster.categories import Categories

_SUREST_UNFIT = 0.2
_SUREST_LEFT_OUT = 0.5


@dataclass(frozen=True)
class Members:
    """The run's images that are in a category, and after them those of earlier batches."""

    categories: "Categories"
    rows: np.ndarray  # The run's row for each of the first members.

    def of(self, values: np.ndarray, earlier: np.ndarray | float) -> np.ndarray:
        """A value for each member, from one for each of the run's rows."""
        result = np.full(len(self.categories.labels), earlier, values.dtype)
        result[: len(self.rows)] = values[self.rows]
        return result


def members(folder: RunFolder, sorting: Sorting) -> Members:
    from cdad.cluster.categories import Categories  # Slow to import, and only edits need it.

    earlier = load_inherited(folder)
    labels = np.concatenate([sorting.labels, sorting.follow_merges(earlier.labels)])
    checked = np.concatenate([sorting.checked, earlier.checked])
    kept = np.flatnonzero(np.isin(labels, [category.id for category in sorting.categories]))
    features, graph = _neighbourhood(folder)
    if len(kept) < len(labels):
        features, graph = features[kept], restricted(graph, kept)
    categories = Categories(features, labels[kept], load_known(folder), graph, checked[kept])
    return Members(categories, kept[kept < len(sorting.labels)])


def rescored(folder: RunFolder, sorting: Sorting) -> Sorting:
    confidence = np.ones(len(sorting.labels), np.float32)
    runner_up = np.full(len(sorting.labels), ASIDE, np.int32)
    if (sorting.labels != ASIDE).any():
        now = members(folder, sorting)
        found, own = now.categories.place_members(), slice(len(now.rows))
        confidence[now.rows], runner_up[now.rows] = found.confidence[own], found.runner_up[own]
    confidence[sorting.unfit] = confidence[sorting.unfit].clip(max=_SUREST_UNFIT)
    left_out = sorting.held == Held.LEFT_OUT
    confidence[left_out] = confidence[left_out].clip(max=_SUREST_LEFT_OUT)
    confidence[sorting.placed == Placed.BY_HAND] = 1
    return replace(sorting, confidence=confidence, runner_up=runner_up)


@lru_cache(maxsize=2)
def _neighbourhood(folder: RunFolder) -> tuple[np.ndarray, sparse.csr_matrix]:
    """It never changes, and takes seconds for a large run."""
    earlier = load_inherited(folder).features
    features = np.concatenate([folder.features, earlier]) if len(earlier) else folder.features
    return features, graph_among(features)
