"""YOLO's text files, one for each image, and the list of classes that goes with them."""

import re
from dataclasses import dataclass, field

from cdad.common.errors import CdadError
from cdad.intake.boxes.marked import Marked
from cdad.intake.pixels.box import SHARES, Rectangle
from cdad.intake.pixels.formats import Unreadable
from cdad.settings.plain_yaml import parse_yaml

NAME_LISTS = re.compile(r"\.(ya?ml|names|labels)$|(^|/)(classes|labels?(map)?|names)\.txt$", re.I)
_LINE = re.compile(r"^\s*\d+(\.0+)?([ \t]+[-+]?[\d.,]+(e[-+]?\d+)?){4,}\s*$", re.I | re.M)
_BEYOND = 1.5  # A share may overshoot a little. More than this is in pixels.


@dataclass(frozen=True)
class Names:
    by_number: dict[int, str] = field(default_factory=dict)
    has_keypoints: bool = False


def read_names(path: str, text: str) -> Names | None:
    if not path.lower().endswith((".yaml", ".yml")):
        return Names(dict(enumerate(text.strip().splitlines())))
    if not re.search(r"\bnames\W*:", text):
        return None
    document = parse_yaml(text, path)
    names = document.get("names") if isinstance(document, dict) else None
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
        return Names({int(n): name for n, name in names.items()}, "kpt_shape" in document)
    raise CdadError(f"{path} does not list the classes under `names`.")


def seems_one(text: str) -> bool:
    return bool(_LINE.search(text))


def read(text: str, names: Names) -> Marked:
    marked = Marked(None)
    for line in filter(str.strip, text.splitlines()):
        with marked.reading(line):
            kind, *values = map(float, line.replace(",", ".").split())
            if kind % 1 or kind < 0 or (names.by_number and kind not in names.by_number):
                raise Unreadable(
                    f"a box of the class {kind:g}, which is not in the list of classes"
                )
            values = values[:4] if names.has_keypoints else values
            score = values.pop() if len(values) % 2 and len(values) > 4 else None
            if max(values) > _BEYOND:
                raise Unreadable(
                    "a box in pixels, where YOLO has shares of the picture, from 0 to 1"
                )
            marked.add(_place(values), SHARES, names.by_number.get(int(kind), int(kind)), score)
    return marked


def _place(values: list[float]) -> Rectangle:
    """Of a centre and a size, or around an outline."""
    if len(values) <= 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, width, height
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
