"""Whether two groups are one category."""

import numpy as np
from scipy.special import expit

from cdad.model.geometry import best_other, debiased_length, largest, log_ratio
from cdad.model.groups import Groups
from cdad.model.net import Cues, Net
from cdad.model.splitting import halved

_CANDIDATES = 2
_SURELY = 1  # A logit.
_OF_THE_WHOLE = ("rows", "unevenness", "usual rival", "confusion", "cohesion", "examples")


def close_pairs(groups: Groups, allowed: np.ndarray | bool = True) -> np.ndarray:
    """[2, pairs]: each group with its closest few. `allowed` is [groups, groups]."""
    possible = allowed & np.outer(groups.sizes, groups.sizes).astype(bool)
    np.fill_diagonal(possible, False)
    closest = largest(np.where(possible, groups.between, -np.inf), _CANDIDATES)
    chosen = np.zeros_like(possible)
    np.put_along_axis(chosen, closest, True, axis=1)
    chosen &= possible
    return np.stack(np.nonzero(np.triu(chosen | chosen.T)))


def likeliest_pair(groups: Groups, merge: Net, allowed: np.ndarray | bool = True) -> list[int]:
    pairs = close_pairs(groups, allowed)
    # By the rows at stake, or two large categories would join before a sliver does.
    logits = merge(merge_cues(groups, pairs))
    return pairs[:, (-np.tanh(logits / 2) * groups.sizes[pairs].min(axis=0)).argmin()].tolist()


def unlike_halves(whole: Groups, merge: Net) -> np.ndarray:
    """Its labels, with a further number for each half that would not merge with its other."""
    pile, labels = whole.pile, whole.labels.copy()
    halves = halved(pile.features, labels)
    numbers, rows = np.unique(halves, return_index=True)
    pairs = np.stack([labels[rows], numbers])[:, numbers >= len(whole)]
    if pairs.size:
        apart = pairs[1, merge(merge_cues(Groups(pile, halves), pairs, whole)) < -_SURELY]
        for number, half in enumerate(apart, len(whole)):
            labels[halves == half] = number
    return labels


def merge_cues(groups: Groups, pairs: np.ndarray, norm: Groups | None = None) -> Cues:
    """Most cosines count beside other cosines, since some piles lie far tighter than others.

    `norm` says what is usual, where `groups` are halves of it.
    """
    norm = norm or groups
    small, large = np.where(groups.sizes[pairs[0]] <= groups.sizes[pairs[1]], pairs, pairs[::-1])
    sizes, cosine, whole = groups.sizes, groups.between[small, large], norm.cues
    product = cosine * groups.lengths[small] * groups.lengths[large]
    across, joint = product / (sizes[small] * sizes[large]), sizes[small] + sizes[large]
    is_first = not groups.settled  # A later batch is no sample of the sizes before it.
    evener = is_first * (
        norm.oddness(sizes[small]) + norm.oddness(sizes[large]) - norm.oddness(joint)
    )
    rivals = best_other(groups.between, floor=0)
    cues: dict[str, np.ndarray | float] = {
        "beside classes": log_ratio(cosine, whole["confusion"]),
        "beside groups": log_ratio(cosine, whole["usual rival"]),
        "across, beside classes": log_ratio(across, whole["cohesion"]),
        "across, beside groups": log_ratio(across, whole["usual cohesion"]),
        "later": not is_first,
        "one is settled": pairs[0] < groups.settled,
        "keeps to itself": (pairs[0] < groups.settled) * groups.edges[pairs[1], pairs[1]],
        "is settled's neighbour": (pairs[0] < groups.settled) * groups.edges[pairs[1], pairs[0]],
        "joint size": is_first * (np.log(joint) - norm.usual_size),
        "evener": evener,
        "evener, if even": evener * expit(norm.evenness - 2),
        "evenness": whole["evenness"] * is_first,
        "is a burst": np.log(groups.shots[small].clip(min=1) / sizes[small]),
        "cosine": cosine,
        "classes": np.log1p(len(groups.known)),
        "halves": norm is not groups,
    }
    cues |= {name: whole[name] for name in _OF_THE_WHOLE}
    for side, own, other in (("small", small, large), ("large", large, small)):
        cues |= {
            f"{side} size": groups.log_sizes[own],
            f"{side} size, beside the usual": is_first * (groups.log_sizes[own] - norm.usual_size),
            f"{side} gap": log_ratio(across, groups.cohesion[own]),
            f"{side} lead": log_ratio(cosine, rivals[own, other]),
            f"{side} neighbours across": np.sqrt(groups.edges[own, other]),
            f"{side} share of those outside": groups.edges[own, other]
            / (1.05 - groups.edges[own, own]),
            f"{side} neighbours within": groups.edges[own, own],
        }
    squares = groups.squares[small] + groups.squares[large] + 2 * product
    return cues | _class_cues(groups, small, large, debiased_length(squares, joint))


def _class_cues(
    groups: Groups, small: np.ndarray, large: np.ndarray, joint_length: np.ndarray
) -> dict[str, np.ndarray]:
    """Two parts of a labelled class resemble it more together, and a stranger dilutes it."""
    cosines = np.pad(groups.to_classes, ((0, 0), (0, 1)))  # A class that nothing resembles.
    best, fit = cosines.argmax(axis=1), cosines.max(axis=1)
    better, worse = np.where(fit[small] > fit[large], (small, large), (large, small))
    theirs, lengths = best[better], groups.lengths
    together = (
        fit[better] * lengths[better] + cosines[worse, theirs] * lengths[worse]
    ) / joint_length
    share = groups.sizes[worse] / (groups.sizes[small] + groups.sizes[large])
    shortfall = fit - cosines.max(axis=0)[best]
    return {
        "better fit": fit[better],
        "better fit, beside a match": fit[better] - groups.cues["usual match"],
        "owners of two classes": (shortfall[small] == 0) & (shortfall[large] == 0),
        "worse fit": fit[worse],
        "worse fit to the better's class": cosines[worse, theirs],
        "same class": best[small] == best[large],
        "gain in fit": together - fit[better],
        "gain for each row": (together - fit[better]) / np.minimum(3 * share, 1),
        "better shortfall": shortfall[better],
        "worse shortfall": shortfall[worse],
        "its class's confusion": np.append(groups.known.confusion, 0)[theirs],
    }
