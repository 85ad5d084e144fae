"""How right each category is: its precision and recall, and what it is confused with."""

import numpy as np
import pandas as pd

from cdad.project.edits.grouping import at_level
from cdad.project.sorting import ASIDE, Sorting
from cdad.queries.counting.census import Census, Range, Tally

_LEAST_CONFUSED = 1  # Images, in both directions together.


def category_quality(
    sorting: Sorting, counted: np.ndarray, level: str = "category", within: np.ndarray | bool = True
) -> pd.DataFrame:
    """Largest first, with the ids as its index. The shares are NaN until they are measured.

    `counted` is from `counted_rows`, and `within` masks the rows that it is about.
    """
    sorting = at_level(sorting, level)
    census, rows, names = (
        Census(sorting, counted),
        np.flatnonzero(counted & within),
        sorting.names(),
    )
    sizes, tally = census.sizes(rows), census.tally(rows)
    unchecked = rows[~sorting.by_hand[rows] & (sorting.labels[rows] != ASIDE)]
    table = pd.DataFrame({"category": list(map(names.get, census.labels)), "images": sizes})
    unknown = Range(*np.full((3, len(sizes)), np.nan))
    measured = _measured(census, unchecked, tally, sizes) if tally else (unknown, unknown)
    for name, found in zip(("precision", "recall"), measured, strict=True):
        table[name], table[f"{name}_low"], table[f"{name}_high"] = np.round(found, 4)
    confusion = tally.confusion if tally else _doubts(census, unchecked)
    confusion = (confusion + confusion.T) * (1 - np.eye(len(sizes)))
    confusion[:, ~np.isin(census.labels, list(names)) | (census.labels == ASIDE)] = 0
    table["confused_with"] = np.where(
        confusion.max(axis=1) >= _LEAST_CONFUSED, table["category"][confusion.argmax(axis=1)], ""
    )
    table = table.set_axis(census.labels)[(census.labels != ASIDE) & (sizes > 0)]
    return table.sort_values("images", ascending=False, kind="stable")


def _measured(
    census: Census, unchecked: np.ndarray, tally: Tally, sizes: np.ndarray
) -> tuple[Range, Range]:
    """Images that have moved since the sample was drawn are allowed for at their worst and best."""
    later = unchecked[census.unmeasured[unchecked]]
    moved = np.setdiff1d(unchecked[census.now[unchecked] != census.was[unchecked]], later)
    now, was, sure = census.now[moved], census.was[moved], 1 - census.doubts[moved]
    came, left = (np.bincount(side, minlength=len(sizes)) for side in (now, was))
    likely = np.bincount(now, sure, len(sizes)) - np.bincount(was, 1 - sure, len(sizes))
    kept, missed = tally.kept.widened(), tally.missed.widened()
    # So are those that it was not drawn from.
    kept = kept._replace(
        estimate=kept.estimate
        + np.bincount(census.now[later], 1 - census.doubts[later], len(sizes)),
        high=kept.high + tally.unmeasured,
    )
    missed = missed._replace(high=missed.high + len(later) - tally.unmeasured)
    right = Range(kept.estimate + likely, kept.low - left, kept.high + came)
    right = right.shifted(0 * sizes, sizes - tally.sure).shifted(tally.sure)
    missed = Range(missed.estimate - likely, missed.low - came, missed.high + left)
    missed = missed.shifted(0 * sizes)

    def recall(found: np.ndarray, lost: np.ndarray) -> np.ndarray:
        return found / (found + lost).clip(min=1e-9)

    centre = recall(right.estimate, missed.estimate)
    down, up = (
        np.hypot(recall(own, missed.estimate) - centre, recall(right.estimate, other) - centre)
        for own, other in ((right.low, missed.high), (right.high, missed.low))
    )
    precision = Range(*(each / sizes.clip(min=1) for each in right))
    return _ordered(precision), _ordered(Range(centre, centre - down, centre + up))


def _ordered(found: Range) -> Range:
    centre = found.estimate
    return Range(centre, found.low.clip(0, centre), found.high.clip(centre, 1))


def _doubts(census: Census, rows: np.ndarray) -> np.ndarray:
    found = np.zeros((len(census.labels),) * 2)
    np.add.at(found, (census.now[rows], census.second[rows]), census.doubts[rows])
    return found
