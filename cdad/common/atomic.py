"""Writes that leave either the old file or the new one, whenever the process dies."""

import json
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")
_DRAFTS = f".{'[0-9a-f]' * 16}.tmp"
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.5, 1, 1)  # Seconds.
_FRESH_SECONDS = 60
_held_for_long: set[Path] = set()
_swept: set[Path] = set()


@contextmanager
def writing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """`durable` also survives a power cut; files that can be recomputed do without it."""
    if durable or path.parent not in _swept:  # A cache's folder is too large to list each time.
        _swept.add(path.parent)
        sweep(path.parent)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with ExitStack() as claim:
            with _claimed(draft, claim) as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            _patiently(path, partial(draft.replace, path))
    except OSError as error:
        if error.filename == str(draft):  # A name that would mean nothing to anyone.
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    with writing(path, durable=durable) as file:
        file.write(data)


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    write_bytes(path, json.dumps(value, indent=1).encode(), durable=durable)


def read_json(path: Path) -> Any:
    return json.loads(_patiently(path, path.read_bytes))


def rename(old: Path, new: Path) -> None:
    """A file at `new` is replaced."""
    _patiently(new, partial(old.replace, new))


def move(old: Path, new: Path) -> None:
    """Also to another drive, where it is a copy and so not atomic."""
    _patiently(new, partial(shutil.move, old, new))


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        _patiently(path, partial(shutil.rmtree, path))
    else:
        _patiently(path, partial(path.unlink, missing_ok=True))


def remove_file(file: Path, up_to: Path) -> None:
    """With the folders below `up_to` that this leaves empty."""
    with suppress(FileNotFoundError, NotADirectoryError):
        file.unlink()
    with suppress(OSError):
        for folder in file.relative_to(up_to).parents[:-1]:
            (up_to / folder).rmdir()


def sweep(folder: Path) -> None:
    """Remove the drafts of writers that were killed."""
    with suppress(OSError):
        for draft in folder.glob(_DRAFTS):
            with suppress(OSError):
                if sys.platform != "win32":
                    with draft.open("r+b") as file:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        draft.unlink()
                # Windows keeps an open file, but a draft is closed before it takes its place.
                elif draft.stat().st_mtime < time.time() - _FRESH_SECONDS:
                    draft.unlink()


def _claimed(draft: Path, claim: ExitStack) -> BinaryIO:
    """A new file that no sweep takes until `claim` is closed or the process dies."""
    while True:
        file = draft.open("wb")
        if sys.platform != "win32":
            with suppress(OSError):  # Where there are no locks, no sweep gets one either.
                claim.callback(os.close, handle := os.dup(file.fileno()))
                fcntl.flock(handle, fcntl.LOCK_EX)
        if draft.exists():
            return file
        file.close()  # Swept before it was locked.


def _patiently(path: Path, attempt: Callable[[], T]) -> T:
    """Windows refuses while a scanner or a reader holds a file, as a rule for a moment.

    One that is held for longer, as by Excel, is not waited for again until it has been free.
    """
    for pause in () if path in _held_for_long else _PAUSES:
        with suppress(PermissionError):
            return attempt()
        time.sleep(pause)
    _held_for_long.add(path)
    result = attempt()
    _held_for_long.discard(path)
    return result
