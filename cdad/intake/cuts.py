"""The items that are less than a file: which files give frames or boxes, and cutting those out."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from cdad.common.errors import CdadError
from cdad.intake.boxes.search import WITHOUT, FoundBoxes, Search, may_hold_boxes
from cdad.intake.boxes.tables import TABLE
from cdad.intake.containers.entries import MEGABYTE, NO_BOX, READ_ERRORS, Entry, Listing
from cdad.intake.containers.listing import file_entry, open_listing
from cdad.intake.layouts.classes import some
from cdad.intake.pixels.box import Box, Rectangle, cropped
from cdad.intake.pixels.decode import Shown, show
from cdad.intake.pixels.formats import ENDINGS, VIDEO_ENDINGS, Unreadable, video_format_of
from cdad.intake.pixels.frames import SKETCH_SIDE, Sketch, changes
from cdad.intake.pixels.levels import Scale
from cdad.settings import Frames, Input, Limits

Skip = Callable[[str, str], None]  # Takes a path and the reason.
Scene = tuple[int | None, float | None, Shown]  # A frame's number and time, if it is one.
NO_FIT = "no-fit"
_PHOTOS = (*ENDINGS["HEIF"], *ENDINGS["JPEG"])
_MOST_LIVE_PHOTO_BYTES = 50 * MEGABYTE


@dataclass(frozen=True)
class Cut:
    file: str
    file_digest: str
    size: tuple[int, int]  # Of the upright picture that it is from.
    frame: int | None = None
    seconds: float | None = None
    box: Rectangle | None = None
    name: str = ""  # As its box was called,
    score: float | None = None  # and how sure its detector was.
    scene: tuple[int, int] | None = None  # The place of a thumbnail of the whole picture.


def item_path(file: str, frame: int | None = None, box: int | None = None) -> str:
    parts = [f"{name}={n}" for name, n in (("frame", frame), ("box", box)) if n is not None]
    return f"{file}#{'&'.join(parts)}" if parts else file


@dataclass(frozen=True)
class Cutter:
    """Of one file. What cannot be used of it goes to `skip`."""

    path: str
    data: bytes
    digest: str
    limits: Limits
    scales: Sequence[Scale]
    skip: Skip = lambda *_: None

    def by_boxes(self, boxes: Sequence[Box]) -> Iterator[tuple[str, Cut, Shown]]:
        """Each with its path, and the whole picture that it lies in."""
        waiting = defaultdict(list)
        for box in boxes:
            waiting[box.frame].append(box)
        for frame, seconds, shown in self._scenes(list(waiting)):
            whole = Cut(self.path, self.digest, shown.image.size, frame, seconds)
            for box in waiting.pop(frame):
                path = item_path(self.path, frame, box.number)
                try:
                    place = box.within(shown.image.size, shown.orientation, shown.unstretched)
                except Unreadable as reason:
                    self.skip(path, str(reason))
                else:
                    yield path, replace(whole, box=place, name=box.name, score=box.score), shown
        for box in (box for own in waiting.values() for box in own):
            self.skip(item_path(self.path, box.frame, box.number), "a box in no frame of its file")

    def by_frames(self, which: Frames | None, pages: int = 0) -> Iterator[tuple[str, Cut, Shown]]:
        """Of a file of so many `pages`, or else of a video."""
        if pages:
            numbers = self._within_limit(range(pages), "pages")
            numbers = numbers if which == "all" else list(changes(self._sketches(numbers)))
        else:
            from cdad.intake.pixels.video import Video

            sketches = Video(self.data, self.limits).sketches(lambda why: self.skip(self.path, why))
            found = [number for number, *_ in sketches] if which == "all" else [*changes(sketches)]
            numbers = self._within_limit(found, "frames" if which == "all" else "different frames")
        for frame, seconds, shown in self._scenes(numbers):
            cut = Cut(self.path, self.digest, shown.image.size, frame, seconds)
            yield item_path(self.path, frame), cut, shown

    def again(self, cuts: Collection[Cut]) -> Iterator[tuple[Cut, Shown]]:
        """Those that the file still gives, each with its own picture."""
        by_frame = defaultdict(list)
        for cut in cuts:
            by_frame[cut.frame].append(cut)
        for frame, _, shown in self._scenes(list(by_frame)):
            yield from ((cut, part_of(shown, cut)) for cut in by_frame[frame])

    def _scenes(self, frames: Sequence[int | None]) -> Iterator[Scene]:
        if video_format_of(self.data):
            from cdad.intake.pixels.video import Video  # PyAV takes a moment to import.

            numbers = [frame for frame in frames if frame is not None]
            yield from Video(self.data, self.limits).pictures(numbers, self.scales)
            return
        for frame in frames:
            try:
                yield frame, None, show(self.data, self.limits.pixels, None, self.scales, frame)
            except Unreadable as reason:
                if frame is None:
                    raise
                self.skip(item_path(self.path, frame), str(reason))

    def _sketches(self, pages: list[int]) -> Iterator[Sketch]:
        """Each on its own scale, so that the choice is the same beside any other images."""
        for page, _, shown in replace(self, scales=())._scenes(pages):
            small = shown.image.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX)
            yield page or 0, None, np.asarray(small)

    def _within_limit(self, numbers: Sequence[int], what: str) -> list[int]:
        if len(numbers) <= (most := self.limits.frames):
            return list(numbers)
        self.skip(
            self.path,
            f"it has {len(numbers):,} {what}, and the limit is {most:,} (limits.frames). "
            "So many are used, evenly spread",
        )
        return [numbers[n] for n in np.linspace(0, len(numbers) - 1, most).round().astype(int)]


def part_of(shown: Shown, cut: Cut) -> Shown:
    """The cut's own picture, from the whole one that it lies in."""
    if (
        shown.image.size != cut.size
    ):  # A project may have measured it in pixels that are not square.
        shown = shown.stretched(cut.size)
    return replace(shown, image=cropped(shown.image, cut.box)) if cut.box else shown


def with_frames(listing: Listing, options: Input) -> Listing:
    """Without the videos that are not to give frames."""
    live = set() if options.frames else _live_photos(listing)
    kept, skipped = [], list(listing.skipped)
    for entry in listing.entries:
        if entry.path.lower().endswith(VIDEO_ENDINGS) and options.frames == "none":
            skipped.append((entry.path, "a video, and input.frames is none"))
        elif entry.path in live:
            skipped.append((entry.path, "the moving part of a Live Photo, whose still is used"))
        else:
            kept.append(entry)
    return replace(listing, entries=kept, skipped=skipped, frames=options.frames)


def with_boxes(listing: Listing, options: Input, side: str) -> Listing:
    """Without the files of boxes, and the images that these say are empty."""
    if not options.has_boxes(side):
        return listing
    found, is_given = _search(listing, options, side), side == "target" and options.box_file
    problems = [f"{path} cannot be used: {why}." for path, why in found.broken.items()]
    if found.strays:
        problems.append(
            f"The boxes of {len(found.strays):,} image(s) are not used, such as those of "
            f"{found.strays[0]}: no image here has that name, or several have."
        )
    if not any(marked.boxes or marked.faults for marked in found.marks.values()):
        if is_given or (found.broken and side == "source"):
            none = f"{options.box_file} has no boxes in a form that cdad reads."
            raise CdadError(f"{problems[0] if problems else none} {WITHOUT}")
        if not found.marks:
            return replace(listing, warnings=listing.warnings + problems[:3])
    boxes, skipped, bad = {}, list(found.broken.items()), []
    for path, marked in found.marks.items():
        faults = dict(marked.faults)
        if side == "source":
            faults |= {
                box.number: f"flagged {NO_FIT}" for box in marked.boxes if box.name == NO_FIT
            }
        bad += [(item_path(path, box=number), why) for number, why in faults.items()]
        if usable := [box for box in marked.boxes if box.number not in faults]:
            boxes[path] = usable
        elif not faults:
            skipped.append((path, marked.if_empty))
    problems += [
        f"{len(bad):,} box(es) are not used, such as {path}: {why}."
        for path, why in sorted(bad)[:1]
    ]
    empty = {path for path, why in skipped if why.startswith(NO_BOX)}
    gone = {*found.files, *found.broken, *found.marks} - boxes.keys()
    entries = [entry for entry in listing.entries if entry.path not in gone]
    whole = sum(entry.path not in boxes and entry.seems_an_image() for entry in entries)
    count = sum(map(len, boxes.values()))
    if count + whole > listing.limits.files:
        raise listing.past("files", f"more than {listing.limits.files:,} boxes and frames")
    note = (
        f"{count:,} boxes in {len(boxes):,} files are read, as "
        f"{some(sorted(set(found.files.values())))}. Each is an image of its own."
    )
    if whole and side == "target":
        note += f" {whole:,} other file(s) are read as usual."
    return replace(
        listing,
        entries=entries,
        boxes=boxes,
        box_tables=[path for path, form in found.files.items() if form == TABLE],
        shards=listing.shards + (found.metadata if side == "target" else []),
        empty=[entry for entry in listing.entries if entry.path in empty],
        skipped=listing.skipped + skipped + bad,
        notes=[*listing.notes, note],
        warnings=listing.warnings + problems[-3:],
    )


@dataclass(frozen=True)
class _Unchanged:
    """A key for a search, which a preview would otherwise repeat with each of its calls."""

    stamps: int
    files: list[Entry] = field(compare=False)
    listing: Listing = field(compare=False)


def _live_photos(listing: Listing) -> set[str]:
    """The paths of their moving parts. Cameras give a photo's name to other videos too."""
    names = [posixpath.splitext(entry.path.lower()) for entry in listing.entries]
    photos = {stem for stem, ending in names if ending in _PHOTOS}
    films = [
        entry
        for entry, (stem, ending) in zip(listing.entries, names, strict=True)
        if ending == ".mov" and stem in photos and entry.size <= _MOST_LIVE_PHOTO_BYTES
    ]
    stamps = hash(tuple((entry.path, entry.stamp) for entry in films))
    return _live_among(_Unchanged(stamps, films, listing), listing.limits) if films else set()


@lru_cache(maxsize=16)
def _live_among(key: _Unchanged, limits: Limits) -> set[str]:
    from cdad.intake.pixels.video import Video  # PyAV takes a moment to import.

    found = set()
    for entry in key.files:
        with suppress(Unreadable, *READ_ERRORS):  # The scan says what is wrong with it.
            if video_format_of(data := entry.read()) and Video(data, limits).may_be_a_live_photo:
                found.add(entry.path)
    return found


def _search(listing: Listing, options: Input, side: str) -> FoundBoxes:
    def among(entries: list[Entry]) -> FoundBoxes:
        files = [entry for entry in entries if may_hold_boxes(entry.path)]
        if not (files or listing.shards):
            return FoundBoxes()
        stamps = hash((listing.name, *((e.path, e.stamp) for e in files + listing.entries)))
        return _searched(_Unchanged(stamps, files, listing), options)

    if side == "source" and options.labels and (table := Path(options.labels)).is_file():
        return among([file_entry(table, table.name), *listing.entries])
    if side == "source" or (place := options.box_file) is None:
        return among(listing.entries)
    if place.is_file() and may_hold_boxes(place.name):
        return among([file_entry(place, place.name)])
    if not place.exists():
        raise CdadError(
            f"input.boxes is none, source, target or a file, and {place} does not exist."
        )
    with open_listing(place, listing.limits) as given:
        return among(given.entries)


@lru_cache(maxsize=2)
def _searched(key: _Unchanged, options: Input) -> FoundBoxes:
    return Search(key.files, key.listing, options).run()
