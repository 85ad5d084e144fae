"""The public face of a finished run."""

import logging
import os
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdad.errors import CdadError
from cdad.locations import absolute
from cdad.runs import edits
from cdad.runs.evaluate import evaluate
from cdad.runs.export import Choices, export
from cdad.runs.folder import RunFolder
from cdad.runs.history import History
from cdad.runs.table import assignments

PathLike = str | os.PathLike[str]


class Run:
    """A finished run. Each edit is on disk, and in assignments.csv, when its method returns."""

    def __init__(self, path: PathLike) -> None:
        self._folder = RunFolder(absolute(path))
        self._history = History(self._folder)
        self._history.settle()

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        return cls(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._folder.path

    def assignments(self) -> pd.DataFrame:
        """One row for each target image, with the columns of assignments.csv."""
        return assignments(self._folder, self._history.current())

    def move(self, paths: PathLike | Iterable[PathLike], to: str) -> None:
        """Move images to a category, which is made if there is none of that name."""
        rows = self._rows(paths)
        self._history.edit(lambda sorting: edits.move(sorting, rows, to))

    def set_aside(self, paths: PathLike | Iterable[PathLike]) -> None:
        """Take images out of every category, and out of the exported data sets."""
        rows = self._rows(paths)
        self._history.edit(lambda sorting: edits.set_aside(sorting, rows))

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
        """Treat the corrections as labels, and sort the other images again."""
        self._history.edit(lambda sorting: edits.refit(sorting, self._folder))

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
        """All, Old, New and Named in percent, and the confusion, from the target's subfolders."""
        return evaluate(self._folder, self._history.current())

    def show(self) -> str:
        """Open the run in the page, in place, and return its address.

        A notebook shows the page in the cell and goes on. A script waits here until Ctrl+C.
        """
        from cdad.ui.server import show

        return show(self.path)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        exact = {path: row for row, path in enumerate(self._folder.paths)}
        return {unicodedata.normalize("NFC", path): row for path, row in exact.items()} | exact

    def _rows(self, paths: PathLike | Iterable[PathLike]) -> np.ndarray:
        rows = []
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            text = Path(path).as_posix()  # Also drops the `./` that the CSV may put in front.
            row = self._row_of.get(text, self._row_of.get(unicodedata.normalize("NFC", text)))
            if row is None:
                raise CdadError(f"This run has no image with the path {text!r}.")
            rows.append(row)
        return np.array(rows, dtype=int)
