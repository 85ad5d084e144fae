"""Label Studio's tasks, with their labelling config."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from cdad.project.table import labels_in, metadata_in, records_of

_FACTS = ("path", "flag", "confidence", "checked", "batch", "checked_by", "group")
_CHOICE = {"from_name": "category", "to_name": "image", "type": "choices"}


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    labels, categories = labels_in(table, categories)
    table = table.assign(category=labels)
    tasks = [_task(row, [*_FACTS, *metadata_in(table)]) for row in records_of(table)]
    (root / "tasks.json").write_text(json.dumps(tasks, indent=1))
    view = ElementTree.Element("View")
    choices = ElementTree.SubElement(
        view, "Choices", name="category", toName="image", showInline="true"
    )
    for name in categories:
        # Its page takes $word for a task's field. An alias is stored as it is, and is not shown.
        alias = {"alias": name} if "$" in name else {}
        ElementTree.SubElement(
            choices, "Choice", alias, value=name.replace("$", "$\N{WORD JOINER}")
        )
    # After the choices, which a tall image would otherwise push out of sight.
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    ElementTree.indent(view)
    (root / "labeling_config.xml").write_bytes(ElementTree.tostring(view, encoding="utf-8"))


def _task(row: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """What a person checked is an annotation too, so that it is not asked again."""
    result = [_CHOICE | {"value": {"choices": [row["category"]]}}]
    facts = {name: row[name] for name in names}
    return {
        "data": {"image": f"/data/local-files/?d={quote(row['file_name'])}"} | facts,
        "predictions": [{"model_version": "cdad", "score": row["confidence"], "result": result}],
        "annotations": [{"result": result}] * row["checked"],
    }
