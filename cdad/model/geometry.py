"""Operations on rows of features: sums, neighbours, samples, and cutting them into parts."""

import numpy as np
from scipy import linalg

from cdad.model.arrays import Array, floats, largest, like, membership, namespace

_CHUNK = 1024
_CELL, _CELLS_SEARCHED = 1000, 3
_LEAST_SIGNAL = 0.3  # Of a sum's square. Below this, the estimate of the noise is itself noise.
SMALLEST_CATEGORY = 3
_RIDGE, _MOST_CARRIED = 0.1, 4000


def unit(vectors: Array) -> Array:
    """Each vector at length 1, in float32. A vector of zeros stays as it is."""
    vectors = floats(vectors)
    squares = namespace(vectors).sum(vectors * vectors, axis=-1, keepdims=True)
    return vectors / (squares**0.5).clip(min=1e-6)


def renumber(labels: np.ndarray) -> np.ndarray:
    """The labels as 0, 1, 2, ... without gaps, in the same order."""
    return np.unique(labels, return_inverse=True)[1]


def sums(features: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    """A row for each label: the sum of its features."""
    return membership(labels, count) @ features


def means(features: np.ndarray, labels: np.ndarray, count: int | None = None) -> np.ndarray:
    """A row for each label: the mean of its features."""
    sizes = np.bincount(labels, minlength=count or 0)
    return sums(features, labels, count) / np.maximum(sizes, 1).astype(np.float32)[:, None]


def debiased_length(squared_sum: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The length that a sum of unit rows would have without their sampling noise.

    A small group's mean is mostly noise, which makes its cosine to anything too low. The mean
    product of *different* members is free of it.
    """
    signal = (squared_sum - sizes) * sizes / np.maximum(sizes - 1, 1)
    signal = np.where(sizes > 1, signal, squared_sum)
    return np.sqrt(np.maximum(signal, _LEAST_SIGNAL * squared_sum + 1e-6)).astype(np.float32)


def centroids(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A vector for each group. Their products are the groups' cosines, whatever their sizes."""
    totals = sums(features, labels)
    return totals / debiased_length(np.square(totals).sum(axis=1), np.bincount(labels))[:, None]


def nearest(queries: Array, pool: np.ndarray, count: int) -> tuple[Array, Array]:
    """(indices, cosines) of each query's closest rows of `pool`, closest first."""
    xp, indices, cosines = namespace(queries), [], []
    for start in range(0, max(len(queries), 1), _CHUNK):
        products = queries[start : start + _CHUNK] @ like(queries, pool.T)
        indices.append(largest(products, count))
        cosines.append(xp.take_along_axis(products, indices[-1], axis=1))
    return xp.concat(indices), xp.concat(cosines)


def nearest_in_cells(
    queries: np.ndarray, pool: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, but in a large pool only among the rows around the same few landmarks."""
    landmarks = pool[evenly_spaced(len(pool), len(pool) // _CELL)]
    if len(landmarks) <= 2 * _CELLS_SEARCHED:
        return nearest(queries, pool, count)
    homes, visits = nearest(pool, landmarks, 1)[0], nearest(queries, landmarks, _CELLS_SEARCHED)[0]
    indices = np.zeros((*visits.shape, count), int)
    cosines = np.full(indices.shape, -1, np.float32)
    members, visitors = (membership(each.ravel(), len(landmarks)) for each in (homes, visits))
    for cell in range(len(landmarks)):
        own, (rows, turns) = members[cell].indices, divmod(visitors[cell].indices, _CELLS_SEARCHED)
        if len(own) and len(rows):
            found, alike = nearest(queries[rows], pool[own], count)
            places = rows, turns, slice(found.shape[1])
            indices[places], cosines[places] = own[found], alike
    every, alike = (each.reshape(-1, _CELLS_SEARCHED * count) for each in (indices, cosines))
    best = largest(alike, count)
    return np.take_along_axis(every, best, 1), np.take_along_axis(alike, best, 1)


def nearest_others(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, among the rows themselves, with none its own neighbour."""
    indices, cosines = nearest(rows, rows, count + 1)
    order = np.argsort(indices == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(indices, order, axis=1), np.take_along_axis(cosines, order, axis=1)


def neighbour_mean(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """For each row of `neighbours`, the mean of the `values` that it lists."""
    return sum((values[column] for column in neighbours.T), np.float32(0)) / neighbours.shape[1]


def quantile(values: np.ndarray, default: float = 0, share: float = 0.5) -> float:
    """The median, or the quantile at `share`, of what may be no values at all."""
    if not values.size:
        return default
    return float(
        np.interp(share * (values.size - 1), np.arange(values.size), np.sort(values, None))
    )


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


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """[D, at most count]: the directions that hold most of the rows' squares."""
    is_wide = len(rows) < rows.shape[1]
    products = (rows @ rows.T if is_wide else rows.T @ rows).astype(float)
    top = max(len(products) - count, 0), len(products) - 1
    squares, axes = linalg.eigh(products.T, subset_by_index=top, overwrite_a=True)
    axes = axes.astype(rows.dtype)
    kept = np.flatnonzero(squares >= 1e-5 * squares[-1])[::-1][:count]
    return unit(axes[:, kept].T @ rows).T if is_wide else axes[:, kept]


def cohesions(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean cosine between two different rows of each group, and 0 in a group of one."""
    sizes = np.bincount(labels)
    return (np.square(sums(features, labels)).sum(axis=1) - sizes) / (sizes * (sizes - 1)).clip(1)


def log_ratio(first: Array, second: Array) -> Array:
    """Of two cosines' distances from 1, so that it is the same however tight the rows lie."""
    xp, least = namespace(first), like(first, 1e-3)
    return xp.log(xp.maximum(1 - first, least) / xp.maximum(1 - like(first, second), least))


def best_split(features: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """How far apart a group's two halves are, and the rows of the smaller one."""
    side = bisect(features[rows])
    if not side.any():
        return -np.inf, rows[:0]
    first, second = centroids(features[rows], side)
    sliver = side.sum() < SMALLEST_CATEGORY
    return float(1 - first @ second - sliver), rows[side == 1]


def halved(features: np.ndarray, labels: np.ndarray, groups: np.ndarray, first: int) -> np.ndarray:
    """The smaller half of each of these `groups` gets a further number, from `first` on."""
    halves = labels.copy()
    for group in groups:
        _, rows = best_split(features, np.flatnonzero(labels == group))
        if len(rows) >= SMALLEST_CATEGORY:
            halves[rows], first = first, first + 1
    return halves


def bisect(features: np.ndarray) -> np.ndarray:
    """2-means from a cut across the principal axis, so without chance. 1 marks the smaller side."""
    centred = features - features.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(8):
        axis = unit(centred.T @ (centred @ axis))
    side = centred @ axis > 1e-6
    for _ in range(4):
        if side.all() or not side.any():
            return np.zeros(len(features), dtype=int)
        first, second = centred[~side].mean(axis=0), centred[side].mean(axis=0)
        side = (centred - (first + second) / 2) @ (second - first) > 0
    return (side if 2 * side.sum() <= len(side) else ~side).astype(int)


def partition(features: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """k-means, numbered by falling size. Identical rows give fewer parts."""
    from sklearn.cluster import KMeans  # Too slow an import for opening a run.

    parts = min(parts, len({row.tobytes() for row in features}))
    labels = KMeans(parts, n_init=2, random_state=seed).fit_predict(features)
    return renumber(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def carried(old: np.ndarray, new: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Carry `rows` into another space. `old` and `new` are the same images in both."""
    from sklearn.linear_model import Ridge  # Too slow an import for opening a run.

    some = evenly_spaced(len(old), _MOST_CARRIED)
    ridge = Ridge(_RIDGE).fit(old[some], new[some].astype(np.float32))
    return unit(ridge.predict(rows)) if len(rows) else np.zeros((0, new.shape[1]), np.float32)
