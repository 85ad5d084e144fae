"""The columns that a project has about its images: metadata, and the file, frame and box of each.

A part has a cell for each item of its batch, and then one for each of the batch's `empty_files`.
"""

import json
import re
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from cdad.intake.containers.entries import NO_BOX
from cdad.intake.cuts import Cut
from cdad.intake.metadata import CUT_COLUMNS
from cdad.intake.values import Times, numbers_of, times_of
from cdad.project.database import NOT_UNDONE, Database
from cdad.project.folder import new_key

SUBFOLDER = "subfolder"
_STANDING = f"FROM columns WHERE {NOT_UNDONE}"
_FEW = 20  # More numbers than this may be measurements.
_PADDED = re.compile(r"[.,]\d+0$")
FILE = CUT_COLUMNS[0]


@dataclass(frozen=True, eq=False)
class Column:
    """The cells as they were written. What they spell only orders and types them."""

    texts: list[str]  # The first is empty.
    codes: np.ndarray  # Each row's place among those.
    empty: dict[str, np.ndarray] = field(default_factory=dict)  # Of `empty_files`, by batch.

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """One for each text, if all are numbers or gaps."""
        return numbers_of(self.texts)

    @cached_property
    def times(self) -> Times | None:
        return times_of(self.texts)

    @cached_property
    def is_measured(self) -> bool:
        """Whether it has too many numbers for each to be a level. 1.1 beside 1.10 is an id."""
        if (numbers := self.numbers) is None or len(numbers) <= _FEW + 1:
            return False
        fractions = numbers[numbers % 1 > 0]
        if len(fractions):
            return len(set(fractions)) == len(fractions)
        return 5 * (len(numbers) - 1) > len(self.codes) + sum(map(len, self.empty.values()))

    @cached_property
    def values(self) -> pd.Series:
        """One for each text: numbers, unless their spelling may matter, as that of 1.10 does."""
        if (numbers := self.numbers) is None:
            return pd.Series(self.texts)
        filled = numbers[~np.isnan(numbers)]
        is_spelled = len(set(filled)) < len(filled) or any(map(_PADDED.search, self.texts))
        if is_spelled and not self.is_measured:
            return pd.Series(self.texts)
        is_whole = np.all((filled % 1 == 0) & (np.abs(filled) <= 2**53))
        return pd.Series(numbers, dtype="Int64" if is_whole else float)

    def series(self, as_written: bool = False) -> pd.Series:
        """For each row. Numbers `as_written` are categories, which a CSV need not guard."""
        if as_written and self.numbers is not None:
            return pd.Series(pd.Categorical.from_codes(self.codes, pd.Index(self.texts)))
        return self.values_at(self.codes)

    def values_at(self, codes: np.ndarray) -> pd.Series:
        found = pd.Series(self.values.array.take(codes))
        return found.astype("int64") if found.dtype == "Int64" and not found.hasnans else found


def insert(
    connection: sqlite3.Connection, entry: int, batch: str, name: str, cells: Iterable[str]
) -> None:
    """An empty cell leaves what is there. `Station` continues a column called `station`."""
    texts = {"": 0}
    codes = np.fromiter((texts.setdefault(cell, len(texts)) for cell in cells), "<i4")
    if len(texts) > 1:
        name = spelled_as_in(
            [own for (own,) in connection.execute(f"SELECT name {_STANDING}")], name
        )
        part = new_key(), entry, batch, name, json.dumps(list(texts)), zlib.compress(codes.data, 1)
        connection.execute("INSERT INTO columns VALUES (?, ?, ?, ?, ?, ?)", part)


def spelled_as_in(names: Sequence[str], name: str) -> str:
    """The one of `names` that differs from it only in case, if it is not among them."""
    alike = (other for other in names if other.casefold() == name.casefold())
    return name if name in names else next(alike, name)


def empty_files(database: Database, batch: str) -> list[str]:
    """The pictures in which nothing was detected. They are no items, but have metadata."""
    query = "SELECT file FROM skipped WHERE batch = ? AND instr(reason, ?) = 1"
    return sorted(database.column(query, batch, NO_BOX))


def parts_by_name(database: Database) -> dict[str, tuple[str, ...]]:
    """The keys of each column's parts, oldest first."""
    found: dict[str, tuple[str, ...]] = {}
    for name, key in database.rows(f"SELECT name, key {_STANDING} ORDER BY rowid"):
        found[name] = (*found.get(name, ()), key)
    return found


def read(database: Database, keys: Sequence[str], rows: dict[str, np.ndarray]) -> Column:
    """`rows` are each batch's, by its key."""
    texts, empty = {"": 0}, {batch: empty_files(database, batch) for batch in rows}
    codes = {batch: np.zeros(len(rows[batch]) + len(empty[batch]), np.int32) for batch in rows}
    query = "SELECT batch, name, texts, codes FROM columns WHERE key = ?"
    parts = [row for key in keys for row in database.rows(query, key)]
    if any(name == SUBFOLDER for _, name, *_ in parts):
        for batch, files in empty.items():
            folders = (file.rpartition("/")[0] for file in files)
            codes[batch][len(rows[batch]) :] = [texts.setdefault(f, len(texts)) for f in folders]
    for batch, _, own, blob in parts:
        if batch in rows:
            places = np.array([texts.setdefault(text, len(texts)) for text in json.loads(own)])
            new = places[np.frombuffer(zlib.decompress(blob), "<i4")]
            codes[batch][np.flatnonzero(new)] = new[new > 0]
    used = np.unique(np.concatenate([[0], *codes.values()]))
    kept = {batch: np.searchsorted(used, own).astype(np.int32) for batch, own in codes.items()}
    return Column(
        np.array(list(texts), object)[used].tolist(),
        np.concatenate([kept[batch][: len(own)] for batch, own in rows.items()]),
        {batch: kept[batch][len(own) :] for batch, own in rows.items()},
    )


def cut_cells(cut: Cut) -> dict[str, str]:
    values = cut.file, cut.frame, cut.seconds, *(cut.box or [None] * 4), cut.name, cut.score
    return {
        name: value if isinstance(value, str) else f"{value:.10g}"
        for name, value in zip(CUT_COLUMNS, values, strict=True)
        if value not in (None, "")
    }


def names_among(cuts: Iterable[Cut | None]) -> list[str]:
    used = {name for cut in cuts if cut for name in cut_cells(cut)}
    return [name for name in CUT_COLUMNS if name in used]


def column_of(cells: Sequence[str]) -> Column:
    codes, texts = pd.factorize(np.array(["", *cells], object))
    return Column(texts.tolist(), codes[1:].astype(np.int32))
