"""Arrays that would not fit in memory, in files that vanish with them."""

import mmap
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from cdad.common.locations import cache_folder

_MOST_BYTES = 128 << 20


def empty(shape: tuple[int, int], dtype: DTypeLike) -> np.ndarray:
    if shape[0] * shape[1] * np.dtype(dtype).itemsize <= _MOST_BYTES:
        return np.empty(shape, dtype)
    cache_folder().mkdir(parents=True, exist_ok=True)  # The usual temporary folder may be memory.
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        # Written out, so that a full disk is an error here and not a crash later.
        for _ in range(0, shape[0], 1024):
            file.write(np.zeros((1024, shape[1]), dtype).data)
        return np.memmap(file, dtype, "r+", shape=shape)


def let_go(*arrays: object) -> None:
    """Give back the memory of the parts that were used. They are read again when needed."""
    for array in arrays:
        if (mapping := getattr(array, "_mmap", None)) and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def take(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As `array[rows]`. The system reads far around each row of a file, so a few at a time."""
    if not isinstance(array, np.memmap):
        return array[rows]
    found = np.empty((len(rows), array.shape[1]), array.dtype)
    for start in range(0, len(rows), 256):
        found[start : start + 256] = array[rows[start : start + 256]]
        let_go(array)
    return found
