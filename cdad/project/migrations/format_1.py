"""The parts of a format 1 run, as format 2 would have them."""

from collections.abc import Mapping

import numpy as np

from cdad.project.sorting import ASIDE, Placed

Arrays = Mapping[str, np.ndarray]


def revision(arrays: Arrays) -> Arrays:
    """The category that a set-aside image had left was its runner-up."""
    labels, left = arrays["labels"], arrays["runner_up"]
    rows = np.flatnonzero(labels == ASIDE)
    return {
        **arrays,
        "homes": np.column_stack([rows, left[rows], np.full(len(rows), Placed.BY_MODEL)]),
        "groups": np.where(labels == ASIDE, left, labels),
    }


def merges(first: np.ndarray, labels: np.ndarray, classes: int) -> dict[int, int]:
    """There was no record of merges, but a known class that was emptied gives one away."""
    found = {}
    for label in np.setdiff1d(first[first < classes], labels).tolist():
        places, counts = np.unique(labels[first == label], return_counts=True)
        found[label] = int(places[counts.argmax()])
    return {gone: kept for gone, kept in found.items() if min(gone, kept) >= 0}


def learned(embeddings: Arrays) -> Arrays:
    """The space had one block, and was kept with the embeddings."""
    return {
        "block0_projection": embeddings["space_projection"],
        "block0_labelled_origin": embeddings["space_source_origin"],
        "block0_pile_origins": embeddings["space_target_origin"] + embeddings["space_style_shifts"],
        "block0_weight": np.array(1.0),
        "block0_lift": np.array(0.0),
        "styles": embeddings["space_styles"],
    }


def inherited(arrays: Arrays) -> Arrays:
    """It had features and labels alone."""
    count = len(arrays["labels"])
    return {**arrays, "placed": np.zeros(count, np.int8), "digests": np.zeros(count, "S1")}
