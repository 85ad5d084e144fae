"""Sign-off: a random sample that a person checks, and what it proves about the other images.

The sample measures the sorting as it stood when the first rows were drawn. What has happened since
is then allowed for exactly, where a person checked it, and at its worst and best where not. So the
interval holds whatever the answers are used for. Naming and merging say what the categories were
all along, so the sample is judged by them, and they are no errors.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cdad.common.errors import CdadError
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, Category, SpotCheck, among
from cdad.project.edits import corrections as edits

_TAIL = 0.025
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Interval:
    """For the share of the sorted images that is right now, with 95% confidence."""

    low: float
    high: float
    checked: int  # The sample's size.
    wrong: int  # How many of the sample had to be corrected.
    checks_needed: int  # More, for `low` to reach the goal, if errors keep turning up as they did.


def waiting(assignments: Assignments) -> np.ndarray:
    """The drawn rows that have no answer yet, in order."""
    rows = assignments.spot_check.rows if assignments.spot_check else np.zeros(0, int)
    return rows[~assignments.by_hand[rows]]


def draw(
    assignments: Assignments, count: int, rng: np.random.Generator, spread: bool = False
) -> Assignments:
    """Have at least `count` rows waiting, or all that are unchecked.

    The sample grows, unless images have since been moved or added: then a new one begins.
    With `spread`, each category gets one and then as many as the square root of its size earns.
    """
    if count < 1:
        raise CdadError("A spot check needs at least one image.")
    unchecked, check = ~assignments.by_hand, assignments.spot_check
    if check is None or _moved(assignments):
        check = SpotCheck(*np.zeros((3, 0), int))
        sampled = np.where(unchecked, assignments.labels, ASIDE)
        # Rows that fit no category are a stratum of their own, as they are in the counts.
        strata = np.where(unchecked & assignments.rejected, UNASSIGNED, sampled)
        assignments = replace(assignments, spot_check=check, sampled=sampled, strata=strata)
    missing = count - unchecked[check.rows].sum()
    order = rng.permutation(np.setdiff1d(np.flatnonzero(assignments.sampled != ASIDE), check.rows))
    if spread:
        order = _spread_out(assignments.strata - UNASSIGNED, check.rows, order)
    # A row that was checked in the meantime stays in the draw, or the sample would not be random.
    more = order[: np.searchsorted(unchecked[order].cumsum(), missing) + int(missing > 0)]
    rows = np.concatenate([check.rows, more]).astype(int)
    is_spread = check.is_spread or (spread and bool(len(more)))
    sizes = np.union1d(check.sizes, [len(finished_sample(assignments)) or len(rows), len(rows)])
    check = check._replace(rows=rows, sizes=sizes, is_spread=is_spread)
    assignments = replace(assignments, spot_check=check)
    return edits.finish(assignments, f"Drew {edits.images(waiting(assignments))} for a spot check")


def _spread_out(strata: np.ndarray, drawn: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Within a category the order stays random."""
    every = strata[np.r_[drawn, order]]
    earlier = pd.Series(every).groupby(every).cumcount().to_numpy()[len(drawn) :]
    sizes = np.bincount(every)[strata[order]]
    return order[np.lexsort((-sizes, earlier / np.sqrt(sizes)))]


def finished_sample(assignments: Assignments) -> np.ndarray:
    """The drawn rows up to the first without an answer, since a skipped image may be hard."""
    rows = assignments.spot_check.rows if assignments.spot_check else np.zeros(0, int)
    return rows[np.logical_and.accumulate(assignments.by_hand[rows])]


def at_last_request(assignments: Assignments) -> Assignments:
    """With the sample as it was when more was last asked for, to show while a person answers.

    An interval that followed every answer would tempt them to stop at a lucky moment.
    """
    if (check := assignments.spot_check) is None:
        return assignments
    size = check.sizes.max(initial=0, where=check.sizes <= len(finished_sample(assignments)))
    return replace(assignments, spot_check=check._replace(rows=check.rows[:size]) if size else None)


def stop(assignments: Assignments, handed_out: np.ndarray) -> Assignments:
    """Let the answers count that came after rows which were `handed_out` and are still waiting.

    Those rows were not skipped: they went to another reviewer, whatever they show.
    """
    if check := assignments.spot_check:
        last = np.flatnonzero(np.isin(check.rows, handed_out)).max(initial=-1)
        assignments = edits.postponed(assignments, check.rows[: last + 1])
    answers = edits.images(finished_sample(assignments))
    return edits.finish(assignments, f"Stopped the spot check after {answers}")


def answered(before: Assignments, after: Assignments, rows: np.ndarray) -> Assignments:
    """Take a new name, given to drawn `rows`, as that of the nameless category that they were in.

    The first of them may be a stray, so the name stays with whichever category most answers give
    it to, and a category takes the name that most of its answers give it.
    """
    rows = np.intersect1d(rows, waiting(before))
    for label in np.unique(before.labels[rows]).tolist():
        row = rows[before.labels[rows] == label][0]
        after = _renamed_by_vote(after, label, int(after.labels[row]))
    return after


def named(assignments: Assignments, row: int, name: str) -> Assignments:
    """Confirm a drawn image, and give its nameless category a name that answers may yet outvote."""
    category = assignments.category(assignments.labels[row])
    assignments = edits.rename(edits.confirm(assignments, np.array([row])), category.name, name)
    if check := assignments.spot_check:
        check = check._replace(named=np.union1d(check.named, [category.id]))
    return replace(assignments, spot_check=check)


def _renamed_by_vote(assignments: Assignments, label: int, answer: int) -> Assignments:
    """Exchange two categories' names, if more of the sample is then right where it was drawn."""
    check, ids = assignments.spot_check, [category.id for category in assignments.categories]
    if check is None or label == answer or label not in ids:
        return assignments
    own, other = assignments.category(label), assignments.category(answer)
    if (own.named and label not in check.named) or not _is_spare(assignments, check, other):
        return assignments
    sample = check.rows[assignments.checked[check.rows]]

    def votes(drawn_from: int, put_in: int) -> int:
        return int(
            np.sum(
                (assignments.sampled[sample] == drawn_from) & (assignments.labels[sample] == put_in)
            )
        )

    if votes(label, answer) + votes(answer, label) <= votes(label, label) + votes(answer, answer):
        return assignments
    # Checked images go with the name that they were given. One confirmed earlier was given none.
    leaving = (assignments.labels == label) & assignments.checked
    if not own.named:
        leaving &= np.isin(np.arange(len(leaving)), sample)
    labels = assignments.labels.copy()
    labels[leaving], labels[(assignments.labels == answer) & assignments.checked] = answer, label
    exchanged = {
        own: replace(own, name=other.name, named_by_user=True),
        other: replace(other, name=own.name, named_by_user=own.named_by_user),
    }
    renamed = [label, answer] if own.named else [label]
    by_answers = np.union1d(np.setdiff1d(check.named, [answer]), renamed)
    result = replace(
        assignments,
        labels=labels,
        dissent=np.select(
            [assignments.dissent == label, assignments.dissent == answer],
            [answer, label],
            assignments.dissent,
        ),
        categories=tuple(exchanged.get(c, c) for c in assignments.categories),
        spot_check=check._replace(named=by_answers),
    )
    return edits.finish(result, f"Renamed {own.name} to {other.name}")


def _is_spare(assignments: Assignments, check: SpotCheck, category: Category) -> bool:
    """Whether its name is the answers' to give: they gave it, or only checked images have it."""
    if category.id in check.named:
        return True
    is_bound = category.known or category.inherited or category.id in assignments.merged.values()
    unchecked = (assignments.labels == category.id) & ~assignments.checked
    holds_more = unchecked.any() or category.id in assignments.sampled
    return category.named_by_user and not is_bound and not holds_more


def interval(assignments: Assignments, goal: float) -> Interval | None:
    if not 0 < goal <= 1:
        raise CdadError(f"The goal is a share above 0 and at most 1, such as 0.95, not {goal}.")
    check, done = assignments.spot_check, assignments.by_hand
    sample, total = finished_sample(assignments), int(np.sum(assignments.labels != ASIDE))
    if check is None or not total or (len(check.rows) and not len(sample)):
        return None
    population = assignments.sampled != ASIDE
    wrong = population & done & (assignments.labels != assignments.sampled)
    # Leaving a nameless category for one made since may only have given that category its name.
    with_names = [c.id for c in assignments.categories if c.named]
    drawn_from = np.flatnonzero(np.bincount(assignments.sampled - ASIDE)) + ASIDE
    surely = wrong & (
        among(assignments.sampled, with_names) | among(assignments.labels, drawn_from)
    )
    left, moved, found = int(np.sum(~done)), _moved(assignments), int(wrong[sample].sum())
    weights, reached = np.ones(len(sample)), population
    if check.is_spread and len(sample):
        strata = assignments.strata - UNASSIGNED
        reached = population & among(strata, np.unique(strata[sample]))
        weights = (np.bincount(strata[reached]) / np.bincount(strata[sample]).clip(1))[
            strata[sample]
        ]
    size, unreached = int(reached.sum()), int(np.sum(population & ~reached & ~done))
    evidence = _evidence(assignments.sampled[sample], check.named, wrong[sample], weights)
    most = _most_wrong(size, *evidence) - np.sum(wrong & reached) + moved + unreached
    fewest = size - _most_wrong(size, *_evidence(sample, sample[:0], ~surely[sample], weights))
    fewest -= np.sum(surely & reached) + moved
    low, high = (1 - float(np.clip(errors, 0, left)) / total for errors in (most, fewest))

    # Moved images would count against any sample that goes on from this one.
    start = (left, 0, 0, 0) if moved else (int(population.sum()), *evidence, int(wrong.sum()))
    rate = found / max(len(sample), 1)
    needed = 0 if low >= goal else _checks_needed(*start, rate, (1 - goal) * total, left)
    return Interval(low, high, len(sample), found, needed)


def _evidence(
    labels: np.ndarray, named: np.ndarray, wrong: np.ndarray, weights: np.ndarray
) -> tuple[int, int]:
    """The size and the errors that the sample counts for. Uneven weights make it count for less.

    An answer that names a category cannot be wrong, so another answer about such a category stands
    in for it. Where there are too few of those, it does not count.
    """
    if not len(labels):
        return 0, 0
    of_named, weights = np.isin(labels, named), weights / weights.mean()
    naming = len(np.unique(labels[of_named & ~wrong]))
    others = int(of_named.sum()) - naming
    size = int((len(labels) - max(naming - others, 0)) / np.mean(weights**2) + _ROUNDING)
    errors = weights @ wrong + naming * (weights @ (wrong & of_named)) / max(others, 1)
    return size, min(math.ceil(errors * size / len(labels) - _ROUNDING), size)


def _moved(assignments: Assignments) -> int:
    """Unchecked images that are not where the sample's sorting had them."""
    return int(np.sum(~assignments.by_hand & (assignments.labels != assignments.sampled)))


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
