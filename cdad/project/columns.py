"""The metadata columns. Each entry of the log may bring parts of some, and later parts count."""

import json
import re
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cdad.project.database import Database
from cdad.project.folder import new_key

SUBFOLDER = "subfolder"
_STANDING = "FROM columns WHERE entry NOT IN (SELECT undoes FROM log WHERE undoes NOT NULL)"
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,14})([.,]\d+)?|\.\d+)([eE][-+]\d{1,2})?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GAP = re.compile(r"|#?n/?a|nan|null|none|-|\?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    texts: list[str]  # The first is empty.
    codes: np.ndarray  # Each row's place among those.

    @cached_property
    def values(self) -> np.ndarray:
        """One for each text: numbers if all are, and 007 is none."""
        filled = [text for text in self.texts if not _GAP.fullmatch(text)]
        commas = [text for text in filled if "," in text]
        is_unclear = commas and all(map(_MAYBE_THOUSANDS.fullmatch, commas))
        if not filled or is_unclear or not all(map(_NUMBER.fullmatch, filled)):
            return np.array(self.texts, object)
        gaps = ("nan" if _GAP.fullmatch(text) else text.replace(",", ".") for text in self.texts)
        return np.array(list(map(float, gaps)))

    def series(self) -> pd.Series:
        if self.values.dtype == object:
            return pd.Series(pd.Series(self.texts).array.take(self.codes))
        return as_numbers(self.values[self.codes])


def as_numbers(values: np.ndarray) -> pd.Series:
    """Whole numbers stay whole beside a gap."""
    gaps = np.isnan(values)
    if np.any((values[~gaps] % 1 != 0) | (np.abs(values[~gaps]) > 2**53)):
        return pd.Series(values)
    return pd.Series(values).astype("Int64" if gaps.any() else "int64")


def insert(
    connection: sqlite3.Connection, entry: int, batch: str, name: str, cells: Iterable[str]
) -> None:
    """`cells` has one for each of the batch's items. An empty one leaves what is there."""
    texts = {"": 0}
    codes = np.fromiter((texts.setdefault(cell, len(texts)) for cell in cells), "<i4")
    if len(texts) > 1:
        part = new_key(), entry, batch, name, json.dumps(list(texts)), zlib.compress(codes.data, 1)
        connection.execute("INSERT INTO columns VALUES (?, ?, ?, ?, ?, ?)", part)


def parts_by_name(database: Database) -> dict[str, tuple[str, ...]]:
    """The keys of each column's parts, oldest first."""
    found: dict[str, tuple[str, ...]] = {}
    for name, key in database.rows(f"SELECT name, key {_STANDING} ORDER BY rowid"):
        found[name] = (*found.get(name, ()), key)
    return found


def read(database: Database, keys: Sequence[str], rows: dict[str, np.ndarray]) -> Column:
    """`rows` are each batch's, by its key."""
    texts, codes = {"": 0}, np.zeros(sum(map(len, rows.values())), np.int32)
    query = "SELECT batch, texts, codes FROM columns WHERE key = ?"
    for batch, own, blob in (row for key in keys for row in database.rows(query, key)):
        if batch in rows:
            places = np.array([texts.setdefault(text, len(texts)) for text in json.loads(own)])
            new = places[np.frombuffer(zlib.decompress(blob), "<i4")]
            codes[rows[batch][new > 0]] = new[new > 0]
    used, kept = np.unique(np.append(0, codes), return_inverse=True)
    return Column(np.array(list(texts), object)[used].tolist(), kept[1:].astype(np.int32))
