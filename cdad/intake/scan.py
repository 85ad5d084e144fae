"""Read every file once: hash it, check that it decodes, and keep its thumbnail."""

import hashlib
import logging
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from cdad.common import npy
from cdad.common.errors import CdadError
from cdad.intake.containers.entries import BY_BOX, READ_ERRORS, Entry, Listing
from cdad.intake.cuts import Cut, Cutter, part_of
from cdad.intake.layouts import classes
from cdad.intake.layouts.labels import labelled, read_labels
from cdad.intake.pixels.capture import NO_CAPTURE, Capture
from cdad.intake.pixels.decode import (
    THUMBNAIL_SIDE,
    Shown,
    decode,
    show,
    square,
    squashed,
    thumbnail,
)
from cdad.intake.pixels.formats import Unreadable, check_format, video_format_of
from cdad.intake.pixels.levels import (
    Extent,
    Scale,
    black_and_white,
    continued_scales,
    shared_scales,
)
from cdad.intake.pixels.overlays import without_overlays
from cdad.intake.thumbnails import Thumbnails
from cdad.settings import Input

T = TypeVar("T")
R = TypeVar("R")
# Above this, keeping the network's input on disk is smaller and faster than decoding again.
_SPILL_BYTES = 500_000
_LARGE_BYTES = 50_000_000
_large_files = threading.Semaphore(2)  # Each is in memory while it is read.
_SCENE_SIDE = 448
_MOST_TOLD = 5


@dataclass(frozen=True)
class Picture:
    digest: str  # Of what is shown, so it can key tokens. See `shown_digest`.
    path: str
    pixels: Callable[[int], np.ndarray]  # side -> [3, side, side] bytes
    extent: Extent | None = None  # Of a deep image.
    capture: Capture = NO_CAPTURE
    cut: Cut | None = None  # If it is less than a file.

    @property
    def file_digest(self) -> str:
        """What a run knows the file, or its cut, and the thumbnail by."""
        return self.digest.partition("_")[0]

    @property
    def is_a_box(self) -> bool:
        return bool(self.cut and self.cut.box)

    @property
    def file(self) -> str:
        return self.cut.file if self.cut else self.path


Reading = tuple[list[Picture], list[tuple[str, str]]]  # Of one file, with what is skipped of it.


@dataclass
class Side:
    """The usable images of the source or the target, ordered by content and never by name."""

    pictures: list[Picture]
    skipped: list[tuple[str, str]]
    thumbnails: Thumbnails
    labels: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    scales: list[Scale] = field(default_factory=list)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # By heading, then by file.
    listing: Listing | None = None  # That it was read from.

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
    def __init__(
        self, scratch: Path, advance: Callable[..., object], scales: Sequence[Scale] = ()
    ) -> None:
        """`scales` are for deep images, which otherwise each have their own."""
        self.scratch = scratch
        self.scales = list(scales)
        self.advance = advance
        scratch.mkdir(exist_ok=True)

    def empty_side(self) -> Side:
        return Side([], [], Thumbnails(self.scratch / secrets.token_hex(4)), scales=self.scales)

    def target(self, listing: Listing) -> Side:
        side = replace(self.scan(listing), columns=listing.columns)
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
        side, labels = self.scan(listing), listing.labels or {}
        side.labels = [
            p.cut.name if p.cut and labels[p.file] == BY_BOX else labels[p.file]
            for p in side.pictures
        ]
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
            stale = {
                picture.file
                for picture in side.pictures
                if picture.extent
                and black_and_white(picture.extent, scales) != black_and_white(picture.extent, ())
            }
            fresh: dict[str, Picture] = {}
            entries = side.listing.entries if side.listing else []
            for pictures, _ in self.readings(side, [e for e in entries if e.path in stale]):
                fresh |= {picture.path: picture for picture in pictures}
                self.advance(0)  # So that it can be cancelled.
            for old in (picture for picture in side.pictures if picture.file in stale):
                if old.path not in fresh or fresh[old.path].file_digest != old.file_digest:
                    raise _changed(old.file)
            side.pictures = [fresh.get(picture.path, picture) for picture in side.pictures]

    def scan(self, listing: Listing) -> Side:
        side = replace(self.empty_side(), skipped=[*listing.skipped], warnings=[*listing.warnings])
        side.listing, partly = listing, []
        for pictures, skipped in self.readings(side, listing.entries):
            side.pictures += pictures
            side.skipped += skipped
            partly += skipped if pictures else []
            if len(side.pictures) > listing.limits.files:
                raise listing.past("files", f"more than {listing.limits.files:,} boxes and frames")
            self.advance()
        for path, reason in sorted(partly)[:_MOST_TOLD]:
            logging.getLogger("cdad").warning(f"{path}: {reason}.")
        side.pictures.sort(key=lambda picture: (picture.digest, picture.path))
        side.skipped.sort()
        return side

    def readings(self, side: Side, entries: Sequence[Entry]) -> Iterator[Reading]:
        """One for each entry, in any order."""
        return in_threads(partial(self._read, side), entries)

    def _read(self, side: Side, entry: Entry) -> Reading:
        skipped: dict[str, str] = {}
        try:
            with in_turn_if_large(entry):
                return list(self._pictures(side, entry, skipped)), list(skipped.items())
        except Unreadable as reason:
            return [], [(entry.path, str(reason))]
        except MemoryError as error:
            raise out_of_memory(entry) from error

    def _pictures(self, side: Side, entry: Entry, skipped: dict[str, str]) -> Iterator[Picture]:
        def skip(path: str, reason: str) -> None:
            skipped[path] = ". Also, ".join(dict.fromkeys([skipped.get(path, reason), reason]))

        listing, data = side.listing, read_entry(entry)
        assert listing
        cutter = Cutter(entry.path, data, digest_of(data), listing.limits, side.scales, skip)
        if entry.path in listing.boxes:
            cuts = cutter.by_boxes(listing.boxes[entry.path])
        elif video_format_of(data) and listing.frames != "none":
            cuts = cutter.by_frames(listing.frames)
        else:
            shown = show(data, listing.limits.pixels, scales=side.scales)
            if shown.frames == 1 or listing.frames in (None, "none"):
                yield self._whole(side, entry, cutter.digest, shown, listing.limits.pixels)
                return
            cuts = cutter.by_frames(listing.frames, shown.frames)
        scenes: dict[int | None, tuple[int, int]] = {}
        for path, cut, whole in cuts:
            if cut.box and cut.frame not in scenes:
                scenes[cut.frame] = side.thumbnails.append(thumbnail(whole.image, _SCENE_SIDE))
            cut, shown = replace(cut, scene=scenes.get(cut.frame)), part_of(whole, cut)
            side.thumbnails.put(cut_digest(cut), thumbnail(shown.image))
            yield picture_of_cut(path, cut, shown, self.scratch)

    def _whole(self, to: Side, entry: Entry, digest: str, shown: Shown, max_pixels: int) -> Picture:
        to.thumbnails.put(digest, thumbnail(shown.image))
        spilled = _spilled(shown.image, self.scratch) if entry.size > _SPILL_BYTES else None
        pixels = rereading(entry, digest, max_pixels, to.scales, spilled)
        return Picture(shown_digest(digest, shown), entry.path, pixels, shown.extent, shown.capture)


def rereading(
    entry: Entry,
    digest: str,
    max_pixels: int,
    scales: Sequence[Scale],
    spilled: Callable[[int], np.ndarray] | None = None,
) -> Callable[[int], np.ndarray]:
    """A picture's `pixels`."""

    def pixels(side: int) -> np.ndarray:
        if spilled and side == THUMBNAIL_SIDE:
            return spilled(side)
        if (data := reread(entry, digest)) is None:
            raise _changed(entry.path)
        return square(decode(data, max_pixels, side, scales), side)

    return pixels


def in_turn_if_large(entry: Entry) -> AbstractContextManager[object]:
    return _large_files if entry.size > _LARGE_BYTES else nullcontext()


def cut_digest(cut: Cut) -> str:
    return digest_of(repr((cut.file_digest, cut.frame, cut.box)).encode())


def picture_of_cut(path: str, cut: Cut, shown: Shown, scratch: Path) -> Picture:
    digest, pixels = shown_digest(cut_digest(cut), shown), _spilled(shown.image, scratch)
    return Picture(digest, path, pixels, shown.extent, shown.capture, cut)


def _spilled(image: Image.Image, scratch: Path) -> Callable[[int], np.ndarray]:
    """Kept on disk, as the network's input if that is smaller."""
    image = without_overlays(image)
    if image.width * image.height > THUMBNAIL_SIDE**2:
        image = Image.fromarray(squashed(image, THUMBNAIL_SIDE).transpose(1, 2, 0))
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        np.save(file, np.asarray(image))
    name = file.name
    return lambda side: squashed(Image.fromarray(npy.load(name)), side)


def _changed(path: str) -> CdadError:
    return CdadError(f"{path} changed or vanished during the run. Run it again.")


def read_entry(entry: Entry) -> bytes:
    """Of a file that is no image or video, only the first bytes are read."""
    try:
        if entry.size > _SPILL_BYTES and not video_format_of(head := entry.head()):
            check_format(head)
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
