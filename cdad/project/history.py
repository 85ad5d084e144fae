"""A run's revisions on disk. Each edit adds one file, and undo removes the last."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from cdad.common import atomic
from cdad.common.errors import CdadError, plain_file_errors
from cdad.project.folder import ASSIGNMENTS, REVISIONS, UNSETTLED, RunFolder, reading
from cdad.project.rescoring import rescored
from cdad.project.sorting import Sorting
from cdad.project.trainings import drop_undone
from cdad.queries.table import assignments, to_csv

CSV_IS_LOCKED = (
    f"{ASSIGNMENTS} is open in another program, so it is behind. Your edits are saved, and it "
    "catches up with the first one after you close it."
)


class History:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._revisions = folder.path / REVISIONS
        self._unsettled = self._revisions / UNSETTLED
        self._loaded: tuple[str, Sorting] | None = None

    def start(self, sorting: Sorting) -> None:
        self._revisions.mkdir()
        sorting.save(self._revisions / f"{0:06}.npz")
        self._write_csv(sorting)

    def settle(self) -> None:
        """Bring the CSV into step, if that can be done. Nothing that reads the run needs it."""
        if self.csv_is_behind():
            with suppress(CdadError), self._editing():
                self._write_csv(self.current())

    def csv_is_behind(self) -> bool:
        return self._unsettled.exists() or not (self.folder.path / ASSIGNMENTS).exists()

    def version(self) -> str:
        """Differs after any edit, also after an undo followed by another edit."""
        return self.latest()[0]

    def first(self) -> Sorting:
        with reading(self._files()[0]) as file:
            return Sorting.load(file)

    def newest_first(self) -> Iterator[Sorting]:
        for file in reversed(self._files()):
            with reading(file):
                yield Sorting.load(file)

    def current(self) -> Sorting:
        return self.latest()[1]

    def latest(self) -> tuple[str, Sorting]:
        while True:
            file = self._files()[-1]
            with reading(file):
                try:
                    version = f"{file.stem}-{file.stat().st_mtime_ns}"
                    loaded = self._loaded
                    if loaded is None or loaded[0] != version:
                        loaded = self._loaded = version, Sorting.load(file)
                    return loaded
                except FileNotFoundError:
                    continue  # Undone by someone else just now.

    def edit(self, change: Callable[[Sorting], Sorting]) -> None:
        """`change` gets the latest revision, so two editors never overwrite each other."""
        with self._editing():
            now = self.current()
            changed = change(now)
            if not changed.places_as(now):
                changed = rescored(self.folder, changed, now)
            self._add(self._next_file(), changed)

    def add_training(self, draft: Path, change: Callable[[Sorting, RunFolder], Sorting]) -> None:
        """An edit that also puts a new training to use. `change` sees the run with that."""
        with self._editing():
            trained = RunFolder(self.folder.path, draft)
            changed, file = rescored(trained, change(self.current(), trained)), self._next_file()
            atomic.rename(draft, draft.with_name(file.stem))
            self._add(file, changed)

    def undo(self, seen: str | None = None) -> None:
        """With `seen`, refuse to undo an edit that was made after that version."""
        with self._editing():
            files = self._files()
            if len(files) == 1:
                raise CdadError("There is nothing to undo.")
            if seen is not None and seen != self.version():
                raise CdadError("This run was just changed elsewhere. Look at it before undoing.")
            self._unsettled.touch()
            atomic.remove(files[-1])
            with suppress(OSError):  # On a full disk it stays unsettled, and the undo stands.
                drop_undone(self.folder.path)
                with reading(files[-2]) as file:
                    self._write_csv(Sorting.load(file))

    def _next_file(self) -> Path:
        drop_undone(self.folder.path)  # Or one that a crash left would pass for this revision's.
        return self._revisions / f"{int(self._files()[-1].stem) + 1:06}.npz"

    def _add(self, file: Path, sorting: Sorting) -> None:
        self._unsettled.touch()
        sorting.save(file)
        try:
            self._write_csv(sorting)
        except OSError:
            atomic.remove(file)
            raise

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with plain_file_errors(), FileLock(self._revisions / "lock"):
            yield

    def _files(self) -> list[Path]:
        files = sorted(self._revisions.glob("[0-9]*.npz"))
        if not files:
            raise CdadError(f"The run in {self.folder.path} is gone, or has lost its revisions.")
        if self.folder.is_replaced():
            raise CdadError(
                f"The run in {self.folder.path} has just been replaced or retrained. Try again."
            )
        return files

    def _write_csv(self, sorting: Sorting) -> None:
        # The places on the map are another training's, if this edit brought or undid one.
        folder = RunFolder(self.folder.path) if self.folder.is_replaced() else self.folder
        table = to_csv(assignments(folder, sorting))
        try:
            atomic.write_bytes(self.folder.path / ASSIGNMENTS, table)
        except PermissionError:
            logging.getLogger("cdad").warning(CSV_IS_LOCKED)
        else:
            atomic.remove(self._unsettled)
