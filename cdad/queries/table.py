"""The assignments as a table, and tables as CSV that is safe to open in a spreadsheet."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cdad.common.spreadsheets import FORMULA
from cdad.project.folder import MAPS, RunFolder
from cdad.project.sorting import ASIDE, Placed, Sorting
from cdad.queries.suggestions import suggestions

if TYPE_CHECKING:
    from cdad.project.edits.teaching import Question

NO_FIT = "no-fit"
SET_ASIDE = "set-aside"


def assignments(folder: RunFolder, sorting: Sorting) -> pd.DataFrame:
    labels = pd.Series(sorting.labels, dtype="int64")
    best = {id_: words[0] for id_, words in suggestions(folder, sorting).items() if words}
    known = [category.id for category in sorting.categories if category.known]
    place = folder.array(MAPS, "target_after").astype(float).round(4)
    table = pd.DataFrame(
        {
            "path": folder.paths,
            "cluster": labels,
            "category": labels.map(sorting.names()),
            "kind": np.where(labels.isin(known), "known", "new"),
            "confidence": sorting.confidence.astype(float).round(4),
            "suggested_name": [best.get(label, "") for label in sorting.labels.tolist()],
            "origin": np.where(sorting.placed == Placed.BY_MODEL, "model", "user"),
            "umap_x": place[:, 0],
            "umap_y": place[:, 1],
            "flag": np.select([labels == ASIDE, sorting.unfit], [SET_ASIDE, NO_FIT], ""),
            "checked": sorting.placed == Placed.BY_HAND,
        }
    )
    return table.sort_values("path", ignore_index=True)


def questions_table(
    folder: RunFolder, sorting: Sorting, questions: list["Question"]
) -> pd.DataFrame:
    names = sorting.names()
    rows = [
        (folder.paths[q.row], *[*map(names.get, q.choices), "", ""][:3], sorting.confidence[q.row])
        for q in questions
    ]
    return pd.DataFrame(rows, columns=["path", "category", "second", "third", "confidence"])


def to_csv(table: pd.DataFrame, *, byte_order_mark: bool = True) -> bytes:
    """Text that would run as a formula gets `./` in front if it is a path, and `'` otherwise."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        guard = "./" if column == "path" else "'"
        safe[column] = table[column].astype(object).str.replace(FORMULA, guard, regex=True)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig" if byte_order_mark else "utf-8")


def skipped_csv(sides: dict[str, list[tuple[str, str]]]) -> bytes:
    rows = [(side, *item) for side, skipped in sides.items() for item in skipped]
    return to_csv(pd.DataFrame(rows, columns=["side", "path", "reason"]))
