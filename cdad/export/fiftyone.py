"""FiftyOne's own data set format, with the map ready for its Embeddings panel."""

import base64
import io
import json
import re
import secrets
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdad.project.table import labels_in, metadata_in, records_of

_VERSION = "1.0.0"  # Later releases migrate it as they load it.
_MAP = "cdad_map"
_OWN_FIELDS = ("id", "tags", "filepath", "metadata", "created_at", "last_modified_at")
_FACTS = {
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


def describe(root: Path, table: pd.DataFrame, categories: list[str]) -> None:
    labels, categories = labels_in(table, categories)
    ids = [secrets.token_hex(12) for _ in range(len(table))]
    facts, names = dict(_FACTS), {}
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
        "tags": [tag for tag in (row["flag"], "checked" * row["checked"]) if tag],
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
