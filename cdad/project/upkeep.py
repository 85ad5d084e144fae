"""Long work on a project takes turns, and files that the database does not list are removed."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError, plain_file_errors
from cdad.project.batches import Batch
from cdad.project.folder import BATCHES, DERIVED, MODELS
from cdad.project.log import STANDING
from cdad.project.store import Project

_LOCK, _SCRATCH = ".work.lock", ".work"


@contextmanager
def working(project: Project, *, wait: bool) -> Iterator[Path]:
    """A scratch folder. Meanwhile nobody else writes batches or models, or sweeps them away."""
    project.check_writable()
    with plain_file_errors():
        try:
            lock = FileLock(project.path / _LOCK).acquire(timeout=-1 if wait else 0)
        except Timeout as error:
            raise CdadError(
                "This run is already being trained again, or given a batch. Let that finish."
            ) from error
        with lock:
            try:
                _sweep(project.path)
                (project.path / _SCRATCH).mkdir(exist_ok=True)
                yield project.path / _SCRATCH
            finally:
                _sweep(project.path)


def sweep(path: Path, removed: Sequence[Batch] = ()) -> None:
    """The files of `removed` go at once, and other leftovers if no work is under way."""
    for batch in removed:
        for folder in (path / BATCHES / batch.key, *path.glob(f"{MODELS}/*/{batch.key}")):
            shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError), FileLock(path / _LOCK, timeout=0):
        _sweep(path)


def _sweep(path: Path) -> None:
    shutil.rmtree(path / _SCRATCH, ignore_errors=True)
    atomic.sweep(path)
    with suppress(OSError, CdadError), Project(path).database.transaction():
        project = Project(path)
        # An undo can put an earlier model to use again, but not from before a removal.
        removal = max((entry.id for entry in project.log.entries("kind = 'removal'")), default=0)
        undoable = project.log.entries(f"model_before NOT NULL AND id > ? AND {STANDING}", removal)
        models = {project.model, *(entry.model_before for entry in undoable)}
        batches = {DERIVED, *(batch.key for batch in project.batches)}
        for pattern, kept in (
            (f"{MODELS}/*/", models),
            (f"{MODELS}/*/*/", batches),
            (f"{BATCHES}/*/", batches),
        ):
            for folder in [folder for folder in path.glob(pattern) if folder.name not in kept]:
                shutil.rmtree(folder, ignore_errors=True)
