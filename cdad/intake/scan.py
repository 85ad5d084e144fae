"""Read every file once: hash it, check that it decodes, and keep its thumbnail."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.containers.entries import READ_ERRORS, Entry, Listing
from cdad.intake.layouts import classes
from cdad.intake.layouts.labels import labelled, read_labels
from cdad.intake.pixels.capture import NO_CAPTURE, Capture
from cdad.intake.pixels.decode import THUMBNAIL_SIDE, Shown, decode, show, square, thumbnail
from cdad.intake.pixels.formats import Unreadable, check_format
from cdad.intake.pixels.levels import Extent
from cdad.intake.pixels.scales import Scale, black_and_white, continued_scales, shared_scales
from cdad.intake.thumbnails import Thumbnails
from cdad.settings.config import Input

T = TypeVar("T")
R = TypeVar("R")
# Above this, keeping the network's input on disk is smaller and faster than decoding again.
_SPILL_BYTES = 500_000


@dataclass(frozen=True)
class Picture:
    digest: str  # Of what is shown, so it can key tokens. See `shown_digest`.
    path: str
    pixels: Callable[[int], np.ndarray]  # side -> [3, side, side] bytes
    extent: Extent | None = None  # Of a deep image.
    capture: Capture = NO_CAPTURE

    @property
    def file_digest(self) -> str:
        """What a run knows the file and its thumbnail by."""
        return self.digest.partition("_")[0]


@dataclass
class Side:
    """The usable images of the source or the target, ordered by content and never by name."""

    pictures: list[Picture]
    skipped: list[tuple[str, str]]
    thumbnails: Thumbnails
    labels: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    scales: list[Scale] = field(default_factory=list)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # By heading, then by path.

    def traits(self, pictures: Iterable[Picture] | None = None) -> np.ndarray:
        wanted = self.pictures if pictures is None else pictures
        return self.thumbnails.traits_of(picture.file_digest for picture in wanted)

    def extents(self) -> list[Extent]:
        """Copies count once."""
        return list({p.file_digest: p.extent for p in self.pictures if p.extent}.values())


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def shown_digest(file_digest: str, shown: Shown) -> str:
    """The file's own for a plain image. Any other may be shown differently in another run."""
    return (
        file_digest if shown.is_plain else f"{file_digest}_{digest_of(shown.image.tobytes())[:12]}"
    )


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """An ordered map that runs only a little ahead, so that it stops soon when abandoned."""
    workers = min(16, os.cpu_count() or 1)
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(items), 16 * workers):
            yield from pool.map(work, items[start : start + 16 * workers])


class Scanner:
    def __init__(self, scratch: Path, advance: Callable[..., object]) -> None:
        self.scratch = scratch
        self.advance = advance
        self._deep: dict[str, tuple[Entry, int]] = {}  # With the limit on pixels, by digest.
        scratch.mkdir(exist_ok=True)

    def empty_side(self) -> Side:
        return Side([], [], Thumbnails(self.scratch / secrets.token_hex(4)))

    def target(self, listing: Listing) -> Side:
        side = replace(self._scan(listing), columns=listing.columns)
        if not side.pictures:
            example = "; ".join(f"{path}: {reason}" for path, reason in side.skipped[:1])
            raise CdadError(f"{listing.name} has no readable images to sort ({example}).")
        return side

    def source(self, listing: Listing) -> Side:
        """A listing that has not been given its labels gets those that it plainly has."""
        if listing.labels is None:
            listing = labelled(listing, read_labels(listing, Input()))
        side = self.labelled(listing)
        classes.check_classes(side.labels, listing.name, listing.limits.classes)
        side.warnings += classes.class_warnings(side.labels) + classes.conflict_warnings(
            [p.digest for p in side.pictures], [p.path for p in side.pictures], side.labels
        )
        return side

    def labelled(self, listing: Listing) -> Side:
        side, labels = self._scan(listing), listing.labels or {}
        side.labels = [labels[picture.path] for picture in side.pictures]
        return side

    def scale_alike(self, *sides: Side, earlier: Sequence[Scale] | None = None) -> None:
        """Until now each deep image has its own scale. `earlier` has those of earlier batches."""
        extents = [side.extents() for side in sides]
        if earlier is None:
            found = shared_scales(*extents)
        else:
            found = [continued_scales(each, earlier) for each in extents]
        for side, scales in zip(sides, found, strict=True):
            side.scales = scales
            rescaled = []
            for picture in in_threads(partial(self._rescaled, side), side.pictures):
                rescaled.append(picture)
                if picture.extent:
                    self.advance(0)  # So that it can be cancelled.
            side.pictures = rescaled

    def _rescaled(self, side: Side, picture: Picture) -> Picture:
        extent, scales = picture.extent, side.scales
        if extent is None or black_and_white(extent, scales) == black_and_white(extent, ()):
            return picture
        entry, max_pixels = self._deep[picture.file_digest]
        try:
            data = _unchanged(entry, picture.file_digest)
            return replace(self._picture(side, entry, data, max_pixels), path=picture.path)
        except MemoryError as error:
            raise out_of_memory(entry) from error

    def _scan(self, listing: Listing) -> Side:
        def attempt(entry: Entry) -> Picture | tuple[str, str]:
            try:
                return self._picture(side, entry, read_entry(entry), listing.limits.pixels)
            except Unreadable as reason:
                return entry.path, str(reason)
            except MemoryError as error:
                raise out_of_memory(entry) from error

        side = replace(self.empty_side(), skipped=[*listing.skipped], warnings=[*listing.warnings])
        for result in in_threads(attempt, listing.entries):
            if isinstance(result, Picture):
                side.pictures.append(result)
            else:
                side.skipped.append(result)
            self.advance()
        side.pictures.sort(key=lambda picture: (picture.digest, picture.path))
        side.skipped.sort()
        return side

    def _picture(self, to: Side, entry: Entry, data: bytes, max_pixels: int) -> Picture:
        scales = to.scales
        digest, shown = digest_of(data), show(data, max_pixels, scales=scales)
        if shown.extent:
            self._deep[digest] = entry, max_pixels
        to.thumbnails.put(digest, thumbnail(shown.image))
        spilled = None
        if len(data) > _SPILL_BYTES:
            with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
                np.save(file, square(shown.image, THUMBNAIL_SIDE))
            spilled = file.name

        def pixels(side: int) -> np.ndarray:
            if spilled and side == THUMBNAIL_SIDE:
                return np.load(spilled)
            return square(decode(_unchanged(entry, digest), max_pixels, side, scales), side)

        return Picture(shown_digest(digest, shown), entry.path, pixels, shown.extent, shown.capture)


def _unchanged(entry: Entry, digest: str) -> bytes:
    if (data := reread(entry, digest)) is None:
        raise CdadError(f"{entry.path} changed or vanished during the run. Run it again.")
    return data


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
