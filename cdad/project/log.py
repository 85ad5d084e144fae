"""The log of what was done to a project. It only grows, and the sorting follows from it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from cdad.project.arrays import reading
from cdad.project.changes import Change, Roles, applied, blank
from cdad.project.database import Database
from cdad.project.sorting import Sorting

Kind = Literal["start", "edit", "regroup", "batch", "training", "removal", "undo"]
_SNAPSHOT_EVERY = 200  # Entries.
STANDING = "kind != 'undo' AND NOT EXISTS (SELECT 1 FROM log AS later WHERE later.undoes = log.id)"


class Entry(NamedTuple):
    id: int
    time: float
    reviewer: int
    kind: Kind
    action: str
    images: int
    moved: int  # How many of those moved unasked.
    undoes: int | None
    model_before: str | None  # If it put another model to use.


class Log:
    def __init__(self, database: Database, items: Roles, check_items: Callable[[], None]) -> None:
        """`check_items` raises if `items` are no longer the database's."""
        self._database, self._items, self._check_items = database, items, check_items
        self._latest: tuple[int, Sorting] | None = None
        self._lock = threading.Lock()

    def latest(self) -> tuple[int, Sorting]:
        """The last entry's id, and the sorting after it. Only new entries are read."""
        with self._database.transaction() as connection, self._lock:
            self._check_items()
            last = self.last_id()
            if self._latest and self._latest[0] >= last:
                return self._latest
            seen, sorting = self._latest or (0, blank(self._items))
            snapshot = [] if seen else self._database.rows("SELECT entry, change FROM snapshot")
            query = "SELECT id, change FROM log WHERE id > ? ORDER BY id"
            entries = connection.execute(query, (snapshot[0][0] if snapshot else seen,))
            changes = (self._decoded(blob) for part in (snapshot, entries) for _, blob in part)
            self._latest = last, applied(sorting, changes, self._items)
            return self._latest

    def last_id(self) -> int:
        return self._database.column("SELECT ifnull(max(id), 0) FROM log")[0]

    def entries(self, where: str = "1", *values: object, most: int = -1) -> list[Entry]:
        """Newest first."""
        query = f"SELECT {', '.join(Entry._fields)} FROM log WHERE {where} ORDER BY id DESC LIMIT ?"
        return [Entry(*row) for row in self._database.rows(query, *values, most)]

    def last_by(self, reviewers: Sequence[int], where: str = "1") -> Entry | None:
        marks = ", ".join("?" * len(reviewers))
        found = self.entries(f"reviewer IN ({marks}) AND {where}", *reviewers, most=1)
        return found[0] if found else None

    def change(self, entry: Entry) -> Change:
        return self._decoded(
            self._database.column("SELECT change FROM log WHERE id = ?", entry.id)[0]
        )

    def back_through(self, kind: Kind) -> Iterator[Sorting]:
        """The sorting before each of the latest entries, for as long as those are of this kind."""
        last, sorting = self.latest()
        while found := self.entries("id = ? AND kind = ?", last, kind):
            last, sorting = last - 1, applied(sorting, [self.change(*found).inverse()], self._items)
            yield sorting

    def append(self, entry: Entry, change: Change) -> None:
        marks = ", ".join("?" * len(entry))
        self._database.write(f"INSERT INTO log VALUES ({marks}, ?)", *entry, change.encoded())

    def keep_snapshot(self) -> None:
        """So that opening need not go through every entry."""
        last, sorting = self.latest()
        if last - max(self._database.column("SELECT entry FROM snapshot"), default=0) >= (
            _SNAPSHOT_EVERY
        ):
            blob = Change.between(blank(self._items), sorting, self._items).encoded()
            with self._database.transaction(writing=True):
                self._database.write("DELETE FROM snapshot")
                self._database.write("INSERT INTO snapshot VALUES (?, ?)", last, blob)

    def _decoded(self, blob: bytes) -> Change:
        with reading(self._database.path):
            return Change.decoded(blob)
