"""List the files of a folder, an archive or a single file alike, within the limits."""

import os
import posixpath
import re
import tarfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import (
    NOT_UTF8,
    READ_ERRORS,
    BadArchive,
    Entry,
    Listing,
    Member,
    add_members,
    free_path,
    is_archive,
    is_clutter,
    printable,
    without_archive_ending,
)
from cdad.intake.containers.members import (
    SIGNATURE,
    Spool,
    open_zip,
    seven_members,
    spool_for,
    tar_members,
    zip_members,
)
from cdad.intake.containers.shards import unpack_shards
from cdad.intake.pixels.formats import format_of
from cdad.intake.tables import may_be_table
from cdad.settings import Limits

_DEEPEST = 3  # Archives in archives. A ZIP can be made to hold itself.
_COMPARED = 8
Identity = tuple[int, int]
_ABOUT_BOXES = (".xml", ".yaml", ".yml", ".names", ".labels")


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
            if head.startswith(SIGNATURE) or ending.endswith(".7z"):
                return seven_members(opener, name, archive.stamp, self._listing, self._spool)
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


@contextmanager
def open_listing(
    location: Path, limits: Limits, name: str | None = None, zip_encoding: str | None = None
) -> Iterator[Listing]:
    """The entries can be read until the context ends. `name` is what messages call the place."""
    listing = Listing(name or str(location), limits)
    spool = spool_for(location, limits)
    with ExitStack() as stack:
        archives = Archives(listing, spool, zip_encoding, stack)
        if location.is_dir():
            _Walk(location.resolve(), listing).folder("", (_identity(location.stat()),))
        elif not location.is_file():
            raise CdadError(f"{listing.name} does not exist. Check the path for a typing mistake.")
        else:
            listing.check_size(location.stat().st_size, "total_megabytes")
            file = file_entry(location, location.name)
            is_text = may_be_table(file.path) or file.path.lower().endswith(_ABOUT_BOXES)
            if is_text or (not is_archive(file.path) and file.seems_an_image()):
                listing.add(file)
            else:
                archives.open_whole(file)
        archives.open_inner()
        unpack_shards(listing, spool)
        yield listing


def file_entry(file: Path, path: str) -> Entry:
    info = file.stat()
    stamp = f"{info.st_mtime_ns} {info.st_ctime_ns}"
    return Entry.opened_by(lambda: file.open("rb"), path, info.st_size, stamp)


def _identity(info: os.stat_result) -> Identity:
    return info.st_dev, info.st_ino


class _Walk:
    """Follows links. A public server never gets here, because it takes only archives."""

    def __init__(self, root: Path, listing: Listing) -> None:
        self.root = root
        self.listing = listing
        self.linked_folders = 0

    def folder(self, prefix: str, above: tuple[Identity, ...]) -> None:
        self.listing.check(prefix)
        with os.scandir(self.root / prefix) as found:
            children = [child for child in found if not is_clutter(child.name)]
        for child in children:
            path = prefix + child.name
            try:
                if reason := self._take(child, path, above):
                    self.listing.skip(printable(path), reason)
            except OSError as error:
                self.listing.skip(path, f"cannot be read: {error.strerror}")

    def _take(self, child: os.DirEntry[str], path: str, above: tuple[Identity, ...]) -> str | None:
        """Returns the reason, if it is skipped."""
        if printable(path) != path:
            return NOT_UTF8
        if child.is_file():
            self.listing.add(file_entry(self.root / path, path))
            self.listing.check_size(self.listing.size, "total_megabytes")
        elif not child.is_dir():
            return "a link that leads nowhere" if child.is_symlink() else "not an ordinary file"
        else:
            place = self.root / path
            identity = _identity(place.stat())
            if child.is_symlink():
                if identity in above or self.root.is_relative_to(place.resolve()):
                    return "a link to a folder that it is in"
                self.linked_folders += 1  # Links to links can multiply without holding a file.
                self.listing.check_count(self.linked_folders)
            self.folder(path + "/", (*above, identity))
        return None
