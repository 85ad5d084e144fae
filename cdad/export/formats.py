"""Write a run out in the formats that other tools read, without touching the user's files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cdad.common.errors import CdadError, plain_file_errors
from cdad.export import datasets, parquet
from cdad.export.destination import drafting
from cdad.export.report import report
from cdad.project.folder import RunFolder
from cdad.project.sorting import Sorting
from cdad.queries.table import SET_ASIDE, assignments, to_csv

FILE_NAMES = {"csv": "assignments.csv", "parquet": "assignments.parquet", "report": "report.html"}
FORMATS = ("csv", "parquet", *datasets.LAYOUTS, "report")


@dataclass(frozen=True)
class Choices:
    only_checked: bool = False
    min_confidence: float | None = None
    convert: bool = False
    skip_missing: bool = False


def export(
    folder: RunFolder,
    sorting: Sorting,
    dest: Path,
    format: str,
    originals: Path | None,
    choices: Choices,
) -> tuple[Path, list[str]]:
    """Where it went, and what the person should know. A data set can go into a .zip."""
    if format not in FORMATS:
        raise CdadError(f"There is no format called {format!r}. Use one of {', '.join(FORMATS)}.")
    originals = originals or folder.target_location()
    layout = datasets.LAYOUTS.get(format)
    if layout and dest.is_relative_to(originals):
        raise CdadError(f"{dest} is inside the target folder. Choose a place outside it.")
    if not layout and dest.is_dir():
        dest /= FILE_NAMES[format]
    table, notes = chosen(assignments(folder, sorting), choices, layout is not None), []
    zipped = layout is not None and dest.suffix.lower() == ".zip"
    with plain_file_errors(), drafting(dest, zipped=zipped) as draft:
        if layout:
            how = {"convert": choices.convert, "skip_missing": choices.skip_missing}
            parts, names = (
                [datasets.Part(folder, table, originals)],
                [c.name for c in sorting.categories],
            )
            notes = datasets.write(draft, parts, names, layout, **how)
        elif format == "csv":
            draft.write_bytes(to_csv(table))
        elif format == "parquet":
            parquet.write(draft, folder, table)
        else:
            draft.write_text(report(folder, sorting, set(table["path"])), encoding="utf-8")
    return dest, notes


def chosen(table: pd.DataFrame, choices: Choices, is_data_set: bool) -> pd.DataFrame:
    least = choices.min_confidence
    if least is not None and not 0 <= least <= 1:
        raise CdadError(f"A confidence lies between 0 and 1, as in 0.9. It cannot be {least:g}.")
    if is_data_set or choices.only_checked or least is not None:
        table = table[table["flag"] != SET_ASIDE]
    if table.empty:
        raise CdadError("Every image is set aside, so there is nothing to export.")
    if choices.only_checked:
        table = table[table["checked"]]
    if least is not None:
        table = table[table["checked"] | ((table["confidence"] >= least) & (table["flag"] == ""))]
    if table.empty:
        how = "checked yet" if choices.only_checked else f"placed with a confidence of {least:g}"
        raise CdadError(f"No image has been {how}, so there is nothing to export.")
    return table
