"""The assignments as a table: which rows count, their suggested names, and the CSV files.

An image counts once: under its category, as no-fit or as set aside. Counts, cards, reports and
exports all go by `counted_rows` and `counted_labels`, so that their numbers agree.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from cdad.common import atomic
from cdad.common.errors import CdadError, Damaged
from cdad.common.text_files import FORMULA
from cdad.intake.metadata import CUT_COLUMNS, OWN_COLUMNS
from cdad.model.geometry import evenly_spaced
from cdad.project.arrays import Rows, reading
from cdad.project.assignments import (
    ASIDE,
    UNASSIGNED,
    Assignments,
    Placed,
    among,
    stamp,
    unused_name,
)
from cdad.project.columns import column_of, cut_cells
from cdad.project.folder import ASSIGNMENTS, SKIPPED, WORDS
from cdad.project.store import Project
from cdad.project.upkeep import back_up

NUMBERS, SHARES = "words", "word shares"  # Arrays of a batch: each image's likeliest words.
_SHOWN = 3
_MOST_VOTES = 1000
NO_FIT, SET_ASIDE, DISPUTED = "no-fit", "set-aside", "disputed"
Draft = Callable[[Project, Assignments, int], None]  # With the id of the entry that led there.
IS_BEHIND = (
    f"{ASSIGNMENTS} is open in another program, or cannot be written, so it is behind. Your edits "
    "are saved, and it catches up with the first one after that."
)
TABLES_LOCK = ".tables.lock"


def suggestions(project: Project, assignments: Assignments) -> dict[int, list[str]]:
    """Category id -> words, best first. Empty if the backbone had no text tower."""
    if not (project.path / WORDS).exists():
        return {}
    tables = project.remembered(WORDS, None, partial(stored_words, project))
    known = {category.name.casefold() for category in assignments.categories if category.known}
    found = {}
    for category in assignments.categories:
        if not category.known:
            rows = assignments.members[category.id]
            best = project.remembered(
                (WORDS, category.id), stamp(rows), partial(_likeliest, *tables, rows)
            )
            found[category.id] = [word for word in best if word.casefold() not in known][:_SHOWN]
    return found


def stored_words(project: Project) -> tuple[list[str], Rows, Rows]:
    with reading(project.path / WORDS) as file:
        words = atomic.read_json(file)
    return words, project.target.of_batches(NUMBERS), project.target.of_batches(SHARES)


def _likeliest(words: list[str], numbers: Rows, shares: Rows, rows: np.ndarray) -> list[str]:
    rows = rows[evenly_spaced(len(rows), _MOST_VOTES)]
    # The square root favours a word that fits all members over one that fits a few well.
    votes = np.bincount(numbers[rows].ravel(), np.sqrt(shares[rows].astype(float)).ravel())
    return [words[n] for n in np.argsort(-votes)[: 3 * _SHOWN] if votes[n]]


def counted_rows(project: Project, assignments: Assignments) -> np.ndarray:
    """Whether each row counts. A duplicate that is set aside does not, nor a file's later copy."""
    content = project.target.content

    def with_copies() -> np.ndarray:
        return np.flatnonzero(pd.Series(content).duplicated(keep=False))

    rows, counted = project.remembered(counted_rows, None, with_copies), ~assignments.spare
    rows = rows[counted[rows]]
    counted[rows[pd.Series(content[rows]).duplicated()]] = False
    return counted


def counted_labels(assignments: Assignments) -> np.ndarray:
    """What each row counts under. A rejected one is UNASSIGNED: its label is only the nearest."""
    return np.where(assignments.rejected, UNASSIGNED, assignments.labels)


def category_sizes(
    project: Project, assignments: Assignments, within: np.ndarray | bool = True
) -> dict[int, int]:
    """How many rows count under each label that has any. `within` masks the rows to count."""
    sizes = np.bincount(
        counted_labels(assignments)[counted_rows(project, assignments) & within] - UNASSIGNED
    )
    return {int(label) + UNASSIGNED: int(sizes[label]) for label in np.flatnonzero(sizes)}


def rows_of_batch(project: Project, name: str | None) -> np.ndarray:
    """Whether each row is in that batch. With None, all are."""
    batches = project.target.batches
    return np.repeat([name in (None, b.name) for b in batches], [b.count for b in batches])


def no_fit_name(categories: Collection[str]) -> str:
    """What the rows that fit none of these categories are counted and exported as."""
    return unused_name(NO_FIT, categories)


def assignment_table(
    project: Project, assignments: Assignments, as_written: bool = False
) -> pd.DataFrame:
    """In order of path. Its index is each image's row.

    `as_written` keeps the metadata's numbers as they were typed, for a CSV.
    """
    target, labels = project.target, assignments.labels
    best = {id_: words[0] for id_, words in suggestions(project, assignments).items() if words}
    known = [category.id for category in assignments.categories if category.known]
    try:
        place = target.places[:].astype(float).round(4)
    except Damaged:  # The table is worth more than its map.
        place = np.full((len(target), 2), np.nan)
    flags = np.select(
        [labels == ASIDE, assignments.disputed, counted_labels(assignments) == UNASSIGNED],
        [1, 2, 3],
    )
    batches = dict(enumerate(batch.name for batch in target.batches))
    table = pd.DataFrame(
        {
            "path": target.paths,
            "cluster": labels.astype(np.int64),
            "category": _texts(labels, assignments.names()),
            "kind": _texts(among(labels, known), {0: "new", 1: "known"}),
            "confidence": assignments.confidence.astype(float).round(4),
            "suggested_name": _texts(labels, best),
            "origin": _texts(assignments.placed == Placed.BY_MODEL, {0: "user", 1: "model"}),
            "umap_x": place[:, 0],
            "umap_y": place[:, 1],
            "flag": _texts(flags, {1: SET_ASIDE, 2: DISPUTED, 3: NO_FIT}),
            "checked": assignments.by_hand,
            "batch": _texts(target.batch_numbers(np.arange(len(labels))), batches),
            "checked_by": _texts(
                np.where(assignments.by_hand, assignments.by, 0), project.reviewers()
            ),
            "group": _texts(labels, {c.id: c.group for c in assignments.categories}),
        }
        | {
            name: project.column(name).series(as_written and name not in CUT_COLUMNS)
            for name in project.column_names()
        }
    )
    return table.sort_values("path")


def source_table(project: Project, assignments: Assignments) -> pd.DataFrame:
    """The labelled images in the same columns, each file once. Its index follows the target's."""
    source, labels = project.source, assignments.source
    cells = [cut_cells(cut) if cut else {} for b in source.batches for cut in source.cuts(b)]
    batches = dict(enumerate(batch.name for batch in source.batches))
    places = source.places[:].astype(float).round(4).reshape(-1, 2)
    table = pd.DataFrame(
        {
            "path": source.paths,
            "cluster": labels.astype(np.int64),
            "category": _texts(labels, assignments.names()),
            "umap_x": places[:, 0],
            "umap_y": places[:, 1],
            "batch": _texts(source.batch_numbers(np.arange(len(labels))), batches),
            "group": _texts(labels, {c.id: c.group for c in assignments.categories}),
        }
        | {
            name: column_of([row.get(name, "") for row in cells]).series(False)
            for name in CUT_COLUMNS
            if any(name in batch.details.cut_columns for batch in source.batches)
        }
    ).assign(kind="known", confidence=1.0, origin="labelled", checked=True)
    table = table.assign(suggested_name="", flag="", checked_by="")
    table.index += len(project.target)
    is_first = ~pd.Series(source.content).duplicated().to_numpy() | (source.content == 0)
    return table[(labels >= 0) & is_first].sort_values("path")


def labels_in(table: pd.DataFrame, categories: list[str]) -> tuple[pd.Series, list[str]]:
    """Each row's label in a data set, and all the labels. No-fit rows have one of their own."""
    is_rejected, name = table["flag"] == NO_FIT, no_fit_name(categories)
    names = [*categories, name] if is_rejected.any() else categories
    return table["category"].mask(is_rejected, name), names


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


@contextmanager
def drafting(project: Project) -> Iterator[Draft]:
    """What is drafted takes the files' places once the block has ended well. A backup follows."""
    entry, has_ended = None, False

    def draft(now: Project, assignments: Assignments, last: int) -> None:
        nonlocal entry
        entry, skipped = last, project.path / SKIPPED
        files = {
            project.path / ASSIGNMENTS: to_csv(assignment_table(now, assignments, as_written=True))
        }
        if (table := skipped_csv(now)) != (skipped.exists() and skipped.read_bytes()):
            files[skipped] = table
        for path, table in files.items():
            file = drafts.enter_context(atomic.writing(path))
            file.write(table)
            file.flush()

    with FileLock(project.path / TABLES_LOCK):
        try:
            with ExitStack() as drafts:
                yield draft
                has_ended = True
        except OSError:
            if not has_ended:
                raise
            logging.getLogger("cdad").warning(IS_BEHIND)
        else:
            with suppress(OSError, CdadError):  # Then they are only written once more.
                project.database.set_fact(ASSIGNMENTS, entry)
                project.log.keep_snapshot()
        try:
            back_up(project.path)
        except Damaged:
            project.stamp = ""  # So it is opened again, and refused, before more work is put in.
        except (OSError, CdadError) as error:
            logging.getLogger("cdad").warning(f"The run could not be backed up: {error}")


def skipped_csv(project: Project) -> bytes:
    return to_csv(pd.DataFrame(project.skipped(), columns=["side", "path", "reason"], dtype=str))


def are_behind(project: Project) -> bool:
    with project.database.transaction():
        is_last = project.database.fact(ASSIGNMENTS) == project.log.last_id()
    return not (is_last and (project.path / ASSIGNMENTS).exists())


def catch_up(project: Project) -> None:
    """If that can be done. A project opens all the same where nothing can be written."""
    with suppress(OSError, CdadError):
        if project.path == project.home and are_behind(project):
            with drafting(project) as draft:
                last, assignments = project.log.latest()
                draft(project, assignments, last)
