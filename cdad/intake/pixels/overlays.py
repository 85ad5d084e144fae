"""Paint over what an instrument burns into a picture: info strips, scale bars and time stamps.

A network notices them more than the subject, so that images would be grouped by who marked them.
Each picture is judged alone, and keeps its geometry. Only its top and bottom edges are searched.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

_SEARCH_SIDE = 640  # A larger picture is searched at between this and half of it.
_SMALLEST_SIDE = 48
_MARGIN = 0.15  # Of the height. A mark starts within it.
_TALLEST_TEXT = 0.05  # Of the longer side. Larger letters are taken for the subject.
_SHORTEST_BAR = 27  # In pixels.
_SAME = 16  # Levels that differ by no more are one colour, in a JPEG too.
_CONTRAST = 70  # Of ink against what is around it.
_STROKE = 9  # Ink is thinner than so many pixels.
_TEXT_STROKES = 8  # The fewest that a row through a line of text crosses.


class Area(NamedTuple):
    """Rows are counted from the edge that it lies at. The ends are exclusive."""

    low: int
    high: int
    left: int
    right: int

    @property
    def height(self) -> int:
        return self.high - self.low

    @property
    def width(self) -> int:
        return self.right - self.left

    def of(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.low : self.high, self.left : self.right]

    def padded(self, by: int) -> "Area":
        return Area(max(self.low - by, 0), self.high + by, max(self.left - by, 0), self.right + by)

    def joined(self, other: "Area") -> "Area":
        low, high, left, right = zip(self, other, strict=True)
        return Area(min(low), max(high), min(left), max(right))


def without_overlays(image: Image.Image) -> Image.Image:
    """An RGB picture with its burnt-in marks painted over. It is the same object if it has none."""
    step = -(-max(image.size) // _SEARCH_SIDE)
    if min(image.size) < _SMALLEST_SIDE * step:
        return image
    small = image.reduce(step)
    grey = np.asarray(small.convert("L"))
    # In the strongest channel, yellow and orange ink is as bright as white.
    levels = np.maximum.reduce([np.asarray(band) for band in small.split()])
    found = [(way, area) for way in (1, -1) for area in _overlays(grey[::way], levels[::way])]
    if not found:
        return image
    pixels = np.array(image)
    for way, area in sorted(found, key=lambda each: -each[1].high):
        _paint(pixels[::way], Area(*(step * end for end in area)))
    return Image.fromarray(pixels)


def _overlays(grey: np.ndarray, levels: np.ndarray) -> Iterator[Area]:
    """Those at the edge where the rows start."""
    height, width = levels.shape
    margin, tallest = round(_MARGIN * height), max(_TALLEST_TEXT * max(height, width), 14)
    levels = np.ascontiguousarray(levels[: min(margin + round(3 * tallest), 2 * height // 3)])
    if strip := _strip_height(grey[: margin + 3]):
        yield Area(0, strip, 0, width)
    for light in (levels, ~levels):
        stands_out = light - _opened(light, _STROKE) > _CONTRAST
        stands_out[:strip] = False
        # Thin letters are faint, and on a busy ground only the brightest ink can be told apart.
        for ink in (stands_out & (light > least) for least in (140, 215)):
            if np.count_nonzero(ink) < _SHORTEST_BAR:
                break
            ruled = _slid(ink, np.minimum, _SHORTEST_BAR, 1)
            ruled = _slid(ruled, np.maximum, _SHORTEST_BAR, 1) if ruled.any() else ruled
            bars = _patches(ruled[: max(margin, 20) + _STROKE])
            bars = [bar for bar in bars if _is_a_bar(light, ink, bar)]
            if not bars and _strokes(ink[: margin + int(tallest)]).max() < _TEXT_STROKES:
                continue
            words = [word for word in _words(ink & ~ruled) if 4 <= word.height <= tallest]
            marks = [word for word in words if word.low < margin and _is_text(ink, word)]
            for bar in bars:
                labels = [word for word in words if _is_a_label(ink, word, bar)]
                marks.append(reduce(Area.joined, labels, bar.padded(1)))
            for mark in marks:
                is_in_a_corner = min(mark.left, width - mark.right) < _MARGIN * width
                if is_in_a_corner or mark.low < margin / 3:
                    yield _with_its_plate(grey[: len(levels)], mark.padded(2))


def _strip_height(levels: np.ndarray) -> int:
    """Of a band of one colour with writing on it, which ends in a straight line. Or 0."""
    distance = np.abs(levels - np.median(levels[:3]).astype(np.int16))
    plain = (distance <= _SAME).mean(axis=1)
    strokes = _strokes(distance > _CONTRAST)
    for row in np.flatnonzero((plain[:-2] > 0.9) & (plain[2:] < 0.4))[::-1]:
        is_written_on = (strokes[:row] >= 4).sum() >= 2 and plain[:row].mean() > 0.6
        if is_written_on and plain[row + 2 :].max() < 0.8:
            return int(row) + 3
    return 0


def _words(ink: np.ndarray) -> list[Area]:
    """Patches of ink, joined along the rows."""
    gap = max(ink.shape[1] // 25, 7)
    return _patches(_slid(_slid(ink, np.maximum, gap, 1), np.minimum, gap, 1))


def _patches(mask: np.ndarray) -> list[Area]:
    found = ndimage.find_objects(ndimage.label(mask)[0]) if mask.any() else []
    return [Area(rows.start, rows.stop, across.start, across.stop) for rows, across in found]


def _strokes(ink: np.ndarray) -> np.ndarray:
    """How many each row crosses."""
    return np.diff(ink, axis=1).sum(axis=1) / 2


def _is_text(ink: np.ndarray, word: Area) -> bool:
    """A line of many strokes, with nothing above it or below."""
    if word.low == 0 or word.width < 4 * word.height or not 0.15 < word.of(ink).mean() < 0.7:
        return False
    is_alone = word.padded(2).of(ink).sum() <= 1.1 * word.of(ink).sum()
    return bool(is_alone and np.median(_strokes(word.of(ink))) >= _TEXT_STROKES)


def _is_a_bar(light: np.ndarray, ink: np.ndarray, bar: Area) -> bool:
    """Exactly level and evenly inked, as no stroke of a pen is, and with two free ends."""
    width = ink.shape[1]
    is_inside = bar.low > 1 and bar.left > 2 and bar.right < width - 2
    if not (is_inside and 6 * bar.height <= bar.width <= max(width / 2, 64)):
        return False
    rows = bar.of(light)[:, 2:-2]
    middle = bar.low + int(rows.mean(axis=1).argmax())
    is_even = np.ptp(light[middle, bar.left + 2 : bar.right - 2]) <= 2 * _SAME
    thickness = bar.padded(1).of(ink)[:, 3:-3].sum(axis=0)
    is_level = np.mean(thickness == bar.height) > 0.85
    beyond = light[bar.low - 1 : bar.high + 1, [bar.left - 3, bar.right + 2]]
    is_cut_off = beyond.max() < light[middle, bar.left + 2] - _CONTRAST / 2
    # A tick is short, and the stem of a letter or the side of a frame goes on.
    stems = ink[bar.high : bar.high + 2 * _STROKE, [bar.left + 1, bar.right - 2]]
    is_free = not stems.all(axis=0).any() and _rim(bar.padded(2).of(ink)).mean() < 0.15
    return bool(is_even and is_level and is_cut_off and is_free)


def _is_a_label(ink: np.ndarray, word: Area, bar: Area) -> bool:
    both = bar.joined(word)
    is_near = both.height <= bar.height + 2.5 * word.height
    is_near &= both.width <= bar.width + word.width + 2 * word.height
    fits = word.height <= 0.5 * bar.width and word.width <= 2 * bar.width
    return is_near and fits and _strokes(word.of(ink)).max() >= 1


def _with_its_plate(levels: np.ndarray, area: Area) -> Area:
    """Widened to the plain rectangle that it is written on, if there is one."""
    plain = np.abs(levels - np.median(_rim(area.of(levels))).astype(np.int16)) <= _SAME
    rows = plain[:, area.left : area.right].mean(axis=1) > 0.7
    low, high = _reach(rows, area.low, area.high)
    left, right = _reach(plain[low:high].mean(axis=0) > 0.7, area.left, area.right)
    plate = Area(low, high, left, right)
    is_snug = plate.height <= 3 * area.height and plate.width <= area.width + 6 * area.height
    beyond = plain[high + 1 : high + 3, left:right]
    is_plate = is_snug and beyond.size and beyond.mean() < 0.4 and _rim(area.of(plain)).mean() > 0.8
    return plate.padded(2) if is_plate else area


def _reach(goes_on: np.ndarray, start: int, end: int) -> tuple[int, int]:
    stops = np.flatnonzero(~goes_on)
    return stops[stops < start].max(initial=-1) + 1, stops[stops >= end].min(initial=len(goes_on))


def _paint(pixels: np.ndarray, area: Area) -> None:
    """With the plain ground beside it, or else with the mirror image of what is there."""
    beside = pixels[area.high :, area.left : area.right]
    ground = np.median(beside[0], axis=0)
    if (np.abs(beside[0] - ground) <= _SAME / 4).mean() > 0.7:
        area.of(pixels)[:] = ground
    else:
        area.of(pixels)[:] = beside[np.arange(area.height)[::-1] % len(beside)]


def _rim(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _opened(levels: np.ndarray, size: int) -> np.ndarray:
    """Without whatever is lighter than its surroundings and thinner than `size`."""
    for join in (np.minimum, np.maximum):
        levels = _slid(_slid(levels, join, size, 0), join, size, 1)
    return levels


def _slid(values: np.ndarray, join: np.ufunc, size: int, axis: int) -> np.ndarray:
    """A minimum or maximum filter. SciPy's would take longer than decoding the picture."""
    values, reach = np.array(values).swapaxes(0, axis), 0
    while step := min(reach + 1, size // 2 - reach):
        before, reach = values.copy("K"), reach + step
        join(values[step:], before[:-step], out=values[step:])
        join(values[:-step], before[step:], out=values[:-step])
    return values.swapaxes(0, axis)
