"""The members of ZIP, tar and 7z files, each with random access."""

import io
import lzma
import re
import stat
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, TypeVar

from cdad.common.errors import CdadError, Unclear
from cdad.common.locations import cache_folder
from cdad.intake.containers.entries import (
    ARCHIVED_LINK,
    MEGABYTE,
    BadArchive,
    Entry,
    Listing,
    Member,
    Opener,
    is_archive,
    is_clutter,
)
from cdad.intake.pixels.formats import HEAD_BYTES, format_of
from cdad.intake.tables import may_be_table

_PASSWORD, _UTF8 = 0x1, 0x800
_ENCODINGS = {
    "cp850": "Western European",
    "cp852": "Central European",
    "cp866": "Cyrillic",
    "cp857": "Turkish",
    "cp737": "Greek",
    "cp932": "Japanese",
    "gbk": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "cp437": "United States",
    "cp1252": "Western European, from some programs",
}
_SMALL, _CAPITAL = "àáâäåæçèéêëìíîïñòóôöùúûüÿß", "ÄÅÆÇÉÑÖÜ"
_ACCENTED = _SMALL + _CAPITAL
# Any bytes can be read as code page 437. These are the marks of names that were not written in it.
_GARBLED = re.compile(
    f"[^ -~{_ACCENTED}°ªº]|[{_SMALL}][A-Z{_CAPITAL}]|[a-z][{_CAPITAL}]|(?<![aeiouäöü])ß"
    "|(?<![0-9A-Za-z.])[ªº]"
    f"|[{_ACCENTED}]{{3}}|(?<![A-Za-z])[{_ACCENTED}]{{2}}(?![A-Za-z])|[{_ACCENTED}][@\\[-^`{{-~]"
)
T = TypeVar("T")
_CHUNK = 2**20
_FOLDERS_A_FILE = 4  # Folders and clutter are not files, but reading them must end too.
Place = tuple[int, int] | str  # In the file or the spool, or the reason why it is not there.
SIGNATURE = b"7z\xbc\xaf\x27\x1c"


def open_zip(file: IO[bytes], name: str, listing: Listing, encoding: str | None) -> zipfile.ZipFile:
    """`encoding` is for names that are not marked as UTF-8, and are not valid UTF-8 either."""
    try:
        _check_index(file, listing)
        try:
            return zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file, metadata_encoding=encoding)
    except UnicodeDecodeError as error:
        raise _other_encoding(name, encoding or "UTF-8") from error
    except (zipfile.BadZipFile, NotImplementedError) as error:
        advice = "Give the folder that holds the images, or zip it again"
        raise BadArchive(
            name, f"is not a ZIP, 7z or tar file, or was cut short. {advice}"
        ) from error
    names = [info.filename for info in archive.infolist() if not info.flag_bits & _UTF8]
    if encoding is None and any(map(_GARBLED.search, names)):
        archive.close()
        raise _other_encoding(name, "UTF-8 or code page 437")
    if example := next((path for path in names if not path.isascii()), None):
        said = f"Names are read as {encoding or 'cp437'}"
        if not any(note.startswith(said) for note in listing.notes):
            listing.notes.append(f"{said}, as in {example}.")
    return archive


def zip_members(archive: zipfile.ZipFile, name: str) -> list[Member]:
    members = []
    for info in archive.infolist():
        if info.is_dir() or is_clutter(info.filename):
            continue
        if info.flag_bits & _PASSWORD:
            raise BadArchive(name, "has a password. Unzip it and give the folder")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadArchive(name, "is compressed unusually. Unzip it and give the folder")
        is_link = stat.S_ISLNK(info.external_attr >> 16)
        content = ARCHIVED_LINK if is_link else partial(archive.open, info)
        members.append(Member(info.filename, info.file_size, str(info.CRC), content))
    return members


def _check_index(file: IO[bytes], listing: Listing) -> None:
    """ZipFile parses its whole index on opening, so the index's size is checked first."""
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    index_bytes = end[zipfile._ECD_SIZE] if end else 0  # type: ignore[attr-defined]
    listing.check_count((index_bytes - MEGABYTE) // 400)


def _other_encoding(archive: str, tried: str) -> Unclear:
    return Unclear(
        f"The file names in {archive} are not in {tried}. Which encoding are they in?",
        "zip_encoding",
        {name: f"{name} ({language})" for name, language in _ENCODINGS.items()},
        flag="--zip-encoding ",
    )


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


def tar_members(
    file: Opener, name: str, stamp: str, listing: Listing, spool: Spool
) -> list[Member]:
    try:
        plain, found = spool.once(stamp, partial(_unpack_tar, file, listing, spool))
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        advice = "Download it again, or give the folder that holds the images"
        raise BadArchive(name, f"is not a tar file, or was cut short. {advice}") from error
    opener = partial(slice_of, file) if plain else spool.opener
    return [
        Member(path, size, stamp, place if isinstance(place, str) else opener(*place))
        for path, size, place in found
    ]


def _unpack_tar(
    file: Opener, listing: Listing, spool: Spool
) -> tuple[bool, list[tuple[str, int, Place]]]:
    with file() as packed, tarfile.open(fileobj=packed, encoding="utf-8") as archive:
        plain = archive.fileobj is packed
        found: dict[str, tuple[str, int, Place]] = {}
        total = 0
        for number, info in enumerate(archive):
            if info.islnk() and info.linkname in found:  # A second name for an earlier member.
                found[info.name] = (info.name, *found[info.linkname][1:])
            total += found[info.name][1] if info.islnk() and info.name in found else info.size
            listing.check_room(max(len(found), number // _FOLDERS_A_FILE), total)
            if not (info.isdir() or is_clutter(info.name) or (info.name in found and info.islnk())):
                found[info.name] = (
                    info.name,
                    info.size,
                    _place(archive, info, spool, plain, listing),
                )
        # tarfile takes a missing header for the end. The true end is blocks of zeros.
        assert archive.fileobj
        archive.fileobj.seek(archive.offset)
        if set(archive.fileobj.read(MEGABYTE)) != {0}:
            raise EOFError
    return plain, list(found.values())


def _place(
    archive: tarfile.TarFile, info: tarfile.TarInfo, spool: Spool, plain: bool, listing: Listing
) -> Place:
    if info.issym() or info.islnk():
        return ARCHIVED_LINK
    if not info.isreg() or info.issparse():
        return "not an ordinary file"
    if plain:
        return info.offset_data, info.size
    content = archive.extractfile(info)
    assert isinstance(content, io.BufferedReader)
    head = content.peek(HEAD_BYTES)[:HEAD_BYTES]
    useful = format_of(head) or may_be_table(info.name) or is_archive(info.name)
    wanted = useful and listing.takes(info.name, info.size)
    return spool.append(content if wanted else io.BytesIO(head))


def seven_members(
    file: Opener, name: str, stamp: str, listing: Listing, spool: Spool
) -> list[Member]:
    found = spool.once(stamp, partial(_unpack_7z, file, name, listing, spool))
    return [
        Member(path, size, stamp, ARCHIVED_LINK if start is None else spool.opener(start, size))
        for path, start, size in found
    ]


def _unpack_7z(
    file: Opener, name: str, listing: Listing, spool: Spool
) -> list[tuple[str, int | None, int]]:
    import py7zr

    writer: Any = _Writer(spool)
    try:
        # Given an open file, py7zr works in one thread, and so writes one member after another.
        with file() as packed, py7zr.SevenZipFile(packed) as archive:
            members = [m for m in archive.files if not (m.is_directory or m.is_socket)]
            listing.check_room(len(members), sum(m.uncompressed for m in members))
            archive.extractall(factory=writer)
    except py7zr.PasswordRequired as error:
        raise BadArchive(name, "has a password. Unpack it and give the folder") from error
    except Exception as error:  # Each of its decompressors has errors of its own.
        if isinstance(error, CdadError | MemoryError) or getattr(error, "errno", None):
            raise
        cause = "is a 7z file that is damaged, cut short or compressed unusually"
        raise BadArchive(name, f"{cause}. Unpack it and give the folder") from error
    # Empty members may be written before their turn, and take no room.
    starts = iter(writer.starts)
    return [
        (m.filename, None if m.is_symlink else start, m.uncompressed)
        for m in members
        for start in [next(starts) if m.uncompressed else 0]
    ]


class _Writer:
    """py7zr's factory of files, and each of those files."""

    def __init__(self, spool: Spool) -> None:
        self.starts: list[int] = []
        self._spool, self._is_new = spool, False

    def create(self, filename: str) -> "_Writer":
        self._is_new = True
        return self

    def write(self, data: bytes | bytearray) -> int:
        if self._is_new and data:
            self.starts.append(self._spool.size)
            self._is_new = False
        self._spool.write(data)
        return len(data)

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        pass
