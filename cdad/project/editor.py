"""One reviewer's hand on a project. Each change is one transaction, and one entry of the log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from cdad.common.errors import CdadError, plain_file_errors
from cdad.intake.layouts.classes import clean_name
from cdad.project import batches
from cdad.project.assignments import Assignments
from cdad.project.batches import Batch, NewBatch
from cdad.project.edits.cleaning import stranded_by, with_copies_back
from cdad.project.edits.corrections import finish
from cdad.project.fitted import rescored
from cdad.project.folder import BATCHES, MANIFEST, MODELS, WORDS, new_key, record
from cdad.project.inherited import InheritedPart
from cdad.project.log import SAID, STANDING, Change, Kind, LogEntry, applied, first_to_build_on
from cdad.project.store import LAYOUT, MODEL, Project
from cdad.project.table import Draft, drafting
from cdad.project.upkeep import sweep

Added = Sequence[NewBatch | InheritedPart]
UNNAMED = "the unnamed reviewer"
_LONGEST_NAME = 60


class Editor:
    def __init__(
        self,
        project: Project,
        reviewer: str = "",
        *,
        also_unnamed: bool = False,
        holder: str = "",
        writes_tables: bool = True,
    ) -> None:
        """With `also_unnamed`, what was done under no name counts as this reviewer's own.

        `holder` tells apart those who are not the project's owner, whatever name they give.
        Without `writes_tables`, the caller sees to the CSV files.
        """
        self.project, self.reviewer = project, reviewer
        self._names = [reviewer, ""] if also_unnamed else [reviewer]
        self._holder = holder
        self._writes_tables = writes_tables

    def own_ids(self) -> list[int]:
        """Empty before the reviewer has done anything."""
        query = "SELECT name, id FROM reviewers WHERE holder = ?"
        ids = dict(self.project.database.rows(query, self._holder))
        return [ids[name] for name in self._names if name in ids]

    def register(self) -> list[int]:
        self.project.database.write(
            "INSERT OR IGNORE INTO reviewers VALUES (NULL, ?, ?)", self.reviewer, self._holder
        )
        return self.own_ids()

    def edit(self, change: Callable[[Assignments], Assignments], kind: Kind = "edit") -> LogEntry:
        """`change` gets the latest sorting, so two editors never overwrite each other."""
        with self._writing() as draft_tables:
            now = self._latest(self.project)
            changed = change(now)
            if not changed.places_as(now) or changed.source is not now.source:
                changed = rescored(self.project, changed, now)
            return self._record(self.project, now, changed, draft_tables, kind=kind)

    def rearrange(
        self,
        kind: Kind,
        change: Callable[[Assignments, Project], Assignments],
        *,
        added: Added = (),
        removed: Sequence[Batch] = (),
        model: str | None = None,
        at: float | None = None,
    ) -> LogEntry:
        """An entry that can also change the batches and the model.

        `change` sees the project as it is then, with nothing said of the new items.
        `at` is the time of an entry that is carried over from an earlier format.
        """
        with self._writing() as draft_tables:
            model_before = self.project.database.fact(MODEL) if model else None
            stranded = stranded_by(self.project, removed)
            project = self._rearranged(added, removed, model)
            self._record_files(added, model)
            now = self._latest(project)
            changed = change(with_copies_back(now, project, stranded), project)
            facts = {"kind": kind, "model_before": model_before, "time": at or time.time()}
            entry = self._record(project, now, changed, draft_tables, **facts)
        if removed:
            sweep(self.project.path)
        return entry

    def undoable(self) -> LogEntry | None:
        """The reviewer's last entry that still stands."""
        entry = self.project.log.last_by(self.own_ids(), STANDING)
        return entry if entry and entry.kind not in ("start", "removal") else None

    def undo(self, check: Callable[[], None] = lambda: None) -> LogEntry:
        """`check` may refuse, once nobody else can write."""
        project, log = self.project, self.project.log
        with self._writing() as draft_tables:
            project.check_current()
            check()
            if (entry := self.undoable()) is None:
                raise CdadError("There is nothing to undo.")
            if later := first_to_build_on(log, entry):
                raise CdadError(
                    f"“{entry.action}” cannot be undone, because "
                    f"{project.reviewers()[later.reviewer] or UNNAMED} has built on it: "
                    f"“{later.action}”."
                )
            removed = [batch for batch in project.batches if batch.entry == entry.id]
            stranded = stranded_by(project, removed)
            project = self._rearranged((), removed, entry.model_before)
            now = self._latest(project)
            changed = applied(now, [log.change(entry).inverse()], project.items, gently=True)
            if log.entries(f"id > ? AND {STANDING}", entry.id, most=1):
                changed = with_copies_back(changed, project, stranded)
                changed = rescored(project, finish(changed, ""), now)
            changed = replace(changed, action=f"Undid: {entry.action}")
            done = self._record(project, now, changed, draft_tables, kind="undo", undoes=entry.id)
        if project is not self.project:
            sweep(project.path)
        return done

    def _latest(self, project: Project) -> Assignments:
        return replace(project.assignments(), editor=tuple(self.register()))

    def _rearranged(self, added: Added, removed: Sequence[Batch], model: str | None) -> Project:
        if not (added or removed or model):
            return self.project
        database = self.project.database
        with database.transaction() as connection:
            for batch in added:
                batch.insert(connection, self.project.log.last_id() + 1)
            for gone in removed:
                batches.delete(connection, gone)
        if model:
            database.set_fact(MODEL, model)
        database.set_fact(LAYOUT, new_key())
        return Project(self.project.path)

    def _record_files(self, added: Added, new_model: str | None) -> None:
        path = self.project.path
        model = path / MODELS / self.project.database.fact(MODEL)
        places = [path / BATCHES / batch.key for batch in added]
        places += [model] if new_model else [model / batch.key for batch in added]
        is_first = not self.project.log.last_id()
        record(path, [*places, path / MANIFEST, path / WORDS] if is_first else places)

    def _record(
        self,
        project: Project,
        now: Assignments,
        changed: Assignments,
        draft_tables: Draft,
        **facts: Any,
    ) -> LogEntry:
        change = Change.between(now, changed, project.items)
        usual: dict[str, Any] = {
            "id": project.log.last_id() + 1,
            "time": time.time(),
            "reviewer": now.editor[0],
            "action": changed.action,
            "images": len(change.ids("labels", *SAID)),
            "moved": len(changed.moved),
            "undoes": None,
            "model_before": None,
        }
        entry = LogEntry(**usual | facts)
        project.log.append(entry, change)
        draft_tables(project, changed, entry.id)
        return entry

    @contextmanager
    def _writing(self) -> Iterator[Draft]:
        """The tables are drafted before the commit, so that a full disk refuses the edit whole."""
        project = self.project
        project.check_writable()
        with (
            plain_file_errors(),
            drafting(project) if self._writes_tables else nullcontext(_no_tables) as draft_tables,
            project.database.transaction(writing=True),
        ):
            yield draft_tables


def _no_tables(*_: object) -> None:
    pass


def checked_reviewer(name: str | None) -> str:
    """No name is the one unnamed reviewer."""
    if name is None:
        return ""
    if not isinstance(name, str) or not clean_name(name).isprintable() or not clean_name(name):
        raise CdadError(f"A reviewer's name is text on one line. {name!r} will not do.")
    if len(name) > _LONGEST_NAME:
        raise CdadError(f"A reviewer's name can have at most {_LONGEST_NAME} characters.")
    return clean_name(name)
