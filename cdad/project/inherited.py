"""The inherited examples: what a derived project knows of the images that its parent had.

They never change, so they are no items and have no place in the log. Their labels follow later
merges, and one that is unassigned is placed anew with each batch.
"""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from cdad.intake.pixels.levels import Scale
from cdad.intake.thumbnails import Thumbnails, read_thumbnail
from cdad.project.arrays import FEATURES, Rows, reading, save_arrays
from cdad.project.assignments import UNASSIGNED, Assignments, Placed
from cdad.project.batches import Key, content_of, store_thumbnails
from cdad.project.database import NOT_UNDONE, Database
from cdad.project.folder import BATCHES, THUMBNAILS, new_key


@dataclass(frozen=True)
class InheritedPart:
    """Examples that came together. Their thumbnails and features lie where a batch's would."""

    labels: list[int]  # Category ids, as they were then.
    placed: list[int]
    digests: list[str]  # Empty for an example of format 1, which kept none.
    thumbnails: dict[str, tuple[int, int]]  # Start and size, by digest. Only some have one.
    scales: list[Scale] = field(default_factory=list)  # Of its images of over 8 bits.
    key: Key = field(default_factory=new_key)

    def store(self, project: Path, thumbnails: Thumbnails) -> "InheritedPart":
        """Moves the thumbnails into the project."""
        store_thumbnails(thumbnails, project / BATCHES / self.key)
        return self

    def insert(self, connection: sqlite3.Connection, entry: int) -> None:
        """It counts unless this entry of the log is undone."""
        row = self.key, entry, _PART.dump_json(self).decode()
        connection.execute("INSERT INTO inherited VALUES (?, ?, ?)", row)

    def update(self, connection: sqlite3.Connection) -> None:
        """Only a repair does this, when thumbnails are lost."""
        row = _PART.dump_json(self).decode(), self.key
        connection.execute("UPDATE inherited SET part = ? WHERE key = ?", row)


_PART = TypeAdapter(InheritedPart)


def inherited_keys(database: Database) -> list[str]:
    return database.column(f"SELECT key FROM inherited WHERE {NOT_UNDONE} ORDER BY entry, key")


class Inherited:
    """All of a project's inherited examples, as rows. Most projects have none."""

    def __init__(self, database: Database, keys: list[str], model: Path) -> None:
        self._database, self.keys, self._model = database, keys, model

    def __len__(self) -> int:
        return len(self._labels)

    @cached_property
    def parts(self) -> list[InheritedPart]:
        query = "SELECT part FROM inherited WHERE key = ?"
        with reading(self._database.path):
            return [_PART.validate_json(*self._database.column(query, key)) for key in self.keys]

    def labels(self, assignments: Assignments) -> np.ndarray:
        """After the merges since. An example whose category is gone is UNASSIGNED."""
        return assignments.existing(self._labels)

    def placed(self, assignments: Assignments) -> np.ndarray:
        """Who gave each its label, as in `Placed`."""
        return np.where(self.labels(assignments) == UNASSIGNED, Placed.BY_MODEL.value, self._placed)

    @cached_property
    def digests(self) -> list[str]:
        return [digest for part in self.parts for digest in part.digests]

    @cached_property
    def content(self) -> np.ndarray:
        """As `Items.content`, and 0 where it is unknown."""
        return content_of(self.digests)

    @cached_property
    def features(self) -> Rows:
        return Rows([self._model / key / f"{FEATURES}.npy" for key in self.keys], self._starts)

    def save_features(self, model: Path, features: np.ndarray) -> None:
        """A row for each example, into the folder of a further model."""
        for number, part in enumerate(self.parts):
            rows = np.arange(*self._starts[number : number + 2])
            save_arrays(model / part.key, rows, features=features)

    @cached_property
    def has_thumbnail(self) -> np.ndarray:
        return np.array([d in part.thumbnails for part in self.parts for d in part.digests], bool)

    def thumbnail(self, row: int) -> bytes:
        part = self.parts[np.searchsorted(self._starts, row, "right") - 1]
        with reading(self._database.path.with_name(BATCHES) / part.key / THUMBNAILS) as file:
            return read_thumbnail(file, *part.thumbnails[self.digests[row]])

    def thumbnails(self, rows: Iterable[int]) -> list[bytes]:
        return [self.thumbnail(row) for row in rows]

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.array([label for part in self.parts for label in part.labels], np.int32)

    @cached_property
    def _placed(self) -> np.ndarray:
        return np.array([placed for part in self.parts for placed in part.placed], np.int8)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(part.labels) for part in self.parts)])
