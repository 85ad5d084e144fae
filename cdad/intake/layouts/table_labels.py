"""Give images the labels that tables have for them."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from cdad.common.errors import CdadError
from cdad.common.spreadsheets import unguarded
from cdad.intake.containers.entries import is_parquet
from cdad.intake.layouts.classes import clean_name, some
from cdad.intake.layouts.columns import Columns, Evidence, Labels
from cdad.intake.layouts.finder import Finder
from cdad.intake.layouts.folders import Content
from cdad.intake.layouts.matching import images_of
from cdad.intake.tables.reader import SEVERAL

_FLAGS = ("set-aside", "no-fit")
_INVISIBLE = re.compile("[\x00-\x1e\xa0\u202f\u200b\ufeff]")
_OUR_COLUMNS = {"kind", "confidence", "origin"}


@dataclass
class TableLabels:
    column: str
    tables: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # By path.
    reasons: dict[str, str] = field(default_factory=dict)  # Why an image with a row has none.
    warnings: list[str] = field(default_factory=list)
    is_ours: bool = False  # Exported by cdad, so each label is a class.
    is_typed: bool = False  # JSON or Parquet, in which text is never a gap or a number.
    is_a_guess: bool = False  # No heading says that the column holds labels.


def join_labels(
    found: list[tuple[Columns, Labels]], images: Collection[str], finder: Finder, content: Content
) -> TableLabels:
    joined = TableLabels(found[0][1].column, list(dict.fromkeys(c.path for c, _ in found)))
    joined.is_a_guess = found[0][1].evidence == Evidence.NO_OTHER
    joined.is_typed = all(re.search(r"(json.?|parquet)$", p.lower()) for p in joined.tables)
    given: dict[str, set[str]] = defaultdict(set)
    for columns, labels in found:
        ours = set(columns.cells) >= _OUR_COLUMNS
        joined.is_ours |= ours or ("flag" in columns.cells and any(columns.get("checked") or ""))
        for_excel = ours and "cluster" in columns.cells and not is_parquet(columns.path)
        cells = _cleaned(columns, labels, guarded=for_excel)
        flags = columns.get("flag") or [""] * len(cells)
        rows = list(zip(columns.cells[columns.file], cells, flags, strict=True))
        if for_excel and columns.file == "file_name":
            rows = _as_they_lie(columns.path, rows, images)
            places = [[path] for path, _, _ in rows]
        else:
            places = images_of(columns, finder, content, labels.cells)
        missing = list(columns.missing)
        guesses = [""] * len(rows) if ours else columns.guesses(labels.cells)
        for paths, (file, label, flag), guess in zip(places, rows, guesses, strict=True):
            missing += [file] if file and label and not paths else []
            for path in paths:
                if flag in _FLAGS:
                    joined.reasons[path] = f"flagged {flag}"
                elif label and guess:
                    joined.reasons[path] = f"no person has checked its label: {guess}"
                elif label:
                    given[path].update(label.split(SEVERAL))
        if missing:
            joined.warnings.append(
                f"{len(missing):,} row(s) of {columns.name} name no image here, "
                f"such as {missing[0]}."
            )
    return _one_each(given, joined)


def _as_they_lie(
    table: str, rows: list[tuple[str, str, str]], images: Collection[str]
) -> list[tuple[str, str, str]]:
    """Exported class folders may since have been corrected by hand.

    So the table says only what each folder's name stands for.
    """
    home = posixpath.join(posixpath.dirname(table), "")
    meanings = {clean_name(file.split("/")[0]): (label, flag) for file, label, flag in rows}
    tops = {
        path: clean_name(path.removeprefix(home).split("/")[0])
        for path in images
        if path.startswith(home) and "/" in path.removeprefix(home)
    }
    return [(path, *meanings.get(top, (top, ""))) for path, top in tops.items()]


def _chosen(cell: str) -> str:
    """Label Studio's CSV has JSON where several answers were possible."""
    with suppress(ValueError, TypeError, KeyError):
        if cell.startswith('{"choices"'):
            return SEVERAL.join(json.loads(cell)["choices"])
    return cell


def _cleaned(columns: Columns, labels: Labels, guarded: bool) -> list[str]:
    if broken := next((cell for cell in labels.cells if re.search("[\r\n]", cell)), None):
        raise CdadError(
            f"A label in {columns.name} runs over several lines, from {broken.splitlines()[0]!r}. "
            "Look for a quotation mark that is not closed."
        )
    cells = (_INVISIBLE.sub(" ", _chosen(cell)) for cell in labels.cells)
    return [clean_name(unguarded(cell) if guarded else cell) for cell in cells]


def _one_each(given: dict[str, set[str]], joined: TableLabels) -> TableLabels:
    several = {path: sorted(labels) for path, labels in given.items() if len(labels) > 1}
    if 2 * len(several) > len(given):
        path = min(several)
        raise CdadError(
            f"Most images have several labels in {some(joined.tables, 3)}: {path} has "
            f"{some(several[path], 3)}. Give one table, with one label for each image."
        )
    joined.labels = {path: min(labels) for path, labels in given.items() if len(labels) == 1}
    joined.reasons |= {path: f"has several labels: {some(several[path], 3)}" for path in several}
    return joined
