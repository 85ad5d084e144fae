"""Many thumbnails in one file."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from cdad.intake.pixels.traits import TRAITS, UNKNOWN, measure


class Thumbnails:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[str, tuple[int, int]] = {}  # Start and size, by the file's digest.
        self.traits: dict[str, bytes] = {}
        self._lock = threading.Lock()
        path.touch()

    def put(self, digest: str, jpeg: bytes, traits: bytes | None = None) -> None:
        with suppress(OSError):  # One from an earlier run may be damaged.
            self.traits[digest] = traits or measure(jpeg)
        self.places[digest] = self.append(jpeg)

    def append(self, jpeg: bytes) -> tuple[int, int]:
        with self._lock, self.path.open("ab") as file:
            return file.tell(), file.write(jpeg)

    def traits_of(self, digests: Iterable[str]) -> np.ndarray:
        return np.frombuffer(b"".join(self.traits.get(each, UNKNOWN) for each in digests), TRAITS)

    def get(self, digest: str) -> bytes:
        return read_thumbnail(self.path, *self.places[digest])


def read_thumbnail(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        if len(jpeg := file.read(size)) < size:
            raise EOFError
        return jpeg
