"""List the files of a folder or ZIP alike, within the limits, without leaving it."""

import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath

from cdad.config import Limits
from cdad.errors import CdadError

MEGABYTE = 1_000_000
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}
# What reading one file can raise. zipfile reports a password as a RuntimeError.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    read: Callable[[], bytes]
    stamp: str = ""  # Names the file within its folder or ZIP, and changes when its content does.


@dataclass
class Listing:
    name: str
    limits: Limits
    entries: list[Entry] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    size: int = 0

    def add(self, entry: Entry) -> None:
        if entry.size > self.limits.file_megabytes * MEGABYTE:
            self.skip(entry.path, f"larger than {self.limits.file_megabytes:g} MB")
            return
        self.size += entry.size
        self.entries.append(entry)
        self.check(entry.path)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append((path, reason))
        self.check(path)

    def check(self, path: str) -> None:
        limits = self.limits
        if len(self.entries) + len(self.skipped) > limits.files:
            raise self.past("files", f"more than {limits.files:,} files")
        if path.count("/") > limits.nesting:
            raise self.past("nesting", f"folders more than {limits.nesting} deep")

    def check_size(self, size: int, limit: str) -> None:
        megabytes = getattr(self.limits, limit)
        if size > megabytes * MEGABYTE:
            raise self.past(limit, f"more than {megabytes:,g} MB")

    def past(self, limit: str, what: str) -> CdadError:
        return CdadError(
            f"{self.name} holds {what}, which is the limit (limits.{limit}). Give less at a time."
        )


@contextmanager
def open_listing(location: Path, limits: Limits, name: str | None = None) -> Iterator[Listing]:
    """The entries can be read until the context ends. `name` is what messages call the place."""
    listing = Listing(name or str(location), limits)
    if location.is_dir():
        _list_folder(location.resolve(), "", listing)
        yield listing
    elif location.is_file():
        with _open_zip(location, listing) as archive:
            _list_zip(archive, location.stem, listing)
            yield listing
    else:
        raise CdadError(f"{listing.name} does not exist. Check the path for a typing mistake.")


def is_clutter(path: str) -> bool:
    return any(
        (part.startswith(".") and part not in (".", "..")) or part.casefold() in _CLUTTER
        for part in path.split("/")
    )


def _list_folder(root: Path, prefix: str, listing: Listing) -> None:
    listing.check(prefix)
    with os.scandir(root / prefix) as children:
        for child in children:
            if is_clutter(child.name):
                continue
            path = prefix + child.name
            printable = path.encode(errors="replace").decode()
            try:
                if printable != path:
                    listing.skip(printable, "its name is not valid UTF-8")
                elif child.is_symlink() and not _links_to_own_file(root, path):
                    listing.skip(path, "a link to a folder, or to something outside this folder")
                elif child.is_dir():
                    _list_folder(root, path + "/", listing)
                elif child.is_file():
                    info = child.stat()
                    stamp = f"{path} {info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"
                    listing.add(Entry(path, info.st_size, (root / path).read_bytes, stamp))
                    listing.check_size(listing.size, "total_megabytes")
                else:
                    listing.skip(path, "not an ordinary file")
            except OSError as error:
                listing.skip(path, f"cannot be read: {error.strerror}")


def _links_to_own_file(root: Path, path: str) -> bool:
    real = Path(os.path.realpath(root / path))
    return real.is_relative_to(root) and real.is_file()


def _open_zip(location: Path, listing: Listing) -> zipfile.ZipFile:
    listing.check_size(location.stat().st_size, "total_megabytes")
    try:
        # ZipFile parses its whole index on opening, so the index's size is checked first.
        with location.open("rb") as file:
            end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        index_bytes = end[zipfile._ECD_SIZE] if end else 0  # type: ignore[attr-defined]
        if index_bytes > MEGABYTE + 400 * listing.limits.files:
            raise listing.past("files", f"more than {listing.limits.files:,} files")
        return zipfile.ZipFile(location, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise CdadError(
            f"The file names in {listing.name} are not in UTF-8, so they cannot be read reliably. "
            "Unzip it and give the folder instead, or zip it again with UTF-8 names."
        ) from error
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise CdadError(
            f"{listing.name} is not a ZIP file, or was cut short. "
            "Give the folder that holds the images, or zip it again."
        ) from error


def _list_zip(archive: zipfile.ZipFile, stem: str, listing: Listing) -> None:
    members = [(info.filename.replace("\\", "/"), info) for info in archive.infolist()]
    members = [
        ("/".join(part for part in name.split("/") if part != "."), info)
        for name, info in members
        if not name.endswith("/") and not is_clutter(name)
    ]
    listing.check_size(sum(info.file_size for _, info in members), "unpacked_megabytes")
    # Compressing a folder puts it inside a ZIP of the same name; the paths stay the folder's.
    wrapper = f"{stem}/" if all(name.startswith(f"{stem}/") for name, _ in members) else ""
    seen = set()
    for name, info in members:
        path = name.removeprefix(wrapper)
        if info.flag_bits & 1:
            raise CdadError(f"{listing.name} has a password. Unzip it and give the folder.")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise CdadError(
                f"{listing.name} is compressed unusually. Unzip it and give the folder."
            )
        if {"", ".."} & set(path.split("/")) or PureWindowsPath(path).is_absolute():
            listing.skip(path, "its path leads outside the archive")
        elif stat.S_ISLNK(info.external_attr >> 16):
            listing.skip(path, "a link inside an archive")
        elif path in seen:
            listing.skip(path, "a second entry with the same path")
        else:
            seen.add(path)
            read = partial(_read_member, archive, info)
            listing.add(Entry(path, info.file_size, read, f"{path} {info.CRC}"))


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    # Asking for the declared size bounds the memory even if the header understates it.
    with archive.open(info) as member:
        return member.read(info.file_size)
