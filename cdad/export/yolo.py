"""The detection format of Ultralytics' YOLO."""

from pathlib import Path, PurePosixPath

import pandas as pd
import yaml

from cdad.export.detection import classes_and_boxes
from cdad.project.folder import ASSIGNMENTS
from cdad.project.table import to_csv

FOLDER = "images/train"
_NO_SPLIT = "# YOLO needs a val. Give it images of its own before you trust its scores.\n"


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    names, files = classes_and_boxes(root, table, categories)
    (labels := root / "labels" / "train").mkdir(parents=True)
    for file in files:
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
    settings = {"train": FOLDER, "val": FOLDER, "nc": len(names), "names": dict(enumerate(names))}
    (root / "data.yaml").write_text(_NO_SPLIT + yaml.safe_dump(settings, sort_keys=False))
    (root / ASSIGNMENTS).write_bytes(to_csv(table))
