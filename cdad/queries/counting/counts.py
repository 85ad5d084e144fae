"""The table of counts, and which of its differences are more than noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cdad.project.edits.grouping import at_level
from cdad.project.edits.spot_check import finished_sample
from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project
from cdad.queries.counting.census import Census
from cdad.queries.levels import Levels, levels_of

UNCHECKED = (
    "These counts are unchecked: they hold all of the model's errors. A spot check corrects them."
)
_OUTGROWN = (
    "Some of these counts are unchecked, because their images came after the spot check. "
    "A new one corrects them too."
)
_FALSE_ALARMS = 0.05  # Their share among the differences that are marked.
_DEVIATIONS = 2 * 1.96  # In a 95% interval.


@dataclass(frozen=True)
class Counts:
    """The arrays are [levels, categories]. An unchecked level has NaN beside its raw counts."""

    by: str | None
    levels: Levels
    ids: list[int]  # The categories', largest first.
    names: list[str]
    count: np.ndarray
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    note: str

    @property
    def best(self) -> np.ndarray:
        return np.where(np.isnan(self.estimate), self.count, self.estimate)

    @property
    def totals(self) -> np.ndarray:
        return self.best.sum(axis=1, keepdims=True)

    def table(self) -> pd.DataFrame:
        columns = {"category": self.names * len(self.count), "count": self.count.ravel()}
        columns |= {name: getattr(self, name).ravel() for name in ("estimate", "low", "high")}
        table = pd.DataFrame(columns).round(1)
        if self.by:
            table.insert(0, self.by, self.levels.values.repeat(len(self.names)).array)
        return table

    def whole_table(self) -> pd.DataFrame:
        """With what the page shows beside the counts."""
        changes = np.array(["", "higher", "lower"])[self.changes().ravel()]
        shares = (self.best / self.totals.clip(min=1)).ravel().round(4)
        return self.table().assign(share=shares, change=changes)

    def changes(self) -> np.ndarray:
        """1 or -1 where a share differs from that of the level before, or else of all the others.

        The noise is that of drawing so many images, and that of the estimate.
        """
        doubt = np.nan_to_num((self.high - self.low) / _DEVIATIONS) ** 2
        own = self.best, self.totals, doubt
        if self.levels.is_a_series:
            others = [np.vstack([0 * part[:1], part[:-1]]) for part in own]
        else:
            others = [part.sum(axis=0) - part for part in own]
        (ours, size, doubt), (theirs, other_size, other_doubt) = own, others
        compared = np.broadcast_to((size > 0) & (other_size > 0), ours.shape)
        size, other_size = size.clip(min=1), other_size.clip(min=1)
        pooled, step = (ours + theirs) / (size + other_size), 1 / size + 1 / other_size
        noise = pooled * (1 - pooled) * step + doubt / size**2 + other_doubt / other_size**2
        difference = ours / size - theirs / other_size
        chance = 2 * ndtr(-(np.abs(difference) - step / 2) / np.sqrt(noise.clip(min=1e-12)))
        marked = np.zeros(ours.shape, bool)
        if compared.any():
            from scipy.stats import false_discovery_control  # Slow to import.

            marked[compared] = false_discovery_control(chance[compared].clip(0, 1)) < _FALSE_ALARMS
        return (np.sign(difference) * marked).astype(int)


def counted_rows(project: Project, sorting: Sorting) -> np.ndarray:
    """Of the copies of one file only the first counts, or the first that is not set aside."""
    content = project.target.content

    def with_copies() -> np.ndarray:
        return np.flatnonzero(pd.Series(content).duplicated(keep=False))

    rows, counted = project.remembered(counted_rows, None, with_copies), ~sorting.spare
    rows = rows[counted[rows]]
    counted[rows[pd.Series(content[rows]).duplicated()]] = False
    return counted


def counts(
    project: Project, sorting: Sorting, by: str | None = None, level: str = "category"
) -> Counts:
    whole = Levels(pd.Series(["All images"]), np.zeros(len(sorting.labels), int), False)
    levels, sorting = levels_of(project, by) if by else whole, at_level(sorting, level)
    counted = counted_rows(project, sorting)
    census, rows = Census(sorting, counted), np.flatnonzero(counted)
    rows = rows[np.argsort(levels.codes[rows], kind="stable")]
    parts = np.split(rows, np.searchsorted(levels.codes[rows], np.arange(1, len(levels.values))))
    raw = np.array([census.sizes(part) for part in parts])
    found = np.full((3, *raw.shape), np.nan)
    for number, part in enumerate(parts):
        if tally := census.tally(part):
            found[:, number] = tally.total()
    names, sizes = sorting.names(), raw.sum(axis=0)
    shown = [
        place
        for place in np.argsort(-sizes, kind="stable")
        if (label := census.labels[place]) != ASIDE and label in names
        if sizes[place] or sorting.category(label).named
    ]
    note = _OUTGROWN if len(finished_sample(sorting)) else UNCHECKED
    ids = census.labels[shown].tolist()
    estimate, low, high = found[:, :, shown]
    note = note if np.isnan(found).any() else ""
    return Counts(
        by, levels, ids, [names[i] for i in ids], raw[:, shown], estimate, low, high, note
    )
