"""What the two detection formats have in common."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from cdad.intake.pixels.box import Rectangle
from cdad.project.table import labels_in

_PLACE = ["box_x", "box_y", "box_width", "box_height"]


@dataclass(frozen=True)
class BoxedFile:
    name: str
    size: tuple[int, int]
    boxes: list[tuple[int, int, Rectangle]]  # With its row of the table, and its class's number.


def classes_and_boxes(
    root: Path, table: pd.DataFrame, categories: list[str]
) -> tuple[list[str], list[BoxedFile]]:
    """An item without a box fills its picture. One that fits no category has a class apart."""
    labels, names = labels_in(table, categories)
    numbers, files = {name: number for number, name in enumerate(names)}, []
    places = table.reindex(columns=_PLACE).astype(float).fillna(0).to_numpy().tolist()
    for name, rows in table.groupby("file_name").indices.items():
        with Image.open(root / str(name)) as image:
            whole = 0, 0, *image.size
        boxes = [
            (row, numbers[labels.iloc[row]], tuple(places[row]) if any(places[row]) else whole)
            for row in rows.tolist()
        ]
        files.append(BoxedFile(str(name), whole[2:], boxes))
    return names, files
