"""What a project's folder holds, and making a new one whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.project.database import Database

FORMAT = 3
MANIFEST = "run.json"
DATABASE = "project.sqlite"
ASSIGNMENTS = "assignments.csv"
SKIPPED = "skipped.csv"
WORDS = "words.json"
BATCHES, MODELS = "batches", "models"  # Each holds folders, named by their keys.
# In a model's folder, beside a folder of arrays for each batch:
WEIGHTS = "model.safetensors"
LEARNED = "learned.npz"
LOSSES = "losses.json"
COURSE = "training.json"
DERIVED = "derived"

_DRAFT = ".unfinished"
_DRAFT_LOCK = ".unfinished.lock"
_REPLACING = ".replacing"
# The manifest comes last, because its presence is what makes a folder a finished run.
CONTENTS = (BATCHES, MODELS, WORDS, f"{DATABASE}-journal", DATABASE, SKIPPED, ASSIGNMENTS, MANIFEST)


def new_key() -> str:
    """Of a batch or a model, whose files can so be written before the database lists them."""
    return secrets.token_hex(4)


@contextmanager
def new_run(out: Path, *, overwrite: bool, inputs: list[Path]) -> Iterator[Path]:
    """A draft folder to fill. `out` changes only once the block has ended without an error."""
    _check_destination(out, overwrite, inputs)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock, draft = FileLock(out / _DRAFT_LOCK), out / _DRAFT
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CdadError(f"Another run is being written to {out}.") from error
    try:
        atomic.remove(draft)
        draft.mkdir()
        yield draft
        _commit(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            (out / _DRAFT_LOCK).unlink(missing_ok=True)
            if created:
                out.rmdir()


def _check_destination(out: Path, overwrite: bool, inputs: list[Path]) -> None:
    if any(out.is_relative_to(place) for place in inputs):
        raise CdadError(f"{out} is inside an input folder. Choose a place outside it.")
    if not out.exists() or (out / _REPLACING).exists():
        return
    if not out.is_dir():
        raise CdadError(f"{out} is a file. Choose a folder for the run.")
    if _holds_a_run(out):
        if not overwrite:
            raise CdadError(
                f"{out} already holds a run. Choose another folder, or use --overwrite."
            )
    elif {path.name for path in out.iterdir()} - {_DRAFT, _DRAFT_LOCK, ".DS_Store"}:
        raise CdadError(f"{out} holds other files. Choose a new or empty folder.")


def _holds_a_run(out: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format", "backbone"} <= set(atomic.read_json(out / MANIFEST))
    return False


def _commit(draft: Path, out: Path) -> None:
    contents = list(CONTENTS)
    try:
        atomic.remove(out / ASSIGNMENTS)
    except PermissionError:  # Open in Excel. It is written when that has let go of it.
        contents.remove(ASSIGNMENTS)
        Database(draft / DATABASE).set_fact(ASSIGNMENTS, None)
    (out / _REPLACING).touch()
    for name in reversed(contents):
        atomic.remove(out / name)
    for name in contents:
        if (draft / name).exists():
            atomic.rename(draft / name, out / name)
    atomic.remove(out / _REPLACING)
