"""What one file of boxes says about one image."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cdad.intake.layouts.classes import clean_name
from cdad.intake.pixels.box import Box, Rectangle
from cdad.intake.pixels.formats import Unreadable

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


@dataclass
class Marked:
    image: str | None  # As that file names it. None for the image that the file is named after.
    boxes: list[Box] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)  # By the box's number.
    if_empty: str = "it has no box"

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
        canvas: tuple[float, float] | None,
        name: object,
        score: float | None = None,
        frame: int | None = None,
    ) -> None:
        name = " ".join(clean_name(str(name)).split())
        if not name and score is None:
            raise Unreadable("a box without a class")
        self.boxes.append(Box(self._next, place, canvas, name, score, frame))

    @property
    def _next(self) -> int:
        return len(self.boxes) + len(self.faults)


def canvas_of(width: str | float | None, height: str | float | None) -> tuple[float, float] | None:
    """Some tools leave the size out, or write 0."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 1 else None
