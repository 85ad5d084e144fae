"""The detection formats: COCO's and Ultralytics' YOLO."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import yaml
from PIL import Image

from cdad.export.split import TEST, TRAIN, VAL
from cdad.intake.pixels.box import Rectangle
from cdad.project.folder import ASSIGNMENTS
from cdad.project.table import labels_in, metadata_in, records_of, to_csv

_PLACE = ["box_x", "box_y", "box_width", "box_height"]
COCO_IMAGES = "images"
_FACTS = ("path", "flag", "confidence", "checked", "batch", "checked_by", "group")
YOLO_IMAGES = "images/train"
_NO_SPLIT = (
    "# Its val is its train, so its scores mean nothing. Export with a split for real ones.\n"
)


@dataclass(frozen=True)
class BoxedFile:
    name: str
    size: tuple[int, int]
    boxes: list[tuple[int, int, Rectangle]]  # With its row of the table, and its class's number.

    @property
    def folder(self) -> PurePosixPath:
        return PurePosixPath(self.name).parent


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


def describe_coco(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    """Each part of a split has a file of its own, with the same classes."""
    names, files = classes_and_boxes(root, table, categories)
    facts = records_of(
        table[[*_FACTS, *(n for n in metadata_in(table) if not n.startswith("box_"))]]
    )
    for folder in {file.folder.parent for file in files}:
        own = [file for file in files if file.folder.parent == folder]
        (root / folder / "annotations.json").write_text(json.dumps(_coco(own, names, facts)))


def _coco(files: list[BoxedFile], names: list[str], facts: list[dict[str, Any]]) -> dict[str, Any]:
    images, annotations = [], list[dict[str, object]]()
    for id_, file in enumerate(files, 1):
        name, (width, height) = PurePosixPath(file.name).name, file.size
        images.append({"id": id_, "file_name": name, "width": width, "height": height})
        for row, number, box in file.boxes:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": id_,
                    "category_id": number + 1,
                    "bbox": box,
                    "area": round(box[2] * box[3], 4),
                    "iscrowd": 0,
                    "segmentation": [],
                    "attributes": facts[row],
                }
            )
    classes = [{"id": n, "name": name, "supercategory": ""} for n, name in enumerate(names, 1)]
    document = {"info": {"description": "Sorted by cdad"}, "licenses": [], "categories": classes}
    return document | {"images": images, "annotations": annotations}


def describe_yolo(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    names, files = classes_and_boxes(root, table, categories)
    for file in files:
        (labels := root / "labels" / file.folder.name).mkdir(parents=True, exist_ok=True)
        (across, down), lines = file.size, []
        for _, number, (x, y, width, height) in file.boxes:
            shares = (
                (x + width / 2) / across,
                (y + height / 2) / down,
                width / across,
                height / down,
            )
            lines.append(
                " ".join([str(number), *(f"{min(share, 1):.9f}" for share in shares)]) + "\n"
            )
        (labels / f"{PurePosixPath(file.name).stem}.txt").write_text("".join(lines), newline="\n")
    parts = {file.folder.name: str(file.folder) for file in files}
    settings: dict[str, Any] = {TRAIN: YOLO_IMAGES, VAL: parts.get(TEST, YOLO_IMAGES)} | parts
    settings |= {"nc": len(names), "names": dict(enumerate(names))}
    warning = "" if len(parts) > 1 else _NO_SPLIT
    (root / "data.yaml").write_text(warning + yaml.safe_dump(settings, sort_keys=False))
    (root / ASSIGNMENTS).write_bytes(to_csv(table))
