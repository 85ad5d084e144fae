"""Random access to files that lie end to end in one large file."""

import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import IO, Any

from cdad.intake.entries import Opener
from cdad.locations import cache_folder


class Spool:
    """By default a nameless file, which is gone when nothing refers to it or the process dies."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        if file is None:
            cache_folder().mkdir(parents=True, exist_ok=True)  # The temporary folder may be in RAM.
            file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        self.file = file
        self.index: Any = None  # What its maker found in it.
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    def append(self, content: IO[bytes]) -> tuple[int, int]:
        """Returns where it starts, and its size."""
        start = self.file.seek(0, io.SEEK_END)
        shutil.copyfileobj(content, self.file)
        return start, self.file.tell() - start

    def opener(self, start: int, size: int) -> Opener:
        return partial(_open, self, start, size)

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self.file.seek(start)
            return self.file.read(size)


_in_use: weakref.WeakValueDictionary[Hashable, Spool] = weakref.WeakValueDictionary()


def shared(key: Hashable, make: Callable[[], Spool]) -> Spool:
    """Unpacks once for as long as any listing of the same file is held."""
    spool = _in_use[key] = _in_use.get(key) or make()
    return spool


def _open(spool: Spool, start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Window(spool, start, size))


class _Window(io.RawIOBase):
    def __init__(self, spool: Spool, start: int, size: int) -> None:
        self._spool, self._start, self._size, self._at = spool, start, size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read(self._start + self._at, min(len(buffer), self._size - self._at))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
