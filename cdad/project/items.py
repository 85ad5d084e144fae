"""A project's items of one role, as rows: batch after batch, and within each by content."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common.errors import Replaced
from cdad.intake.cuts import Cut
from cdad.intake.pixels import traits
from cdad.intake.thumbnails import read_thumbnail
from cdad.project.arrays import Rows, reading
from cdad.project.batches import CONTENT, CUT, TRAITS, Batch
from cdad.project.database import Database
from cdad.project.folder import BATCHES, THUMBNAILS

_GONE = "A batch has just been removed from this run. Try again."


class Items:
    def __init__(self, database: Database, batches: list[Batch], model: Path) -> None:
        self.batches = batches
        self._database, self._folder = database, database.path.with_name(BATCHES)
        self._starts = np.cumsum([0, *(batch.count for batch in batches)])
        self._model = model
        self.features = self.of_model("features")  # Unit rows, in the space that sorts them.
        self.embeddings = self.of_model("after")  # From the trained tail.
        self.places = self.of_model("map")

    def __len__(self) -> int:
        return int(self._starts[-1])

    def of_model(self, name: str) -> Rows:
        return Rows([self._model / b.key / f"{name}.npy" for b in self.batches], self._starts)

    def of_batches(self, name: str) -> Rows:
        return Rows([self._folder / b.key / f"{name}.npy" for b in self.batches], self._starts)

    @cached_property
    def ids(self) -> np.ndarray:
        """Unlike a row, an id outlasts the removal of other batches."""
        shifts = np.array([batch.first for batch in self.batches], int) - self._starts[:-1]
        return np.arange(len(self)) + np.repeat(shifts, np.diff(self._starts))

    def find(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(the rows of those ids that are still there, which those are)"""
        rows = np.searchsorted(self.ids, ids)
        there = rows < len(self)
        there[there] = self.ids[rows[there]] == ids[there]
        return rows[there], there

    def rows(self, batch: Batch) -> np.ndarray:
        number = [other.key for other in self.batches].index(batch.key)
        return np.arange(*self._starts[number : number + 2])

    def batch_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, rows, "right") - 1

    @cached_property
    def content(self) -> np.ndarray:
        """A number for each row, which is the same for copies of one file."""
        return self.of_batches(CONTENT)[:] if self.batches else np.zeros(0, np.uint64)

    @cached_property
    def traits(self) -> np.ndarray:
        return self.of_batches(TRAITS)[:] if self.batches else np.zeros(0, traits.TRAITS)

    @cached_property
    def paths(self) -> list[str]:
        return [b.details.prefix + file for b in self.batches for file in self.column(b, "file")]

    @cached_property
    def digests(self) -> list[str]:
        return [digest for batch in self.batches for digest in self.column(batch, "digest")]

    def column(self, batch: Batch, name: str) -> list[Any]:
        query = f"SELECT {name} FROM items WHERE id >= ? AND id < ? ORDER BY id"
        found = self._database.column(query, batch.first, batch.first + batch.count)
        if len(found) != batch.count:
            raise Replaced(_GONE)
        return found

    def cuts(self, batch: Batch) -> list[Cut | None]:
        """None for a whole file."""
        if not batch.details.cut_columns:
            return [None] * batch.count
        return [cut and CUT.validate_json(cut) for cut in self.column(batch, "cut")]

    def files(self, batch: Batch) -> list[str]:
        """The one that each row is, or is from."""
        return self.column(batch, "ifnull(json_extract(cut, '$.file'), file)")

    def cuts_of(self, rows: Any) -> list[Cut | None]:
        return [cut and CUT.validate_json(cut) for _, cut in self._select("cut", rows)]

    def scene(self, row: int, cut: Cut) -> bytes | None:
        """A thumbnail of the picture around its box."""
        batch = self.batches[self.batch_numbers(np.array(row))]
        with reading(self._folder / batch.key / THUMBNAILS) as file:
            return read_thumbnail(file, *cut.scene) if cut.scene else None

    def paths_of(self, rows: Any) -> list[str]:
        return [batch.details.prefix + file for batch, file in self._select("file", rows)]

    def digests_of(self, rows: Any) -> list[str]:
        return [digest for _, digest in self._select("digest", rows)]

    def thumbnails(self, rows: Any) -> list[bytes]:
        found = []
        for batch, *place in self._select("thumbnail_start, thumbnail_size", rows):
            with reading(self._folder / batch.key / THUMBNAILS) as file:
                found.append(read_thumbnail(file, *place))
        return found

    def thumbnail(self, row: int) -> bytes:
        return self.thumbnails([row])[0]

    def pictured(self) -> np.ndarray:
        """Whether each row has a thumbnail, which only earlier images may lack."""
        sizes = [size for batch in self.batches for size in self.column(batch, "thumbnail_size")]
        return np.array(sizes, bool)

    def _select(self, columns: str, rows: Any) -> list[tuple[Any, ...]]:
        rows = np.asarray(rows, int)
        found = self._database.rows(
            f"SELECT {columns} FROM json_each(?) AS wanted "
            "JOIN items ON items.id = wanted.value ORDER BY wanted.key",
            json.dumps(self.ids[rows].tolist()),
        )
        if len(found) != len(rows):
            raise Replaced(_GONE)
        numbers = self.batch_numbers(rows).tolist()
        return [(self.batches[n], *values) for n, values in zip(numbers, found, strict=True)]
