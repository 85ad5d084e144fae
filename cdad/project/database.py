"""The project's SQLite database: its tables, and reading and writing them in transactions.

It keeps SQLite's rollback journal, because the write-ahead log does not work on a network drive.
SQLite does not notice a changed value. So each table has the sum of its rows' checksums, which
triggers keep up to date.
"""

import errno
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import starmap
from pathlib import Path
from typing import Any

from cdad.common.errors import CdadError, Damaged

_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE reviewers (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, holder TEXT NOT NULL, UNIQUE (name, holder)
);
CREATE TABLE batches (
    key TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, entry INTEGER NOT NULL,
    first INTEGER NOT NULL, count INTEGER NOT NULL, details TEXT NOT NULL
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, batch TEXT NOT NULL, file TEXT NOT NULL,
    cut TEXT, digest TEXT NOT NULL, thumbnail_start INTEGER, thumbnail_size INTEGER
);
CREATE TABLE inherited (key TEXT PRIMARY KEY, entry INTEGER NOT NULL, part TEXT NOT NULL);
CREATE TABLE skipped (batch TEXT NOT NULL, file TEXT NOT NULL, reason TEXT NOT NULL);
CREATE TABLE columns (
    key TEXT PRIMARY KEY, entry INTEGER NOT NULL, batch TEXT NOT NULL, name TEXT NOT NULL,
    texts TEXT NOT NULL, codes BLOB NOT NULL
);
CREATE TABLE log (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, reviewer INTEGER NOT NULL, kind TEXT NOT NULL,
    action TEXT NOT NULL, images INTEGER NOT NULL, moved INTEGER NOT NULL,
    undoes INTEGER UNIQUE, model_before TEXT, change BLOB NOT NULL
);
CREATE TABLE snapshot (entry INTEGER NOT NULL, change BLOB NOT NULL);
CREATE TABLE claims (item INTEGER, reviewer INTEGER, time REAL, mark TEXT);
CREATE TABLE files (path TEXT PRIMARY KEY, checksum INTEGER, copy BLOB);
CREATE TABLE checksums (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
CREATE TRIGGER log_keeps BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER log_stays BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
"""
NOT_UNDONE = "entry NOT IN (SELECT undoes FROM log WHERE undoes NOT NULL)"
# Without spilling, a large write shuts readers out only while it is committed.
_SETTINGS = """
PRAGMA cache_spill = OFF; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;
PRAGMA recursive_triggers = ON; PRAGMA temp_store = MEMORY
"""
_LAYOUT = "SELECT type, name, tbl_name, sql FROM sqlite_master"
_SUMMED = """
SELECT tables.name, columns.name FROM sqlite_master AS tables
JOIN pragma_table_info(tables.name) AS columns
WHERE tables.type = 'table' AND tables.name NOT IN ('checksums', 'claims', 'sqlite_sequence')
"""
_IDS_ARE_FRESH = "SELECT ifnull(max(id), 0) <= (SELECT total(seq) FROM sqlite_sequence) FROM items"
_GARBLED = re.compile("no such|Could not decode|unsupported file format")
_PATIENCE_SECONDS = 600  # Sorting a large batch holds the write lock for minutes.
_joined: ContextVar[tuple[Path, sqlite3.Connection] | None] = ContextVar("joined", default=None)


class Database:
    """A transaction inside another of the same thread and file is part of it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        with self._plain_errors(), closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(f"BEGIN; {_SCHEMA}")
            sums = dict.fromkeys(_summed(connection), 0) | {"": _sum_of(connection, _LAYOUT)}
            connection.executemany("INSERT INTO checksums VALUES (?, ?)", sums.items())
            connection.commit()
        self.write("INSERT INTO reviewers VALUES (0, '', '')")

    def check(self) -> None:
        """Raises Damaged unless every row is as it was written."""
        with self.transaction() as connection:
            self._check(connection)

    def sound_copy(self) -> bytes:
        """The file's content, by SQLite's own backup. Raises Damaged as `check` does."""
        with self._plain_errors(), closing(sqlite3.connect(":memory:")) as copy:
            with self.transaction() as connection:
                connection.backup(copy)
            self._check(copy)
            return copy.serialize()

    def _check(self, connection: sqlite3.Connection) -> None:
        recorded = dict(connection.execute("SELECT name, value FROM checksums"))
        if not (
            recorded.pop("", None) == _sum_of(connection, _LAYOUT)
            and connection.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
            and connection.execute(_IDS_ARE_FRESH).fetchone()[0]
            and recorded
            == {name: _sum_of(connection, f"SELECT * FROM {name}") for name in _summed(connection)}
        ):
            raise Damaged(self.path)

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """One that is `writing` waits for any other that is."""
        if (outer := _joined.get()) and outer[0] == self.path:
            yield outer[1]
            return
        if not self.path.is_file():
            raise Damaged(self.path)
        with (
            self._plain_errors(),
            closing(sqlite3.connect(self.path, _PATIENCE_SECONDS, isolation_level=None)) as own,
        ):
            begin = "BEGIN IMMEDIATE" if writing else "PRAGMA query_only = ON; BEGIN"
            own.executescript(f"{_SETTINGS}; {begin}")
            if writing:
                _keep_sums(own)
            token = _joined.set((self.path, own))
            try:
                yield own
                own.commit()
            finally:
                _joined.reset(token)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return [row[0] for row in connection.execute(query, values)]

    def write(self, statement: str, *values: object) -> None:
        with self.transaction(writing=True) as connection:
            connection.execute(statement, values)

    def fact(self, name: str) -> Any:
        return next(iter(self.column("SELECT value FROM facts WHERE name = ?", name)), None)

    def set_fact(self, name: str, value: object) -> None:
        self.write("REPLACE INTO facts VALUES (?, ?)", name, value)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # In SQLite's complaint about a damaged schema.
            raise Damaged(self.path) from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_FULL", "SQLITE_IOERR_WRITE")):
                raise OSError(errno.ENOSPC, str(error)) from error
            if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")):
                raise OSError(errno.EROFS, str(error), str(self.path)) from error
            if code.startswith("SQLITE_BUSY"):
                raise CdadError("Another process is holding this run. Try again.") from error
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or _GARBLED.search(str(error)):
                raise Damaged(self.path) from error
            raise


def _checksum(*row: object) -> int:
    return zlib.crc32(ascii(row).encode())


def _sum_of(connection: sqlite3.Connection, query: str) -> int:
    return sum(starmap(_checksum, connection.execute(query)))


def _summed(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """Each table's columns."""
    tables = defaultdict(list)
    for table, column in connection.execute(_SUMMED):
        tables[table].append(column)
    return tables


def _keep_sums(connection: sqlite3.Connection) -> None:
    connection.create_function("checksum", -1, _checksum)
    for table, columns in _summed(connection).items():
        new, old = (", ".join(f"{row}.{name}" for name in columns) for row in ("new", "old"))
        added, taken = f"+ checksum({new})", f"- checksum({old})"
        for event, change in {"INSERT": added, "DELETE": taken, "UPDATE": added + taken}.items():
            connection.execute(
                f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN "
                f"UPDATE checksums SET value = value {change} WHERE name = '{table}'; END"
            )
