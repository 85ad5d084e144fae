"""Array operations that take NumPy arrays, and also the torch tensors of an ONNX export.

The space and the classifier are written once on these. An export traces that code for one image,
where dense operations of fixed shape are required and cost nothing. Many rows need sparse ones.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Array: TypeAlias = Any


def is_traced(array: Array) -> bool:
    """Whether it is a tensor, which only an export and Grad-CAM pass."""
    return not isinstance(array, np.ndarray | np.generic | float | int)


def namespace(array: Array) -> Any:
    """The library of `array`, with the functions of the array API standard."""
    if not is_traced(array):
        return np
    from array_api_compat import array_namespace  # Only tensors need it.

    return array_namespace(array)


def like(array: Array, values: Array) -> Array:
    """`values` in the library of `array`, so that the two can be combined."""
    if not is_traced(array) or is_traced(values):
        return values
    values = np.array(values)
    return namespace(array).asarray(values.astype("f4") if values.dtype.kind == "f" else values)


def floats(array: Array) -> Array:
    """As float32, in its own library."""
    return array.float() if is_traced(array) else np.asarray(array, np.float32)


def softmax(logits: Array) -> Array:
    """Along the last axis."""
    xp = namespace(logits)
    powers = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def with_column(rows: Array, value: float) -> Array:
    """With one more, constant column."""
    xp = namespace(rows)
    return xp.concat([rows, xp.full((len(rows), 1), value, dtype=rows.dtype)], axis=1)


def largest(values: Array, count: int) -> Array:
    """The columns of each row's `count` largest values, largest first."""
    if is_traced(values):
        return values.topk(min(count, values.shape[1])).indices
    if count >= values.shape[1]:
        return np.argsort(-values, axis=1, kind="stable")
    best = np.argpartition(-values, max(count - 1, 0), axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(values, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1)


def best_other(values: Array, floor: float = 0) -> Array:
    """For each entry, the largest other one of its row, and at least `floor`."""
    xp, padded = namespace(values), with_column(with_column(values, floor), floor)
    top = padded.topk(2).values if is_traced(values) else np.partition(padded, -2)[:, :-3:-1]
    return xp.where(values >= top[:, :1], top[:, 1:], top[:, :1])


def membership(labels: np.ndarray, count: int | None = None) -> sparse.csr_matrix:
    """[count, N]: 1 where a row has that label. A negative label has no row."""
    rows = np.flatnonzero(labels >= 0)
    shape = (labels.max(initial=-1) + 1 if count is None else count, len(labels))
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (labels[rows], rows)), shape)


def segment_sum(values: Array, segments: np.ndarray, count: int) -> Array:
    """[N, count]: each row's sums over the columns of each segment."""
    members = membership(segments, count)
    return values @ like(values, members.T.toarray()) if is_traced(values) else values @ members.T


def segment_max(values: Array, segments: np.ndarray, count: int) -> Array:
    """As `segment_sum`, with the largest value or else 0. `segments` must be in order."""
    if is_traced(values):
        members = like(values, membership(segments, count).toarray())
        return (values[:, None] * members).amax(dim=2).clip(min=0)
    found = np.zeros((len(values), count), np.float32)
    present, starts = np.unique(segments, return_index=True)
    found[:, present] = np.maximum.reduceat(values, starts, axis=1).clip(min=0)
    return found


def weighted_lookup(
    table: Callable[[np.ndarray], np.ndarray], size: int, indices: Array, weights: np.ndarray
) -> Array:
    """`weights @ table(indices[n])` for each n. Of the table's `size` rows, few are worked out."""
    if is_traced(indices):
        return like(indices, weights) @ like(indices, table(np.arange(size)))[indices]
    used, places = np.unique(indices, return_inverse=True)
    starts = np.arange(len(indices) + 1) * len(weights)
    parts = np.tile(weights, len(indices)), places.ravel(), starts
    return sparse.csr_matrix(parts, (len(indices), len(used))) @ table(used)
