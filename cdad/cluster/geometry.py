"""Small operations on rows of features that the clustering steps share."""

import numpy as np
from scipy import sparse

# The rows that are compared with one another. Those of a larger pile are only placed.
MOST_CLUSTERED = 8000
NEIGHBOURS_SAY = 0.3  # Beside a row's own, in choosing its group.
_NEIGHBOURS = 12
_CHUNK = 1024
_LEAST_SIGNAL = 0.3  # Of a sum's square. Below this, the estimate of the noise is itself noise.


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, dtype=np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def renumber(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def sums(
    features: np.ndarray,
    labels: np.ndarray,
    count: int | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """[count, D]: the sum of each group's rows."""
    rows = len(labels)
    shape = (labels.max(initial=-1) + 1 if count is None else count, rows)
    weights = np.ones(rows, np.float32) if weights is None else weights
    members = sparse.csr_matrix((weights, (labels, np.arange(rows))), shape)
    return members @ features


def means(features: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    sizes = np.bincount(labels, minlength=count or 0)
    return sums(features, labels, count) / np.maximum(sizes, 1).astype(np.float32)[:, None]


def debiased_length(squared_sum: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The length that a sum of unit rows would have without their sampling noise.

    A small group's mean is mostly noise, which makes its cosine to anything too low. The mean
    product of *different* members is free of it.
    """
    signal = (squared_sum - sizes) * sizes / np.maximum(sizes - 1, 1)
    signal = np.where(sizes > 1, signal, squared_sum)
    return np.sqrt(np.maximum(signal, _LEAST_SIGNAL * squared_sum + 1e-6))


def centroids(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A vector for each group. Their products are the groups' cosines, whatever their sizes."""
    totals = sums(features, labels)
    length = debiased_length(np.square(totals).sum(axis=1), np.bincount(labels))
    return totals / length[:, None].astype(np.float32)


def nearest(queries: np.ndarray, pool: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(indices, cosines) of each query's closest rows of `pool`, closest first."""
    count = min(count, len(pool))
    indices, cosines = [], []
    for start in range(0, max(len(queries), 1), _CHUNK):
        distance = -(queries[start : start + _CHUNK] @ pool.T)
        best = np.argpartition(distance, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(distance, best, axis=1)
        order = np.argsort(found, axis=1, kind="stable")
        indices.append(np.take_along_axis(best, order, axis=1))
        cosines.append(-np.take_along_axis(found, order, axis=1))
    return np.concatenate(indices), np.concatenate(cosines)


def neighbour_mean(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return sum((values[column] for column in neighbours.T), np.float32(0)) / neighbours.shape[1]


def neighbour_count(rows: int) -> int:
    """In a handful of rows, the nearest ones need not be near."""
    return int(np.clip(rows // 10, 2, _NEIGHBOURS))


def rank_graph(indices: np.ndarray, pool: int) -> sparse.csr_matrix:
    """[N, pool]: weights that fall with a neighbour's rank, and sum to 1 in each row."""
    weights = np.arange(indices.shape[1], 0, -1, dtype=np.float32)
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    values = np.tile(weights / weights.sum(), len(indices))
    return sparse.csr_matrix((values, indices.flatten(), starts), (len(indices), pool))


def graph_among(features: np.ndarray) -> sparse.csr_matrix:
    """[N, N], to each row's neighbours. Past a bound, only a sample of the rows can be those."""
    pool = evenly_spaced(len(features), MOST_CLUSTERED)
    indices = nearest(features, features[pool], neighbour_count(len(pool)))[0]
    return rank_graph(pool[indices], len(features))


def restricted(graph: sparse.csr_matrix, rows: np.ndarray) -> sparse.csr_matrix:
    """The graph among some of its rows, with weights that sum to 1 again."""
    kept = graph[rows][:, rows]
    return sparse.diags(1 / kept.sum(axis=1).A1.clip(min=1e-6)).dot(kept).tocsr()


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the rows. Random in a run, which orders its images by content hash."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def class_sample(labels: np.ndarray, most: int) -> np.ndarray:
    """About `most` rows, with the largest classes trimmed first and none lost."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    caps = np.arange(1, min(sizes.max(), most) + 1)
    fitting = caps[np.minimum(sizes, caps[:, None]).sum(axis=1) <= most]
    cap = fitting.max(initial=min(2, sizes.max()))
    return np.sort(np.concatenate([np.flatnonzero(labels == c)[:cap] for c in range(len(sizes))]))
