"""The classification formats: class folders, imagefolder, Label Studio and FiftyOne."""

import base64
import io
import json
import re
import secrets
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from cdad.export.destination import Names
from cdad.project.folder import ASSIGNMENTS
from cdad.project.table import cells_of, labels_in, metadata_in, records_of, to_csv

IMAGEFOLDER_IMAGES = "train"
_COLUMNS = [
    *("category", "kind", "confidence", "origin", "path", "file_name", "flag", "checked"),
    *("batch", "checked_by", "group"),
]
_FACTS = ("path", "flag", "confidence", "checked", "batch", "checked_by", "group")
_CHOICE = {"from_name": "category", "to_name": "image", "type": "choices"}
_VERSION = "1.0.0"  # Later releases migrate it as they load it.
_MAP = "cdad_map"
_OWN_FIELDS = ("id", "tags", "filepath", "metadata", "created_at", "last_modified_at")
_FIELD_TYPES = {
    "kind": "String",
    "suggested_name": "String",
    "origin": "String",
    "flag": "String",
    "checked": "Boolean",
    "checked_by": "String",
    "path": "String",
    "batch": "String",
    "group": "String",
    "umap_x": "Float",
    "umap_y": "Float",
}


def class_folders(table: pd.DataFrame, categories: list[str]) -> list[str]:
    labels, names = labels_in(table, categories)
    top = Names(ASSIGNMENTS)
    homes = {name: top.folder(name) for name in names}
    return [homes[label] for label in labels]


def describe_folders(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    (root / ASSIGNMENTS).write_bytes(to_csv(table))


def describe_imagefolder(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    """In Parquet, since `datasets` guesses the types of text: 007, NA and 2024-01-15 are names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # It takes any column that ends in _file_name for further images.
    names = {name: re.sub(r"_file_name(s?)$", r"_filename\1", name) for name in metadata_in(table)}
    metadata = table[[*_COLUMNS, *names]].rename(columns={"category": "label"} | names)
    metadata["label"] = labels_in(table, categories)[0]
    schema = pa.table(cells_of(metadata)).schema  # The same in all parts, though one has gaps.
    places = metadata["file_name"].str.partition("/")
    for folder, part in metadata.assign(file_name=places[2]).groupby(places[0]):
        with (root / str(folder) / "metadata.parquet").open("wb") as file:
            pq.write_table(pa.table(cells_of(part), schema), file)


def describe_label_studio(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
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
        "annotations": [{"result": result}] if row["checked"] else [],
    }


def describe_fiftyone(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    labels, categories = labels_in(table, categories)
    ids = [secrets.token_hex(12) for _ in range(len(table))]
    facts, names = dict(_FIELD_TYPES), {}
    for heading in metadata_in(table):  # A field's name is a word.
        name = re.sub(r"\W", "_", heading).lstrip("_") or "column"
        while name in facts or (name != heading and name in (*table, *_OWN_FIELDS)):
            name += "_"
        facts[name], names[heading] = (
            {"i": "Int", "f": "Float"}.get(table[heading].dtype.kind, "String"),
            name,
        )
    rows = records_of(table.assign(category=labels).rename(columns=names))
    samples = [_sample(id_, row, facts) for id_, row in zip(ids, rows, strict=True)]
    method = {"cls": "fiftyone.brain.visualization.ManualVisualizationConfig", "method": "manual"}
    metadata = {
        "version": _VERSION,
        "media_type": "image",
        "classes": {"category": categories},
        "sample_fields": _schema(facts),
        "brain_methods": {_MAP: {"key": _MAP, "config": method | {"type": "visualization"}}},
    }
    points = {
        "cls": "fiftyone.brain.visualization.VisualizationResults",
        "points": _packed(table[["umap_x", "umap_y"]].to_numpy()),
        "sample_ids": _packed(np.array(ids)),
    }
    (root / "brain").mkdir()
    (root / "brain" / f"{_MAP}.json").write_text(json.dumps(points))
    (root / "metadata.json").write_text(json.dumps(metadata))
    (root / "samples.json").write_text(json.dumps({"samples": samples}))


def _sample(id_: str, row: dict[str, Any], facts: dict[str, str]) -> dict[str, Any]:
    label = {"label": row["category"], "confidence": row["confidence"], "tags": []}
    return {
        "_id": {"$oid": id_},
        "_media_type": "image",
        "_rand": int(id_, 16) / 16 ** len(id_),
        "filepath": row["file_name"],
        "tags": [tag for tag in (row["flag"], "checked" if row["checked"] else "") if tag],
        "category": {"_id": {"$oid": secrets.token_hex(12)}, "_cls": "Classification"} | label,
    } | {name: row[name] for name in facts}


def _schema(facts: dict[str, str]) -> list[dict[str, Any]]:
    own = [
        _field("id", "ObjectId", db_field="_id"),
        _field("tags", "List", subfield=_type("String")),
    ]
    label = [*own, _field("label", "String"), _field("confidence", "Float")]
    return [
        *own,
        _field("filepath", "String"),
        _embedded("metadata", "metadata.ImageMetadata", []),
        _field("created_at", "DateTime", read_only=True),
        _field("last_modified_at", "DateTime", read_only=True),
        _field("_media_type", "String"),
        _field("_rand", "Float"),
        _field("_dataset_id", "ObjectId"),
        _embedded("category", "labels.Classification", label),
        *(_field(name, kind) for name, kind in facts.items()),
    ]


def _embedded(name: str, kind: str, fields: list[dict[str, Any]]) -> dict[str, Any]:
    return _field(
        name, "EmbeddedDocument", embedded_doc_type=f"fiftyone.core.{kind}", fields=fields
    )


def _field(name: str, kind: str, **more: Any) -> dict[str, Any]:
    return {"name": name, "ftype": _type(kind), "db_field": name, "fields": []} | more


def _type(kind: str) -> str:
    return f"fiftyone.core.fields.{kind}Field"


def _packed(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return base64.b64encode(zlib.compress(buffer.getvalue())).decode()
