"""Many thumbnails in one file."""

import threading
from pathlib import Path


class Thumbnails:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[str, tuple[int, int]] = {}  # Start and size, by the file's digest.
        self._lock = threading.Lock()
        path.touch()

    def put(self, digest: str, jpeg: bytes) -> None:
        with self._lock, self.path.open("ab") as file:
            self.places[digest] = file.tell(), file.write(jpeg)

    def get(self, digest: str) -> bytes:
        return read_thumbnail(self.path, *self.places[digest])


def read_thumbnail(path: Path, start: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        if len(jpeg := file.read(size)) < size:
            raise EOFError
        return jpeg
