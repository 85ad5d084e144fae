"""What the unchecked images truly are as far as a spot check shows, and how right each category is.

The images of each category are a stratum. Their true categories get a Dirichlet posterior, whose
weak prior is the model's own doubt and whose data are the stratum's sampled answers. So an estimate
is the model's count plus the errors that the sample shows, as in prediction-powered inference, and
its interval stays sound where a rare category has no error in the sample.

The images that fit no category are a stratum too. They are right if they belong nowhere, as ASIDE.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from cdad.model.geometry import sums
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments
from cdad.project.edits.regrouping import at_level
from cdad.project.edits.spot_check import finished_sample
from cdad.project.table import counted_labels

_PRIOR = 2  # The answers that the model's own doubt counts for, in each stratum.
_BORROWED = 6  # The most that the answers from other stations or batches count for.
_LEAST_DOUBT, _MOST_DOUBT = 0.08, 0.8
_GOES_TO = 0.4, 0.2, 0.4  # An error is of the runner-up, of a category by its size, or of any.
_TAILS = np.array([[0.025], [0.975]])
_LEAST_CONFUSED = 1  # Images, in both directions together.


class Range(NamedTuple):
    """An entry for each category. The ends hold the truth 95 times in 100."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def plus(self, other: "Range") -> "Range":
        centre = self.estimate + other.estimate
        down = np.hypot(self.estimate - self.low, other.estimate - other.low)
        up = np.hypot(self.high - self.estimate, other.high - other.estimate)
        return Range(centre, centre - down, centre + up)

    def shifted(self, by: np.ndarray, most: np.ndarray | float = np.inf) -> "Range":
        return Range(*(np.clip(each + by, 0, most) for each in self))

    def widened(self) -> "Range":
        """To whole images."""
        return Range(self.estimate, np.floor(self.low + 0.05), np.ceil(self.high - 0.05))


@dataclass(frozen=True)
class Tally:
    """Of some rows. The unchecked are told by where they were when the sample was drawn."""

    sure: np.ndarray  # The checked images of each category.
    kept: Range  # Its unchecked images that were in it,
    missed: Range  # and those that were in another.
    homes: np.ndarray  # Each stratum's category,
    likely: np.ndarray  # and how many of its unchecked images are likely to be of each.
    unmeasured: np.ndarray  # Its unchecked images that the sample was not drawn from.

    def confusion(self) -> np.ndarray:
        """[was in, truly is]"""
        return sums(self.likely, self.homes, len(self.sure))

    def total(self) -> Range:
        """The unmeasured images count where they are, though none or all may belong there."""
        estimate, low, high = self.kept.plus(self.missed).shifted(self.sure).widened()
        return Range(estimate + self.unmeasured, low, high + self.unmeasured.sum())


class Census:
    def __init__(self, assignments: Assignments, counted: np.ndarray) -> None:
        """`counted` says of each row whether it is in the counts."""
        self._assignments, sample = assignments, finished_sample(assignments)
        used = np.flatnonzero(np.bincount(assignments.sampled - ASIDE)) + ASIDE
        self.labels = np.union1d([ASIDE, *(c.id for c in assignments.categories)], used)
        self.now = self.places(counted_labels(assignments).clip(min=ASIDE))
        self.was = self.places(
            np.where(assignments.strata == UNASSIGNED, ASIDE, assignments.sampled)
        )
        self._drawn_from = (assignments.sampled != ASIDE) & counted
        self._sampled = np.zeros(len(counted), bool)
        self._sampled[sample] = True
        self._sampled &= self._drawn_from
        self._sample = np.flatnonzero(self._sampled)
        self._decided = assignments.by_hand | (assignments.labels == ASIDE)
        # The less sure a no-fit row is of its nearest category, the surer it belongs nowhere.
        self.doubts = np.where(
            assignments.rejected, assignments.confidence, 1 - assignments.confidence
        )
        self.second = self.places(
            np.where(assignments.rejected, assignments.labels, assignments.runner_up)
        )
        self._drawn_from &= len(self._sample) > 0
        self.unmeasured = ~self._decided & ~self._drawn_from

    def places(self, labels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)

    def sizes(self, rows: np.ndarray, of: np.ndarray | None = None) -> np.ndarray:
        return np.bincount((self.now if of is None else of)[rows], minlength=len(self.labels))

    def tally(self, rows: np.ndarray) -> Tally | None:
        """None if some are unchecked, and no finished sample was drawn from any of them."""
        unmeasured, sure = rows[self.unmeasured[rows]], self.sizes(rows[self._decided[rows]])
        if len(unmeasured) and not self._drawn_from[rows].any():
            return None
        unchecked = rows[~self._decided[rows] & self._drawn_from[rows]]
        # Those that were checked since are no random sample, so they are estimated and taken off.
        unseen = rows[self._drawn_from[rows] & ~self._sampled[rows]]
        since = unseen[self._decided[unseen]]
        stayed = self.now[since] == self.was[since]
        strata, first, stratum_of, sizes = np.unique(
            self._assignments.strata[unseen],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        homes = self.was[unseen[first]]
        is_home, answers = (
            homes[:, None] == np.arange(len(self.labels)),
            self._answers(strata, rows),
        )
        weights = answers + _PRIOR * self._prior(unseen, stratum_of, homes, rows)
        # A count moves only for an error that was seen.
        kept, missed = _among(sizes, homes, weights, _shares(answers + _PRIOR * is_home))
        waiting = self.sizes(unchecked, self.was)
        left = np.bincount(stratum_of, ~self._decided[unseen], len(strata))[:, None]
        return Tally(
            sure,
            kept.shifted(-self.sizes(since[stayed]), waiting),
            missed.shifted(-self.sizes(since[~stayed]), len(unchecked) - waiting),
            homes,
            left * _shares(weights),
            self.sizes(unmeasured),
        )

    def _prior(
        self, rows: np.ndarray, stratum_of: np.ndarray, homes: np.ndarray, around: np.ndarray
    ) -> np.ndarray:
        """[strata, categories] shares."""
        shape = len(homes), len(self.labels)
        is_open = ~self._decided[rows]
        doubts = self.doubts[rows] * is_open
        usual = (doubts.sum() + _LEAST_DOUBT) / (is_open.sum() + 1)
        doubt = np.bincount(stratum_of, doubts, shape[0]) + usual
        doubt = doubt / (np.bincount(stratum_of, is_open, shape[0]) + 1) * self._surprise
        seconds = np.zeros(shape)
        np.add.at(seconds, (stratum_of, self.second[rows]), doubts)
        is_other = homes[:, None] != np.arange(shape[1])
        ways = seconds, self.sizes(around), np.ones(shape[1])
        goes_to = sum(s * _shares(way * is_other) for s, way in zip(_GOES_TO, ways, strict=True))
        doubt = doubt.clip(_LEAST_DOUBT, _MOST_DOUBT)[:, None]
        return np.where(is_other, doubt * _shares(np.asarray(goes_to)), 1 - doubt)

    @cached_property
    def _surprise(self) -> float:
        """How many times as many errors the sample holds as the model expected."""
        assignments, is_open = self._assignments, self._drawn_from & ~self._decided
        every = assignments.strata - UNASSIGNED
        strata, most = every[is_open], int(every.max()) + 1
        doubts = np.bincount(strata, self.doubts[is_open], most)
        usual = doubts.sum() / max(len(strata), 1)
        doubts = (doubts + usual) / (np.bincount(strata, minlength=most) + 1)
        found = np.sum(self.now[self._sample] != self.was[self._sample])
        return float((found + 2) / (doubts[every[self._sample]].sum() + 2))

    def _answers(self, strata: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """[strata, categories]. Those beyond `rows` count less, as their errors may differ."""

        def answers(of: np.ndarray) -> np.ndarray:
            of, found = (
                of[np.isin(self._assignments.strata[of], strata)],
                np.zeros((len(strata), len(self.labels))),
            )
            np.add.at(
                found, (np.searchsorted(strata, self._assignments.strata[of]), self.now[of]), 1
            )
            return found

        own = answers(rows[self._sampled[rows]])
        others = answers(self._sample) - own
        return own + others / (1 + others.sum(axis=1, keepdims=True) / _BORROWED)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True).clip(min=1e-12)


def _among(
    sizes: np.ndarray, homes: np.ndarray, weights: np.ndarray, likely: np.ndarray
) -> tuple[Range, Range]:
    """Each category's images in the strata whose home it is, and in the others."""
    strength, shares = weights.sum(axis=1), _shares(weights)
    variances = shares * (1 - shares) * ((strength + sizes) / (strength + 1))[:, None]
    moments = np.broadcast_to(1.0, shares.shape), shares, variances, likely
    at_home = np.arange(len(homes)), homes
    own = np.array([np.bincount(homes, sizes * m[at_home], shares.shape[1]) for m in moments])
    others = np.array([sizes @ moment for moment in moments]) - own
    return _beta_range(*own), _beta_range(*others.clip(min=0))


def _beta_range(
    most: np.ndarray, mean: np.ndarray, variance: np.ndarray, estimate: np.ndarray
) -> Range:
    """From the beta distribution that has these moments."""
    share = (mean / most.clip(min=1)).clip(1e-9, 1 - 1e-9)
    tightness = (mean * (most - mean) / variance.clip(min=1e-9) - 1).clip(min=1e-2)
    # The quantiles are slow, and most of a thousand categories have the same distribution.
    places, shapes = pd.factorize(tightness * (share + 1j * (1 - share)))
    low, high = most * betaincinv(shapes.real, shapes.imag, _TAILS)[:, places]
    return Range(estimate, np.minimum(low, estimate), np.maximum(high, estimate))


def category_quality(
    assignments: Assignments,
    counted: np.ndarray,
    level: str = "category",
    within: np.ndarray | bool = True,
) -> pd.DataFrame:
    """Largest first, with the ids as its index. The shares are NaN until they are measured.

    `counted` is from `counted_rows`, and `within` masks the rows that it is about.
    """
    assignments = at_level(assignments, level)
    census, rows, names = (
        Census(assignments, counted),
        np.flatnonzero(counted & within),
        assignments.names(),
    )
    sizes, tally = census.sizes(rows), census.tally(rows)
    unchecked = rows[~assignments.by_hand[rows] & (assignments.labels[rows] != ASIDE)]
    table = pd.DataFrame({"category": list(map(names.get, census.labels)), "images": sizes})
    unknown = Range(*np.full((3, len(sizes)), np.nan))
    measured = _measured(census, unchecked, tally, sizes) if tally else (unknown, unknown)
    for name, found in zip(("precision", "recall"), measured, strict=True):
        table[name], table[f"{name}_low"], table[f"{name}_high"] = np.round(found, 4)
    confusion = tally.confusion() if tally else _doubts(census, unchecked)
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
