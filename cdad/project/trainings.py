"""Where a run keeps each later training: in a folder named after the revision that brought it.

One counts only while that revision exists, so a single file's coming or going switches both.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError

REVISIONS = "revisions"
TRAININGS = "trainings"
_DRAFT = "unfinished"


def current_training(run: Path) -> Path:
    """The run's own folder, until it is trained again."""
    whole = (place for place in _numbered(run) if (run / REVISIONS / f"{place.name}.npz").exists())
    return max(whole, default=run)


def drop_undone(run: Path) -> None:
    for place in _numbered(run):
        if not (run / REVISIONS / f"{place.name}.npz").exists():
            atomic.remove(place)


@contextmanager
def new_training(run: Path) -> Iterator[Path]:
    """A draft folder, which `History.add_training` puts to use."""
    (run / TRAININGS).mkdir(exist_ok=True)
    lock, draft = FileLock(run / TRAININGS / "lock"), run / TRAININGS / _DRAFT
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CdadError("This run is being trained again already. Let that finish.") from error
    try:
        atomic.remove(draft)
        draft.mkdir()
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()


def _numbered(run: Path) -> list[Path]:
    return list((run / TRAININGS).glob("[0-9]*"))
