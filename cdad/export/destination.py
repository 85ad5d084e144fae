"""Where an export goes, under names that every system takes. It appears whole or not at all."""

import hashlib
import itertools
import ntpath
import re
import shutil
import stat
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PureWindowsPath

from filelock import FileLock, Timeout

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.intake.containers.entries import is_clutter

_SCRATCH = ".export-"
_VERBATIM = "\\\\?\\"
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
# Reserved by Windows, hidden from loaders, or a formula in a spreadsheet.
_AWKWARD_START = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|'*\s*[.=+\-@]|$", re.IGNORECASE)
_MOST_BYTES = 150
# Windows ends a path at 260 characters, which leaves 100 for the place of an export.
_LONGEST_PATH, _LONGEST_FOLDER = 145, 80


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
        [item.name for item in dest.iterdir()]
        if dest.is_dir()
        else ([dest.name] if dest.exists() else [])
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


class Names:
    """Hands out each name once. A second `dog.jpg`, or `Dog.jpg`, becomes `dog (2).jpg`."""

    def __init__(self, *taken: str, within: str = "") -> None:
        self._longest_stem = _LONGEST_PATH - len(within)
        self._taken = set(taken)
        self._copies: dict[str, itertools.count[int]] = {}

    def folder(self, name: str) -> str:
        return self._name(name, "", _LONGEST_FOLDER)

    def file(self, stem: str, suffix: str) -> str:
        return self._name(stem, suffix, self._longest_stem)

    def _name(self, stem: str, suffix: str, longest: int) -> str:
        stem = _FORBIDDEN.sub("_", unicodedata.normalize("NFC", stem))
        stem = stem[:longest].encode()[:_MOST_BYTES].decode(errors="ignore").strip().rstrip(". ")
        stem = f"_{stem}" if _AWKWARD_START.match(stem) or is_clutter(stem) else stem
        name = stem + suffix
        copies = self._copies.setdefault(name.casefold(), itertools.count(2))
        while name.casefold() in self._taken:
            name = f"{stem} ({next(copies)}){suffix}"
        self._taken.add(name.casefold())
        return name
