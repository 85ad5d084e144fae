"""A later batch's first sorting, from the categories and examples of the batches before it."""

from dataclasses import replace

import numpy as np

from cdad.cluster.transfer import transfer, transfer_or_discover
from cdad.errors import CdadError
from cdad.runs.operations.history import History
from cdad.runs.store.folder import RunFolder
from cdad.runs.store.inherited import Inherited
from cdad.runs.store.sorting import ASIDE, Home, Placed, Sorting, unedited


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
) -> Sorting:
    """`features` and `digests` are of the distinct pictures, and `rows` picks each row's."""
    place_of = {digest.decode(): row for row, digest in enumerate(earlier.digests.tolist())}
    before = np.array([place_of.get(digest, -1) for digest in digests])
    seen, parents = before >= 0, sorting.categories
    examples = _examples(parent, sorting, earlier)
    found, unfit = transfer(*examples, features)
    if discover and not seen.all():
        groups = np.full(len(found), -1)
        found[~seen], unfit[~seen], groups[~seen] = transfer_or_discover(*examples, features[~seen])
        for group in np.argsort(-np.bincount(groups[rows] + 1)[1:], kind="stable"):
            sorting, made = sorting.with_category()
            found[groups == group] = made.id
    categories = tuple(replace(c, inherited=c in parents) for c in sorting.categories)

    # An image that was sorted before keeps its answer.
    answers, placed = found.copy(), np.zeros(len(found), np.int8)
    answers[seen], placed[seen] = earlier.labels[before[seen]], earlier.placed[before[seen]]
    gone = ~np.isin(answers, [ASIDE, *(category.id for category in categories)])
    answers[gone], placed[gone] = found[gone], Placed.BY_MODEL
    aside = np.flatnonzero(answers[rows] == ASIDE).tolist()
    return replace(
        unedited(categories, answers[rows]),
        placed=placed[rows],
        unfit=(unfit & ~seen)[rows],
        homes={row: Home(int(found[rows[row]]), Placed.BY_MODEL) for row in aside},
        merged=sorting.merged,
    )


def _examples(
    parent: RunFolder, sorting: Sorting, earlier: Inherited
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(features, labels, checked). A known class that has none yet has its labelled images."""
    kept = earlier.take(np.isin(earlier.labels, [category.id for category in sorting.categories]))
    spare = ~np.isin(parent.source_labels, [*np.unique(kept.labels), *sorting.merged])
    if not len(kept.labels) and not spare.any():
        raise CdadError(
            "Every image of that run is set aside, so it has no categories to sort into."
        )
    return (
        np.concatenate([kept.features, parent.source_features[spare]]),
        np.concatenate([kept.labels, parent.source_labels[spare]]),
        np.concatenate([kept.checked, np.zeros(spare.sum(), bool)]),
    )
