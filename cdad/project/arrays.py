"""The arrays of batches and models. Those with a row for each item have a file for each batch."""

import zipfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cdad.common import atomic, npy, spill
from cdad.common.errors import Damaged
from cdad.model.space import Space
from cdad.project.folder import (
    BATCHES,
    DATABASE,
    LEARNED,
    MODELS,
    THUMBNAILS,
    WORDS,
    state_of,
    verify,
)

# Of a batch: the embedding before and after training, and the features that are sorted. The
# mapped rows of a batch that was trained on also have those as they would have been without that.
BEFORE, AFTER, FEATURES, UNTRAINED = "before", "after", "features", "untrained"
MAP = "map"
SORTINGS = "sortings"  # If it was trained on: each row's first label, without training and with it.

SEEKS = "seeks_subjects"  # In the manifest.
_PART = 8192
_MOST_MAPPED = 20_000
_MAPPED_BYTES = 4 << 20  # A mapping holds a file open, and a project may have hundreds of batches.
_loaded = WeakValueDictionary[Hashable, np.ndarray]()


class Rows:
    """Indexed like an array. Halves come out as float32."""

    def __init__(self, files: Sequence[Path], starts: np.ndarray) -> None:
        self._files, self._starts = files, starts

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: Any) -> np.ndarray:
        rows = np.arange(len(self))[index] if isinstance(index, slice) else np.asarray(index)
        rows, parts = np.flatnonzero(rows) if rows.dtype == bool else rows, self._parts
        kind = np.float32 if parts[0].dtype == np.float16 else parts[0].dtype
        if len(parts) == 1:
            return parts[0][rows].astype(kind, copy=False)
        found = np.empty((*rows.shape, *parts[0].shape[1:]), kind)
        owners = np.searchsorted(self._starts, rows, "right") - 1
        for part in np.unique(owners):
            own = owners == part
            found[own] = parts[part][rows[own] - self._starts[part]]
        return found

    @cached_property
    def _parts(self) -> list[np.ndarray]:
        return list(map(_shared_rows, self._files)) or [np.zeros((0, 0), np.float32)]


def _shared_rows(path: Path) -> np.ndarray:
    """A project is opened anew for each batch, and need not read all earlier ones again."""
    key = path, state_of(path)
    if (rows := _loaded.get(key)) is None:
        rows = _loaded[key] = load_rows(path)
    return rows


def load_rows(path: Path) -> np.ndarray:
    with reading(path):
        return np.asarray(npy.load(path, "r" if path.stat().st_size > _MAPPED_BYTES else None))


def save_rows(path: Path, parts: Iterator[np.ndarray] | np.ndarray, count: int = 0) -> None:
    """An array, or `count` rows in parts, so that they need never be in memory together."""
    if isinstance(parts, np.ndarray):
        count, parts = len(parts), iter([parts])
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.writing(path) as file:
        for part in parts:
            if not file.tell():
                kind = np.lib.format.dtype_to_descr(part.dtype)
                header = {"descr": kind, "shape": (count, *part.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
            file.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Read a project's file inside this. It raises Damaged if that is not as it was written.

    Thumbnails are not verified here: they are large, and one bad picture should hide no other.
    """
    for project in path.parents[:4] if path.name != THUMBNAILS else ():
        name = path.relative_to(project)
        if name.parts[0] in (BATCHES, MODELS, WORDS) and (project / DATABASE).is_file():
            verify(project, name.as_posix())
            break
    try:
        yield path
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise Damaged(path) from error


def save_space(model: Path, space: Space) -> None:
    with atomic.writing(model / LEARNED) as file:
        np.savez(file, **space.to_arrays())


def load_space(model: Path) -> Space:
    with reading(model / LEARNED) as path, npy.archive(path) as archive:
        return Space.from_arrays(archive)


def mapped_count(count: int, total: int) -> int:
    """How many of a batch's first rows the page's map shows. They are a random sample."""
    return min(count, -(-_MOST_MAPPED * count // total))


def save_arrays(folder: Path, rows: np.ndarray, **arrays: np.ndarray | Rows | None) -> None:
    """These rows of each, under its name. All but the map are kept as halves."""
    for name, array in arrays.items():
        if array is not None:
            parts = (
                spill.take(array, part) if isinstance(array, np.ndarray) else array[part]
                for part in np.split(rows, range(_PART, len(rows), _PART))
            )
            kind = np.float32 if name == MAP else np.float16
            save_rows(folder / f"{name}.npy", (part.astype(kind) for part in parts), len(rows))
