"""Where an export goes. It appears whole, and one that was killed does not block the next."""

import hashlib
import shutil
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cdad import atomic
from cdad.errors import CdadError

_SCRATCH = ".export-"


@contextmanager
def drafting(dest: Path, *, zipped: bool = False) -> Iterator[Path]:
    """A path to fill, as a file or a folder, which becomes `dest` if the block ends well."""
    into = dest.is_dir()  # It stays, because it may be a mount point, or someone's current folder.
    home = dest if into else dest.parent
    home.mkdir(parents=True, exist_ok=True)
    scratch = home / (_SCRATCH + hashlib.sha256(bytes(dest.relative_to(home))).hexdigest()[:12])
    draft, moving = scratch / "draft", scratch / "moving.json"
    scratch.mkdir(exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(timeout=0)
    except Timeout as error:
        raise CdadError(f"Another export is being written to {dest}.") from error
    try:
        with lock:
            _take_back(moving, dest, draft)
            _remove(draft)
            _check_free(dest)
            yield draft
            if into:
                _move_in(draft, dest, moving)
            elif zipped:
                _zip(draft, scratch / "zip")
                (scratch / "zip").rename(dest)
            else:
                draft.rename(dest)
    finally:
        if not moving.exists():
            shutil.rmtree(scratch, ignore_errors=True)


def _move_in(draft: Path, dest: Path, moving: Path) -> None:
    items = sorted(draft.iterdir())
    atomic.write_json(moving, [item.name for item in items])
    for item in items:
        item.rename(dest / item.name)
    moving.unlink()


def _take_back(moving: Path, dest: Path, draft: Path) -> None:
    """What a killed export had already moved. If that was everything, it is whole, and stays."""
    with suppress(FileNotFoundError):
        names = atomic.read_json(moving)
        if any(draft.iterdir()):
            for name in {Path(name).name for name in names} - {f.name for f in draft.iterdir()}:
                _remove(dest / name)
        moving.unlink()


def _check_free(dest: Path) -> None:
    inside = (
        [item.name for item in dest.iterdir()] if dest.is_dir() else [dest.name] * dest.exists()
    )
    if any(not name.startswith(_SCRATCH) and name != ".DS_Store" for name in inside):
        raise CdadError(
            f"{dest} already exists, and an export never overwrites. Choose a new name."
        )


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def add_to_zip(archive: zipfile.ZipFile, file: Path, name: str) -> None:
    info = zipfile.ZipInfo.from_file(file, name, strict_timestamps=False)
    info.external_attr = (stat.S_IFREG | 0o644) << 16  # Whatever the umask is here.
    with file.open("rb") as content, archive.open(info, "w") as member:
        shutil.copyfileobj(content, member)


def _zip(root: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(file for file in root.rglob("*") if file.is_file()):
            add_to_zip(archive, file, file.relative_to(root).as_posix())
            file.unlink()  # So that the disk needs room for one copy only.
