"""Read every file once: hash it, check that it decodes, and keep its thumbnail."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from cdad.config import Input
from cdad.errors import CdadError
from cdad.intake import classes
from cdad.intake.decode import THUMBNAIL_SIDE, decode, square, thumbnail
from cdad.intake.entries import READ_ERRORS, Entry, Listing
from cdad.intake.formats import Unreadable, check_format
from cdad.intake.labels import labelled, read_labels

T = TypeVar("T")
R = TypeVar("R")
# Above this, keeping the network's input on disk is smaller and faster than decoding again.
_SPILL_BYTES = 500_000
TINY_SIDE = 64


@dataclass(frozen=True)
class Picture:
    digest: str
    path: str
    pixels: Callable[[int], np.ndarray]  # side -> [3, side, side] bytes
    is_tiny: bool = False


@dataclass
class Side:
    """The usable images of the source or the target, ordered by content and never by name."""

    pictures: list[Picture]
    skipped: list[tuple[str, str]]
    labels: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """An ordered map that runs only a little ahead, so that it stops soon when abandoned."""
    workers = min(16, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(items), 16 * workers):
            yield from pool.map(work, items[start : start + 16 * workers])


class Scanner:
    def __init__(self, thumbnails: Path, scratch: Path, advance: Callable[[], None]) -> None:
        self.thumbnails = thumbnails
        self.scratch = scratch
        self.advance = advance
        thumbnails.mkdir(exist_ok=True)
        scratch.mkdir(exist_ok=True)

    def target(self, listing: Listing) -> Side:
        side = self._scan(listing)
        if not side.pictures:
            example = "; ".join(f"{path}: {reason}" for path, reason in side.skipped[:1])
            raise CdadError(f"{listing.name} has no readable images to sort ({example}).")
        return side

    def source(self, listing: Listing) -> Side:
        """A listing that has not been given its labels gets those that it plainly has."""
        if listing.labels is None:
            listing = labelled(listing, read_labels(listing, Input()))
        side, labels = self._scan(listing), listing.labels or {}
        side.labels = [labels[picture.path] for picture in side.pictures]
        classes.check_classes(side.labels, listing.name, listing.limits.classes)
        side.warnings += classes.class_warnings(side.labels) + classes.conflict_warnings(
            [p.digest for p in side.pictures], [p.path for p in side.pictures], side.labels
        )
        return side

    def _scan(self, listing: Listing) -> Side:
        def attempt(entry: Entry) -> Picture | tuple[str, str]:
            try:
                return self._read(entry, listing.limits.pixels)
            except Unreadable as reason:
                return entry.path, str(reason)
            except MemoryError as error:
                raise out_of_memory(entry) from error

        side = Side([], list(listing.skipped), warnings=list(listing.warnings))
        for result in in_threads(attempt, listing.entries):
            if isinstance(result, Picture):
                side.pictures.append(result)
            else:
                side.skipped.append(result)
            self.advance()
        side.pictures.sort(key=lambda picture: (picture.digest, picture.path))
        side.skipped.sort()
        return side

    def _read(self, entry: Entry, max_pixels: int) -> Picture:
        data = read_entry(entry)
        digest = digest_of(data)
        image = decode(data, max_pixels)
        (self.thumbnails / f"{digest}.jpg").write_bytes(thumbnail(image))
        spilled = None
        if len(data) > _SPILL_BYTES:
            with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
                np.save(file, square(image, THUMBNAIL_SIDE))
            spilled = file.name

        def pixels(side: int) -> np.ndarray:
            if spilled and side == THUMBNAIL_SIDE:
                return np.load(spilled)
            again = reread(entry, digest)
            if again is None:
                raise CdadError(f"{entry.path} changed or vanished during the run. Run it again.")
            return square(decode(again, max_pixels, side), side)

        return Picture(digest, entry.path, pixels, max(image.size) <= TINY_SIDE)


def read_entry(entry: Entry) -> bytes:
    """Of a file that is no image, only the first bytes are read."""
    try:
        if entry.size > _SPILL_BYTES:
            check_format(entry.head())
        return entry.read()
    except READ_ERRORS as error:
        raise Unreadable(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def out_of_memory(entry: Entry) -> CdadError:
    """Not a reason to skip it: nothing is wrong with the file, and the next try would differ."""
    return CdadError(
        f"The memory ran out while reading {entry.path}. Close other programs and try again, "
        "or lower limits.pixels to skip the largest images."
    )


def reread(entry: Entry, digest: str) -> bytes | None:
    """The file's bytes, or None if they are no longer the ones that were scanned."""
    try:
        data = read_entry(entry)
    except Unreadable:
        return None
    return data if digest_of(data) == digest else None


def distinct(pictures: Iterable[Picture]) -> tuple[list[Picture], np.ndarray]:
    """One picture for each content, and every picture's index among those."""
    first: dict[str, tuple[int, Picture]] = {}
    index = [first.setdefault(p.digest, (len(first), p))[0] for p in pictures]
    return [picture for _, picture in first.values()], np.array(index)
