"""Which frames of a film show something new."""

from collections.abc import Iterable, Iterator

import numpy as np

SKETCH_SIDE = 48
Sketch = tuple[int, float | None, np.ndarray]  # A frame's number, its time, and its few pixels.
_CHANGED_CELL = 16  # In 8-bit levels, which is beyond noise and compression.
_CHANGED_FRAME = 0.004  # The share of cells: an animal of a fifteenth of the picture's side.
_CUT = 5  # A step so many times the one before it is a cut, and no movement.
_SECONDS_APART = 1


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
