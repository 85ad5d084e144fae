"""The members of a 7z file. They are compressed together, so it is unpacked once."""

from functools import partial
from typing import Any

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import ARCHIVED_LINK, BadArchive, Listing, Member, Opener
from cdad.intake.containers.spool import Spool

SIGNATURE = b"7z\xbc\xaf\x27\x1c"


def seven_members(
    file: Opener, name: str, stamp: str, listing: Listing, spool: Spool
) -> list[Member]:
    found = spool.once(stamp, partial(_unpack, file, name, listing, spool))
    return [
        Member(path, size, stamp, ARCHIVED_LINK if start is None else spool.opener(start, size))
        for path, start, size in found
    ]


def _unpack(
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
