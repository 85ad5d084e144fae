"""The project's SQLite database: its tables, and reading and writing them in transactions.

It keeps SQLite's rollback journal, because the write-ahead log does not work on a network drive.
"""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from cdad.common.errors import CdadError

_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE reviewers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE batches (
    key TEXT PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, entry INTEGER NOT NULL,
    first INTEGER NOT NULL, count INTEGER NOT NULL, details TEXT NOT NULL
);
CREATE TABLE items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, batch TEXT NOT NULL, file TEXT NOT NULL,
    cut TEXT, digest TEXT NOT NULL, thumbnail_start INTEGER, thumbnail_size INTEGER
);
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
CREATE TRIGGER log_keeps BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER log_stays BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
INSERT INTO reviewers VALUES (0, '');
"""
# Without spilling, a large write shuts readers out only while it is committed.
_SETTINGS = "PRAGMA cache_spill = OFF; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF"
_PATIENCE_SECONDS = 600  # Sorting a large batch holds the write lock for minutes.
_joined: ContextVar[tuple[Path, sqlite3.Connection] | None] = ContextVar("joined", default=None)


class Database:
    """A transaction inside another of the same thread and file is part of it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        with self._plain_errors(), closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """One that is `writing` waits for any other that is."""
        if (outer := _joined.get()) and outer[0] == self.path:
            yield outer[1]
            return
        if not self.path.is_file():
            raise CdadError(f"The run's file {self.path} is missing or damaged.")
        with (
            self._plain_errors(),
            closing(sqlite3.connect(self.path, _PATIENCE_SECONDS, isolation_level=None)) as own,
        ):
            own.executescript(f"{_SETTINGS}; BEGIN {'IMMEDIATE' * writing}")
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
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_FULL", "SQLITE_IOERR_WRITE")):
                raise OSError(errno.ENOSPC, str(error)) from error
            if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")):
                raise OSError(errno.EROFS, str(error), str(self.path)) from error
            if code.startswith("SQLITE_BUSY"):
                raise CdadError("Another process is holding this run. Try again.") from error
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "no such" in str(error):
                raise CdadError(f"The run's file {self.path} is missing or damaged.") from error
            raise
