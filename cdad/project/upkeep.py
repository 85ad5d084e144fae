"""Long work on a project takes turns. Backups are kept, and files that it no longer uses go."""

import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError, plain_file_errors
from cdad.project import folder
from cdad.project.database import Database
from cdad.project.folder import (
    ASSIGNMENTS,
    BACKUPS,
    BATCHES,
    DATABASE,
    HEX,
    MANIFEST,
    MODELS,
    SKIPPED,
    WORDS,
)
from cdad.project.log import STANDING
from cdad.project.store import Project

WORK_LOCK = ".work.lock"
_WORK = "work"  # A fact: how the keys begin that the last piece of work has made.
_DRAFT, _READY, _READY_LOCK = ".unfinished-", ".replacing-", ".replacing.lock"
_MOST_BACKUPS = 3


@contextmanager
def working(project: Project, *, wait: bool) -> Iterator[Path]:
    """A scratch folder. Meanwhile nobody else writes batches or models.

    The keys that are made meanwhile share a recorded prefix, by which the files of work that
    failed or was killed are found again.
    """
    project.check_writable()
    path, prefix = project.path, secrets.token_hex(4)
    with plain_file_errors():
        try:
            lock = FileLock(path / WORK_LOCK).acquire(timeout=-1 if wait else 0)
        except Timeout as error:
            raise CdadError(
                "This run is already being trained again, or given a batch. Let that finish."
            ) from error
        with lock:
            _sweep_work(path)
            _sweep_unused(path)
            project.database.set_fact(_WORK, prefix)
            token = folder.key_prefix.set(prefix)
            try:
                (scratch := path / f".work-{prefix}").mkdir()
                yield scratch
            finally:
                folder.key_prefix.reset(token)
                _sweep_work(path, prefix)


def sweep(path: Path) -> None:
    """Remove the files of batches and models that are gone, and what killed work has left."""
    _sweep_unused(path)
    with suppress(OSError), FileLock(path / WORK_LOCK, timeout=0):
        _sweep_work(path)


def _sweep_work(path: Path, prefix: str | None = None) -> None:
    database = Database(path / DATABASE)
    with suppress(OSError, CdadError):
        if not re.fullmatch(HEX * 8, prefix := prefix or database.fact(_WORK) or ""):
            return
        shutil.rmtree(path / f".work-{prefix}", ignore_errors=True)
        unlisted = [
            made
            for parent in (BATCHES, MODELS, f"{MODELS}/*")
            for made in path.glob(f"{parent}/{prefix}{HEX * 8}")
            if not database.rows(
                "SELECT 1 FROM files WHERE path GLOB ?", f"{made.relative_to(path).as_posix()}/*"
            )
        ]
        if unlisted:
            database.check()  # A damaged record must not cost a sound file.
        for made in unlisted:
            atomic.remove(made)
        database.set_fact(_WORK, None)


def _sweep_unused(path: Path) -> None:
    with suppress(OSError, CdadError):
        with Database(path / DATABASE).transaction(writing=True):
            project = Project(path)
            used = _keys_in_use(project)
            names = project.database.column("SELECT path FROM files WHERE checksum NOT NULL")
            if unused := [name for name in names if keys_in(name) - used]:
                project.database.check()  # A damaged record must not cost a sound file.
                folder.discard(path, unused)
        if unused:
            back_up(path, most=1)  # The earlier ones have what is about to go.
        for key in {key for name in unused for key in keys_in(name)} - used:
            shutil.rmtree(project.derived(key), ignore_errors=True)
        folder.remove_discarded(path)


def _keys_in_use(project: Project) -> set[str | None]:
    # An undo can put an earlier model to use again, but not from before a removal.
    removal = max((entry.id for entry in project.log.entries("kind = 'removal'")), default=0)
    undoable = project.log.entries(f"model_before NOT NULL AND id > ? AND {STANDING}", removal)
    models = {project.model, *(entry.model_before for entry in undoable)}
    return models | {batch.key for batch in project.batches} | {*project.inherited.keys}


def keys_in(name: str) -> set[str]:
    """Of the batch and the model that a recorded file belongs to."""
    return {part for part in name.split("/")[1:-1] if re.fullmatch(f"{HEX}{{8,}}", part)}


def back_up(path: Path, most: int = _MOST_BACKUPS) -> None:
    """Only a sound database is kept, so damage never pushes a good backup out."""
    database, project_id = Database(path / DATABASE), folder.identity(path)
    with database.transaction():
        (entry,) = database.column("SELECT ifnull(max(id), 0) FROM log")
        image = database.sound_copy()
    (path / BACKUPS).mkdir(exist_ok=True)
    atomic.write_bytes(path / BACKUPS / f"{project_id}-{entry:09}.sqlite", image)
    for old in folder.backups_of(path, project_id)[most:]:
        atomic.remove(old)


@contextmanager
def draft_in(path: Path) -> Iterator[Path]:
    """An empty folder, which goes unless it is committed. The caller must hold a lock."""
    for abandoned in path.glob(_DRAFT + HEX * 16):
        atomic.remove(abandoned)
    (draft := path / f"{_DRAFT}{secrets.token_hex(8)}").mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def commit(draft: Path, old_files: Iterable[str]) -> None:
    """Put the project in a draft in the place of the one around it, whose files are `old_files`.

    One rename decides it. Before that the old project is untouched, and after it whoever opens the
    folder completes the move. A file of the user's that is in the way gets another name.
    """
    path, old = draft.parent, {*old_files, MANIFEST, ASSIGNMENTS, SKIPPED}
    kept = {MANIFEST, DATABASE, ASSIGNMENTS, SKIPPED}
    kept |= {*Database(draft / DATABASE).column("SELECT path FROM files")}
    folder.discard(draft, old - kept)
    back_up(draft)
    for new in draft.iterdir():
        there = path / new.name
        is_in_the_way = there.exists() and not (new.is_dir() and there.is_dir())
        if is_in_the_way and new.name not in old and not new.name.startswith("."):
            atomic.rename(there, there.with_stem(f"{there.stem}-yours-{secrets.token_hex(2)}"))
    atomic.rename(draft, path / draft.name.replace(_DRAFT, _READY))
    complete_commit(path)
    with suppress(OSError, CdadError):
        folder.remove_discarded(path)


def complete_commit(path: Path) -> None:
    """Each step can be taken again. The manifest comes last, since it makes a folder a run."""
    if not any(path.glob(_READY + HEX * 16)):
        return
    with FileLock(path / _READY_LOCK):
        for ready in path.glob(_READY + HEX * 16):
            for name in (BATCHES, MODELS, BACKUPS):
                for new in list((ready / name).glob("*")):
                    (path / name).mkdir(exist_ok=True)
                    atomic.rename(new, path / name / new.name)
            if (ready / DATABASE).exists():
                atomic.remove(path / f"{DATABASE}-journal")
            for name in (DATABASE, WORDS, SKIPPED, ASSIGNMENTS, MANIFEST):
                try:
                    if (ready / name).exists():
                        atomic.rename(ready / name, path / name)
                except PermissionError:
                    if name not in (SKIPPED, ASSIGNMENTS):
                        raise
                    # Open in Excel. It is written when that has let go of it.
                    Database(path / DATABASE).set_fact(ASSIGNMENTS, None)
            atomic.remove(ready)
