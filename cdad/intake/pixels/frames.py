"""Which frame stands for a stack or an animation."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.levels import real_values

_PIXELS_LOOKED_AT = 2**24
_FEWEST_LOOKS, _MOST_LOOKS = 5, 64
_BLANK = 1 / 3  # Of the strongest frame's contrast.
_CLEARLY_A_PICTURE = 16  # As a deviation in 8-bit levels.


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
