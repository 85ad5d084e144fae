"""Small operations on embeddings that the clustering steps share."""

import numpy as np
from scipy import sparse

_CHUNK = 1024


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def renumber(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def sums(features: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    """[count, D]: the sum of each group's rows."""
    rows = len(labels)
    shape = (labels.max() + 1 if count is None else count, rows)
    members = sparse.csr_matrix((np.ones(rows, np.float32), (labels, np.arange(rows))), shape)
    return members @ features


def means(features: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    sizes = np.bincount(labels, minlength=count or 0)
    return sums(features, labels, count) / np.maximum(sizes, 1).astype(np.float32)[:, None]


def nearest(queries: np.ndarray, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(indices, cosines) of each query's closest rows of `pool`, closest first."""
    count = min(count, len(pool))
    indices, cosines = [], []
    for start in range(0, len(queries), _CHUNK):
        distance = -(queries[start : start + _CHUNK] @ pool.T)
        best = np.argpartition(distance, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(distance, best, axis=1)
        order = np.argsort(found, axis=1, kind="stable")
        indices.append(np.take_along_axis(best, order, axis=1))
        cosines.append(-np.take_along_axis(found, order, axis=1))
    return np.concatenate(indices), np.concatenate(cosines)


def neighbour_mean(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return sum((values[column] for column in neighbours.T), np.float32(0)) / neighbours.shape[1]


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` of the rows. They are ordered by content hash, so this is a random sample."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)
