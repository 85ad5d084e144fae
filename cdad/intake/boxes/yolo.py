"""YOLO's text files, one for each image or frame, and the list of classes that goes with them.

A row has a class, then a box or an outline, and then any keypoints, confidence and track.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from cdad.common.errors import CdadError
from cdad.intake.boxes.marked import BEYOND, Marked, around, centred, paired
from cdad.intake.pixels.box import SHARES
from cdad.intake.pixels.formats import Unreadable
from cdad.settings import parse_yaml

NAME_LISTS = re.compile(r"\.(ya?ml|names|labels)$|(^|/)(classes|labels?(map)?|names)\.txt$", re.I)
_LINE = re.compile(r"^\s*\d+(\.0+)?([ \t]+[-+]?[\d.,]+(e[-+]?\d+)?){4,}\s*$", re.I | re.M)
_SLACK = 0.6  # Of its box's side, by which a keypoint may be off the centre.


@dataclass(frozen=True)
class ClassNames:
    by_number: dict[int, str] = field(default_factory=dict)
    keypoint_values: int = 0  # In each row, if it is stated.


@dataclass(frozen=True)
class RowLayout:
    """What follows the box in a set's rows. One row alone does not show it."""

    has_tracks: bool
    keypoint_values: int


def read_names(path: str, text: str) -> ClassNames | None:
    if not path.lower().endswith((".yaml", ".yml")):
        return ClassNames(dict(enumerate(text.strip().splitlines())))
    if not re.search(r"\b(names|nc)\W*:", text):
        return None
    document = parse_yaml(text, path)
    with suppress(AttributeError, TypeError, ValueError):
        names, (points, each) = document.get("names") or {}, document.get("kpt_shape") or (0, 0)
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        return ClassNames({int(number): name for number, name in numbered}, int(points) * int(each))
    raise CdadError(f"{path} does not list the classes under `names`.")


def seems_one(text: str) -> bool:
    return bool(_LINE.search(text))


def layout_of(texts: Iterable[str]) -> RowLayout:
    rows = []
    for line in (line for text in texts for line in text.splitlines()):
        with suppress(ValueError):
            if len(values := _values(line)[1:]) >= 4 and max(values[:4]) <= BEYOND:
                rows.append(values)
    if posed := _keypoint_values(rows):
        rows = [row[:4] + row[4 + posed :] for row in rows]
    ends = [row[-1] for row in rows if len(row) > 4]
    has_one_track = set(ends) == {1} and len(ends) > 1
    return RowLayout(has_one_track or any(end > 1 and end % 1 == 0 for end in ends), posed)


def read(texts: Mapping[int | None, str], names: ClassNames, layout: RowLayout) -> Marked:
    """`texts` are a video's by frame, or an image's under None."""
    marked, posed = Marked(None), names.keypoint_values or layout.keypoint_values
    for frame, text in texts.items():
        for line in filter(str.strip, text.splitlines()):
            with marked.reading(line):
                kind, *values = _values(line)
                if kind % 1 or kind < 0 or (names.by_number and kind not in names.by_number):
                    raise Unreadable(
                        f"a box of the class {kind:g}, which is not in the list of classes"
                    )
                del values[4 : 4 + posed]
                if layout.has_tracks and len(values) > 4 and values[-1] % 1 == 0:
                    values.pop()
                score = values.pop() if len(values) % 2 and len(values) > 4 else None
                if max(values) > BEYOND:
                    raise Unreadable(
                        "a box in pixels, where YOLO has shares of the picture, from 0 to 1"
                    )
                place = centred(values) if len(values) <= 4 else around(paired(values))
                marked.add(place, SHARES, names.by_number.get(int(kind), int(kind)), score, frame)
    return marked


def _values(line: str) -> list[float]:
    return [float(value) for value in line.replace(",", ".").split()]


def _keypoint_values(rows: list[list[float]]) -> int:
    """How many follow each box. Outlines differ in length, and do not lie in a box of their own."""
    lengths = {len(row) for row in rows}
    if not rows or min(lengths) < 7 or max(lengths) - min(lengths) > 1:
        return 0
    room = min(lengths) - 4
    for each in (2, 3):  # Without or with a visibility.
        for count in range(room // each, max(room - 2, 0) // each - 1, -1):
            end = 4 + count * each
            if count and all(_may_end_a_row(row[end:]) for row in rows):
                posed = sum(_is_posed(row[:4], row[4:end], each) for row in rows)
                if 2 * posed > len(rows):
                    return count * each
    return 0


def _may_end_a_row(values: list[float]) -> bool:
    """A confidence, a track, or both."""
    return len(values) < 2 or (len(values) == 2 and values[1] % 1 == 0 and values[1] > 0)


def _is_posed(box: list[float], values: list[float], each: int) -> bool:
    if each == 3 and len(values) > 3 and set(values[2::3]) <= {0, 1, 2}:
        return True
    x, y, width, height = box
    points = [point for point in zip(values[::each], values[1::each], strict=True) if any(point)]

    def holds(across: float, down: float) -> bool:
        return abs(across - x) <= _SLACK * width and abs(down - y) <= _SLACK * height

    if not points or not all(holds(*point) for point in points):
        return False
    # An outline starts at its edge, and its second point lies as near as its others do.
    left, top, across, down = around(points)
    is_amid = left < x < left + across and top < y < top + down and 3 * across > width
    return is_amid or not holds(width, height)
