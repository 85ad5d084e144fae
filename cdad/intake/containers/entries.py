"""The files of one input, wherever they are kept, and the limits that they are held to."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO

from cdad.common.errors import CdadError
from cdad.intake.pixels.box import Box
from cdad.intake.pixels.formats import HEAD_BYTES, IMAGE_ENDINGS, format_of, video_format_of
from cdad.intake.tables import Table
from cdad.settings import Frames, Limits

MEGABYTE = 1_000_000
_CLUTTER = {
    *("__macosx", "thumbs.db", "desktop.ini", "icon\r", "lost+found", "system volume information"),
    *("$recycle.bin", "recycler", "network trash folder", "temporary items"),
    *("#recycle", "#snapshot", "@eadir", "@recycle", "@recently-snapshot", "@__thumb"),
    *("@sharebin", "@tmp", "~snapshot"),
}
# What reading one file can raise. zipfile reports a password as a RuntimeError.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
NOT_UTF8 = "its name is not valid UTF-8"
ARCHIVED_LINK = "a link inside an archive"
NO_BOX = "it has no box"  # Projects know their empty pictures by this start of the reason.
BY_BOX = "(by its boxes)"  # The label of a file in which each box has its own.
_ARCHIVE_ENDING = re.compile(r"\.(zip|7z|rar|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
Opener = Callable[[], IO[bytes]]


class BadArchive(CdadError):
    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} {cause}.")
        self.cause = cause


@dataclass(frozen=True)
class Entry:
    path: str
    size: int
    read: Callable[[], bytes]
    stamp: str = ""  # Names the file within its folder or ZIP, and changes when its content does.
    opener: Opener | None = None  # For a file that can be read in part.

    @classmethod
    def opened_by(cls, opener: Opener, path: str, size: int, stamp: str) -> "Entry":
        # Asking for the declared size bounds the memory even if an archive understates it.
        return cls(path, size, partial(_read, opener, size), f"{path} {size} {stamp}", opener)

    def open(self) -> IO[bytes]:
        return self.opener() if self.opener else io.BytesIO(self.read())

    def head(self) -> bytes:
        return _read(self.open, HEAD_BYTES)

    def seems_an_image(self) -> bool:
        """Or a video. Without opening it, where its name says so."""
        if self.path.lower().endswith(IMAGE_ENDINGS):
            return True
        with suppress(*READ_ERRORS):
            return bool(format_of(head := self.head()) or video_format_of(head))
        return False


def _read(opener: Opener, size: int) -> bytes:
    with opener() as file:
        return file.read(size)


@dataclass
class Listing:
    name: str
    limits: Limits
    entries: list[Entry] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    size: int = 0
    shards: list[Table] = field(default_factory=list)  # What came with Parquet's images, or boxes.
    labels: dict[str, str] | None = None  # By path, once it has been read as a source.
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # A pile's metadata.
    notes: list[str] = field(default_factory=list)  # How it was understood.
    warnings: list[str] = field(default_factory=list)
    boxes: dict[str, list[Box]] = field(default_factory=dict)  # By path. Other files are whole.
    frames: Frames | None = None
    empty: list[Entry] = field(default_factory=list)  # Skipped, as nothing was detected in them.
    box_tables: list[str] = field(default_factory=list)  # The tables that gave the boxes.

    def labels_of(self, path: str) -> list[str]:
        """One for each of the file's boxes, or one, or none."""
        label, boxes = (self.labels or {}).get(path), self.boxes.get(path)
        if label is None:
            return []
        return [box.name if label == BY_BOX else label for box in boxes] if boxes else [label]

    def add(self, entry: Entry) -> None:
        if self.takes(entry.path, entry.size):
            self.size += entry.size
            self.entries.append(entry)
            self.check(entry.path)
        else:
            limit = (
                f"{self.limits.file_megabytes:,g} MB, which is the limit (limits.file_megabytes)"
            )
            self.skip(entry.path, f"larger than {limit}")

    def takes(self, path: str, size: int) -> bool:
        """A Parquet file or an archive is not one image: each in it is held to the limit."""
        return size <= self.limits.file_megabytes * MEGABYTE or is_parquet(path) or is_archive(path)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append((path, reason))
        self.check(path)

    def check(self, path: str) -> None:
        self.check_count(len(self.entries) + len(self.skipped))
        if path.count("/") > self.limits.nesting:
            raise self.past("nesting", f"folders more than {self.limits.nesting} deep")

    def check_room(self, files: int, size: int) -> None:
        """Before that much more is unpacked."""
        self.check_size(self.size + size, "unpacked_megabytes")
        self.check_count(len(self.entries) + files)

    def check_count(self, files: int) -> None:
        if files > self.limits.files:
            raise self.past("files", f"more than {self.limits.files:,} files")

    def check_size(self, size: int, limit: str) -> None:
        megabytes = getattr(self.limits, limit)
        if size > megabytes * MEGABYTE:
            raise self.past(limit, f"more than {megabytes:,g} MB")

    def past(self, limit: str, what: str) -> CdadError:
        return CdadError(
            f"{self.name} holds {what}, which is the limit (limits.{limit}). Give less at a time."
        )

    def first_skipped(self) -> str:
        """To follow a sentence which says that nothing here can be used."""
        return "".join(f" ({path}: {reason})" for path, reason in sorted(self.skipped)[:1])


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def is_archive(path: str) -> bool:
    return bool(_ARCHIVE_ENDING.search(path))


def without_archive_ending(name: str) -> str:
    return _ARCHIVE_ENDING.sub("", name)


def free_path(path: str, taken: Container[str]) -> str:
    name, copies = PurePosixPath(path), itertools.count(2)
    while path in taken:
        path = str(name.with_name(f"{name.stem} ({next(copies)}){name.suffix}"))
    return path


def is_clutter(path: str) -> bool:
    return any(
        (part.startswith((".", "~$")) and part not in (".", "..")) or part.casefold() in _CLUTTER
        for part in path.split("/")
    )


@dataclass(frozen=True)
class Member:
    """One file of an archive, or the reason why it is of no use."""

    name: str
    size: int
    stamp: str
    content: Opener | str


def add_members(members: list[Member], stem: str, listing: Listing) -> None:
    named = [
        (
            "/".join(part for part in member.name.replace("\\", "/").split("/") if part != "."),
            member,
        )
        for member in members
    ]
    named = [(name, m) for name, m in named if not (name.endswith("/") or is_clutter(name))]
    listing.check_room(0, sum(member.size for _, member in named))
    # Compressing a folder puts it inside an archive of the same name; the paths stay the folder's.
    wrapper = f"{stem}/" if all(name.startswith(f"{stem}/") for name, _ in named) else ""
    seen = set()
    for name, member in named:
        path = name.removeprefix(wrapper)
        if printable(path) != path:
            listing.skip(printable(path), NOT_UTF8)
        elif {"", ".."} & set(path.split("/")) or PureWindowsPath(path).is_absolute():
            listing.skip(path, "its path leads outside the archive")
        elif isinstance(member.content, str):
            listing.skip(path, member.content)
        elif path in seen:
            listing.skip(path, "a second entry with the same path")
        else:
            seen.add(path)
            listing.add(Entry.opened_by(member.content, path, member.size, member.stamp))


def printable(path: str) -> str:
    return path.encode(errors="replace").decode()
