"""The items that are less than a file: a frame, a box, or a box in a frame."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from cdad.intake.pixels.box import Box, Rectangle, cropped
from cdad.intake.pixels.changes import SKETCH_SIDE, Sketch, changes
from cdad.intake.pixels.decode import Shown, show
from cdad.intake.pixels.formats import Unreadable, video_format_of
from cdad.intake.pixels.scales import Scale
from cdad.settings.config import Frames, Limits

Skip = Callable[[str, str], None]  # Takes a path and the reason.
Scene = tuple[int | None, float | None, Shown]  # A frame's number and time, if it is one.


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
