"""NumPy's files, read by one thread at a time.

NumPy reads a header with `ast`, which fails now and then in threads before Python 3.11.8.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import numpy as np

_READING = threading.RLock()


def load(file: Path | str, mapped: Literal["r", "r+", "c"] | None = None) -> np.ndarray:
    with _READING:
        return np.load(file, mapped)  # noqa: TID251


@contextmanager
def archive(file: Path | IO[bytes]) -> Iterator[Mapping[str, np.ndarray]]:
    with _READING, np.load(file) as arrays:  # noqa: TID251
        yield arrays
