"""What the labelled rows say about categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdad.model.geometry import best_other, centroids, class_sample, cohesions, middle

_MOST_RANKED = 600


@dataclass(frozen=True)
class Known:
    centroids: np.ndarray  # [classes, D]
    sizes: np.ndarray
    cohesion: float  # The usual cosine between two rows of a class. NaN with one row a class,
    precision: float  # and so is the mean average precision of finding a row's class mates.

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray) -> "Known":
        centres, sizes = centroids(features, labels), np.bincount(labels)
        cohesion = middle(cohesions(features, labels)[sizes > 1], np.nan)
        return cls(centres, sizes, cohesion, average_precision(features, labels))

    @cached_property
    def confusion(self) -> np.ndarray:
        """For each class, the cosine to the closest other."""
        return best_other((self.centroids @ self.centroids.T).clip(max=1)).diagonal()

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def width(self) -> float:
        """The usual cosine distance within a class, or 0 where that is unknown."""
        return float(np.nan_to_num(1 - self.cohesion))


def average_precision(features: np.ndarray, labels: np.ndarray) -> float:
    rows = class_sample(labels, _MOST_RANKED)
    features, labels = features[rows], labels[rows]
    asked = np.flatnonzero(np.bincount(labels)[labels] > 1)[:_MOST_RANKED]
    if not len(asked):
        return np.nan
    cosines = features[asked] @ features.T
    cosines[np.arange(len(asked)), asked] = -np.inf
    hits = labels[np.argsort(-cosines, axis=1)[:, :-1]] == labels[asked, None]
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return float(np.mean((precisions * hits).sum(axis=1) / hits.sum(axis=1)))
