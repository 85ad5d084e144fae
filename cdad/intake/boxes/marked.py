"""What one file of boxes says about one image, and the boxes around other shapes."""

import cmath
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from cdad.intake.containers.entries import NO_BOX
from cdad.intake.layouts.classes import visible
from cdad.intake.pixels.box import Box, Rectangle
from cdad.intake.pixels.formats import Unreadable

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
USUAL_THRESHOLD = 0.2  # The advice of MegaDetector's makers, for a file that gives none.
UNNAMED = "object"  # The class of boxes whose file has no classes.
BEYOND = 1.5  # A share of the picture may overshoot a little. More than this is in pixels.
Size = tuple[float, float]


class Unusable(Exception):
    """A file holds boxes, and reading it would be a guess. Says why."""


@dataclass
class Marked:
    image: str | None  # As that file names it. None for the image that the file is named after.
    boxes: list[Box] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)  # By the box's number.
    or_else: str | None = None  # Its name, if no image is called like that file.
    threshold: float = 0  # A box with a lower score is no detection.

    @property
    def if_empty(self) -> str:
        return f"{NO_BOX} with a score of {self.threshold:g} or more" if self.threshold else NO_BOX

    @contextmanager
    def reading(self, what: object) -> Iterator[None]:
        """Around the reading of one box, which is the only one lost if that fails."""
        try:
            yield
        except Unreadable as reason:
            self.faults[self._next] = str(reason)
        except MALFORMED:
            self.faults[self._next] = f"a box that cannot be read: {what!s:.80}"

    def add(
        self,
        place: Rectangle,
        canvas: Size | None,
        name: object,
        score: float | None = None,
        frame: int | None = None,
    ) -> None:
        if score is not None and not 0 <= score <= 1:
            raise Unreadable(f"a box with the score {score:g}, which is not between 0 and 1")
        if score is not None and score < self.threshold:
            return
        name = "" if name is None else " ".join(visible(str(name)).split())
        if not name and score is None:
            raise Unreadable("a box without a class")
        self.boxes.append(Box(self._next, place, canvas, name, score, frame))

    @property
    def _next(self) -> int:
        return len(self.boxes) + len(self.faults)


def canvas_of(width: str | float | None, height: str | float | None) -> Size | None:
    """Some tools leave the size out, or write 0."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 1 else None


def score_of(value: Any) -> float | None:
    return None if value in (None, "") else float(value)


def sized(values: Iterable[Any]) -> Rectangle:
    """Of left, top, width and height."""
    x, y, width, height = map(float, values)
    return x, y, width, height


def cornered(values: Iterable[Any]) -> Rectangle:
    """Of left, top, right and bottom."""
    left, top, right, bottom = map(float, values)
    return left, top, right - left, bottom - top


def centred(values: Iterable[Any]) -> Rectangle:
    """Of a centre, a width and a height."""
    x, y, width, height = map(float, values)
    return x - width / 2, y - height / 2, width, height


def around(points: Iterable[Sequence[Any]]) -> Rectangle:
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    return cornered((min(xs), min(ys), max(xs), max(ys)))


def paired(values: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(values[::2], values[1::2], strict=True)


def turned(place: Rectangle, degrees: float, pivot: Size | None = None) -> Rectangle:
    """Around a box that is turned clockwise, about its centre if there is no `pivot`."""
    x, y, width, height = place
    centre = complex(*pivot) if pivot else complex(x + width / 2, y + height / 2)
    corners = (complex(x + across, y + down) for across in (0, width) for down in (0, height))
    points = [centre + (c - centre) * cmath.rect(1, math.radians(degrees)) for c in corners]
    return around((point.real, point.imag) for point in points)


def ellipse(x: Any, y: Any, across: Any, down: Any, degrees: float = 0) -> Rectangle:
    """Around one with that centre and those radii."""
    a, b, turn = float(across), float(down), cmath.rect(1, math.radians(degrees))
    width, height = (
        math.hypot(a * turn.real, b * turn.imag),
        math.hypot(a * turn.imag, b * turn.real),
    )
    return centred((x, y, 2 * width, 2 * height))
