"""Random access to files that lie end to end in one large file."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TypeVar

from cdad.common.locations import cache_folder
from cdad.intake.containers.entries import Entry, Opener

T = TypeVar("T")
_CHUNK = 2**20


class Spool:
    """A nameless file, which is gone when nothing refers to it or the process dies."""

    def __init__(self) -> None:
        self.size = 0
        self._made: dict[Hashable, Any] = {}
        self._making = threading.RLock()
        self._seeking = threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        cache_folder().mkdir(parents=True, exist_ok=True)  # The temporary folder may be in RAM.
        file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def once(self, key: Hashable, unpack: Callable[[], T]) -> T:
        """All writing happens in here. What `unpack` returns must not refer to the spool."""
        with self._making:
            if key not in self._made:
                self._made[key] = unpack()
            return self._made[key]

    def write(self, data: bytes | bytearray) -> None:
        with self._seeking:
            self._file.seek(self.size)
            self.size += self._file.write(data)

    def append(self, content: IO[bytes]) -> tuple[int, int]:
        """Returns where it starts, and its size."""
        start = self.size
        while chunk := content.read(_CHUNK):
            self.write(chunk)
        return start, self.size - start

    def opener(self, start: int, size: int) -> Opener:
        return partial(_open, self._read, start, size)

    def seekable(self, entry: Entry) -> Opener:
        """What lies in a ZIP is copied. Other files are opened for each read, and so not held."""
        with entry.open() as file:
            if isinstance(file, io.BufferedReader):
                return slice_of(entry.open, 0, entry.size)
            return self.opener(*self.once(("copy", entry.stamp), partial(self.append, file)))

    def _read(self, start: int, size: int) -> bytes:
        with self._seeking:
            self._file.seek(start)
            return self._file.read(size)


_in_use: weakref.WeakValueDictionary[Hashable, Spool] = weakref.WeakValueDictionary()


def spool_for(location: Path, limits: Hashable) -> Spool:
    """An input is unpacked once for as long as any listing of it is held."""
    return _in_use.setdefault((location, limits), Spool())


def slice_of(whole: Opener, start: int, size: int) -> Opener:
    def read(at: int, count: int) -> bytes:
        with whole() as file:
            file.seek(at)
            return file.read(count)

    return partial(_open, read, start, size)


def _open(read: Callable[[int, int], bytes], start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Window(read, start, size))


class _Window(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read, self._start, self._size, self._at = read, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        place = (0, self._at, self._size)[whence] + offset
        if place < 0:
            raise OSError("before the start of the file")
        self._at = place
        return place

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._at)
        data = self._read(self._start + self._at, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
