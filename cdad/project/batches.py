"""A batch is images that were added together. Its files are written first, and never change."""

import os
import sqlite3
import time
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.intake.cuts import Cut
from cdad.intake.layouts.classes import clean_name
from cdad.intake.pixels.scales import Scale
from cdad.intake.thumbnails import Thumbnails
from cdad.project import columns
from cdad.project.arrays import save_rows
from cdad.project.cut_columns import names_among
from cdad.project.database import Database
from cdad.project.folder import BATCHES, DATABASE, THUMBNAILS, new_key

# "earlier" are the images of the project that this one was made from, kept as examples.
Role = Literal["source", "target", "earlier"]
CONTENT, TRAITS = "content", "traits"
SOURCE_NAMES = ("labelled", "labelled images")  # Of the first source, unless the pile has one.
_LONGEST_NAME = 100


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
    key: Annotated[str, Field(pattern="^[0-9a-f]+$")]  # It names folders that may be deleted.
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
        with self.thumbnails.path.open("ab") as file:
            os.fsync(file.fileno())
        atomic.rename(self.thumbnails.path, folder / THUMBNAILS)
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
    """Of all its items. Empty if it cannot be read."""
    with suppress(CdadError, OSError):
        return set(Database(project / DATABASE).column("SELECT digest FROM items"))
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
