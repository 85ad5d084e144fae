"""Open a project, after bringing it up to the present format, or make a new one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError, Damaged, plain_file_errors
from cdad.project import folder
from cdad.project.arrays import reading
from cdad.project.database import Database
from cdad.project.folder import ASSIGNMENTS, DATABASE, FORMAT, MANIFEST, SKIPPED
from cdad.project.migrations.runs import earlier_files, migrated
from cdad.project.store import Project
from cdad.project.upkeep import commit, complete_commit, draft_in

_DRAFT_LOCK = ".unfinished.lock"
_NO_OBSTACLE = re.compile(r"\.unfinished.*|\.DS_Store")


def open_project(path: Path) -> Project:
    """Raises Damaged unless its database and its manifest are as they were written."""
    with plain_file_errors():
        with suppress(Damaged):  # It seems so while another run is taking its place.
            return _open(path)
        return _open(path)


def _open(path: Path) -> Project:
    complete_commit(path)
    if (version := format_of(path)) > FORMAT:
        raise CdadError(
            f"{path} has format version {version}, and this cdad reads up to {FORMAT}. "
            "Upgrade cdad to open it."
        )
    atomic.sweep(path)
    place = path if version == FORMAT else migrated(path)
    Database(place / DATABASE).check()
    folder.verify(place, MANIFEST)
    with suppress(OSError):
        folder.remove_discarded(place)
    return Project(place, path)


def format_of(path: Path) -> int:
    if not (path / MANIFEST).is_file() and not folder.backups_of(path):
        raise CdadError(f"{path} does not hold a finished run.")
    with reading(path / MANIFEST) as file:
        return int(dict(atomic.read_json(file))["format"])


@contextmanager
def new_run(out: Path, *, overwrite: bool, inputs: list[Path]) -> Iterator[Path]:
    """A draft folder to fill. `out` changes only once the block has ended without an error."""
    _check_destination(out, overwrite, inputs)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / _DRAFT_LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise CdadError(f"Another run is being written to {out}.") from error
    try:
        with draft_in(out) as draft:
            yield draft
            commit(draft, [name for name in _files_of_run(out) if out / name not in inputs])
    finally:
        lock.release()
        with suppress(OSError):
            (out / _DRAFT_LOCK).unlink(missing_ok=True)
            if created:
                out.rmdir()


def _check_destination(out: Path, overwrite: bool, inputs: list[Path]) -> None:
    if any(out.is_relative_to(place) for place in inputs):
        raise CdadError(f"{out} is inside an input folder. Choose a place outside it.")
    if not out.exists():
        return
    if not out.is_dir():
        raise CdadError(f"{out} is a file. Choose a folder for the run.")
    complete_commit(out)
    if _holds_a_run(out):
        if not overwrite:
            raise CdadError(
                f"{out} already holds a run. Choose another folder, or use --overwrite."
            )
    elif not all(_NO_OBSTACLE.fullmatch(path.name) for path in out.iterdir()):
        raise CdadError(f"{out} holds other files. Choose a new or empty folder.")


def _holds_a_run(out: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format", "backbone"} <= set(atomic.read_json(out / MANIFEST))
    return False


def delete_run(path: Path) -> None:
    """Its own files, and its folder if that leaves it empty."""
    locks = [f".{name}.lock" for name in ("work", "tables", "migrating", "replacing", "unfinished")]
    for name in (*_files_of_run(path), *locks, ASSIGNMENTS, SKIPPED, MANIFEST):
        with suppress(OSError):
            folder.remove_inside(path, name)
    with suppress(OSError):
        path.rmdir()


def _files_of_run(path: Path) -> list[str]:
    """Those that its records list. Of a damaged run, that may be none."""
    with suppress(CdadError):
        if format_of(path) < FORMAT:
            return earlier_files(path)
        (database := Database(path / DATABASE)).check()
        backups = folder.backups_of(path, folder.identity(path))
        names = [file.relative_to(path).as_posix() for file in backups]
        return [DATABASE, *names, *database.column("SELECT path FROM files")]
    return []
