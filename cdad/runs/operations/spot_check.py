"""Sign-off: a random sample that a person checks, and what it proves about the other images.

The sample measures the sorting as it stood when the first rows were drawn. What has happened since
is then allowed for exactly, where a person checked it, and at its worst and best where not. So the
interval holds whatever the answers are used for.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from cdad.errors import CdadError
from cdad.runs.operations import edits
from cdad.runs.store.sorting import ASIDE, Placed, Sorting, SpotCheck

_TAIL = 0.025


@dataclass(frozen=True)
class Interval:
    """For the share of the sorted images that is right now, with 95% confidence."""

    low: float
    high: float
    checked: int  # The sample's size.
    wrong: int  # How many of the sample had to be corrected.
    checks_needed: int  # More, for `low` to reach the goal, if errors keep turning up as they did.


def waiting(sorting: Sorting) -> np.ndarray:
    """The drawn rows that have no answer yet, in order."""
    rows = sorting.spot_check.rows if sorting.spot_check else np.zeros(0, int)
    return rows[sorting.placed[rows] != Placed.BY_HAND]


def draw(sorting: Sorting, count: int, rng: np.random.Generator) -> Sorting:
    """Have at least `count` rows waiting, or all that are unchecked.

    The sample grows, unless a refit or a merge has since moved images: then a new one begins.
    """
    if count < 1:
        raise CdadError("A spot check needs at least one image.")
    unchecked, check = sorting.placed != Placed.BY_HAND, sorting.spot_check
    if check is None or _moved(sorting, check):
        check = SpotCheck(np.where(unchecked, sorting.labels, ASIDE), *np.zeros((2, 0), int))
    missing = count - unchecked[check.rows].sum()
    order = rng.permutation(np.setdiff1d(np.flatnonzero(check.labels != ASIDE), check.rows))
    # A row that was checked in the meantime stays in the draw, or the sample would not be random.
    more = order[: np.searchsorted(unchecked[order].cumsum(), missing) + int(missing > 0)]
    rows = np.concatenate([check.rows, more]).astype(int)
    sorting = replace(
        sorting, spot_check=SpotCheck(check.labels, rows, np.r_[check.sizes, len(rows)])
    )
    return edits.finish(sorting, f"Drew {edits.images(waiting(sorting))} for a spot check")


def interval(sorting: Sorting, goal: float) -> Interval | None:
    """From the largest request that has been answered whole, since a skipped image may be hard."""
    if not 0 < goal <= 1:
        raise CdadError(f"The goal is a share above 0 and at most 1, such as 0.95, not {goal}.")
    check, done = sorting.spot_check, sorting.placed == Placed.BY_HAND
    whole = [size for size in check.sizes if done[check.rows[:size]].all()] if check else []
    total = int(np.sum(sorting.labels != ASIDE))
    if check is None or not whole or not total:
        return None
    sample, population = check.rows[: max(whole)], check.labels != ASIDE
    wrong = population & done & (sorting.labels != check.labels)
    # Leaving a nameless category for one made since may only have given that category its name.
    named = [c.id for c in sorting.categories if c.known or c.named_by_user]
    surely = wrong & (np.isin(check.labels, named) | np.isin(sorting.labels, check.labels))
    size, left, moved = int(population.sum()), int(np.sum(~done)), _moved(sorting, check)
    found = int(wrong[sample].sum())
    most = _most_wrong(size, len(sample), found) - wrong.sum() + moved
    fewest = size - _most_wrong(size, len(sample), len(sample) - int(surely[sample].sum()))
    fewest -= surely.sum() + moved
    low, high = (1 - float(np.clip(errors, 0, left)) / total for errors in (most, fewest))

    # Moved images would count against any sample that goes on from this one.
    start = (left, 0, 0, 0) if moved else (size, len(sample), found, int(wrong.sum()))
    rate = found / max(len(sample), 1)
    needed = 0 if low >= goal else _checks_needed(*start, rate, (1 - goal) * total, left)
    return Interval(low, high, len(sample), found, needed)


def _moved(sorting: Sorting, check: SpotCheck) -> int:
    """Unchecked images that are not where the sample's sorting had them."""
    return int(np.sum((sorting.placed != Placed.BY_HAND) & (sorting.labels != check.labels)))


def _most_wrong(population: int, sample: int, found: int) -> int:
    """The exact upper bound for sampling without replacement."""
    from scipy.stats import hypergeom  # Slow to import, and opening a run does not need it.

    def unlikely(wrong: int) -> bool:
        return hypergeom.cdf(found, population, wrong, sample) <= _TAIL

    return bisect_left(range(population + 1), True, key=unlikely) - 1 if sample else population


def _checks_needed(
    population: int, sample: int, found: int, corrected: int, rate: float, allowed: float, left: int
) -> int:
    def enough(more: int) -> bool:
        new = round(rate * more)
        bound = _most_wrong(population, min(sample + more, population), found + new)
        return bound - corrected - new <= allowed

    return max(bisect_left(range(left), True, key=enough), 1)
