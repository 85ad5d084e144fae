"""COCO's detection format."""

import json
from pathlib import Path

import pandas as pd

from cdad.export.detection import classes_and_boxes
from cdad.project.table import metadata_in, records_of

FOLDER = "images"
_FACTS = ("path", "flag", "confidence", "checked", "batch", "checked_by", "group")


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    names, files = classes_and_boxes(root, table, categories)
    facts = records_of(
        table[[*_FACTS, *(n for n in metadata_in(table) if not n.startswith("box_"))]]
    )
    images, annotations = [], list[dict[str, object]]()
    for id_, file in enumerate(files, 1):
        name, (width, height) = file.name.removeprefix(f"{FOLDER}/"), file.size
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
    text = json.dumps(document | {"images": images, "annotations": annotations})
    (root / "annotations.json").write_text(text)
