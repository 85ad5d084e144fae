"""An open project: its batches and model as they were on opening, and its growing log."""

import os
import secrets
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from cdad.common import atomic
from cdad.common.errors import CdadError, Replaced
from cdad.encode.cache import make_room
from cdad.intake.metadata import CUT_COLUMNS
from cdad.intake.pixels.levels import Scale
from cdad.project import columns, folder
from cdad.project.arrays import load_rows, reading, save_rows
from cdad.project.assignments import Assignments
from cdad.project.batches import DETAILS, Batch, Items, Location, Role, read_batch, usable_name
from cdad.project.columns import FILE, column_of, cut_cells
from cdad.project.database import Database
from cdad.project.folder import COURSE, DATABASE, FORMAT, MANIFEST, MODELS, new_key
from cdad.project.inherited import Inherited, inherited_keys
from cdad.project.log import Log
from cdad.settings import Config, load_config

T = TypeVar("T")
MODEL, LAYOUT = "model", "layout"  # Facts: the key of the model in use, and a stamp.


class Project:
    """Large parts are read when first used."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        """`home` is the user's folder, if `path` is only a copy of it that can be read."""
        self.path, self.home = path, home or path
        self.database = Database(path / DATABASE)
        with reading(path / MANIFEST) as file:
            self.manifest: dict[str, Any] = atomic.read_json(file)
        with self.database.transaction() as connection, reading(self.database.path):
            self.stamp = self._stamp()
            self.model: str = self.database.fact(MODEL) or ""
            listed = connection.execute("SELECT * FROM batches ORDER BY first")
            self.batches = list(map(read_batch, listed))
            inherited = inherited_keys(self.database)
        self.model_folder = path / MODELS / Path(self.model).name
        self.items: dict[Role, Items] = {
            role: Items(
                self.database, [b for b in self.batches if b.role == role], self.model_folder
            )
            for role in get_args(Role)
        }
        self.source, self.target = self.items.values()
        self.inherited = Inherited(self.database, inherited, self.model_folder)
        self.log = Log(self.database, self.items, self.check_current)
        self._remembered: dict[Hashable, tuple[Hashable, Any]] = {}

    @classmethod
    def create(
        cls, path: Path, manifest: dict[str, Any], project_id: str | None = None
    ) -> "Project":
        """With nothing in it yet."""
        Database(path / DATABASE).create()
        own = {"format": FORMAT, "id": project_id or secrets.token_hex(16)}
        atomic.write_json(path / MANIFEST, manifest | own)
        return cls(path)

    def assignments(self) -> Assignments:
        return self.log.latest()[1]

    def is_replaced(self) -> bool:
        """Whether the folder now has other batches, another model, another run or none."""
        with suppress(CdadError, FileNotFoundError):
            return self._stamp() != self.stamp
        return True

    def check_current(self) -> None:
        if self.is_replaced():
            raise Replaced(
                f"The run in {self.home} has just been replaced, retrained or given other "
                "batches. Try again."
            )

    def check_writable(self) -> None:
        if self.path != self.home:
            raise CdadError(
                f"Nothing can be written to {self.home}, so this run can only be read. Copy it "
                "to another place, or free some space there, and open it again."
            )

    def derived(self, key: str) -> Path:
        """The folder for what a query works out about a batch or a model. It may not exist yet."""
        return folder.derived_folder(bytes.fromhex(self.manifest["id"]).hex()) / Path(key).name

    def cached(
        self, key: str, name: str, stamp: int, work_out: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """An array about a batch or a model, which is kept in the cache until `stamp` changes."""
        file = self.derived(key) / f"{name}-{stamp}.npy"
        with suppress(OSError):
            os.utime(file)  # The cache evicts what was used longest ago.
        with suppress(CdadError):
            return load_rows(file)
        found = work_out()
        with suppress(OSError):  # Looking at a run must work where nothing can be written.
            if not self.is_replaced():
                for outdated in file.parent.glob(f"{name}-*"):
                    outdated.unlink()
                make_room(found.nbytes, self.config.limits.cache_gigabytes)
                save_rows(file, found)
        return found

    def remembered(self, what: Hashable, stamp: Hashable, work_out: Callable[[], T]) -> T:
        """Worked out again only when `stamp` has changed."""
        known = self._remembered.get(what)
        if known is None or known[0] != stamp:
            known = self._remembered[what] = stamp, work_out()
        return known[1]

    def remembers(self, what: Hashable) -> bool:
        return what in self._remembered

    def forget(self, what: Hashable) -> None:
        self._remembered.pop(what, None)

    @cached_property
    def training_facts(self) -> dict[str, Any]:
        with reading(self.model_folder / COURSE) as file:
            return atomic.read_json(file) if file.exists() else {}

    @property
    def course(self) -> dict[str, Any]:
        """Empty if the model was trained in another project."""
        return self.training_facts.get("course", {})

    @cached_property
    def config(self) -> Config:
        """Of the latest training."""
        return load_config(self.training_facts.get("config", self.manifest["config"]))

    def settings_for_more(self, changes: Mapping[str, Any]) -> Config:
        """By which further images are read. A file of boxes was about the first batch alone."""
        return self.config.updated(
            {"input.boxes": None} if self.config.input.box_file else {}
        ).updated(changes)

    def scales(self) -> list[Scale] | None:
        """Of its images of over 8 bits, the target's first. None if each has its own."""
        of_source = [scale for batch in self.source.batches for scale in batch.details.scales]
        return self.target_scales() + of_source if self.manifest.get("shared_scales") else None

    def target_scales(self) -> list[Scale]:
        """Those of the inherited examples, and then of the target's batches."""
        found = [scale for part in self.inherited.parts for scale in part.scales]
        return found + [scale for batch in self.target.batches for scale in batch.details.scales]

    def reviewers(self) -> dict[int, str]:
        return dict(self.database.rows("SELECT id, name FROM reviewers"))

    def skipped(self) -> list[tuple[str, str, str]]:
        """(side, path, reason)"""
        batches = {batch.key: batch for batch in self.batches}
        return [
            (batches[key].role, batches[key].details.prefix + file, reason)
            for key, file, reason in self.database.rows("SELECT * FROM skipped ORDER BY rowid")
            if key in batches
        ]

    def cut_column_names(self) -> list[str]:
        used = {name for batch in self.target.batches for name in batch.details.cut_columns}
        return [name for name in CUT_COLUMNS if name in used]

    def column_names(self) -> list[str]:
        return [*self.cut_column_names(), *columns.parts_by_name(self.database)]

    def column(self, name: str) -> columns.Column:
        if name == FILE or name in self.cut_column_names():
            return self.remembered(CUT_COLUMNS, None, self._cut_columns)[name]
        if not (keys := columns.parts_by_name(self.database).get(name)):
            there = ", ".join(["batch", *self.column_names()])
            raise CdadError(f"This run has no column called {name!r}. It has {there}.")

        def read() -> columns.Column:
            rows = {batch.key: self.target.rows(batch) for batch in self.target.batches}
            return columns.read(self.database, keys, rows)

        return self.remembered((columns.Column, name), keys, read)

    def with_copies(self, assignments: Assignments, rows: np.ndarray) -> np.ndarray:
        """After them, every other copy of their files, unless that is set aside for being one."""
        content = self.target.content
        copies = np.flatnonzero(np.isin(content, content[rows]) & ~assignments.spare)
        return np.concatenate([rows, np.setdiff1d(copies, rows)])

    def batch(self, name: str) -> Batch:
        for batch in (*self.target.batches, *self.source.batches):
            if batch.name == name:
                return batch
        raise CdadError(f"This run has no batch called {name!r}.")

    def free_name(self, wanted: str, role: Role) -> str:
        """For a further batch. Its paths must not be those of a first batch's subfolder."""
        taken, name = {batch.name.casefold() for batch in self.batches}, usable_name(wanted)
        query = "SELECT 1 FROM items WHERE id >= ? AND id < ? AND instr(file, ?) = 1 LIMIT 1"
        bare = [
            (b.first, b.first + b.count) for b in self.items[role].batches if not b.details.prefix
        ]
        return next(
            name
            for name in chain([name], (f"{name[:90]}-{number}" for number in count(2)))
            if name.casefold() not in taken
            and not any(self.database.rows(query, *ids, f"{name}/") for ids in bare)
        )

    def originals(self, batch: Batch) -> Path | None:
        """The last place at which any were found."""
        return next(iter(self.places_of_originals(batch)), None)

    def places_of_originals(self, batch: Batch) -> list[Path]:
        known = batch.details.location, *batch.details.earlier_locations
        return list(dict.fromkeys(place.seen_from(self.home) for place in known if place))

    def relocate(self, batch: Batch, place: Path) -> None:
        """Remember that some or all of its originals have moved."""
        known = batch.details.location, *batch.details.earlier_locations
        others = tuple(old for old in known if old and old.seen_from(self.home) != place)
        location = Location.of(place, self.home)
        details = replace(batch.details, location=location, earlier_locations=others)
        with self.database.transaction(writing=True):
            statement = "UPDATE batches SET details = ? WHERE key = ?"
            self.database.write(statement, DETAILS.dump_json(details).decode(), batch.key)
            self.database.set_fact(LAYOUT, new_key())

    def _cut_columns(self) -> dict[str, columns.Column]:
        target = self.target
        cells = [cut_cells(cut) if cut else {} for b in target.batches for cut in target.cuts(b)]
        files = [b.details.prefix + file for b in target.batches for file in target.files(b)]
        found = {n: column_of([row.get(n, "") for row in cells]) for n in self.cut_column_names()}
        return found | {FILE: column_of(files)}

    def _stamp(self) -> str:
        return f"{(self.path / MANIFEST).stat().st_mtime_ns}-{self.database.fact(LAYOUT)}"
