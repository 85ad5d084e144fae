"""Where an export goes. It appears whole, and one that was killed does not block the next."""

import hashlib
import ntpath
import shutil
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError

_SCRATCH = ".export-"
_VERBATIM = "\\\\?\\"


@contextmanager
def drafting(dest: Path, *, zipped: bool = False) -> Iterator[Path]:
    """A path to fill, as a file or a folder, which becomes `dest` if the block ends well."""
    named, dest = dest, Path(_unlimited(dest))
    into = dest.is_dir()  # It stays, because it may be a mount point, or someone's current folder.
    home = dest if into else dest.parent
    home.mkdir(parents=True, exist_ok=True)
    scratch = home / (_SCRATCH + hashlib.sha256(bytes(dest.relative_to(home))).hexdigest()[:12])
    draft, moving = scratch / "draft", scratch / "moving.json"
    scratch.mkdir(exist_ok=True)
    try:
        lock = FileLock(scratch / "lock").acquire(timeout=0)
    except Timeout as error:
        raise CdadError(f"Another export is being written to {named}.") from error
    try:
        with lock:
            _take_back(moving, dest, draft)
            atomic.remove(draft)
            if not _is_free(dest):
                raise CdadError(
                    f"{named} already exists, and an export never overwrites. Choose a new name."
                )
            yield draft
            if into:
                _move_in(draft, dest, moving)
            elif zipped:
                _zip(draft, scratch / "zip")
                atomic.rename(scratch / "zip", dest)
            else:
                atomic.rename(draft, dest)
    finally:
        if not moving.exists():
            shutil.rmtree(scratch, ignore_errors=True)


def _unlimited(path: PurePath) -> PurePath:
    """Windows takes more than 260 characters only in a path that is spelled so."""
    if not isinstance(path, PureWindowsPath) or path.drive.startswith(_VERBATIM):
        return path
    whole = ntpath.abspath(path)
    return type(path)(_VERBATIM + (f"UNC{whole[1:]}" if whole.startswith("\\\\") else whole))


def _move_in(draft: Path, dest: Path, moving: Path) -> None:
    items = sorted(draft.iterdir())
    atomic.write_json(moving, [item.name for item in items])
    for item in items:
        atomic.rename(item, dest / item.name)
    atomic.remove(moving)


def _take_back(moving: Path, dest: Path, draft: Path) -> None:
    """What a killed export had already moved. If that was everything, it is whole, and stays."""
    with suppress(FileNotFoundError):
        names = atomic.read_json(moving)
        if any(draft.iterdir()):
            for name in {Path(name).name for name in names} - {f.name for f in draft.iterdir()}:
                atomic.remove(dest / name)
        atomic.remove(moving)


def _is_free(dest: Path) -> bool:
    inside = (
        [item.name for item in dest.iterdir()] if dest.is_dir() else [dest.name] * dest.exists()
    )
    return all(name.startswith(_SCRATCH) or name == ".DS_Store" for name in inside)


def _add(archive: zipfile.ZipFile, file: Path, name: str) -> None:
    info = zipfile.ZipInfo.from_file(file, name, strict_timestamps=False)
    info.external_attr = (stat.S_IFREG | 0o644) << 16  # Whatever the umask is here.
    with file.open("rb") as content, archive.open(info, "w") as member:
        shutil.copyfileobj(content, member)


def _zip(root: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(file for file in root.rglob("*") if file.is_file()):
            _add(archive, file, file.relative_to(root).as_posix())
            atomic.remove(file)  # So that the disk needs room for one copy only.
