"""A video's frames, upright. They are numbered from 0 as they are decoded."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from cdad.intake.pixels.changes import SKETCH_SIDE, Sketch
from cdad.intake.pixels.formats import Unreadable, check_pixels, video_format_of
from cdad.settings.config import Limits

_MOST_FRAMES_A_MINUTE = 240 * 60  # A header may understate the length.
_NEARLY_ALL = 0.9  # Of the stated length. Sound and cuts without recoding add a little to that.


class Video:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data, self._limits = data, limits
        with self._opened() as container:
            stream = container.streams.video[0]
            self.stated_frames = stream.frames
            self.stated_seconds = (container.duration or 0) / av.time_base
            if stream.duration and stream.time_base:
                self.stated_seconds = float(stream.duration * stream.time_base)
        if self.stated_seconds > 60 * limits.video_minutes:
            raise self._too_long()

    def sketches(self, remark: Callable[[str], None]) -> Iterator[Sketch]:
        count, seconds, shrink = 0, 0.0, VideoReformatter().reformat
        for count, (seconds, frame) in enumerate(self._frames(), 1):
            small = shrink(frame, SKETCH_SIDE, SKETCH_SIDE, "rgb24", interpolation="AREA")
            yield count - 1, seconds, small.to_ndarray()
        if not count:
            raise Unreadable("a video that is damaged or cut short: it has no whole frame")
        played = seconds * count / (count - 1) if count > 1 else self.stated_seconds
        if count < _NEARLY_ALL * self.stated_frames or played < _NEARLY_ALL * self.stated_seconds:
            remark(f"the video is damaged or cut short. Its frames up to {seconds:.1f} s are used")

    def pictures(self, numbers: Collection[int]) -> Iterator[tuple[int, float, Image.Image]]:
        """Those of them that it has, in order, each with its time."""
        wanted, last = set(numbers), max(numbers, default=0)
        for number, (seconds, frame) in zip(range(last + 1), self._frames(), strict=False):
            if number in wanted:
                yield number, seconds, frame.to_image().rotate(frame.rotation, expand=True)

    def _frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        start, most = None, _MOST_FRAMES_A_MINUTE * self._limits.video_minutes
        with self._opened() as container:
            rate = float(container.streams.video[0].guessed_rate or 25)
            for number, frame in enumerate(_decoded(container)):
                check_pixels(frame.width * frame.height, self._limits.pixels)
                time = number / rate if frame.pts is None else frame.time
                start = time if start is None else start
                if number > most:
                    raise self._too_long()
                yield round(time - start, 3), frame

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        file, format = io.BytesIO(self._data), video_format_of(self._data)
        try:
            container = av.open(file, "r", format, metadata_errors="ignore")
        except (av.FFmpegError, OSError, ValueError) as error:
            raise Unreadable("a video that is damaged or cut short: it cannot be opened") from error
        with closing(container):
            if not container.streams.video:
                raise Unreadable("a recording without a picture, or a damaged video")
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise Unreadable("a video in a format that is not supported")
            check_pixels(stream.width * stream.height, self._limits.pixels)
            stream.thread_type = "AUTO"
            yield container

    def _too_long(self) -> Unreadable:
        return Unreadable(
            f"a video of over {self._limits.video_minutes:g} minutes, which is the limit "
            "(limits.video_minutes)"
        )


def _decoded(container: InputContainer) -> Iterator[av.VideoFrame]:
    """It goes on after a damaged frame, and ends where the file does."""
    try:
        for packet in container.demux(video=0):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                continue
    except (av.FFmpegError, OSError):
        return
