"""A column's values as the few levels that images are counted, filtered and coloured by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cdad.intake.layouts.classes import clean_name
from cdad.project.columns import Column, as_numbers
from cdad.project.cut_columns import FILE
from cdad.project.store import Project

BATCH, NO_VALUE = "batch", "(none)"
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)([ T]\d\d:\d\d.*)?")
_FEW = 20  # More numbers than this may be measurements, which go in ranges.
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
        return [NO_VALUE if pd.isna(value) or value == "" else str(value) for value in self.values]


def levels_of(project: Project, name: str) -> Levels:
    """Times go by their day."""
    if name == BATCH:
        batches = project.target.batches
        codes = np.repeat(np.arange(len(batches)), [batch.count for batch in batches])
        return Levels(pd.Series([batch.name for batch in batches]), codes, True)
    column = project.column(name)
    return project.remembered((Levels, name), column, partial(_levels, column))


def has_column(project: Project, name: str) -> bool:
    return name in (BATCH, FILE) or name in project.column_names()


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
    order = project.remembered((ranks_of, name), column, partial(_order, column.values))
    return np.argsort(order)[column.codes]


def natural(text: str) -> list[Any]:
    """A sort key that puts 2 before 10. Text and numbers alternate, so like meets like."""
    pieces = re.split(r"(\d{1,100})", clean_name(text).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _order(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return np.argsort(values)
    return np.array(sorted(range(len(values)), key=lambda n: (not values[n], natural(values[n]))))


def _levels(column: Column) -> Levels:
    values, is_a_series = column.values, True
    if values.dtype != object and _are_measurements(values[1:], len(column.codes)):
        return _ranges(values[column.codes])
    if values.dtype == object and (is_a_series := all(map(_TIME.fullmatch, values[1:]))):
        values = np.array([time.replace("T", " ").partition(" ")[0] for time in values], object)
    codes, used = pd.factorize(values[column.codes], use_na_sentinel=False)
    order = _order(used)
    typed = pd.Series(used[order].tolist()) if used.dtype == object else as_numbers(used[order])
    return Levels(typed, np.argsort(order)[codes], is_a_series)


def _are_measurements(values: np.ndarray, images: int) -> bool:
    return len(values) > _FEW and bool(np.any(values % 1 > 0) or 5 * len(values) > images)


def _ranges(values: np.ndarray) -> Levels:
    rough = max(float(np.ptp(np.nanquantile(values, [0.01, 0.99]))) / _RANGES, 1e-9)
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    starts, codes = np.unique(np.floor(values / step + 1e-9), return_inverse=True)
    names = ["" if np.isnan(n) else f"{n * step:.10g} to {(n + 1) * step:.10g}" for n in starts]
    return Levels(pd.Series(names), codes, True)
