"""A video's frames, as a player shows them. They are numbered from 0 as they are decoded."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from cdad.intake.pixels.capture import Capture, camera_name
from cdad.intake.pixels.decode import Shown, coded_profile, shown_from
from cdad.intake.pixels.formats import Unreadable, check_pixels, video_format_of
from cdad.intake.pixels.frames import SKETCH_SIDE, Sketch
from cdad.intake.pixels.levels import (
    Extent,
    Kind,
    Measured,
    Scale,
    Stored,
    between,
    black_and_white,
)
from cdad.settings import Limits

_MOST_FRAMES_A_MINUTE = 240 * 60  # Both the header and the frames' times may understate the length.
_NEARLY_ALL = 0.9
_LIVE_PHOTO_SECONDS = 4  # An iPhone films for about three.
# The colour matrices that FFmpeg converts, by their numbers in ITU-T H.273.
_MATRICES, _UNSPECIFIED = (0, 1, 2, 4, 5, 6, 7, 9), 2
# EXIF's orientation, by the signs of the display matrix's first two rows and columns.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
# Those in local time come first, since that is what a photo has.
_DATE_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "date", "creation_time")
_AVCHD_DATE = re.compile(rb"MDPM.\x18.(...)\x19(....)", re.DOTALL)  # Two digits to a byte.
_AVCHD_HEAD_BYTES = 100_000


class Video:
    """One video file. It raises `Unreadable` if that cannot be opened, or is past the limits."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        self._data, self._limits, self._format = data, limits, video_format_of(data)
        with self._opened() as container:
            stream = container.streams.video[0]
            self.stated_frames = stream.frames
            self.stated_seconds = (container.duration or 0) / av.time_base
            # FFmpeg shortens the duration of an AVI that is cut short, but not its count.
            ticks = stream.frames if self._format == "avi" else stream.duration
            if ticks and stream.time_base:
                self.stated_seconds = float(ticks * stream.time_base)
            start = (container.start_time or 0) / av.time_base
            self._pixel_shape = stream.sample_aspect_ratio or 1
            tags = stream.metadata | container.metadata
            self._tags = {name.lower(): value for name, value in tags.items()}
        self.stated_seconds = self.stated_seconds or self._end() - start
        if self.stated_seconds > 60 * limits.video_minutes:
            raise self._too_long()

    @property
    def may_be_a_live_photo(self) -> bool:
        """Whether it is marked as one, or is as short as one whose tags an export has dropped."""
        is_marked = "com.apple.quicktime.content.identifier" in self._tags
        return is_marked or self.stated_seconds <= _LIVE_PHOTO_SECONDS

    def sketches(self, remark: Callable[[str], None]) -> Iterator[Sketch]:
        """A few pixels of every frame. `remark` is told if frames are lost."""
        count, seconds, reformatter = 0, 0.0, VideoReformatter()
        least, most = np.inf, 0.0
        failed: list[int] = []
        for count, (seconds, frame) in enumerate(self._frames(failed.append), 1):
            small = _values(frame, reformatter, SKETCH_SIDE)
            if small.dtype != np.uint8:  # On the scale of all frames so far, which seldom moves.
                least, most = min(least, float(small.min())), max(most, float(small.max()))
                extent = Extent(Kind("uint16", small.shape[-1] == 1), least, most)
                small = between(small, *black_and_white(extent, ()))
            yield count - 1, seconds, small
        if not count:
            raise Unreadable("a video that is damaged or cut short: it has no whole frame")
        lost = np.count_nonzero(failed)  # A trimmed file may start before its first whole frame.
        if count < _NEARLY_ALL * (count + lost) or self._end() < _NEARLY_ALL * self.stated_seconds:
            remark(f"the video is damaged or cut short. Its frames up to {seconds:.1f} s are used")

    def pictures(
        self, numbers: Collection[int], scales: Sequence[Scale] = ()
    ) -> Iterator[tuple[int, float, Shown]]:
        """Those of the frames that it has, in order, each with its time."""
        wanted, last, reformatter = set(numbers), max(numbers, default=0), VideoReformatter()
        for number, (seconds, frame) in zip(range(last + 1), self._frames(), strict=False):
            if number in wanted:
                values = _values(frame, reformatter)
                content = (
                    Image.fromarray(values) if values.dtype == np.uint8 else Measured.of(values)
                )
                profile, capture = coded_profile(frame.color_primaries), self.capture(seconds)
                stored = Stored(content, profile, _orientation(frame), capture=capture)
                yield number, seconds, self._with_square_pixels(shown_from(stored, scales))

    def _with_square_pixels(self, shown: Shown) -> Shown:
        size = list(shown.image.size)
        along = 1 if shown.orientation and shown.orientation > 4 else 0
        size[along] = max(round(size[along] * self._pixel_shape), 1)
        check_pixels(size[0] * size[1], self._limits.pixels)
        return shown if self._pixel_shape == 1 else shown.stretched((size[0], size[1]))

    def capture(self, seconds: float = 0) -> Capture:
        """When, and with what, the frame so far into it was filmed. Nothing is decoded."""
        make, model = (
            next((value for name, value in self._tags.items() if name.endswith(endings)), "")
            for endings in (("make", ".manufacturer"), ("model",))
        )
        dates = [self._tags.get(name, "").strip() for name in _DATE_TAGS]
        if found := _AVCHD_DATE.search(self._data[:_AVCHD_HEAD_BYTES].replace(b"\0\0\3", b"\0\0")):
            dates.append(f"{found[1].hex()}{found[2][:1].hex()}T{found[2][1:].hex()}")
        for date in sorted(dates, key=lambda date: len(date) <= len("2000-01-01")):
            with suppress(ValueError, OverflowError):
                time = datetime.fromisoformat(date) + timedelta(seconds=seconds)
                return Capture(f"{time:%Y-%m-%d %H:%M:%S}", camera_name(make, model))
        return Capture("", camera_name(make, model))

    def _frames(
        self, fail: Callable[[int], None] = lambda _: None
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """With their times. For a damaged one, `fail` gets the number of those before it."""
        number, seconds, before = 0, 0.0, None
        with self._opened() as container:
            stream = container.streams.video[0]
            usual, tick = 1 / float(stream.guessed_rate or 25), float(stream.time_base or 0)
            for packet in _packets(container, [stream]):
                try:
                    frames = stream.decode(packet)
                except av.FFmpegError:
                    fail(number)
                    continue
                for frame in frames:
                    check_pixels(frame.width * frame.height, self._limits.pixels)
                    stamp = frame.dts if self._format == "avi" else frame.pts  # AVI has no other.
                    if stamp is not None and before is not None and stamp > before:
                        seconds += (stamp - before) * tick
                    elif number:  # Where recordings were joined, the clock starts again.
                        seconds += usual
                    minutes = max(seconds / 60, number / _MOST_FRAMES_A_MINUTE)
                    if minutes > self._limits.video_minutes:
                        raise self._too_long()
                    yield round(seconds, 3), frame
                    number, before = number + 1, stamp

    def _end(self) -> float:
        """The time that its packets reach, which takes no decoding."""
        end = 0.0
        with self._opened() as container:
            # The others state one length for the picture and the sound together.
            streams = container.streams.video[:1] if self._format in ("mov", "avi") else ()
            for packet in _packets(container, streams):
                ticks = (packet.pts or packet.dts or 0) + (packet.duration or 0)
                end = max(end, ticks * float(packet.time_base or 0))
        return end

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        try:
            container = av.open(io.BytesIO(self._data), "r", self._format, metadata_errors="ignore")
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


def _packets(container: InputContainer, streams: Sequence[av.VideoStream]) -> Iterator[av.Packet]:
    """Of those streams, or else of all. They end where the file does."""
    with suppress(av.FFmpegError, OSError):
        yield from container.demux(*streams)


def _values(
    frame: av.VideoFrame, reformatter: VideoReformatter, side: int | None = None
) -> np.ndarray:
    """[height, width, bands]. Deep grey and RGB are an instrument's values, and keep 16 bits."""
    format, bands = "rgb24", [band for band in frame.format.components if not band.is_alpha]
    if bands[0].bits > 8 and (frame.format.is_rgb or len(bands) == 1):
        format = "rgb48le" if frame.format.is_rgb else "gray16le"
    if frame.colorspace not in _MATRICES:
        frame.colorspace = _UNSPECIFIED
    method = "AREA" if side else "BILINEAR"
    try:
        converted = reformatter.reformat(frame, side, side, format, interpolation=method)
    except av.FFmpegError as error:
        raise Unreadable(f"a video whose pixels ({frame.format.name}) are not supported") from error
    return np.atleast_3d(converted.to_ndarray())


def _orientation(frame: av.VideoFrame) -> int | None:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return None
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    signs = np.sign((a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0))
    return _ORIENTATIONS.get(tuple(signs.tolist()))
