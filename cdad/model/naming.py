"""Find the images of classes that are only a name, by the text tower's evidence."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.model.arrays import best_other, softmax
from cdad.model.geometry import means, nearest_others, neighbour_mean, renumber
from cdad.model.pseudo_classes import likeliest_examples, reliability
from cdad.model.ridge import Ridge

_NEIGHBOURS = 6
LEAST_RELIABLE = 0.15  # Below this, even a category's best name is wrong as often as right.
# A category's cosine to its name over that to the next, times the names' reliability. Tight
# categories agree on some name even where none fits, but then by a small lead.
_LEAST_LEAD = 0.007
_LEAST_SCORE = 0.8  # A category's mean for its name, in deviations of all scores.
_NEARLY = 0.7  # Of that mean, for a further category to get the same name.
_ROUNDS, _PENALTY, _SHARPNESS = 10, 1, 5


def zero_shot_scores(cosines: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, float]:
    """[rows, names], each row with its neighbours' say, and the reliability of the names.

    All names share one scale, so that one which fits no image stays low.
    """
    scores = _centred(cosines)
    if len(features) < 2:
        return scores, 0
    near = nearest_others(features, int(np.clip(len(features) // 10, 1, _NEIGHBOURS)))[0]
    smooth = scores + neighbour_mean(scores, near)
    return smooth / (smooth.std() + 1e-9), reliability(scores, near)


def with_names(
    features: np.ndarray,
    labels: np.ndarray,
    cosines: np.ndarray,
    names: np.ndarray,
    wanted: np.ndarray,
    movable: np.ndarray,
    *,
    regroups: bool = True,
) -> np.ndarray:
    """`labels`, where the `wanted` names have taken the rows that they describe.

    `cosines` has a column for each of `names`, which are labels too, and a last one for words
    that have nothing to do with the target. A category that is none of `names` is nameless.
    Without `regroups`, such categories are only named.
    """
    unrelated, labels = cosines[:, -1], labels.copy()
    compared = _centred(cosines[:, : max(len(names), 2)])  # A lone name has the last for a rival.
    scores, trust = zero_shot_scores(compared, features)
    if trust < LEAST_RELIABLE:
        return labels
    scores, fits = scores[:, : len(names)], cosines[:, :-1] - unrelated[:, None]

    def leads(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        each = means(compared[rows], groups)
        return trust * (each - best_other(each))[:, : len(names)]

    nameless = movable & ~np.isin(labels, names)
    groups = renumber(labels[nameless])
    mean = means(scores[nameless], groups)
    is_likely = (mean > _LEAST_SCORE) & (means(fits[nameless], groups) > 0) & wanted
    is_likely &= leads(nameless, groups) > _LEAST_LEAD

    worth = mean * is_likely * ~np.isin(names, labels) * np.bincount(groups)[:, None] ** 0.3
    for group, name in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
        if worth[group, name] > 0:
            labels[np.flatnonzero(nameless)[groups == group]] = names[name]
    if not regroups:
        return labels

    for group, name in enumerate(mean.argmax(axis=1).tolist()):
        rows, own = np.flatnonzero(nameless)[groups == group], labels == names[name]
        is_free = is_likely[group, name] and own.any() and labels[rows[0]] not in names
        if is_free and mean[group, name] > _NEARLY * scores[own, name].mean():
            labels[rows] = names[name]
    examples = likeliest_examples(scores, 0.5)
    for name in np.flatnonzero(wanted & ~np.isin(names, labels)):  # It hides in another category.
        rows = examples.rows[(examples.labels == name) & movable[examples.rows]]
        is_clear = len(rows) > 2 and scores[rows, name].mean() > 2 * _LEAST_SCORE
        if is_clear and leads(rows, np.zeros_like(rows))[0, name] > 2 * _LEAST_LEAD:
            labels[rows[fits[rows, name] > 0]] = names[name]
    return _settled(features, labels, trust**2 * scores, names, wanted, movable)


def _centred(cosines: np.ndarray) -> np.ndarray:
    """Some images score higher on any name, and some names on any image."""
    scores = cosines - cosines.mean(axis=1, keepdims=True)
    return scores - scores.mean(axis=0)


def _settled(
    features: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    names: np.ndarray,
    wanted: np.ndarray,
    movable: np.ndarray,
) -> np.ndarray:
    """Each row goes by its names' scores, and by a ridge classifier fitted to all other rows.

    Only moves into or out of a wanted name count.
    """
    ids, start = np.unique(labels, return_inverse=True)
    ridge, prior = Ridge.of(features, _PENALTY), np.zeros((len(labels), len(ids)), np.float32)
    is_used = np.isin(names, ids)
    lead = scores - scores.max(axis=1, keepdims=True) / 2
    prior[:, np.searchsorted(ids, names[is_used])] = lead[:, is_used]
    shares = np.eye(len(ids), dtype=np.float32)[start]
    for _ in range(_ROUNDS):
        votes = ridge.left_out(features, shares - shares.mean(axis=0))
        votes /= np.sqrt(shares.sum(axis=0) + 1)
        likely = softmax(_SHARPNESS * (votes / (votes.std() + 1e-9) + prior))
        shares[movable] = (shares + likely)[movable] / 2
    found = ids[shares.argmax(axis=1)]
    return np.where(np.isin(found, names[wanted]) | np.isin(labels, names[wanted]), found, labels)


def parts_by_words(cosines: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """For rows that are said to be of these kinds, each one's column of `cosines`.

    Some words score higher on any image, so the cut is made where the rows' scores have a gap.
    """
    scores = zero_shot_scores(cosines, embeddings)[0]
    parts = scores.argmax(axis=1)
    for _ in range(_ROUNDS):
        used = np.unique(parts)
        centres = means(scores, parts)[used]
        parts = used[(scores @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)]
    return parts
