"""The assignments as a table, and tables as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.spreadsheets import FORMULA
from cdad.intake.metadata import OWN_COLUMNS
from cdad.project.sorting import ASIDE, Placed, Sorting, among
from cdad.project.store import Project
from cdad.project.suggestions import suggestions

NO_FIT, SET_ASIDE, DISPUTED = "no-fit", "set-aside", "disputed"


def assignments(project: Project, sorting: Sorting) -> pd.DataFrame:
    """In order of path. Its index is each image's row."""
    target, labels = project.target, sorting.labels
    best = {id_: words[0] for id_, words in suggestions(project, sorting).items() if words}
    known = [category.id for category in sorting.categories if category.known]
    place = target.places[:].astype(float).round(4)
    flags = np.select([labels == ASIDE, sorting.disputed, sorting.unfit], [1, 2, 3])
    batches = dict(enumerate(batch.name for batch in target.batches))
    table = pd.DataFrame(
        {
            "path": target.paths,
            "cluster": labels.astype(np.int64),
            "category": _texts(labels, sorting.names()),
            "kind": _texts(among(labels, known), {0: "new", 1: "known"}),
            "confidence": sorting.confidence.astype(float).round(4),
            "suggested_name": _texts(labels, best),
            "origin": _texts(sorting.placed == Placed.BY_MODEL, {0: "user", 1: "model"}),
            "umap_x": place[:, 0],
            "umap_y": place[:, 1],
            "flag": _texts(flags, {1: SET_ASIDE, 2: DISPUTED, 3: NO_FIT}),
            "checked": sorting.by_hand,
            "batch": _texts(target.batch_numbers(np.arange(len(labels))), batches),
            "checked_by": _texts(sorting.by * sorting.by_hand, project.reviewers()),
            "group": _texts(labels, {c.id: c.group for c in sorting.categories}),
        }
        | {name: project.column(name).series() for name in project.column_names()}
    )
    return table.sort_values("path")


def metadata_in(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in (*OWN_COLUMNS, "file_name")]


def cells_of(table: pd.DataFrame) -> dict[str, list[Any]]:
    """By heading, as JSON can hold them: a missing number is None."""
    return table.astype(object).where(table.notna(), None).to_dict("list")


def records_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    cells = cells_of(table)
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _texts(numbers: np.ndarray, texts: dict[int, str]) -> pd.api.extensions.ExtensionArray:
    places, used = pd.factorize(numbers)
    return pd.Series([texts.get(int(number), "") for number in used]).array.take(places)


def to_csv(table: pd.DataFrame, *, byte_order_mark: bool = True) -> bytes:
    """Text that would run as a formula gets `./` in front if it is a path, and `'` otherwise."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        guard = "./" if column == "path" else "'"
        odd = table[column].str.contains(r"^\W")  # Far quicker than the whole test.
        safe.loc[odd, column] = [re.sub(FORMULA, guard, text) for text in table[column][odd]]
    safe.columns = [re.sub(FORMULA, "'", heading) for heading in table]
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig" if byte_order_mark else "utf-8")
