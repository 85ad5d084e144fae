"""The public face of a finished run."""

import logging
import os
import unicodedata
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.errors import CdadError
from cdad.common.locations import absolute
from cdad.export.formats import Choices, export
from cdad.project.edits import corrections as edits
from cdad.project.edits import spot_check, teaching
from cdad.project.folder import RunFolder
from cdad.project.history import History
from cdad.project.sorting import Sorting
from cdad.queries.evaluate import evaluate
from cdad.queries.quality import review
from cdad.queries.table import assignments, questions_table
from cdad.settings.config import ConfigSource, layer_of

PathLike = str | os.PathLike[str]


class Run:
    """A finished run. Each edit is on disk, and in assignments.csv, when its method returns."""

    def __init__(self, path: PathLike) -> None:
        self._path = absolute(path)
        self._load()

    def _load(self) -> None:
        self._opened = History(RunFolder(self._path))
        self._opened.settle()
        self._asked: dict[int, np.ndarray] = {}  # Each with the rows that were listed before it.
        self._row_of: dict[str, int] = {}

    @property
    def _history(self) -> History:
        """Of the run that is in the folder now, which may have replaced the one that was opened."""
        if self._opened.folder.is_replaced():
            self._load()
        return self._opened

    @property
    def _folder(self) -> RunFolder:
        return self._history.folder

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        return cls(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._path

    def assignments(self) -> pd.DataFrame:
        """One row for each target image, with the columns of assignments.csv."""
        return assignments(self._folder, self._history.current())

    def move(self, paths: PathLike | Iterable[PathLike], to: str) -> None:
        """Move images to a category, which is made if there is none of that name."""
        rows = self._rows(paths)
        self._place(rows, lambda sorting: edits.move(sorting, rows, to))

    def confirm(self, paths: PathLike | Iterable[PathLike]) -> None:
        """Say that images are right where they are. Nothing automatic moves them again."""
        rows = self._rows(paths)
        self._place(rows, lambda sorting: edits.confirm(sorting, rows))

    def questions(self, n: int = 10) -> pd.DataFrame:
        """The images whose answers would teach most, best first, with their likeliest categories.

        Answer with `move` or `confirm`. Such an answer spreads to similar images at once.
        """
        sorting = self._history.current()
        found = teaching.questions(self._folder, sorting, _count(n, least=0))
        rows = np.array([question.row for question in found], int)
        self._asked |= {row: rows[:place] for place, row in enumerate(rows.tolist())}
        return questions_table(self._folder, sorting, found)

    def spot_check(self, n: int = 50) -> list[str]:
        """A random sample of unchecked images. Once each is answered, `quality` has an interval.

        A new name for an image of a nameless category names that category, and is no error.
        """
        count, rng = _count(n, least=1), np.random.default_rng()
        self._history.edit(lambda sorting: spot_check.draw(sorting, count, rng))
        rows = spot_check.waiting(self._history.current()).tolist()
        self._forget(rows)
        return [self._folder.paths[row] for row in rows]

    def set_aside(self, paths: PathLike | Iterable[PathLike]) -> None:
        """Take images out of every category, and out of the exported data sets."""
        rows = self._rows(paths)
        self._opened.edit(lambda sorting: edits.set_aside(sorting, rows))

    def rename(self, old: str, new: str) -> None:
        self._history.edit(lambda sorting: edits.rename(sorting, old, new))

    def merge(self, categories: Iterable[str], into: str) -> None:
        """`into` may be one of `categories`, another category or a fresh name."""
        names = [categories] if isinstance(categories, str) else list(categories)
        self._history.edit(lambda sorting: edits.merge(sorting, names, into))

    def split(self, category: str, parts: int = 2) -> None:
        """The largest part keeps the name, and the others become new categories."""
        self._history.edit(lambda sorting: edits.split(sorting, self._folder, category, parts))

    def regroup(self, new_categories: int) -> None:
        """Have this many new categories, without retraining or touching a correction."""
        self._history.edit(lambda sorting: edits.regroup(sorting, self._folder, new_categories))

    def refit(self) -> None:
        """Treat the checked images as labels, and move what clearly belongs elsewhere."""
        self._history.edit(lambda sorting: teaching.refit(sorting, self._folder))

    def retrain(self, config: ConfigSource | None = None, *, device: str = "auto") -> None:
        """Train again, with the checked images as labels. Names, checks and history stay.

        `config` is a preset, a YAML file or a mapping, laid over the run's own settings.
        """
        from cdad.pipeline.retrain import run_retraining

        run_retraining(self.path, {"device": device} | layer_of(config or {}))

    def undo(self) -> None:
        self._history.undo()

    def export(
        self,
        dest: PathLike,
        format: str = "csv",
        *,
        images: PathLike | None = None,
        only_checked: bool = False,
        min_confidence: float | None = None,
        convert: bool = False,
        skip_missing: bool = False,
    ) -> Path:
        """Write to a new or empty place. `images` is the target's place, if it has moved.

        `min_confidence` also keeps checked rows, and leaves out those flagged no-fit.
        `convert` writes each image as a JPEG or PNG that any loader shows as the page does.
        """
        originals = None if images is None else absolute(images)
        choices = Choices(only_checked, min_confidence, convert, skip_missing)
        sorting = self._history.current()
        path, notes = export(self._folder, sorting, absolute(dest), format, originals, choices)
        for note in notes:
            logging.getLogger("cdad").warning(note)
        return path

    def evaluate(self) -> dict[str, Any]:
        """All, Old, New and Named in percent, and the confusion, from the target's subfolders.

        `by_name` is the percentage whose category is called what their subfolder is.
        """
        return evaluate(self._folder, self._history.current())

    def quality(self, goal: float = 0.95) -> dict[str, Any]:
        """`expected`, the share of images that is likely to be right, and `warnings`.

        `expected` is None if no image is in a category, or the pile is too small to judge by.

        After a spot check also `low` and `high`, a 95% interval for that share, and
        `checks_needed` for `low` to reach `goal`.
        """
        found = review(self._folder, self._history.current(), goal)
        result = {"expected": found.expected, "warnings": found.warnings}
        proven = ("low", "high", "checks_needed") if found.interval else ()
        return result | {name: getattr(found.interval, name) for name in proven}

    def show(self) -> str:
        """Open the run in the page, in place, and return its address.

        The address lets its holder in as the owner, until this process ends.
        A notebook shows the page in the cell and goes on. A script waits here until Ctrl+C.
        """
        from cdad.ui.server import show

        return show(self.path)

    def _place(self, rows: np.ndarray, change: Callable[[Sorting], Sorting]) -> None:
        asked = rows[np.isin(rows, list(self._asked))]
        earlier = {row for own in asked.tolist() for row in self._asked[own].tolist()}
        skipped = (earlier & self._asked.keys()) - set(asked.tolist())

        def answer(now: Sorting) -> Sorting:
            if len(asked):
                return teaching.answered(now, change(now), self._folder, asked, skipped=skipped)
            return spot_check.answered(now, change(now), rows)

        self._opened.edit(answer)
        self._forget(asked.tolist())

    def _forget(self, rows: list[int]) -> None:
        for row in rows:
            self._asked.pop(row, None)

    def _rows(self, paths: PathLike | Iterable[PathLike]) -> np.ndarray:
        """Rows of `_opened`, whose edits are refused if it has been replaced since."""
        rows, own = [], self._folder.paths
        if not self._row_of:
            exact = {path: row for row, path in enumerate(own)}
            self._row_of = {
                unicodedata.normalize("NFC", p): row for p, row in exact.items()
            } | exact
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            text = Path(path).as_posix()  # Also drops the `./` that the CSV may put in front.
            row = self._row_of.get(text, self._row_of.get(unicodedata.normalize("NFC", text)))
            if row is None:
                raise CdadError(f"This run has no image with the path {text!r}.")
            rows.append(row)
        return np.array(rows, dtype=int)


def _count(n: int, least: int) -> int:
    if not isinstance(n, Integral) or n < least:
        raise CdadError(f"n must be a whole number, {least} or more, not {n!r}.")
    return int(n)
