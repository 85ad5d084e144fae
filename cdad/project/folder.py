"""What a project's folder holds, and the database's record of which files there are cdad's own.

Only a recorded file is ever removed. One that is recorded without a checksum is due for removal.
"""

import hashlib
import json
import secrets
import zlib
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

from cdad.common import atomic
from cdad.common.errors import Damaged
from cdad.common.locations import cache_folder
from cdad.project.database import Database

FORMAT = 4
MANIFEST = "run.json"
DATABASE = "project.sqlite"
ASSIGNMENTS = "assignments.csv"
SKIPPED = "skipped.csv"
WORDS = "name-suggestions.json"
BACKUPS = "backups"
BATCHES, MODELS = "batches", "models"  # Each holds folders, named by their keys.
THUMBNAILS = "thumbnails"  # In a batch's folder.
# In a model's folder, beside a folder of arrays for each batch:
WEIGHTS = "model.safetensors"
LEARNED = "learned.npz"
LOSSES = "losses.json"
COURSE = "training.json"

HEX = "[0-9a-f]"  # In a glob or a regular expression.
key_prefix = ContextVar("key_prefix", default="")  # Of the work that is under way.


def new_key() -> str:
    """Of a batch or a model, whose files can so be written before the database lists them."""
    return key_prefix.get() + secrets.token_hex(4)


def identity(path: Path) -> str | None:
    """It stays the same wherever the project is moved. None if no project can be read there."""
    with suppress(OSError, ValueError, AttributeError):
        text = (path / MANIFEST).read_bytes()
        return bytes.fromhex(str(json.loads(text).get("id") or _first_id(text))).hex()
    return None


def _first_id(manifest: bytes) -> str:
    """A project of an earlier format has the id that its migration will give it."""
    return hashlib.sha256(manifest).hexdigest()[:32]


def derived_folder(project_id: str) -> Path:
    """What queries work out and keep. It is in the cache, so that reading changes no project."""
    return cache_folder() / "derived" / project_id


def backups_of(path: Path, project_id: str | None = None) -> list[Path]:
    """Newest first."""
    found = (path / BACKUPS).glob(f"{project_id or HEX * 32}-{HEX * 9}.sqlite")
    return sorted(found, key=lambda file: file.name.partition("-")[2], reverse=True)


def record(path: Path, places: Iterable[Path]) -> None:
    """Take these files, and all in these folders, as the project's own, as they are now."""
    files = [file for place in places for file in (place, *place.rglob("*")) if file.is_file()]
    with Database(path / DATABASE).transaction(writing=True) as connection:
        rows = [row_of(path, file) for file in files]
        connection.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)


def row_of(path: Path, file: Path) -> tuple[str, int, bytes | None]:
    """It has a copy of a JSON file, since those are small and cannot be derived."""
    copy = file.read_bytes() if file.suffix == ".json" else None
    return file.relative_to(path).as_posix(), checksum(file), copy


def discard(path: Path, names: Iterable[str]) -> None:
    """Record files as due for removal."""
    with Database(path / DATABASE).transaction(writing=True) as connection:
        connection.executemany("REPLACE INTO files VALUES (?, NULL, NULL)", zip(names))


def remove_discarded(path: Path) -> None:
    """One that cannot be removed now, as Windows refuses for a mapped file, waits for next time."""
    database, gone = Database(path / DATABASE), []
    for name in database.column("SELECT path FROM files WHERE checksum IS NULL"):
        with suppress(OSError):
            remove_inside(path, name)
            gone.append(name)
    if gone:
        with database.transaction(writing=True) as connection:
            connection.executemany("DELETE FROM files WHERE path = ?", zip(gone))


def remove_inside(path: Path, name: str) -> None:
    """A project may come from anyone, so a name that leads out of its folder is passed over."""
    if (file := path / name).parent.resolve().is_relative_to(path.resolve()):
        atomic.remove_file(file, up_to=path)


def checksum(file: Path) -> int:
    value = 0
    with file.open("rb") as stream:
        while part := stream.read(1 << 20):
            value = zlib.crc32(part, value)
    return value


def verify(path: Path, name: str) -> None:
    """Raises Damaged if the project's file of that name is recorded, and is not as it was.

    A process reads a sound file for this only once, unless it is written to.
    """
    if state := state_of(path / name):
        _verify(path, name, state)
    elif _recorded(path, name):
        raise Damaged(path / name)


def state_of(file: Path) -> tuple[int, ...] | None:
    """It changes whenever the file is written to. None if there is no such file."""
    if not file.is_file():
        return None
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=32768)
def _verify(path: Path, name: str, state: tuple[int, ...]) -> None:
    found = checksum(path / name)
    # The listing lacks what a transaction that is under way has recorded.
    is_listed = _checksums(path, state_of(path / DATABASE)).get(name) == found
    if not is_listed and any(found != recorded for recorded in _recorded(path, name)):
        raise Damaged(path / name)


@lru_cache(maxsize=1)
def _checksums(path: Path, state: tuple[int, ...] | None) -> dict[str, int | None]:
    """All at once, since a project may have thousands of files."""
    return dict(Database(path / DATABASE).rows("SELECT path, checksum FROM files"))


def _recorded(path: Path, name: str) -> list[int]:
    query = "SELECT checksum FROM files WHERE path = ? AND checksum NOT NULL"
    return Database(path / DATABASE).column(query, name)
