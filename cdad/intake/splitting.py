"""Settle which files of a listing give several items, by their boxes or their frames."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from cdad.common.errors import CdadError
from cdad.intake.boxes.search import WITHOUT, Found, Search, may_hold_boxes
from cdad.intake.boxes.tables import TABLE
from cdad.intake.containers.entries import MEGABYTE, NO_BOX, READ_ERRORS, Entry, Listing
from cdad.intake.containers.listing import file_entry, open_listing
from cdad.intake.cuts import item_path
from cdad.intake.layouts.classes import some
from cdad.intake.pixels.formats import ENDINGS, VIDEO_ENDINGS, Unreadable, video_format_of
from cdad.settings.config import Input, Limits

NO_FIT = "no-fit"
_PHOTOS = (*ENDINGS["HEIF"], *ENDINGS["JPEG"])
_MOST_LIVE_PHOTO_BYTES = 50 * MEGABYTE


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


def _search(listing: Listing, options: Input, side: str) -> Found:
    def among(entries: list[Entry]) -> Found:
        files = [entry for entry in entries if may_hold_boxes(entry.path)]
        if not (files or listing.shards):
            return Found()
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
def _searched(key: _Unchanged, options: Input) -> Found:
    return Search(key.files, key.listing, options).run()
