"""Write a run out in the formats that other tools read, without touching the user's files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.errors import CdadError, plain_file_errors
from cdad.export import datasets
from cdad.export.destination import drafting
from cdad.export.report import report
from cdad.export.split import PARTS, SPLIT, checked_shares, related_items, stratified
from cdad.project.assignments import Assignments, unused_name
from cdad.project.edits.regrouping import Level, at_level
from cdad.project.originals import Finder
from cdad.project.store import Project
from cdad.project.table import (
    DISPUTED,
    SET_ASIDE,
    assignment_table,
    cells_of,
    counted_rows,
    labels_in,
    source_table,
    to_csv,
)

FILE_NAMES = {"csv": "assignments.csv", "parquet": "assignments.parquet", "report": "report.html"}
MODELS = ("onnx", "onnx-small")
FORMATS = ("csv", "parquet", *datasets.DATASET_FORMATS, "report", *MODELS)
_WITH_CSV = ("csv", "folders", "yolo")
_PARTLY_BOXED = (
    "Some pictures also show objects that your choice left out. "
    "A detector that is trained on them takes those for background."
)
_ROWS_A_GROUP = 2000


@dataclass(frozen=True)
class Choices:
    only_checked: bool = False
    min_confidence: float | None = None
    convert: bool = False
    skip_missing: bool = False
    batch: str | None = None
    level: Level = "category"
    split: tuple[float, ...] | None = None  # The shares of training, validation and test.
    with_source: bool = False


def export(
    project: Project,
    assignments: Assignments,
    dest: Path,
    format: str,
    originals: Path | None,
    choices: Choices,
    found: set[str] | None = None,
) -> tuple[Path, list[str]]:
    """Where it went, and what the person should know. A data set can go into a .zip.

    `originals` is a further place to look for them. `found` gets the batches that have some there.
    """
    if format not in FORMATS:
        raise CdadError(f"There is no format called {format!r}. Use one of {', '.join(FORMATS)}.")
    if format in MODELS:
        return dest, _model(project, assignments, dest, format, choices)
    if format == "report" and (choices.split is not None or choices.with_source):
        raise CdadError("A report is about the pile as it is, and takes no split and no source.")
    places = [
        originals,
        *map(project.originals, project.batches if choices.with_source else project.target.batches),
    ]
    layout = datasets.DATASET_FORMATS.get(format)
    if layout and any(place and dest.is_relative_to(place) for place in places):
        inputs = "the target or the source" if choices.with_source else "the target"
        raise CdadError(f"{dest} is inside {inputs}. Choose a place outside it.")
    if not layout and dest.is_dir():
        dest /= FILE_NAMES[format]
    fine, assignments = assignments, at_level(assignments, choices.level)
    everything, notes = assignment_table(project, assignments, format in _WITH_CSV), []
    table = chosen(everything, choices, layout is not None)
    once = _each_once(project, assignments, table) if layout else table
    if copies := len(table) - len(once):
        notes.append(f"{copies:,} image(s) are copies of others, and were left out.")
    if layout and layout.has_boxes and _lacks_boxes(everything, table):
        notes.append(_PARTLY_BOXED)
    table = _with_source(project, assignments, once) if choices.with_source else once
    if choices.split is not None:
        table = _with_split(project, table, choices.split, notes)
    zipped = layout is not None and dest.suffix.lower() == ".zip"
    with plain_file_errors(), drafting(dest, zipped=zipped) as draft:
        if layout:
            how = {"convert": choices.convert, "skip_missing": choices.skip_missing}
            finder = Finder(project, originals, set() if found is None else found)
            names = [category.name for category in assignments.categories]
            how["is_split"] = choices.split is not None
            notes = datasets.write(draft, finder, table, names, layout, **how) + notes
        elif format == "csv":
            draft.write_bytes(to_csv(table))
        elif format == "parquet":
            _write_parquet(draft, project, table)
        else:
            draft.write_text(
                report(project, fine, table.index.to_numpy(), choices.level, choices.batch),
                encoding="utf-8",
            )
    return dest, notes


def _model(
    project: Project, assignments: Assignments, dest: Path, format: str, choices: Choices
) -> list[str]:
    if choices != Choices():
        raise CdadError(f"{format} is the model of the whole project, and takes no further option.")
    with plain_file_errors(), drafting(dest, zipped=dest.suffix.lower() == ".zip") as draft:
        from cdad.export.onnx import folder  # It imports torch.

        return folder.write(draft, project, assignments, small=format == "onnx-small")


def _with_source(project: Project, assignments: Assignments, table: pd.DataFrame) -> pd.DataFrame:
    if not len(assignments.classes):
        raise CdadError("This run has no labelled images to add.")
    joined = pd.concat([table, source_table(project, assignments)])
    texts = joined.select_dtypes(exclude=["number", "bool"]).columns
    return joined.fillna(dict.fromkeys(texts, ""))


def _with_split(
    project: Project, table: pd.DataFrame, split: tuple[float, ...], notes: list[str]
) -> pd.DataFrame:
    """The source only trains, since the model is for the target's style."""
    shares, used = checked_shares(split), table[table["flag"] != SET_ASIDE]
    if used.empty:
        raise CdadError("Every image is set aside, so there is nothing to split.")
    labels, groups = labels_in(used, [])[0].to_numpy(), related_items(project)[used.index]
    checked, trains = used["checked"].to_numpy(bool), used.index >= len(project.target)
    parts = stratified(labels, groups, checked, trains, shares, project.manifest["seed"])
    if unchecked := int(np.sum(~checked & (parts > 0))):
        notes.append(
            f"{unchecked:,} of the {np.count_nonzero(parts):,} held-out images are unchecked, so "
            "their labels are cdad's own guesses."
        )
    column = pd.Series(np.array(PARTS)[parts], used.index).reindex(table.index, fill_value="")
    theirs = {name: unused_name(name, table.columns) for name in table if name.casefold() == SPLIT}
    return table.rename(columns=theirs).assign(**{SPLIT: column})


def _lacks_boxes(everything: pd.DataFrame, table: pd.DataFrame) -> bool:
    if "box_x" not in table:
        return False
    left = everything[~everything.index.isin(table.index) & (everything["flag"] != SET_ASIDE)]
    return bool(left["file"].isin(table["file"]).any())


def _each_once(project: Project, assignments: Assignments, table: pd.DataFrame) -> pd.DataFrame:
    """A data set holds the rows that count."""
    if (table := table[counted_rows(project, assignments)[table.index]]).empty:
        raise CdadError("Each of these images is a copy of another, so there is nothing to export.")
    return table


def chosen(table: pd.DataFrame, choices: Choices, is_data_set: bool) -> pd.DataFrame:
    least = choices.min_confidence
    if least is not None and not 0 <= least <= 1:
        raise CdadError(f"A confidence lies between 0 and 1, as in 0.9. It cannot be {least:g}.")
    if choices.batch is not None and (table := table[table["batch"] == choices.batch]).empty:
        raise CdadError(f"This run has no batch called {choices.batch!r}.")
    if is_data_set or choices.only_checked or least is not None:
        table = table[table["flag"] != SET_ASIDE]
    if table.empty:
        raise CdadError("Every image is set aside, so there is nothing to export.")
    if choices.only_checked or least is not None:
        table = table[table["flag"] != DISPUTED]
    if choices.only_checked:
        table = table[table["checked"]]
    if least is not None:
        table = table[table["checked"] | ((table["confidence"] >= least) & (table["flag"] == ""))]
    if table.empty:
        how = "checked yet" if choices.only_checked else f"placed with a confidence of {least:g}"
        raise CdadError(f"No image has been {how}, so there is nothing to export.")
    return table


def _write_parquet(path: Path, project: Project, table: pd.DataFrame) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    schema = pa.Schema.from_pandas(table, preserve_index=False)
    schema = schema.append(pa.field("embedding", pa.list_(pa.float32())))
    schema = schema.append(pa.field("image", image))
    features = {"info": {"features": {"image": {"_type": "Image"}}}}
    schema = schema.with_metadata({"huggingface": json.dumps(features)})
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        for start in range(0, len(table), _ROWS_A_GROUP):
            part = table.iloc[start : start + _ROWS_A_GROUP]
            more: dict[str, list[Any]] = {"embedding": [], "image": []}
            rows, first = part.index.to_numpy(), len(project.target)
            sides = (
                (project.target, rows[rows < first]),
                (project.source, rows[rows >= first] - first),
            )
            for items, own in sides:  # The target's rows come first.
                more["embedding"] += list(items.features[own])
                more["image"] += [{"bytes": jpeg, "path": None} for jpeg in items.thumbnails(own)]
            writer.write_table(pa.Table.from_pydict(cells_of(part) | more, schema))
