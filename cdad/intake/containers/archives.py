"""Read an archive as the folder that it would unpack to, also inside another input."""

import posixpath
import re
import tarfile
from collections import Counter, defaultdict, deque
from contextlib import ExitStack
from dataclasses import replace

from cdad.intake.containers import sevens
from cdad.intake.containers.entries import (
    READ_ERRORS,
    BadArchive,
    Entry,
    Listing,
    Member,
    add_members,
    free_path,
    is_archive,
    without_archive_ending,
)
from cdad.intake.containers.spool import Spool
from cdad.intake.containers.tars import tar_members
from cdad.intake.containers.zips import open_zip, zip_members
from cdad.intake.pixels.formats import format_of
from cdad.intake.tables.reader import may_be_table

_DEEPEST = 3  # Archives in archives. A ZIP can be made to hold itself.
_COMPARED = 8


class Archives:
    def __init__(
        self, listing: Listing, spool: Spool, zip_encoding: str | None, stack: ExitStack
    ) -> None:
        self._listing, self._spool, self._stack = listing, spool, stack
        self._zip_encoding = zip_encoding
        self._unpacked: dict[int, list[Entry]] = defaultdict(list)  # Outside archives, by size.

    def open_whole(self, archive: Entry) -> None:
        """The archive that is the input."""
        members = self._members(archive, self._listing.name)
        add_members(members, without_archive_ending(archive.path), self._listing)

    def open_inner(self) -> None:
        """Put each archive's files in its place: `a/blue.zip` becomes the folder `a/blue`."""
        listing = self._listing
        waiting = deque(sorted(((e, 1) for e in listing.entries if is_archive(e.path)), key=_path))
        if not waiting:
            return
        listing.entries = [entry for entry in listing.entries if not is_archive(entry.path)]
        there, opened = {entry.path: entry for entry in listing.entries}, 0
        for entry in listing.entries:
            self._unpacked[entry.size].append(entry)
        while waiting:
            archive, depth = waiting.popleft()
            opened += 1
            listing.check_count(opened)
            if depth == 1:  # Deeper ones go on counting, since each takes room in the spool.
                listing.size -= archive.size
            for entry in self._new_files(archive, depth, there):
                if is_archive(entry.path) and entry is not archive:
                    listing.size += entry.size
                    waiting.append((entry, depth + 1))
                else:
                    entry = replace(entry, path=free_path(entry.path, there))
                    there[entry.path] = entry
                    listing.add(entry)

    def _new_files(self, archive: Entry, depth: int, there: dict[str, Entry]) -> list[Entry]:
        listing, folder = self._listing, without_archive_ending(archive.path)
        inner = Listing(listing.name, listing.limits, size=listing.size)
        try:
            if format_of(archive.head()):
                return [archive]
            if depth > _DEEPEST:
                raise BadArchive(archive.path, f"lies inside {_DEEPEST} archives. Unpack it")
            add_members(self._members(archive, archive.path), posixpath.basename(folder), inner)
            beside = posixpath.dirname(folder)
            in_place = any(_are_at(inner.entries, place, there) for place in (folder, beside))
            if in_place or self._were_moved(inner.entries):
                listing.skip(archive.path, "an archive whose files are here already")
                return []
            files = [
                replace(entry, path=f"{folder}/{entry.path}", stamp=archive.stamp + entry.stamp)
                for entry in inner.entries
            ]
            files = [entry for entry in files if not _is_same(entry, there.get(entry.path))]
        except (BadArchive, *READ_ERRORS) as error:
            if isinstance(error, OSError) and error.errno and not error.filename:
                raise  # The disk is full.
            cause = error.cause if isinstance(error, BadArchive) else f"cannot be read: {error}"
            listing.skip(archive.path, f"an archive that {cause}")
            listing.warnings.append(f"No image of {archive.path} is used: it {cause}.")
            return []
        for path, reason in inner.skipped:
            listing.skip(f"{folder}/{path}", reason)
        return files

    def _were_moved(self, files: list[Entry]) -> bool:
        """Whether all were unpacked, and then renamed or put into other folders."""
        files = [entry for entry in files if not may_be_table(entry.path)]
        sizes = Counter(entry.size for entry in files)
        return (
            len(files) >= _COMPARED
            and all(count <= len(self._unpacked[size]) for size, count in sizes.items())
            and all(
                any(_is_same(entry, other) for other in self._unpacked[entry.size][:100])
                for entry in files[:: len(files) // _COMPARED]
            )
        )

    def _members(self, archive: Entry, name: str) -> list[Member]:
        """By content, since browsers unpack and rename. A damaged one is known by its name."""
        head, ending = archive.head(), archive.path.lower()
        if head.startswith(b"Rar!"):
            raise BadArchive(name, "is a RAR file, which cannot be read. Unpack it, or zip it")
        opener = self._spool.seekable(archive)
        file = self._stack.enter_context(opener())
        if not head.startswith(b"PK\x03\x04"):
            if head.startswith(sevens.SIGNATURE) or ending.endswith(".7z"):
                return sevens.seven_members(opener, name, archive.stamp, self._listing, self._spool)
            if re.search(r"\.(tgz|tar|gz|bz2|xz)$", ending) or tarfile.is_tarfile(file):
                return tar_members(opener, name, archive.stamp, self._listing, self._spool)
        opened = open_zip(file, name, self._listing, self._zip_encoding)
        return zip_members(self._stack.enter_context(opened), name)


def _path(waiting: tuple[Entry, int]) -> str:
    return waiting[0].path


def _are_at(files: list[Entry], folder: str, there: dict[str, Entry]) -> bool:
    """By the names and sizes of all, and the content of a few."""
    pairs = [(entry, there.get(posixpath.join(folder, entry.path))) for entry in files]
    return (
        bool(pairs)
        and all(twin and twin.size == entry.size for entry, twin in pairs)
        and all(_is_same(*pair) for pair in pairs[:: -(-len(pairs) // _COMPARED)])
    )


def _is_same(entry: Entry, other: Entry | None) -> bool:
    return other is not None and other.size == entry.size and other.read() == entry.read()
