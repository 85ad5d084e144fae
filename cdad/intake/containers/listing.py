"""List the files of a folder, an archive or a single file alike, within the limits."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.intake.containers.archives import Archives
from cdad.intake.containers.entries import (
    NOT_UTF8,
    Entry,
    Listing,
    is_archive,
    is_clutter,
    printable,
)
from cdad.intake.containers.entries import without_archive_ending as without_archive_ending
from cdad.intake.containers.shards import unpack_shards
from cdad.intake.containers.spool import spool_for
from cdad.intake.tables.reader import may_be_table
from cdad.settings.config import Limits

Identity = tuple[int, int]
_ABOUT_BOXES = (".xml", ".yaml", ".yml", ".names", ".labels")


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
