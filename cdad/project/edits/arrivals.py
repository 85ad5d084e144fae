"""Sort a new batch by all that the project holds and was taught."""

from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.discovery import assign_rows
from cdad.model.graph import pool_of
from cdad.project.edits.cleaning import junk_among
from cdad.project.fitted import (
    ModelLabels,
    answered_rows,
    classes_of,
    features_of,
    nets_of,
    standing_labels,
    telling_rows,
)
from cdad.project.sorting import ASIDE, BLANKS, UNASSIGNED, Held, Placed, Sorting, with_flawed
from cdad.project.store import Project


def sort_arrivals(sorting: Sorting, project: Project, *, discover: bool) -> Sorting:
    """The rows about which nothing has been said. With `discover` they may found categories,
    together with the images that have fitted none so far.
    """
    count, is_new = len(sorting.labels), sorting.labels == UNASSIGNED
    labels, new = standing_labels(sorting), np.flatnonzero(is_new)
    if not len(sorting.classes) and labels.max() < 0:
        raise CdadError(
            "Every image of that run is set aside, so it has no categories to sort into."
        )
    placed = np.concatenate([sorting.placed, sorting.earlier_placed]) * (labels != UNASSIGNED)
    # What was taken for junk is judged again, since this batch may bring more of its kind.
    flawed = junk_among(project, sorting, np.flatnonzero(is_new | sorting.flawed))
    sorting = replace(sorting, held=sorting.held * ~(sorting.flawed & ~flawed))
    twins, old = _twins(project, placed, new), np.setdiff1d(telling_rows(sorting), new)
    rows = np.unique(np.concatenate([old[pool_of(labels[old])], answered_rows(sorting), twins]))
    idle = np.isin(rows, np.flatnonzero(flawed | (sorting.held >= Held.AS_FLAWED.value)))
    labels[rows[idle]] = UNASSIGNED
    numbers, first_id = ModelLabels(sorting), sorting.with_category()[1].id
    model = assign_rows(
        features_of(project, rows),
        numbers.of(labels[rows]),
        placed[rows] == Placed.BY_HAND,
        classes_of(project, sorting),
        nets_of(project),
        tuple(numbers.of(np.array(list(sorting.merged), int)).tolist()),
        discover=discover,
        excluded=idle,
        first_id=int(numbers.of(np.array(first_id))),
    )
    found = numbers.ids(model.labels)
    for _ in range(first_id, found.max() + 1):
        sorting, _ = sorting.with_category()

    joins = (labels[rows] == UNASSIGNED) & (found >= 0) & ~np.isin(rows, new)
    earlier = sorting.earlier.copy()
    earlier[rows[joins & (rows >= count)] - count] = found[joins & (rows >= count)]
    joined = rows[joins & (rows < count)]
    own, theirs = np.append(new, joined), np.searchsorted(rows, np.append(twins, joined))
    aside = found[theirs] == ASIDE
    aside[idle[theirs]] = model.like_aside(theirs[idle[theirs]])
    placement = model.place(theirs, np.where(aside, UNASSIGNED, model.labels[theirs]))
    likeliest, by_hand = numbers.ids(placement.labels), placed[rows[theirs]] == Placed.BY_HAND
    values = {
        "labels": np.where(aside, ASIDE, likeliest),
        "groups": np.where(aside, ASIDE, likeliest),
        "homes": np.where(aside, likeliest, UNASSIGNED),
        "confidence": np.where(by_hand, 1, placement.confidence),
        "runner_up": np.where(aside, ASIDE, numbers.ids(placement.runner_up)),
        "unfit": placement.rejected & ~aside,
        "placed": placed[rows[theirs]],
    }
    arrays = {name: getattr(sorting, name).copy() for name in BLANKS["target"]}
    for name, entries in values.items():
        arrays[name][own] = entries
    known_before = (twins < count) & ~np.isin(twins, new)
    for name in arrays.keys() - {"asked", "sampled", "strata"}:
        arrays[name][new[known_before]] = arrays[name][twins[known_before]]
    flawed[new[known_before]] = False
    result = replace(sorting, earlier=earlier, moved=tuple(joined.tolist()), **arrays)
    return with_flawed(result, flawed & (result.labels != ASIDE) & ~result.by_hand)


def _twins(project: Project, placed: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new row, the copy that speaks for it: one that a person has placed, or the first."""
    content = np.concatenate([project.target.content, project.earlier.content])
    rows = np.flatnonzero(np.isin(content, content[new]))
    rows = rows[np.lexsort((np.isin(rows, new), -placed[rows]))]
    contents, first = np.unique(content[rows], return_index=True)
    return rows[first[np.searchsorted(contents, content[new])]]
