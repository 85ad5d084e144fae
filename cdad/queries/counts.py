"""The table of counts: what a spot check shows of the true ones, and which differences are real."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cdad.intake.layouts.classes import some
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments
from cdad.project.edits.regrouping import at_level
from cdad.project.edits.spot_check import finished_sample
from cdad.project.store import Project
from cdad.project.table import counted_rows, no_fit_name, rows_of_batch
from cdad.queries.census import Census
from cdad.queries.levels import Levels, levels_of

UNCHECKED = (
    "These counts are unchecked: they hold all of the model's errors. A spot check corrects them."
)
_OUTGROWN = (
    "{:,} image(s) are unchecked, because they came after the spot check. They count where they "
    "are, and the intervals allow for all being wrong. A new spot check corrects them too."
)
_MOST_NAMED = 6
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
    unchecked: str  # Says so if the spot check has not measured all of the images.
    copies: str = ""  # Says how many are left out as copies.

    @property
    def note(self) -> str:
        return f"{self.unchecked} {self.copies}".strip()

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


def counts(
    project: Project,
    assignments: Assignments,
    by: str | None = None,
    level: str = "category",
    batch: str | None = None,
) -> Counts:
    """Of all batches or of one. The images that fit no category come last, as UNASSIGNED."""
    whole = Levels(pd.Series(["All images"]), np.zeros(len(assignments.labels), int), False)
    levels, assignments = levels_of(project, by) if by else whole, at_level(assignments, level)
    counted, within = counted_rows(project, assignments), rows_of_batch(project, batch)
    census, rows = Census(assignments, counted), np.flatnonzero(counted & within)
    rows = rows[np.argsort(levels.codes[rows], kind="stable")]
    parts = np.split(rows, np.searchsorted(levels.codes[rows], np.arange(1, len(levels.values))))
    if batch is not None:
        used = np.union1d(levels.codes[within], levels.empty.get(batch, [])).astype(int)
        parts = [parts[code] for code in used]
        levels = replace(levels, values=levels.values.iloc[used])
    is_aside = assignments.labels == ASIDE
    raw = np.array([census.sizes(part[~is_aside[part]]) for part in parts])
    found = np.full((3, *raw.shape), np.nan)
    for number, part in enumerate(parts):
        if tally := census.tally(part):
            found[:, number] = tally.total().shifted(-census.sizes(part[is_aside[part]]))
    names, sizes = {c.id: c.name for c in assignments.categories}, raw.sum(axis=0)
    shown = [
        place
        for place in np.argsort(-sizes, kind="stable")
        if (label := census.labels[place]) in names
        if sizes[place] or assignments.category(label).named
    ]
    ids = census.labels[shown].tolist()
    if sizes[nowhere := census.places(np.array(ASIDE))]:
        shown, ids = [*shown, nowhere], [*ids, UNASSIGNED]
        names[UNASSIGNED] = no_fit_name(names.values())
    estimate, low, high = found[:, :, shown]
    notes = _unchecked(assignments, census, rows), _copies(project, within & ~counted)
    return Counts(
        by, levels, ids, [names[i] for i in ids], raw[:, shown], estimate, low, high, *notes
    )


def _unchecked(assignments: Assignments, census: Census, rows: np.ndarray) -> str:
    if not (missed := int(census.unmeasured[rows].sum())):
        return ""
    return _OUTGROWN.format(missed) if len(finished_sample(assignments)) else UNCHECKED


def _copies(project: Project, repeated: np.ndarray) -> str:
    if not len(rows := np.flatnonzero(repeated)):
        return ""
    said, batches = f"{len(rows):,} image(s) are copies of others, and are not counted", []
    if len(project.target.batches) > 1:
        sizes = np.bincount(project.target.batch_numbers(rows))
        batches = [f"{sizes[n]:,} in {project.target.batches[n].name}" for n in sizes.nonzero()[0]]
    return f"{said}: {some(batches, _MOST_NAMED)}." if batches else f"{said}."
