"""The log of what was done to a project: its entries, what each changed, and what built on it."""

import json
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cdad.project.arrays import reading
from cdad.project.assignments import BLANKS, Assignments, Category, SpotCheck, blank_arrays
from cdad.project.batches import Items, Role
from cdad.project.database import Database

Roles = Mapping[Role, Items]
_ROLE_OF: dict[str, Any] = {name: role for role, blanks in BLANKS.items() for name in blanks}
CATEGORY, MERGED, SPOT_CHECK = "category", "merged", "spot check"
Kind = Literal["start", "edit", "regroup", "batch", "training", "removal", "undo"]
_SNAPSHOT_EVERY = 200  # Entries.
STANDING = "kind != 'undo' AND NOT EXISTS (SELECT 1 FROM log AS later WHERE later.undoes = log.id)"
SAID = ("placed", "by", "dissent", "source", "dismissed", "source_dismissed")
_LABELS = ("labels", "source", "homes", "dissent")


class Cells(NamedTuple):
    ids: np.ndarray  # Of items, in order.
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class Change:
    cells: dict[str, Cells]  # By the name of a sorting's array.
    facts: dict[str, list[Any]]  # Before and after. None is a fact that is not there.
    moved: np.ndarray  # The items that moved unasked.

    @classmethod
    def between(cls, before: Assignments, after: Assignments, items: Roles) -> "Change":
        cells = {}
        for name, role in _ROLE_OF.items():
            old, new = getattr(before, name), getattr(after, name)
            if old is not new and len(rows := np.flatnonzero(old != new)):
                cells[name] = Cells(items[role].ids[rows], old[rows], new[rows].astype(old.dtype))
        old, new = (_facts(assignments, items) for assignments in (before, after))
        facts = {key: [old.get(key), new.get(key)] for key in old | new}
        changed = {key: pair for key, pair in facts.items() if pair[0] != pair[1]}
        return cls(cells, changed, items["target"].ids[list(after.moved)])

    def inverse(self) -> "Change":
        cells = {
            name: Cells(ids, after, before) for name, (ids, before, after) in self.cells.items()
        }
        return Change(cells, {key: pair[::-1] for key, pair in self.facts.items()}, self.moved[:0])

    def ids(self, *names: str) -> np.ndarray:
        """Of the items that changed in any of these arrays."""
        found = [self.cells[name].ids for name in names if name in self.cells]
        return np.unique(np.concatenate([self.moved[:0], *found]))

    def facts_about(self, kind: str) -> dict[int, list[Any]]:
        pairs = ((key.partition("/"), pair) for key, pair in self.facts.items())
        return {int(key[2]): pair for key, pair in pairs if key[0] == kind}

    def encoded(self) -> bytes:
        """Ids are kept as the gaps between them, which compress to almost nothing."""
        arrays = {"facts": np.frombuffer(json.dumps(self.facts).encode(), np.uint8)}
        for name, (ids, before, after) in self.cells.items():
            gaps = np.diff(ids, prepend=0).astype(np.uint32)
            arrays |= {f"{name}.gaps": gaps, f"{name}.before": before, f"{name}.after": after}
        return packed(arrays | {"moved": self.moved})

    @classmethod
    def decoded(cls, blob: bytes) -> "Change":
        arrays = unpacked(blob)
        cells = {
            name: Cells(gaps.cumsum(dtype=int), arrays[f"{name}.before"], arrays[f"{name}.after"])
            for name in _ROLE_OF
            if (gaps := arrays.get(f"{name}.gaps")) is not None
        }
        return cls(cells, json.loads(arrays["facts"].tobytes()), arrays["moved"])


def packed(arrays: dict[str, np.ndarray]) -> bytes:
    return zlib.compress(save(arrays), 1)


def unpacked(blob: bytes) -> dict[str, np.ndarray]:
    try:
        return load(zlib.decompress(blob))
    except (zlib.error, SafetensorError) as error:
        raise ValueError(error) from error


def blank(items: Roles) -> Assignments:
    arrays: dict[str, Any] = blank_arrays({role: len(rows) for role, rows in items.items()})
    return Assignments(categories=(), **arrays)


def applied(
    assignments: Assignments, changes: Iterable[Change], items: Roles, *, gently: bool = False
) -> Assignments:
    """Items that are gone are passed over. `gently` also leaves what has changed once more."""
    arrays = {name: getattr(assignments, name) for name in _ROLE_OF}
    facts = _facts(assignments, items)
    for change in changes:
        for name, (ids, before, after) in change.cells.items():
            if arrays[name] is getattr(assignments, name):
                arrays[name] = arrays[name].copy()
            rows, there = items[_ROLE_OF[name]].find(ids)
            due = arrays[name][rows] == before[there] if gently else slice(None)
            arrays[name][rows[due]] = after[there][due]
        facts |= {key: after for key, (_, after) in change.facts.items()}
    return _assignments(
        arrays, {key: fact for key, fact in facts.items() if fact is not None}, items
    )


def _facts(assignments: Assignments, items: Roles) -> dict[str, Any]:
    facts: dict[str, Any] = {f"{MERGED}/{gone}": kept for gone, kept in assignments.merged.items()}
    for is_retired, categories in enumerate((assignments.categories, assignments.retired)):
        facts |= {f"{CATEGORY}/{c.id}": [*vars(c).values(), bool(is_retired)] for c in categories}
    if check := assignments.spot_check:
        parts = items["target"].ids[check.rows], check.sizes, check.named
        facts[SPOT_CHECK] = [*(part.tolist() for part in parts), check.is_spread]
    return facts


def _assignments(arrays: dict[str, Any], facts: dict[str, Any], items: Roles) -> Assignments:
    listed = sorted(fact for key, fact in facts.items() if key.startswith(CATEGORY))
    merged = {int(key.partition("/")[2]): f for key, f in facts.items() if key.startswith(MERGED)}
    check = None
    if SPOT_CHECK in facts:
        ids, sizes, named = (np.array(part, int) for part in facts[SPOT_CHECK][:3])
        # What is left of a random sample is one of the batches that are left.
        rows, there = items["target"].find(ids)
        check = SpotCheck(rows, np.r_[0, there.cumsum()][sizes], named, facts[SPOT_CHECK][3])
    return Assignments(
        categories=tuple(Category(*fields) for *fields, is_retired in listed if not is_retired),
        retired=tuple(Category(*fields) for *fields, is_retired in listed if is_retired),
        merged=merged,
        spot_check=check,
        **arrays,
    )


class LogEntry(NamedTuple):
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
        self._latest: tuple[int, Assignments] | None = None
        self._lock = threading.Lock()

    def latest(self) -> tuple[int, Assignments]:
        """The last entry's id, and the sorting after it. Only new entries are read."""
        with self._database.transaction() as connection, self._lock:
            self._check_items()
            last = self.last_id()
            if self._latest and self._latest[0] >= last:
                return self._latest
            seen, assignments = self._latest or (0, blank(self._items))
            snapshot = [] if seen else self._database.rows("SELECT entry, change FROM snapshot")
            query = "SELECT id, change FROM log WHERE id > ? ORDER BY id"
            entries = connection.execute(query, (snapshot[0][0] if snapshot else seen,))
            changes = (self._decoded(blob) for part in (snapshot, entries) for _, blob in part)
            self._latest = last, applied(assignments, changes, self._items)
            return self._latest

    def last_id(self) -> int:
        return self._database.column("SELECT ifnull(max(id), 0) FROM log")[0]

    def entries(self, where: str = "1", *values: object, most: int = -1) -> list[LogEntry]:
        """Newest first."""
        query = (
            f"SELECT {', '.join(LogEntry._fields)} FROM log WHERE {where} ORDER BY id DESC LIMIT ?"
        )
        return [LogEntry(*row) for row in self._database.rows(query, *values, most)]

    def last_by(self, reviewers: Sequence[int], where: str = "1") -> LogEntry | None:
        marks = ", ".join("?" * len(reviewers))
        found = self.entries(f"reviewer IN ({marks}) AND {where}", *reviewers, most=1)
        return found[0] if found else None

    def change(self, entry: LogEntry) -> Change:
        return self._decoded(
            self._database.column("SELECT change FROM log WHERE id = ?", entry.id)[0]
        )

    def back_through(self, kind: Kind) -> Iterator[Assignments]:
        """The sorting before each of the latest entries, for as long as those are of this kind."""
        last, assignments = self.latest()
        while found := self.entries("id = ? AND kind = ?", last, kind):
            last, assignments = (
                last - 1,
                applied(assignments, [self.change(*found).inverse()], self._items),
            )
            yield assignments

    def append(self, entry: LogEntry, change: Change) -> None:
        marks = ", ".join("?" * len(entry))
        self._database.write(f"INSERT INTO log VALUES ({marks}, ?)", *entry, change.encoded())

    def keep_snapshot(self) -> None:
        """So that opening need not go through every entry."""
        last, assignments = self.latest()
        if last - max(self._database.column("SELECT entry FROM snapshot"), default=0) >= (
            _SNAPSHOT_EVERY
        ):
            blob = Change.between(blank(self._items), assignments, self._items).encoded()
            with self._database.transaction(writing=True):
                self._database.write("DELETE FROM snapshot")
                self._database.write("INSERT INTO snapshot VALUES (?, ?)", last, blob)

    def _decoded(self, blob: bytes) -> Change:
        with reading(self._database.path):
            return Change.decoded(blob)


def first_to_build_on(log: Log, entry: LogEntry) -> LogEntry | None:
    later = log.entries("id > ?", entry.id)[::-1]
    undone = {other.undoes for other in later}
    later = [e for e in later if e.id not in undone and (e.undoes or 0) < entry.id]
    own = log.change(entry)
    return next((e for e in later if _builds_on(e, log.change(e), entry, own)), None)


def _builds_on(later: LogEntry, theirs: Change, entry: LogEntry, own: Change) -> bool:
    if later.kind == "training":  # It has learned from everything before it.
        return True
    if entry.model_before and (later.kind in ("batch", "removal") or later.model_before):
        return True
    by_a_person = np.setdiff1d(theirs.ids("labels", *SAID), theirs.moved)
    drawn = (own.facts.get(SPOT_CHECK, [None])[-1] or [[]])[0]
    if np.intersect1d(by_a_person, np.union1d(own.ids("labels", *SAID), drawn)).size:
        return True
    if own.facts.keys() & theirs.facts.keys():
        return True
    if "sampled" in theirs.cells and own.ids("labels", "placed").size:  # It measures the result.
        return True
    made, changed = own.facts_about(CATEGORY), theirs.facts_about(CATEGORY)
    joined = {kept for _, kept in own.facts_about(MERGED).values()}
    gone = {id_ for id_, (_, after) in changed.items() if not after or after[-1]}
    names_back = {before[1] for before, _ in made.values() if before}
    return bool(
        _labels(theirs, "after") & (made.keys() | joined)
        or changed.keys() & joined
        or _labels(own, "before") & (gone | theirs.facts_about(MERGED).keys())
        or names_back & {after[1] for _, after in changed.values() if after}
    )


def _labels(change: Change, when: str) -> set[int]:
    found = (getattr(change.cells[name], when) for name in _LABELS if name in change.cells)
    return {label for labels in found for label in np.unique(labels).tolist()}
