"""The public face of a project."""

import logging
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, wraps
from numbers import Integral
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from PIL import Image

from cdad.common.errors import CdadError, Replaced
from cdad.common.locations import absolute
from cdad.export.formats import Choices, export
from cdad.export.split import checked_shares
from cdad.pipeline.apply import remove_batch
from cdad.project import claims
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.batches import Items
from cdad.project.editor import Editor, checked_reviewer
from cdad.project.edits import arrivals, cleaning, naming, regrouping, spot_check, teaching
from cdad.project.edits import corrections as edits
from cdad.project.edits.regrouping import Level
from cdad.project.metadata import add_metadata
from cdad.project.opening import open_project
from cdad.project.store import Project
from cdad.project.table import assignment_table, catch_up, counted_rows
from cdad.queries import comparison, inspection, search
from cdad.queries.census import category_quality
from cdad.queries.counts import counts
from cdad.queries.evaluate import evaluate
from cdad.queries.findings import findings, findings_table, listed_copies
from cdad.queries.history import history
from cdad.queries.predict import Given, predict
from cdad.queries.quality import review
from cdad.settings import ConfigSource, Input, layer_of

PathLike = str | os.PathLike[str]
_MOST_RELOADS = 100
P = ParamSpec("P")
T = TypeVar("T")


def _reloading(method: Callable[P, T]) -> Callable[P, T]:
    """Call it again if a batch or a model arrived meanwhile. A refused edit has changed nothing."""

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> T:
        def lasting(value: Any) -> Any:
            return list(value) if isinstance(value, Iterator) else value

        arguments = tuple(map(lasting, arguments))
        options = {name: lasting(value) for name, value in options.items()}
        for _ in range(_MOST_RELOADS):
            with suppress(Replaced):
                return method(*arguments, **options)
        return method(*arguments, **options)

    return call


class Run:
    """A finished run. Each edit is on disk, and in assignments.csv, when its method returns."""

    def __init__(self, path: PathLike, reviewer: str | None = None) -> None:
        self._path, self._reviewer = absolute(path), checked_reviewer(reviewer)
        self._opened = Editor(open_project(self._path), self._reviewer)
        self._asked: dict[int, np.ndarray] = {}  # Each with the rows that were listed before it.
        catch_up(self._opened.project)

    @property
    def _editor(self) -> Editor:
        """Of what is in the folder now, which may have replaced what was opened."""
        if (old := self._opened.project).is_replaced():
            self._opened = Editor(open_project(self._path), self._reviewer)
            then, now = ([b.key for b in p.target.batches] for p in (old, self._opened.project))
            if now[: len(then)] != then:  # The rows are others.
                self._asked = {}
        return self._opened

    @property
    @_reloading
    def _now(self) -> tuple[Project, Assignments]:
        project = self._editor.project
        catch_up(project)  # The page writes them only after a pause.
        return project, project.assignments()

    @classmethod
    def open(cls, path: PathLike, reviewer: str | None = None) -> "Run":
        """Edits are made in the name of `reviewer`, or else of the one unnamed reviewer."""
        return cls(path, reviewer)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._path

    @property
    def reviewer(self) -> str | None:
        return self._reviewer or None

    @_reloading
    def assignments(self) -> pd.DataFrame:
        """One row for each image of every batch, with the columns of assignments.csv."""
        return assignment_table(*self._now).reset_index(drop=True)

    @_reloading
    def history(self) -> pd.DataFrame:
        """Who did what, oldest first: `time`, `reviewer`, `action`, `images` and `moves`."""
        return history(self._now[0])

    @_reloading
    def move(self, paths: PathLike | Iterable[PathLike], to: str) -> None:
        """Move images to a category, which is made if there is none of that name."""
        rows = self._rows(paths)
        self._place(rows, lambda assignments: edits.move(assignments, rows, to))

    @_reloading
    def confirm(self, paths: PathLike | Iterable[PathLike]) -> None:
        """Say that images are right where they are. Nothing automatic moves them again."""
        rows = self._rows(paths)
        self._place(rows, lambda assignments: edits.confirm(assignments, rows))

    @_reloading
    def questions(self, n: int = 10) -> pd.DataFrame:
        """The images whose answers would teach most, best first, with their likeliest categories.

        Answer with `move` or `confirm`. Such an answer spreads to similar images at once.
        """
        project, assignments = self._now
        found, names = claims.ask(self._opened, _count(n, least=0)), assignments.names()
        rows = np.array([question.row for question in found], int)
        self._asked |= {row: rows[:place] for place, row in enumerate(rows.tolist())}
        likeliest = [[*map(names.get, question.choices), "", ""][:3] for question in found]
        table = pd.DataFrame(likeliest, columns=["category", "second", "third"])
        table.insert(0, "path", project.target.paths_of(rows))
        return table.assign(confidence=assignments.confidence[rows])

    @_reloading
    def spot_check(self, n: int = 50, *, spread: bool = False) -> list[str]:
        """A random sample of unchecked images. Answer them in order, and stop at any point.

        A new name for an image of a nameless category names that category, and is no error.
        With `spread`, small categories get more than their share, so that they are measured too.
        """
        count, rng = _count(n, least=1), np.random.default_rng()
        self._editor.edit(lambda assignments: spot_check.draw(assignments, count, rng, spread))
        project, assignments = self._now
        rows = spot_check.waiting(assignments).tolist()
        self._forget(rows)
        return project.target.paths_of(rows)

    @_reloading
    def set_aside(self, paths: PathLike | Iterable[PathLike]) -> None:
        """Take images out of every category, and out of the exported data sets.

        One that `findings` has listed as a duplicate goes alone, and is no example of junk.
        """
        project = self._editor.project
        rows = _rows_of(project.target, paths, "image")

        def change(now: Assignments) -> Assignments:
            copies = listed_copies(project, now, rows)
            others = project.with_copies(now, np.setdiff1d(rows, copies))
            return cleaning.set_aside(now, others, copies)

        self._opened.edit(change)

    @_reloading
    def findings(self) -> pd.DataFrame:
        """The suspect images, worst first: `side`, `path`, `kind`, `score`, `other`, `reason`."""
        return findings_table(*self._now, findings(*self._now))

    @_reloading
    def search(self, query: str | Path | Image.Image, n: int = 50) -> pd.DataFrame:
        """The images that fit some words or a picture best: `path` and `score`."""
        (project, assignments), count = self._now, _count(n, least=0)
        if isinstance(query, str):
            scores = search.by_words(project, query)
        else:
            scores = search.by_picture(project, search.picture_of(project, query))
        rows = np.flatnonzero(assignments.labels != ASIDE)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
        return pd.DataFrame({"path": project.target.paths_of(rows), "score": scores[rows]})

    @_reloading
    def predict(self, images: Given | Iterable[Given], *, device: str = "auto") -> pd.DataFrame:
        """For files, folders or PIL images: `path`, `category`, `confidence` and `flag`.

        It changes nothing. An image that belongs nowhere has its nearest category, and `no-fit`.
        """
        project = self._editor.project
        return predict(project, project.assignments(), images, device)

    @_reloading
    def add_metadata(
        self, file: PathLike, *, batch: str | None = None, encoding: str | None = None
    ) -> None:
        """Join a table with a column of file names. Its other columns become the images'."""
        editor = self._editor
        config = editor.project.config.updated({"input.text_encoding": encoding})
        for note in add_metadata(editor, absolute(file), config, batch)[1]:
            logging.getLogger("cdad").info(note)

    @_reloading
    def counts(self, by: str | None = None, *, level: Level = "category") -> pd.DataFrame:
        """Each category's `count`, and its `estimate` from `low` to `high` by the spot check."""
        project, assignments = self._now
        found = counts(project, assignments, None if by == "group" else by, level)
        if found.note:
            logging.getLogger("cdad").warning(found.note)
        table = found.table()
        if by == "group":  # It is the category's, and not the image's own.
            groups = {category.id: category.group for category in assignments.categories}
            table.insert(0, by, [groups.get(id_, "") for id_ in found.ids])
        table.attrs["note"] = found.note
        return table

    @_reloading
    def group(self, categories: str | Iterable[str], under: str | None) -> None:
        """Put categories in a group, or with None take them out of theirs."""
        names = [categories] if isinstance(categories, str) else list(categories)
        self._editor.edit(lambda assignments: regrouping.group(assignments, names, under))

    @_reloading
    def rename(self, old: str, new: str) -> None:
        self._editor.edit(lambda assignments: edits.rename(assignments, old, new))

    @_reloading
    def merge(self, categories: Iterable[str], into: str) -> None:
        """`into` may be one of `categories`, another category or a fresh name."""
        names = [categories] if isinstance(categories, str) else list(categories)
        self._editor.edit(lambda assignments: edits.merge(assignments, names, into))

    @_reloading
    def split(self, category: str, parts: int = 2, *, by: Iterable[str] | None = None) -> None:
        """The part that is most like the category's labelled or checked images keeps the name.

        With `by`, there is a part for each of those words, and it is called that.
        """
        editor, project = self._editor, self._editor.project
        if by is None:
            editor.edit(lambda assignments: edits.split(assignments, project, category, parts))
            return
        words = naming.distinct_names(by, "category")
        project.assignments().find(category)
        read = search.reader_for(project, words)
        editor.edit(lambda now: naming.split_by_words(now, project, category, words, read))

    @_reloading
    def add_classes(self, names: str | Iterable[str]) -> None:
        """Add known classes by name alone. Each takes the unchecked images that it describes."""
        editor, project = self._editor, self._editor.project
        wanted = naming.distinct_names([names] if isinstance(names, str) else names, "class")
        read = search.reader_for(project, wanted)
        editor.edit(lambda assignments: naming.add_classes(assignments, project, wanted, read))

    @_reloading
    def delete_category(self, category: str) -> None:
        """Delete a category that holds no images. Its labelled images lose their label."""
        self._editor.edit(lambda assignments: edits.delete(assignments, category))

    @_reloading
    def regroup(self, new_categories: int) -> None:
        """Have this many new categories, without retraining or touching a correction."""
        editor = self._editor
        editor.edit(lambda now: regrouping.regroup(now, editor.project, new_categories), "regroup")

    @_reloading
    def refit(self) -> None:
        """Treat the checked images as labels, and move what clearly belongs elsewhere."""
        editor = self._editor
        editor.edit(lambda assignments: teaching.refit(assignments, editor.project))

    @_reloading
    def relabel(self, paths: PathLike | Iterable[PathLike], to: str | None) -> None:
        """Mend the label of source images, or with None take it away. All teaching is kept."""
        editor = self._editor
        rows = _rows_of(editor.project.source, paths, "labelled image")
        editor.edit(lambda assignments: arrivals.relabel(assignments, editor.project, rows, to))

    def add_labelled(
        self,
        source: PathLike,
        *,
        batch: str | None = None,
        labels: PathLike | None = None,
        device: str = "auto",
    ) -> None:
        """Add labelled images, of known classes or further ones. A flat folder is one class."""
        from cdad.intake.inputs import Part
        from cdad.pipeline.apply import Addition, add_labelled

        place, answers = absolute(source), Input(labels=str(absolute(labels)) if labels else None)
        addition = Addition(self.path, {"device": device}, batch, self._reviewer)
        add_labelled(addition, [Part(place, place.name, answers=answers)], place)

    @_reloading
    def remove_batch(self, name: str) -> None:
        """Delete a batch's rows, features and thumbnails. This cannot be undone."""
        remove_batch(self._editor, name)

    def retrain(self, config: ConfigSource | None = None, *, device: str = "auto") -> None:
        """Train again, with the checked images as labels. Names, checks and history stay.

        `config` is a preset, a YAML file or a mapping, laid over the run's own settings.
        `{"train.steps": 0}` goes back to the untrained result. `undo` takes either back.
        """
        from cdad.pipeline.retrain import run_retraining

        run_retraining(
            self.path, {"device": device} | layer_of(config or {}), reviewer=self._reviewer
        )

    @_reloading
    def undo(self) -> None:
        """Take back this reviewer's last edit, unless another has built on it."""
        self._editor.undo()

    @_reloading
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
        level: Level = "category",
        split: Sequence[float] | None = None,
        with_source: bool = False,
    ) -> Path:
        """Write to a new or empty place. `images` is the target's place, if it has moved.

        `min_confidence` also keeps checked rows, and leaves out those flagged no-fit.
        `convert` writes each image as a JPEG or PNG that any loader shows as the page does.
        `split` is the shares of training, validation and test. `with_source` adds the source.
        """
        originals = None if images is None else absolute(images)
        shares = None if split is None else tuple(checked_shares(split).tolist())
        choices = Choices(
            only_checked, min_confidence, convert, skip_missing, None, level, shares, with_source
        )
        path, notes = export(*self._now, absolute(dest), format, originals, choices)
        for note in notes:
            logging.getLogger("cdad").warning(note)
        return path

    @_reloading
    def evaluate(self, by: str | None = None) -> dict[str, Any]:
        """All, Old, New and Named in percent, and the confusion.

        The true classes are the target's subfolders, or the metadata's column `by`.
        `by_name` is the percentage whose category is called what their true class is.
        """
        return evaluate(*self._now, by)

    @_reloading
    def compare(self, other: "Run | PathLike | None" = None) -> pd.DataFrame:
        """Each image's `path`, its `category`, and the `other` run's. None is this one untrained.

        `other` is empty for an image that that run lacks, or has set aside. `attrs["verdict"]` says
        which of the two the answers favour, and `attrs["differences"]` counts what has moved.
        """
        (project, assignments), own = self._now, "this run"
        place = other.path if isinstance(other, Run) else other
        second = None if place is None else open_project(absolute(place))
        theirs = comparison.other_sorting(project, assignments, second)
        table = comparison.comparison_table(project, assignments, theirs)
        found = comparison.verdict(project, assignments, theirs)
        name = "the other run" if second else "the untrained sorting"
        table.attrs["verdict"] = comparison.in_words(found, own, name)
        table.attrs["differences"] = [
            (each.other, each.category, len(each.rows))
            for each in comparison.differences(assignments, theirs)
        ]
        return table

    @_reloading
    def explain(
        self,
        path: PathLike,
        category: str | None = None,
        *,
        against: str | None = None,
        companion: PathLike | None = None,
        hole: tuple[float, float] | None = None,
        device: str = "auto",
    ) -> dict[str, Any]:
        """Why an image is where it is: `reason`, `runner_up`, `heat`, `fills`, `hole` and more.

        `heat` is what speaks for `category`, by default its own, and not for the one `against`.
        `companion` takes the similar image's place. `hole` is the middle of that, as (x, y) from
        0 to 1.
        """
        project, assignments = self._now
        if hole is not None and not (len(hole) == 2 and all(0 <= share <= 1 for share in hole)):
            raise CdadError(f"hole is (x, y), each from 0 to 1, not {hole!r}.")
        row, other = _rows_of(project.target, [path, companion or path], "image").tolist()
        label = int(assignments.labels[row]) if category is None else assignments.find(category).id
        return inspection.explain(
            project,
            assignments,
            row,
            label,
            against=None if against is None else assignments.find(against).id,
            centre=hole,
            conditioning=None if companion is None else other,
            device=device,
        )

    @_reloading
    def quality(self, goal: float = 0.95, *, level: Level = "category") -> dict[str, Any]:
        """`expected`, the share of images that is likely to be right, and `warnings`.

        `expected` is None if no image is in a category, or the pile is too small to judge by.

        After a spot check also `low` and `high`, a 95% interval for that share, and
        `checks_needed` for `low` to reach `goal`. `categories` is a table of each one's
        precision and recall, which the spot check measures too.
        """
        project, assignments = self._now
        found = review(project, assignments, goal, level)
        table = category_quality(assignments, counted_rows(project, assignments), level)
        result: dict[str, Any] = {"expected": found.expected, "warnings": found.warnings}
        result["categories"] = table.reset_index(drop=True)
        proven = ("low", "high", "checks_needed") if found.interval else ()
        return result | {name: getattr(found.interval, name) for name in proven}

    def show(self) -> str:
        """Open the run in the page, in place, and return its address.

        The address lets its holder in as the owner, until this process ends.
        A notebook shows the page in the cell and goes on. A script waits here until Ctrl+C.
        """
        from cdad.ui.server import show

        return show(self.path)

    def _place(self, rows: np.ndarray, change: Callable[[Assignments], Assignments]) -> None:
        project, asked = self._opened.project, rows[np.isin(rows, list(self._asked))]
        earlier = {row for own in asked.tolist() for row in self._asked[own].tolist()}
        skipped = (earlier & self._asked.keys()) - set(asked.tolist())

        def answer(now: Assignments) -> Assignments:
            if len(asked):
                return teaching.answered(now, change(now), project, asked, skipped=skipped)
            return spot_check.answered(now, change(now), rows)

        self._opened.edit(answer)
        self._forget(asked.tolist())

    def _forget(self, rows: list[int]) -> None:
        for row in rows:
            self._asked.pop(row, None)

    def _rows(self, paths: PathLike | Iterable[PathLike]) -> np.ndarray:
        """With their copies. They are `_opened`'s, which refuses edits once it is replaced."""
        project = self._editor.project
        return project.with_copies(project.assignments(), _rows_of(project.target, paths, "image"))


def _rows_of(items: Items, paths: PathLike | Iterable[PathLike], what: str) -> np.ndarray:
    rows, row_of = [], _row_of_path(items)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        text = Path(path).as_posix()  # Also drops the `./` that the CSV may put in front.
        if (row := row_of.get(text, row_of.get(unicodedata.normalize("NFC", text)))) is None:
            raise CdadError(f"This run has no {what} with the path {text!r}.")
        rows.append(row)
    return np.array(rows, dtype=int)


@lru_cache(maxsize=2)
def _row_of_path(items: Items) -> dict[str, int]:
    exact = {path: row for row, path in enumerate(items.paths)}
    return {unicodedata.normalize("NFC", path): row for path, row in exact.items()} | exact


def _count(n: int, least: int) -> int:
    if not isinstance(n, Integral) or n < least:
        raise CdadError(f"n must be a whole number, {least} or more, not {n!r}.")
    return int(n)
