"""A later batch's first sorting, from the categories and examples of the batches before it."""

from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.growing import sorted_among
from cdad.model.net import shipped
from cdad.model.placement import LOOSE
from cdad.project.folder import RunFolder
from cdad.project.history import History
from cdad.project.inherited import Inherited
from cdad.project.learned import load_known
from cdad.project.sorting import ASIDE, Home, Placed, Sorting, unedited


def with_old_merges(parent: RunFolder, sorting: Sorting) -> Sorting:
    """Format 1 kept no record of merges, but a known class that was emptied gives one away."""
    if parent.manifest["format"] > 1:
        return sorting
    first, merged = History(parent).first().labels, {}
    for label in np.setdiff1d(first[first < len(parent.classes)], sorting.labels).tolist():
        places, counts = np.unique(sorting.labels[first == label], return_counts=True)
        merged[label] = int(places[counts.argmax()])
    return replace(sorting, merged=merged | dict(sorting.merged))


def sort_batch(
    parent: RunFolder,
    sorting: Sorting,
    earlier: Inherited,
    features: np.ndarray,
    digests: list[str],
    rows: np.ndarray,
    *,
    discover: bool,
) -> tuple[Sorting, Inherited]:
    """The batch's sorting, and the other earlier images, of which loose ones may have a place.

    `features` and `digests` are of the distinct pictures, and `rows` picks each row's.
    """
    earlier = replace(earlier, labels=sorting.existing(earlier.labels))
    if not parent.classes and not np.any(earlier.labels >= 0):
        raise CdadError(
            "Every image of that run is set aside, so it has no categories to sort into."
        )
    # An image that was sorted before is that same row, and keeps its answer.
    place_of = {digest.decode(): row for row, digest in enumerate(earlier.digests.tolist())}
    own = np.array([place_of.get(digest, -1) for digest in digests])
    is_new, count = own < 0, int(np.sum(own < 0))
    own[is_new] = len(earlier.labels) + np.arange(count)
    placed = np.pad(earlier.placed * (earlier.labels != LOOSE), (0, count))
    first_id = sorting.with_category()[1].id
    found = sorted_among(
        np.concatenate([earlier.features, features[is_new]]),
        np.pad(earlier.labels, (0, count), constant_values=LOOSE),
        placed == Placed.BY_HAND,
        load_known(parent),
        shipped(),
        tuple(sorting.merged),
        discover=discover,
        first_id=first_id,
    )
    aside = found.labels[own] == ASIDE
    placement = found.place(own, np.where(aside, LOOSE, found.labels[own]))

    categories = tuple(replace(category, inherited=True) for category in sorting.categories)
    sorting, labels = replace(sorting, categories=categories), found.labels[: len(earlier.labels)]
    for _ in range(first_id, found.ids.max() + 1):
        sorting, _ = sorting.with_category()
    others = np.setdiff1d(np.arange(len(labels)), own)
    return replace(
        unedited(sorting.categories, np.where(aside, ASIDE, placement.labels)[rows]),
        confidence=np.where(placed[own] == Placed.BY_HAND, np.float32(1), placement.confidence)[
            rows
        ],
        runner_up=np.where(aside, ASIDE, placement.runner_up)[rows].astype(np.int32),
        placed=placed[own][rows],
        unfit=(placement.unfit & ~aside)[rows],
        homes={
            row: Home(int(placement.labels[rows[row]]), Placed.BY_MODEL)
            for row in np.flatnonzero(aside[rows]).tolist()
        },
        merged=sorting.merged,
    ), replace(earlier, labels=labels).take(others)
