"""Choose what to ask a person next."""

import numpy as np

from cdad.model.geometry import evenly_spaced, renumber, sums, unit
from cdad.model.graph import Graph

_MOST_CANDIDATES = 2500
_REACH = 0.5  # Of a usual row's distance from its category's centre.
# What each row of a category adds to the worth of its first question, as a chance of being wrong.
_NO_NAME_YET = 1
_NO_ANSWER_YET = 0.05


def questions(
    graph: Graph,
    labels: np.ndarray,
    checked: np.ndarray,
    doubt: np.ndarray,
    named: np.ndarray,
    open_rows: np.ndarray,
    count: int,
) -> np.ndarray:
    """Of `open_rows`, those that stand for the most doubt, each given the ones before it.

    `doubt` is each row's chance of being wrong, and `named` whether its category has a name.
    """
    rows = open_rows[evenly_spaced(len(open_rows), max(_MOST_CANDIDATES, count))]
    answered = np.flatnonzero(checked)
    answered = answered[evenly_spaced(len(answered), _MOST_CANDIDATES)]
    smoothed, told = (
        unit(graph.features[r] + graph.adjacency[r] @ graph.features) for r in (rows, answered)
    )
    groups = renumber(labels[rows])
    totals = sums(smoothed, groups)
    reach = np.float32(_REACH * max(1 - np.linalg.norm(totals, axis=1).sum() / len(rows), 1e-3))
    covers, by_answers = (
        np.exp((smoothed @ r.T - 1).clip(max=0) / reach) for r in (smoothed, told)
    )
    untold = 1 - by_answers.max(axis=1, initial=0)
    # A category's first question is its most typical row, since that answer speaks for the rest.
    typical = np.exp(np.einsum("nd,nd->n", smoothed, unit(totals)[groups]) - 1)
    first = typical * np.bincount(groups)[groups] * ~np.isin(labels[rows], labels[checked])
    first *= np.where(named[rows], _NO_ANSWER_YET, _NO_NAME_YET)
    chosen = np.zeros(min(count, len(rows)), int)
    for turn in range(len(chosen)):
        gains = first + covers @ (untold * doubt[rows]).astype(np.float32)
        gains[chosen[:turn]] = -np.inf
        best = chosen[turn] = gains.argmax()
        untold *= 1 - covers[best]
        first[groups == groups[best]] = 0
    return rows[chosen]
