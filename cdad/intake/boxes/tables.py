"""Tables with a row for each box, and those of VIA and Label Studio, whose cells hold JSON."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from cdad.intake.boxes.documents import Form, read_json
from cdad.intake.boxes.marked import (
    BEYOND,
    UNNAMED,
    USUAL_THRESHOLD,
    Marked,
    Size,
    Unusable,
    canvas_of,
    centred,
    cornered,
    sized,
)
from cdad.intake.containers.entries import Entry
from cdad.intake.layouts.columns import FILE_HEADINGS, Columns, is_label_heading, plain
from cdad.intake.layouts.finder import ImageMatcher
from cdad.intake.layouts.table_labels import images_of
from cdad.intake.pixels.box import SHARES, Rectangle
from cdad.intake.pixels.formats import IMAGE_ENDINGS, VIDEO_ENDINGS
from cdad.intake.tables import Table
from cdad.intake.values import GAP, plain_number

TABLE = "a table"
Shape = Callable[[Iterable[float]], Rectangle]
_OF_A_BOX = "(bounding|bnd|b)?box|bb|roi|rect"
_UNIT = "(px|pixels?|norm(ali[sz]ed)?|rel(ative)?)?"
# Headings are compared in lower case, without spaces and punctuation. A @ stands for x or y.
_LEAST, _MOST = "@min|min@|@tl|tl@|topleft@|start@", "@max|max@|@br|br@|bottomright@|end@"
_CENTRE = "@cent(er|re)|cent(er|re)@|c@|@c|@mid"
_SIDES = ("w|width", "h|height")


def _axes(pattern: str, across: str = "", down: str = "") -> tuple[str, str]:
    return pattern.replace("@", "x") + across, pattern.replace("@", "y") + down


_LAYOUTS: tuple[tuple[Shape | None, tuple[str, ...]], ...] = (
    (cornered, (*_axes("@0"), *_axes("@1"))),
    (
        cornered,
        (*_axes(f"{_LEAST}|@1", "|left", "|top"), *_axes(f"{_MOST}|@2", "|right", "|bottom")),
    ),
    (centred, (*_axes(_CENTRE), *_SIDES)),
    (sized, (*_axes(f"{_LEAST}|@[01]|b@", "|left", "|top"), *_SIDES)),
    (None, (*_axes("@"), *_SIDES)),
)
_IN_ONE_CELL = re.compile("(bounding|bnd|b)box(xywh|xyxy)?|xywh|xyxy")
_NUMBER = re.compile(r"-?[\d.]+(?:e-?\d+)?")
_SCORE = re.compile("(det(ection)?|box)?(score|conf(idence)?|prob(ability)?)")
_OTHER_CLASS = re.compile("(object|obj|common|scientific)?(name|type|cls|tag|taxon)")
_ENOUGH_ROWS = 10  # That left, top, width and height would not all pass for two corners.
_PROBES = 50
_ROUNDING = 1.02  # By which a box may overshoot its picture's edge.
_MOST_TITLES = 20
_A_REGION = '"original_width"'  # In a cell that Label Studio wrote.


@dataclass(frozen=True)
class _Layout:
    shape: Shape | None  # None if the headings do not say.
    headings: list[str]  # Four, or one whose cells have four numbers.

    def numbers(self, cells: str) -> list[float]:
        """NaN unless there are four."""
        with suppress(ValueError):
            parts = _NUMBER.findall(cells) if len(self.headings) == 1 else cells.split()
            if len(parts) == 4:
                return list(map(_number, parts))
        return [np.nan] * 4


def headed(table: Table) -> Table | None:
    """With its header apart, if that is one of boxes. cdad's own say where images were cut."""
    rows = list(filter(any, [table.header or [], *table.rows]))
    for number, header in enumerate(rows[: 1 if table.header else _MOST_TITLES]):
        is_of_a_tool = "region_shape_attributes" in header or (
            "annotation_id" in header and any(_A_REGION in "".join(row) for row in rows)
        )
        if (is_of_a_tool or _layout(header)) and not {"kind", "confidence", "origin"} <= {*header}:
            below = [row + [""] * (len(header) - len(row)) for row in rows[number + 1 :]]
            if longer := next((row for row in below if any(row[len(header) :])), None):
                raise Unusable(f'its row "{", ".join(longer):.80}" has more cells than the header')
            return replace(table, header=header, rows=below)
    return None


def columns_of(
    table: Table, namesake: str, finder: ImageMatcher, wanted: str | None
) -> Columns | None:
    """Of a `headed` table, which is about the image `namesake` if it names no files.

    The file's column is settled first, since any number would seem to name 1.jpg.
    """
    header, cells = table.header or [], zip(*table.rows, strict=False)
    named = [n for n, own in zip(header, cells, strict=False) if any(map(is_a_file_name, own))]
    named += [n for pattern in FILE_HEADINGS[:3] for n in header if pattern.fullmatch(plain(n))]
    if namesake and not named:
        rows = [[namesake, *row] for row in table.rows]
        table, named = replace(table, header=["file", *header], rows=rows), ["file"]
    sheet = Columns.of(table, finder, wanted or next(iter(named), None))
    if not (sheet or named):
        raise Unusable("it has boxes, and no column of file names")
    return sheet


def is_a_file_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_ENDINGS)


def read(
    sheet: Columns, images: Mapping[str, Entry], finder: ImageMatcher, label_column: str | None
) -> tuple[Form, Table | None] | None:
    """With the rest of what it says of each image. None if its boxes are not in the images."""
    sheet = replace(sheet, cells={name: cells for name, cells in sheet.cells.items() if name})
    table = pd.DataFrame(sheet.cells, dtype=object)
    if not (layout := _layout(list(table))):
        return (form, None) if (form := read_json(_as_json(table, sheet.file))) else None
    table.index = pd.Index(
        [own[0] if own else "" for own in images_of(sheet, finder, lambda p: images[p].read())]
    )
    if (table := table[table.index != ""]).empty:
        return (TABLE, []), None
    # Other columns may have told which of several images a bare name means.
    files = table[sheet.file]
    table[sheet.file] = files.where(files.str.contains(r"[/\\]"), table.index)
    cells = [" ".join(row) for row in table[layout.headings].to_numpy()]
    numbers = np.array([layout.numbers(cell) for cell in cells])
    if np.isnan(numbers).all():
        raise Unusable(f"it has no four numbers under {', '.join(layout.headings)}")
    in_shares = bool(np.nanmedian(numbers.max(axis=1)) <= BEYOND)

    others = [name for name in table if name != sheet.file and name not in layout.headings]
    sides = [_heading(f"(image|img|original)?({side})", others) for side in _SIDES]
    score, frame = _heading(_SCORE, others), _heading("frame(number|num|no|id|index)?", others)
    label, scale = _class_column(sheet, others, label_column), _scale_of(sheet.cells.get(score, []))
    rows = table.to_dict("records")
    canvases = [SHARES if in_shares else _canvas(row, sides) for row in rows]
    # The first rows, and how large their pictures are.
    sizes = {image: _size(images[image]) for image in table.index[:_PROBES].unique()}
    probes = [
        (four, size)
        for image, four, canvas in zip(table.index[:_PROBES], numbers, canvases, strict=False)
        if (size := canvas or sizes[image]) and not np.isnan(four).any()
    ]
    shape = layout.shape or _shape_of(layout, numbers, probes, in_shares or ".json" in sheet.path)
    if table.index.is_unique and _are_crops([(shape(four), size) for four, size in probes]):
        return None

    threshold = USUAL_THRESHOLD if scale else 0
    found = {file: Marked(file, threshold=threshold) for file in table[sheet.file]}
    for row, cell, four, canvas in zip(rows, cells, numbers, canvases, strict=True):
        if not all(map(GAP.fullmatch, cell.strip("[]").split())):
            with (marked := found[row[sheet.file]]).reading(cell):
                sure = _number(row[score]) / scale if scale and row[score] else None
                is_a_video = row[sheet.file].lower().endswith(VIDEO_ENDINGS)
                number = int(_number(row[frame])) if is_a_video else None
                marked.add(shape(four), canvas, row.get(label, UNNAMED), sure, number)
    rest = [name for name in others if name not in (*sides, score, frame, label)]
    return (TABLE, list(found.values())), _about_files(table[[sheet.file, *rest]], sheet.path)


def _layout(header: list[str]) -> _Layout | None:
    for shape, patterns in _LAYOUTS:
        # Beside bbox_width or w, a bare width is the picture's.
        names = sorted(header, key=lambda name: plain(name) in ("width", "height"))
        headings = [_heading(f"({_OF_A_BOX})?({pattern}){_UNIT}", names) for pattern in patterns]
        if all(headings):
            return _Layout(shape, headings)
    heading = _heading(_IN_ONE_CELL, header)
    return _Layout(None, [heading]) if heading else None


def _heading(pattern: str | re.Pattern[str], names: list[str]) -> str:
    return next((name for name in names if re.fullmatch(pattern, plain(name))), "")


def _number(cell: str) -> float:
    return float(plain_number(cell).replace(",", "."))


def _canvas(row: Mapping[Any, str], sides: list[str]) -> Size | None:
    with suppress(KeyError, ValueError):
        return canvas_of(*(_number(row[side]) for side in sides))
    return None


def _size(entry: Entry) -> Size | None:
    """As it is shown. None for a video, or a file that Pillow does not know."""
    with suppress(Exception), entry.open() as data, Image.open(data) as image:
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return (image.height, image.width) if is_turned else image.size
    return None


def _shape_of(
    layout: _Layout, numbers: np.ndarray, probes: list[tuple[np.ndarray, Size]], needs_proof: bool
) -> Shape:
    """Where the headings leave it open, the boxes show it: they must lie in their pictures."""
    starts, ends, heading = numbers[:, :2], numbers[:, 2:], layout.headings[0]
    if len(layout.headings) == 1:
        if "xywh" in plain(heading) or np.any(ends <= starts):
            return sized
        if "xyxy" in plain(heading) or len(numbers) >= _ENOUGH_ROWS:
            return cornered
        raise Unusable(f"{heading} may hold corners or sizes. Call that column xyxy or xywh")
    if np.any(starts * _ROUNDING**2 < ends / 2):
        return sized
    if any(np.any(four[:2] + four[2:] > np.multiply(size, _ROUNDING)) for four, size in probes):
        return centred
    if needs_proof:  # Only of pixels in a spreadsheet is it usual that x and y are the corner.
        raise Unusable(
            "x and y may be a corner or the centre. Call them left and top, or cx and cy"
        )
    return sized


def _class_column(sheet: Columns, names: list[str], wanted: str | None) -> str:
    """A class's name is better than its number."""
    chosen = sheet.get(wanted) if wanted else None
    fitting = (
        [name for name in names if sheet.cells[name] is chosen]
        or list(filter(is_label_heading, names))
        or [name for name in names if _OTHER_CLASS.fullmatch(plain(name))]
    )
    return min(fitting, key=lambda name: "".join(sheet.cells[name]).isdecimal(), default="")


def _scale_of(scores: list[str]) -> int:
    """100 for percentages. 0 if they are no detector's: some tools give each drawn box a 1."""
    with suppress(ValueError):
        if values := {_number(cell) for cell in scores if not GAP.fullmatch(cell)} - {1}:
            return 100 if max(values) > 1 else 1
    return 0


def _are_crops(boxes: list[tuple[Rectangle, Size]]) -> bool:
    """Instruments and scripts list the place from which each small image was cut, or its map."""
    outside = sum(
        (size != SHARES and (width, height) == size)
        or not (0 < x + width <= BEYOND * size[0] and 0 < y + height <= BEYOND * size[1])
        for (x, y, width, height), size in boxes
    )
    return 2 * outside > len(boxes)


def _about_files(table: pd.DataFrame, path: str) -> Table | None:
    """The first column's files, with the columns that hold for all their boxes, as a station."""
    file, *others = table
    names = [name for name in others if table.groupby(file)[name].nunique().max() == 1]
    rows = table[[file, *names]].drop_duplicates().to_numpy().tolist()
    return Table(path, ["file", *names], rows) if names and len(rows) > 1 else None


def _as_json(table: pd.DataFrame, file: str) -> object:
    """What the same tool writes as JSON."""
    rows = table.to_dict("records")
    if "region_shape_attributes" not in table:
        return [
            {"image": row[file]} | {n: json.loads(c) for n, c in row.items() if _A_REGION in c}
            for row in rows
        ]
    regions: dict[str, list[object]] = {row[file]: [] for row in rows}
    for row in rows:
        if shape := json.loads(row["region_shape_attributes"]):
            attributes = json.loads(row.get("region_attributes") or "{}")
            regions[row[file]].append({"shape_attributes": shape, "region_attributes": attributes})
    return {name: {"filename": name, "regions": own} for name, own in regions.items()}
