"""Which frames to take: the one that stands for a stack, and a film's that show something new."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.levels import real_values

_PIXELS_LOOKED_AT = 2**24
_FEWEST_LOOKS, _MOST_LOOKS = 5, 64
_BLANK = 1 / 3  # Of the strongest frame's contrast.
_CLEARLY_A_PICTURE = 16  # As a deviation in 8-bit levels.
SKETCH_SIDE = 48
Sketch = tuple[int, float | None, np.ndarray]  # A frame's number, its time, and its few pixels.
_CHANGED_CELL = 16  # In 8-bit levels, which is beyond noise and compression.
_CHANGED_FRAME = 0.004  # The share of cells: an animal of a fifteenth of the picture's side.
_CUT = 5  # A step so many times the one before it is a cut, and no movement.
_SECONDS_APART = 1


def looks_allowed(frame_pixels: int) -> int:
    return min(max(_PIXELS_LOOKED_AT // max(frame_pixels, 1), _FEWEST_LOOKS), _MOST_LOOKS)


def telling_frame(count: int, read: Callable[[int], np.ndarray]) -> tuple[int, np.ndarray]:
    """The first, unless it is blank beside the others: then the one with the most contrast."""
    first = read(0)
    if count == 1:
        return 0, first
    best, most = (0, first), _contrast(first)
    if first.dtype == np.uint8 and most >= _CLEARLY_A_PICTURE:
        return best
    most /= _BLANK
    looks = min(count, looks_allowed(first.shape[0] * first.shape[1]))
    for index in np.linspace(0, count - 1, looks).round().astype(int).tolist()[1:]:
        # A recording that was broken off still has its earlier frames.
        with suppress(Unreadable, OSError, EOFError, ValueError, RuntimeError, LookupError):
            frame = read(index)
            if (contrast := _contrast(frame)) > most:
                best, most = (index, frame), contrast
    return best


def _contrast(frame: np.ndarray) -> float:
    step = max(1, min(frame.shape[:2]) // 256)
    bands = np.moveaxis(np.atleast_3d(frame[::step, ::step]), -1, 0)
    real = (band[real_values(band)] for band in bands)
    return max((float(band.std(dtype=float)) for band in real if band.size), default=0)


def changes(sketches: Iterable[Sketch]) -> Iterator[int]:
    """Those that differ from the last one taken. Steady movement gives one a second."""
    taken, taken_at, previous, pace = np.zeros(0), 0.0, np.zeros(0), 0.0
    for number, seconds, sketch in sketches:
        step = _difference(sketch, previous)
        is_due = seconds is None or abs(seconds - taken_at) >= _SECONDS_APART
        is_a_cut = step > _CUT * max(pace, _CHANGED_FRAME)
        if (is_due or is_a_cut) and _difference(sketch, taken) > _CHANGED_FRAME:
            taken, taken_at = sketch, seconds or 0
            yield number
        # A repeated frame, as in a film that was brought to a higher rate, is no standstill.
        previous, pace = sketch, max(step, pace / 2) if previous.size else 0


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    if not other.size:
        return 1
    return float(np.mean(np.abs(one.astype(np.int16) - other).max(axis=2) > _CHANGED_CELL))
