"""Whether a group is a labelled class."""

import numpy as np

from cdad.model.geometry import best_other, largest, log_ratio, middle
from cdad.model.groups import Groups
from cdad.model.net import Cues

_CANDIDATES = 3


def close_classes(groups: Groups) -> np.ndarray:
    """[groups, few]"""
    return largest(groups.to_classes, _CANDIDATES)


def link_cues(groups: Groups, classes: np.ndarray) -> Cues:
    """For each group and each of its `classes`, [groups, few]."""
    known, own = groups.known, np.arange(len(groups))[:, None]
    # A sliver's cosines are mostly noise, so it is nobody's rival.
    counts = (groups.sizes >= min(3, groups.sizes.max()))[:, None]
    cosines = groups.to_classes
    owners = np.where(counts, cosines, -1).argmax(axis=0)
    matched = np.flatnonzero(cosines.argmax(axis=1)[owners] == np.arange(len(known)))
    matches = cosines[owners[matched], matched]
    match = middle(matches, share=0.6)

    next_class, next_group = best_other(cosines), best_other(np.where(counts, cosines, 0).T).T
    next_best = np.maximum(next_class, next_group)[own, classes]
    cosine, is_owner = cosines[own, classes], owners[classes] == own
    return {
        "cosine": cosine,
        "lead over classes": cosine - next_class[own, classes],
        "lead over groups": cosine - next_group[own, classes],
        "beside the next best": np.log((cosine + 0.1).clip(min=0.02) / (next_best + 0.1)),
        "examples": np.log(known.sizes[classes]),
        "keeps to itself": groups.edges.diagonal()[own] * (groups.settled > 0),
        "share of a match": cosine / max(match, 0.05),
        "beside a match": log_ratio(cosine, match),
        "beside its confusion": log_ratio(cosine, known.confusion[classes]),
        "its confusion": known.confusion[classes],
        "to the owner": np.where(is_owner, 1, groups.between[own, owners[classes]]),
        "rival": groups.between.max(axis=1)[own],
        "size": groups.log_sizes[own],
        "size, beside the usual": (groups.log_sizes[own] - groups.usual_size)
        * (not groups.settled),
        "its cohesion": groups.cohesion[own],
        "match": match,
        "classes": np.log(len(known)),
        "classes for each group": np.log(len(known) / counts.sum()),
        "choose each other": is_owner & (cosines.argmax(axis=1)[own] == classes),
        "later": groups.settled > 0,
        "spread of matches": match - middle(matches, share=0.2),
        "classes matched": np.sum(matches > 0.6 * match) / len(known),
    }
