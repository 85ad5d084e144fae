"""A batch is images that were added together, and items are their rows. Its files never change."""

import json
import os
import sqlite3
import time
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter

from cdad.common import atomic, npy
from cdad.common.errors import CdadError, Replaced
from cdad.intake import thumbnails
from cdad.intake.cuts import Cut
from cdad.intake.layouts.classes import clean_name
from cdad.intake.pixels.levels import Scale
from cdad.intake.thumbnails import Thumbnails, read_thumbnail
from cdad.project import columns
from cdad.project.arrays import Rows, reading, save_rows
from cdad.project.columns import names_among
from cdad.project.database import Database
from cdad.project.folder import BATCHES, DATABASE, THUMBNAILS, new_key

Role = Literal["source", "target"]
Key = Annotated[str, Field(pattern="^[0-9a-f]+$")]  # It names folders that may be deleted.
CONTENT, TRAITS = "content", "traits"
SOURCE_NAMES = ("labelled", "labelled images")  # Of the first source, unless the target has one.
_SUBJECTS = "subjects.npy"
_THUMBNAIL_PLACE = "ifnull(thumbnail_start, 0), ifnull(thumbnail_size, 0)"  # It may be lost.
_LONGEST_NAME = 100
_GONE = "A batch has just been removed from this run. Try again."


@dataclass(frozen=True)
class Location:
    absolute: str
    relative: str  # To the project, so that one that was moved with its originals finds them.

    @classmethod
    def of(cls, place: Path, project: Path) -> "Location":
        same_drive = place.anchor == project.anchor
        relative = Path(os.path.relpath(place, project)) if same_drive else place
        return cls(str(place), relative.as_posix())

    def seen_from(self, project: Path) -> Path:
        beside = Path(os.path.normpath(project / self.relative))
        is_inside = beside.is_relative_to(project) and beside.exists()  # As in a copied project.
        return Path(self.absolute) if Path(self.absolute).exists() and not is_inside else beside


@dataclass(frozen=True)
class Details:
    prefix: str = ""  # In front of each file's path, in the tables.
    location: Location | None = None  # Of the originals.
    earlier_locations: tuple[Location, ...] = ()  # Where others of them may still be.
    zip_encoding: str | None = None
    scales: list[Scale] = field(default_factory=list)  # Of its images of over 8 bits.
    cut_columns: list[str] = field(default_factory=list)  # If it has frames or boxes.
    job: str = ""  # The page's job that brought it, which may be run twice.
    created: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Batch:
    key: Key
    role: Role
    name: str
    entry: int  # Of the log, which added it.
    first: int  # Its items' ids follow on from this.
    count: int
    details: Details


_BATCH, DETAILS, CUT = TypeAdapter(Batch), TypeAdapter(Details), TypeAdapter(Cut)


def read_batch(row: Sequence[Any]) -> Batch:
    stored = dict(zip(Batch.__annotations__, row, strict=True))
    return _BATCH.validate_python(stored | {"details": DETAILS.validate_json(stored["details"])})


@dataclass(frozen=True)
class NewBatch:
    role: Role
    name: str
    files: Sequence[str]
    digests: Sequence[str]
    thumbnails: Thumbnails
    details: Details = field(default_factory=Details)
    skipped: Sequence[tuple[str, str]] = ()
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # A cell for each file.
    cuts: Mapping[str, Cut] = field(default_factory=dict)  # By path, of frames and boxes.
    key: str = field(default_factory=new_key)

    def store(self, project: Path) -> "NewBatch":
        """Moves the thumbnails into the project."""
        folder = project / BATCHES / self.key
        save_rows(folder / f"{CONTENT}.npy", content_of(self.digests))
        save_rows(folder / f"{TRAITS}.npy", self.thumbnails.traits_of(self.digests))
        store_thumbnails(self.thumbnails, folder)
        return self

    def insert(self, connection: sqlite3.Connection, entry: int) -> None:
        key, places = self.key, self.thumbnails.places
        (last,) = connection.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence").fetchone()
        details = replace(self.details, cut_columns=names_among(self.cuts.values()))
        cuts = {p: CUT.dump_json(c, exclude_defaults=True).decode() for p, c in self.cuts.items()}
        connection.execute(
            "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                key,
                self.role,
                self.name,
                entry,
                last + 1,
                len(self.files),
                DETAILS.dump_json(details).decode(),
            ),
        )
        connection.executemany(
            "INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (
                (key, file, cuts.get(file), digest, *places.get(digest, (None, None)))
                for file, digest in zip(self.files, self.digests, strict=True)
            ),
        )
        connection.executemany(
            "INSERT INTO skipped VALUES (?, ?, ?)", ((key, *file) for file in self.skipped)
        )
        if self.role == "target":
            subfolders = [file.rpartition("/")[0] for file in self.files]
            for name, cells in {columns.SUBFOLDER: subfolders, **self.columns}.items():
                columns.insert(connection, entry, key, name, cells)


def store_thumbnails(thumbnails: Thumbnails, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with thumbnails.path.open("ab") as file:
        os.fsync(file.fileno())
    atomic.rename(thumbnails.path, folder / THUMBNAILS)


def save_subjects(project: Path, key: str, boxes: np.ndarray) -> None:
    """Where the model looked, in the batch's images whose subject it sought."""
    if boxes.any():
        save_rows(project / BATCHES / key / _SUBJECTS, boxes)


def subjects_of(project: Path, batch: Batch) -> np.ndarray:
    """[rows, 4] in shares of each picture, and zeros for one that counts as a whole."""
    with reading(project / BATCHES / batch.key / _SUBJECTS) as file:
        return npy.load(file) if file.exists() else np.zeros((batch.count, 4), np.float32)


def content_of(digests: Sequence[str]) -> np.ndarray:
    return np.fromiter((int(digest[:16] or "0", 16) for digest in digests), np.uint64, len(digests))


def delete(connection: sqlite3.Connection, batch: Batch) -> None:
    ids = batch.first, batch.first + batch.count
    connection.execute("DELETE FROM items WHERE id >= ? AND id < ?", ids)
    for table in ("skipped", "columns"):
        connection.execute(f"DELETE FROM {table} WHERE batch = ?", (batch.key,))
    connection.execute("DELETE FROM batches WHERE key = ?", (batch.key,))


def has_batch_of(project: Path, job: str) -> bool | None:
    """None if the project cannot be read just now."""
    with suppress(CdadError, OSError):
        query = "SELECT 1 FROM batches WHERE json_extract(details, '$.job') = ?"
        return bool(Database(project / DATABASE).rows(query, job))
    return None


def digests_in(project: Path) -> set[str]:
    """Of all its items and inherited examples. Empty if it cannot be read."""
    inherited = "SELECT value FROM inherited, json_each(part, '$.digests')"
    with suppress(CdadError, OSError):
        return set(
            Database(project / DATABASE).column(f"SELECT digest FROM items UNION ALL {inherited}")
        )
    return set()


def checked_name(name: str) -> str:
    """It is the first part of its images' paths."""
    if not isinstance(name, str) or (name := clean_name(name)) != usable_name(name):
        raise CdadError(
            f"A batch's name has 1 to {_LONGEST_NAME} characters on one line, and no slash. "
            f"{name!r} will not do."
        )
    return name


def usable_name(text: str) -> str:
    letters = (
        "-" if letter in "/\\" or unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in text
    )
    name = clean_name("".join(letters)[:_LONGEST_NAME])
    return name if name.strip(".") else "batch"


class Items:
    def __init__(self, database: Database, batches: list[Batch], model: Path) -> None:
        self.batches = batches
        self._database, self._folder = database, database.path.with_name(BATCHES)
        self._starts = np.cumsum([0, *(batch.count for batch in batches)])
        self._model, self._arrays = model, dict[str, Rows]()
        self.features = self.of_model("features")  # Unit rows, in the space that sorts them.
        self.embeddings = self.of_model("after")  # From the trainable blocks.
        self.places = self.of_model("map")

    def __len__(self) -> int:
        return int(self._starts[-1])

    def of_model(self, name: str) -> Rows:
        if name not in self._arrays:
            files = [self._model / batch.key / f"{name}.npy" for batch in self.batches]
            self._arrays[name] = Rows(files, self._starts)
        return self._arrays[name]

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
        return self.of_batches(TRAITS)[:] if self.batches else np.zeros(0, thumbnails.TRAITS)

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
        for batch, *place in self._select(_THUMBNAIL_PLACE, rows):
            with reading(self._folder / batch.key / THUMBNAILS) as file:
                found.append(read_thumbnail(file, *place))
        return found

    def thumbnail(self, row: int) -> bytes:
        return self.thumbnails([row])[0]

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
