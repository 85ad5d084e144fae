"""A quick look into each file of a drop zone: whether it can be read, and what it shows."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PIL import Image

from cdad.intake.containers.entries import Entry, Listing
from cdad.intake.cuts import Cutter, part_of
from cdad.intake.pixels.box import Box
from cdad.intake.pixels.decode import decode, show, thumbnail
from cdad.intake.pixels.formats import Unreadable, video_format_of
from cdad.intake.pixels.levels import Extent
from cdad.intake.pixels.scales import Scale
from cdad.intake.pixels.video import Video
from cdad.intake.scan import digest_of, in_threads, in_turn_if_large, out_of_memory, read_entry
from cdad.queries.overview import data_url
from cdad.settings.config import Limits

_SECONDS_A_CALL = 1.5
Item = tuple[Entry, Box | None]


@dataclass(frozen=True)
class Verdict:
    digest: str | None
    reason: str = ""
    extent: Extent | None = None
    frames: int = 1
    is_video: bool = False


def most_items(listing: Listing, path: str, verdict: Verdict | None) -> int:
    if path in listing.boxes:
        return len(listing.boxes[path])
    is_split = verdict and (verdict.is_video or listing.frames in ("changes", "all"))
    return min(verdict.frames, listing.limits.frames) if verdict and is_split else 1


def items_of(listing: Listing, entries: Sequence[Entry]) -> list[Item]:
    """A video or a stack stands once."""
    return [(entry, box) for entry in entries for box in listing.boxes.get(entry.path, [None])]


@lru_cache(maxsize=32)
def _remembered(location: Path, limits: Limits) -> dict[str, Verdict]:
    return {}


def check(entries: list[Entry], locations: list[Path], limits: Limits) -> list[Verdict | None]:
    """None for those that this call had no time for."""
    known = {location: _remembered(location, limits) for location in set(locations)}
    work = [(entry, known[location]) for entry, location in zip(entries, locations, strict=True)]
    waiting = [(entry, memory) for entry, memory in work if entry.stamp not in memory]
    deadline = time.monotonic() + _SECONDS_A_CALL

    def judge(item: tuple[Entry, dict[str, Verdict]]) -> None:
        entry, memory = item
        with in_turn_if_large(entry):
            if time.monotonic() < deadline:
                try:
                    memory[entry.stamp] = _verdict(read_entry(entry), limits)
                except Unreadable as reason:
                    memory[entry.stamp] = Verdict(None, str(reason))
                except MemoryError as error:
                    raise out_of_memory(entry) from error

    for _ in in_threads(judge, waiting):
        if time.monotonic() > deadline:
            break
    return [memory.get(entry.stamp) for entry, memory in work]


def _verdict(data: bytes, limits: Limits) -> Verdict:
    if not video_format_of(data):
        shown = show(data, limits.pixels, 32)
        return Verdict(digest_of(data), extent=shown.extent, frames=shown.frames)
    video = Video(data, limits)
    frames = video.stated_frames or math.ceil(60 * video.stated_seconds) or limits.frames
    return Verdict(digest_of(data), frames=frames, is_video=True)


def samples(limits: Limits, scales: list[Scale], items: list[Item]) -> list[str]:
    found = []
    for entry, box in items:
        with suppress(Unreadable):
            pictures = _first_picture(entry, box, limits, scales)
            found += [data_url(thumbnail(picture, 128)) for picture in pictures]
    return found


def _first_picture(
    entry: Entry, box: Box | None, limits: Limits, scales: list[Scale]
) -> list[Image.Image]:
    """Or none."""
    data = read_entry(entry)
    if video_format_of(data):  # A box's own frame may be an hour into it.
        return [shown.image for *_, shown in Video(data, limits).pictures([0], scales)]
    if box is None:
        return [decode(data, limits.pixels, 96, scales)]
    cuts = Cutter(entry.path, data, "", limits, scales).by_boxes([box])
    return [part_of(shown, cut).image for _, cut, shown in cuts]
