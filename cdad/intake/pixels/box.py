"""A box as its file gives it, and where that is in the upright picture."""

import math
from dataclasses import dataclass

from PIL import Image

from cdad.intake.pixels.formats import Unreadable

Rectangle = tuple[float, float, float, float]  # Left, top, width and height.
SHARES = (1.0, 1.0)
_SAME_SHAPE = 0.03  # Sides are rounded when a picture is resized.


@dataclass(frozen=True)
class Box:
    number: int  # Among its file's, from 0.
    place: Rectangle
    canvas: tuple[float, float] | None  # The size of the picture that it was drawn on, or SHARES.
    name: str = ""
    score: float | None = None  # A detector's. Such a box's name is never a label.
    frame: int | None = None

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.place, *(self.canvas or ()), self.score or 0))):
            raise ValueError("not a number")
        _clipped(self.place, self.canvas or (math.inf, math.inf))

    def within(
        self, size: tuple[int, int], orientation: int | None, decoded: tuple[int, int] | None = None
    ) -> Rectangle:
        """In pixels of a picture of that size, which EXIF's `orientation` has turned upright.

        `decoded` is its size before its pixels were made square, which is what a detector sees.
        """
        decoded = decoded or size
        (x, y, width, height), canvas = self.place, self.canvas or decoded
        if canvas != SHARES and not any(_have_one_shape(canvas, each) for each in (size, decoded)):
            if not (orientation and orientation > 4 and _have_one_shape(canvas[::-1], decoded)):
                raise Unreadable(
                    f"a box for a picture of {canvas[0]:g} × {canvas[1]:g} pixels, "
                    f"and this one has {size[0]} × {size[1]}"
                )
            # It was drawn on the picture as that is stored.
            x, y, width, height, canvas = y, x, height, width, canvas[::-1]
            x = canvas[0] - x - width if orientation in (6, 7) else x
            y = canvas[1] - y - height if orientation in (7, 8) else y
        across, down = size[0] / canvas[0], size[1] / canvas[1]
        return _clipped((x * across, y * down, width * across, height * down), size)


def cropped(image: Image.Image, place: Rectangle) -> Image.Image:
    x, y, width, height = place
    left, top = min(round(x), image.width - 1), min(round(y), image.height - 1)
    return image.crop((left, top, max(round(x + width), left + 1), max(round(y + height), top + 1)))


def _clipped(place: Rectangle, size: tuple[float, float]) -> Rectangle:
    x, y, width, height = place
    if width <= 0 or height <= 0:
        raise Unreadable("a box without width or height")
    left, top = max(x, 0), max(y, 0)
    width, height = min(x + width, size[0]) - left, min(y + height, size[1]) - top
    if width <= 0 or height <= 0:
        raise Unreadable("a box that lies outside its picture")
    return round(left, 4), round(top, 4), round(width, 4), round(height, 4)


def _have_one_shape(one: tuple[float, float], other: tuple[float, float]) -> bool:
    return math.isclose(one[0] * other[1], one[1] * other[0], rel_tol=_SAME_SHAPE)
