"""Divide a data set's rows among training, validation and test, with nothing leaking between."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdad.common.errors import CdadError
from cdad.project.duplicates import duplicate_pairs
from cdad.project.store import Project

SPLIT = "split"  # The column.
PARTS = TRAIN, VAL, TEST = "train", "val", "test"


def checked_shares(given: Sequence[float]) -> np.ndarray:
    """For each of the `PARTS`, from two or three shares or percentages."""
    numbers = list(given) if isinstance(given, Sequence | np.ndarray) else []
    if len(numbers) in (2, 3) and all(isinstance(number, Real) for number in numbers):
        shares = np.array([*numbers, 0][:3], float)
        is_whole = np.isclose(shares.sum(), [1, 100], rtol=0.011).any()
        if is_whole and shares.min() >= 0 and shares[0] > 0:
            return shares / shares.sum()
    raise CdadError(
        "A split is the shares of training, validation and test, which add up to 1 or to 100, as "
        f"in 80,10,10. It cannot be {given!r:.60}."
    )


def related_items(project: Project) -> np.ndarray:
    """A group for each target row and then each source row: one file's parts, and all copies."""
    sides = project.target, project.source
    ids = np.concatenate([side.ids for side in sides])
    files = [f"{b.key}/{file}" for side in sides for b in side.batches for file in side.files(b)]
    order, pairs = np.argsort(ids), duplicate_pairs(project)
    copies = order[ids.searchsorted([pairs["one"], pairs["other"]], sorter=order)]
    of_a_file = np.arange(len(ids)), len(ids) + pd.factorize(np.array(files, object))[0]
    edges = np.hstack([copies, of_a_file])
    links = sparse.coo_matrix((np.ones(edges.shape[1]), edges), (2 * len(ids),) * 2)
    return connected_components(links, directed=False)[1][: len(ids)]


def stratified(
    labels: np.ndarray,
    groups: np.ndarray,
    checked: np.ndarray,
    trains: np.ndarray,
    shares: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Each row's place among the `PARTS`. A group stays whole, and each label trains.

    Groups are held out as long as that brings their labels nearer to the `shares`, the `checked`
    ones first. Rows that are marked in `trains` count towards no share, and keep their group in.
    """
    labels, groups = pd.factorize(labels)[0], pd.factorize(groups)[0]
    left, wanted = np.bincount(labels), [n for n in (1, 2) if shares[n]]
    sizes = np.bincount(labels, ~trains)
    lacking = {n: np.maximum(np.round(shares[n] * sizes), sizes > len(wanted)) for n in wanted}
    members, parts = pd.Series(labels).groupby(groups).indices, np.zeros(groups.max() + 1, int)
    order = np.random.default_rng(seed).permutation(len(parts))
    order = order[
        np.argsort(-(np.bincount(groups, checked) / np.bincount(groups))[order], stable=True)
    ]
    order = order[np.bincount(groups, trains)[order] == 0]

    def hold_out(group: int, candidates: Sequence[int], least_gain: float) -> bool:
        counts = Counter(labels[members[group]].tolist())
        own, amounts = list(counts), np.array(list(counts.values()))
        gains = {
            n: (
                np.sum(np.abs(lacking[n][own]) - np.abs(lacking[n][own] - amounts)),
                lacking[n][own].sum(),
            )
            for n in candidates
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best][0] <= least_gain or np.any(left[own] <= amounts):
            return False
        parts[group] = best
        lacking[best][own] -= amounts
        left[own] -= amounts
        return True

    for group in order if wanted else ():
        hold_out(group, wanted, 0)
    # A few long videos may each be far more than a share.
    by_size = order[np.argsort(np.bincount(groups)[order], stable=True)]
    for part in np.setdiff1d(wanted, parts).tolist():
        if not any(hold_out(group, [part], -np.inf) for group in by_size if not parts[group]):
            raise CdadError(
                f"Too few separate images are left for {PARTS[part]}. Copies, a video's frames and "
                "a file's boxes stay together, and every category keeps some for training."
            )
    return parts[groups]
