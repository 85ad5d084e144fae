"""A column's values as the few levels that images are counted, filtered and coloured by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cdad.intake.layouts.classes import clean_name
from cdad.project.columns import FILE, Column, empty_files, spelled_as_in
from cdad.project.store import Project

BATCH, NO_VALUE = "batch", "(none)"
_RANGES = 8


@dataclass(frozen=True)
class Levels:
    values: pd.Series  # In order. That of the images without one, if any, is last.
    codes: np.ndarray  # Each row's place among those.
    is_a_series: bool  # Whether each follows on from the one before.
    # By batch's name, the codes of its pictures in which nothing was detected.
    empty: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        if self.values.dtype == float:  # The plot 2 is not 2.0, though there is a 2.1.
            return [NO_VALUE if np.isnan(value) else f"{value:.15g}" for value in self.values]
        return [NO_VALUE if pd.isna(value) or value == "" else str(value) for value in self.values]


def levels_of(project: Project, name: str) -> Levels:
    """Times go by their day, and measurements by their range. `name` may be in any case."""
    batches = project.target.batches
    name = spelled_as_in([BATCH, FILE, *project.column_names()], name)
    if name == BATCH:
        codes = np.repeat(np.arange(len(batches)), [batch.count for batch in batches])
        empty = {
            batch.name: np.full(len(empty_files(project.database, batch.key)), number)
            for number, batch in enumerate(batches)
        }
        return Levels(pd.Series([batch.name for batch in batches]), codes, True, empty)
    column = project.column(name)

    def work_out() -> Levels:
        whole = _with_empty_files(project, column) if name == FILE else column
        values, codes, is_a_series = _levels(whole)
        empty = {b.name: codes[whole.empty[b.key]] for b in batches if b.key in whole.empty}
        return Levels(values, codes[whole.codes], is_a_series, empty)

    return project.remembered((Levels, name), column, work_out)


def has_column(project: Project, name: str) -> bool:
    return name in (BATCH, FILE) or name in project.column_names()


def shown_columns(project: Project) -> list[str]:
    return [name for name in project.column_names() if name not in ("box_x", "box_y")]


def values_of(project: Project, name: str, rows: list[int]) -> list[str]:
    """As they were given."""
    if name == BATCH:
        levels = levels_of(project, name)
        return levels.values[levels.codes[rows]].tolist()
    column = project.column(name)
    return [column.texts[code] for code in column.codes[rows]]


def ranks_of(project: Project, name: str) -> np.ndarray:
    """Each row's place in the order of its exact value. Those without one come last."""
    if name == BATCH:
        return levels_of(project, name).codes
    column = project.column(name)
    return project.remembered((ranks_of, name), column, partial(_ranks, column))[column.codes]


def natural(text: str) -> list[Any]:
    """A sort key that puts 2 before 10. Text and numbers alternate, so like meets like."""
    pieces = re.split(r"(\d{1,100})", clean_name(text).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _with_empty_files(project: Project, files: Column) -> Column:
    texts, empty = list(files.texts), {}
    for batch in project.target.batches:
        own = [batch.details.prefix + file for file in empty_files(project.database, batch.key)]
        empty[batch.key] = np.arange(len(own)) + len(texts)
        texts += own
    return Column(texts, files.codes, empty)


def _ranks(column: Column) -> np.ndarray:
    """Of each of its texts."""
    keys: list[Any] = [(not text, natural(text)) for text in column.texts]
    if times := column.times:
        days = {day: natural(day) for day in set(times.days)}
        keys = [(not d, days[d], s) for d, s in zip(times.days, times.seconds, strict=True)]
    elif column.numbers is not None:
        keys = list(zip(np.nan_to_num(column.numbers, nan=np.inf), keys, strict=True))
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _levels(column: Column) -> tuple[pd.Series, np.ndarray, bool]:
    """(the levels in order, the place of each text among them, whether they are a series)"""
    cells = np.concatenate([column.codes, *column.empty.values()])
    used = np.unique(cells)
    used = used[np.argsort(_ranks(column)[used])]
    is_a_series = column.numbers is not None
    if times := column.times:
        values, is_a_series = pd.Series(times.days).take(used), not times.is_unclear
    elif column.numbers is not None and column.is_measured:
        values = _ranges(column.numbers[used], column.numbers[cells])
    else:
        values = column.values_at(used)
    codes = np.zeros(len(column.texts), int)
    codes[used], levels = pd.factorize(values, use_na_sentinel=False)
    return pd.Series(levels), codes, is_a_series


def _ranges(values: np.ndarray, cells: np.ndarray) -> pd.Series:
    """The name of each value's range, in a width that suits the column's `cells`."""
    rough = max(float(np.ptp(np.nanquantile(cells, [0.01, 0.99]))) / _RANGES, 1e-9)
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    starts, codes = np.unique(np.floor(values / step + 1e-9), return_inverse=True)
    names = ["" if np.isnan(n) else f"{n * step:.10g} to {(n + 1) * step:.10g}" for n in starts]
    return pd.Series(names).take(codes)
