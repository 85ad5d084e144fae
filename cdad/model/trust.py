"""What speaks for or against a category as a whole, beside what is known of each of its rows."""

import numpy as np
from scipy.special import expit

from cdad.model.groups import Groups
from cdad.model.linking import close_classes, link_cues
from cdad.model.merging import close_pairs, merge_cues
from cdad.model.net import Nets

_SURE = 8  # A logit that stands in where there is nothing to ask.


def category_cues(groups: Groups, classes: np.ndarray, nets: Nets) -> dict[str, np.ndarray]:
    """An entry for each group. `classes` is the labelled class that each is taken for, or -1."""
    own, other = np.zeros(len(groups)), np.full(len(groups), -_SURE, float)
    if len(groups.known):
        asked = np.column_stack([classes.clip(min=0), close_classes(groups)])
        logits = nets.link(link_cues(groups, asked))
        own = logits[:, 0] * (classes >= 0)
        other = np.max(logits, axis=1, where=asked != classes[:, None], initial=-_SURE)
    naming = own - np.logaddexp(other, np.where(classes >= 0, 0, -np.inf))

    pairs, joining = close_pairs(groups), np.full((2, len(groups)), -_SURE, float)
    if pairs.size:
        logits = nets.merge(merge_cues(groups, pairs))
        for row, other_row in (pairs, pairs[::-1]):
            is_larger = groups.sizes[row] > groups.sizes[other_row]
            np.maximum.at(joining, (is_larger.astype(int), row), logits)

    def overall(values: np.ndarray) -> np.ndarray:
        return np.full(len(groups), values @ groups.sizes / max(groups.sizes.sum(), 1))

    return {
        "rightly named": naming,
        "another's name": other,
        "part of a larger": joining[0],
        "lacks a part": joining[1],
        "size, beside the usual": groups.log_sizes - groups.usual_size,
        "its cohesion": groups.cohesion,
        "its isolation": groups.edges.diagonal(),
        "its rival": groups.between.max(axis=1),
        "all rightly named": overall(expit(naming)),
        "all in pieces": overall(expit(joining.max(axis=0))),
        "all in classes": overall(classes >= 0),
    }
