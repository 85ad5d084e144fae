"""Which rows count, the assignments as a table, and CSV that is safe to open in a spreadsheet.

An image counts once: under its category, as no-fit or as set aside. Counts, cards, reports and
exports all go by `counted_rows` and `counted_labels`, so that their numbers agree.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.errors import Damaged
from cdad.common.spreadsheets import FORMULA
from cdad.intake.metadata import CUT_COLUMNS, OWN_COLUMNS
from cdad.project.sorting import ASIDE, UNASSIGNED, Placed, Sorting, among, unused_name
from cdad.project.store import Project
from cdad.project.suggestions import suggestions

NO_FIT, SET_ASIDE, DISPUTED = "no-fit", "set-aside", "disputed"


def counted_rows(project: Project, sorting: Sorting) -> np.ndarray:
    """Whether each row counts. A duplicate that is set aside does not, nor a file's later copy."""
    content = project.target.content

    def with_copies() -> np.ndarray:
        return np.flatnonzero(pd.Series(content).duplicated(keep=False))

    rows, counted = project.remembered(counted_rows, None, with_copies), ~sorting.spare
    rows = rows[counted[rows]]
    counted[rows[pd.Series(content[rows]).duplicated()]] = False
    return counted


def counted_labels(sorting: Sorting) -> np.ndarray:
    """What each row counts under. It is LOOSE for a no-fit row, whose label is only the nearest."""
    return np.where(sorting.unfit, UNASSIGNED, sorting.labels)


def category_sizes(
    project: Project, sorting: Sorting, within: np.ndarray | bool = True
) -> dict[int, int]:
    """How many rows count under each label that has any. `within` masks the rows to count."""
    sizes = np.bincount(
        counted_labels(sorting)[counted_rows(project, sorting) & within] - UNASSIGNED
    )
    return {int(label) + UNASSIGNED: int(sizes[label]) for label in np.flatnonzero(sizes)}


def rows_of_batch(project: Project, name: str | None) -> np.ndarray:
    """Whether each row is in that batch. With None, all are."""
    batches = project.target.batches
    return np.repeat([name in (None, b.name) for b in batches], [b.count for b in batches])


def no_fit_name(categories: Collection[str]) -> str:
    """What the rows that fit none of these categories are counted and exported as."""
    return unused_name(NO_FIT, categories)


def assignments(project: Project, sorting: Sorting, as_written: bool = False) -> pd.DataFrame:
    """In order of path. Its index is each image's row.

    `as_written` keeps the metadata's numbers as they were typed, for a CSV.
    """
    target, labels = project.target, sorting.labels
    best = {id_: words[0] for id_, words in suggestions(project, sorting).items() if words}
    known = [category.id for category in sorting.categories if category.known]
    try:
        place = target.places[:].astype(float).round(4)
    except Damaged:  # The table is worth more than its map.
        place = np.full((len(target), 2), np.nan)
    flags = np.select(
        [labels == ASIDE, sorting.disputed, counted_labels(sorting) == UNASSIGNED], [1, 2, 3]
    )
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
        | {
            name: project.column(name).series(as_written and name not in CUT_COLUMNS)
            for name in project.column_names()
        }
    )
    return table.sort_values("path")


def labels_in(table: pd.DataFrame, categories: list[str]) -> tuple[pd.Series, list[str]]:
    """Each row's label in a data set, and all the labels. No-fit rows have one of their own."""
    is_unfit, name = table["flag"] == NO_FIT, no_fit_name(categories)
    names = [*categories, name] if is_unfit.any() else categories
    return table["category"].mask(is_unfit, name), names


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
    for column in table.select_dtypes(exclude=["number", "bool", "category"]):
        guard = "./" if column == "path" else "'"
        odd = table[column].str.contains(r"^\W")  # Far quicker than the whole test.
        safe.loc[odd, column] = [re.sub(FORMULA, guard, text) for text in table[column][odd]]
    safe.columns = [re.sub(FORMULA, "'", heading) for heading in table]
    text = safe.to_csv(index=False, lineterminator="\r\n")
    return text.encode("utf-8-sig" if byte_order_mark else "utf-8")
