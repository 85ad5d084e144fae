"""Learn from a person's answers: spread them to similar rows, and choose what to ask next."""

from dataclasses import dataclass, replace

import numpy as np

from cdad.cluster.categories import Categories
from cdad.cluster.geometry import evenly_spaced, means, sums, unit

_MOST_ANSWERS = 1500  # In the regression. Its cost is their cube.
_MOST_CANDIDATES = 2500
_CHUNK = 4096
# Both reaches are in units of a usual row's distance from its group's centre.
_ANSWER_REACH = 1.5
_QUESTION_REACH = 0.5
_SAME_GROUP = 0.2  # The share of the kernel that two rows of one group have, however far apart.
_ANSWER_NOISE = 0.05
_GROUP_NOISE = 1.5  # A group's own label is one guess, however many rows it has.
# A row's score adds these three to the regression's, which is a share from 0 to 1.
_STAYING = 0.1
_CENTRE_WEIGHT = 1.5  # For each radius.
_NEIGHBOURS_WEIGHT = 0.5
_ROUNDS = 2
_LEAD_TO_MOVE = 0.25
_ENDORSED = 1  # A further lead, to leave a group that a person has looked at and named.
_METRIC_NOISE = 2  # About this many answers must differ in a direction before it counts for half.
# What each row of a category adds to the worth of its first question, as a chance of being wrong.
_NO_NAME_YET = 1
_NO_ANSWER_YET = 0.05


@dataclass(frozen=True)
class Answers:
    """For each member of some `Categories`, whose `checked` members are the answers."""

    groups: np.ndarray  # Its label before any answer.
    asked: np.ndarray  # Whether cdad chose it. One that a person picks out is often an exception.
    fixed: np.ndarray  # Whether it must stay where it is.
    endorsed: np.ndarray | bool = False  # Whether a person has named the group that it is in.


def spread(categories: Categories, answers: Answers) -> np.ndarray:
    """Each member's label, once the answers have had their say."""
    now, checked, rows = categories.labels, categories.checked, np.arange(len(categories.labels))
    ids = np.union1d(categories.ids, answers.groups)
    current, groups = np.searchsorted(ids, now), np.searchsorted(ids, answers.groups)
    prior = _regressed(_smoothed(categories), current, groups, checked, answers.asked, len(ids))
    prior[rows, groups] += _STAYING
    named = _named_by_answers(categories, answers)
    prior[:, ~np.isin(ids, categories.ids) | np.isin(ids, named)] = -np.inf

    chosen = np.where(answers.fixed, current, prior.argmax(axis=1))
    features = _without_answers_variation(categories.members, chosen, checked)
    for _ in range(_ROUNDS):
        trial = replace(categories, members=features, labels=ids[chosen])
        scores = prior + _NEIGHBOURS_WEIGHT * (
            categories.graph @ np.eye(len(ids), dtype="f4")[chosen]
        )
        cosines = trial.scores_without_self() / categories.known.radius
        scores[:, np.searchsorted(ids, trial.ids)] += _CENTRE_WEIGHT * cosines
        chosen = np.where(answers.fixed, current, scores.argmax(axis=1))
    lead = _LEAD_TO_MOVE + _looked_at(checked, now != answers.groups) + _ENDORSED * answers.endorsed
    return np.where(scores[rows, chosen] > scores[rows, current] + lead, ids[chosen], now)


def questions(
    categories: Categories, doubt: np.ndarray, named: np.ndarray, open_rows: np.ndarray, count: int
) -> np.ndarray:
    """Of `open_rows`, those that stand for the most doubt, each given the ones before it.

    `doubt` is each member's chance of being wrong, and `named` whether its category has a name.
    """
    smoothed, labels, checked = _smoothed(categories), categories.labels, categories.checked
    reach = _QUESTION_REACH * _usual_distance(smoothed, labels)
    rows = open_rows[evenly_spaced(len(open_rows), max(_MOST_CANDIDATES, count))]
    answered = np.flatnonzero(checked)
    answered = answered[evenly_spaced(len(answered), _MOST_CANDIDATES)]
    untold = 1 - _kernel(smoothed[rows], smoothed[answered], reach).max(axis=1, initial=0)
    covers = _kernel(smoothed[rows], smoothed[rows], reach)
    unanswered = ~np.isin(labels[rows], labels[checked])
    # A category's first question is its most typical row, since that answer speaks for the rest.
    centres = unit(sums(categories.members, labels))[labels[rows]]
    typical = np.exp(np.einsum("nd,nd->n", smoothed[rows], centres) - 1)
    sizes = np.bincount(labels[rows])[labels[rows]]
    first = unanswered * typical * sizes * np.where(named[rows], _NO_ANSWER_YET, _NO_NAME_YET)
    chosen = np.zeros(min(count, len(rows)), int)
    for turn in range(len(chosen)):
        gains = first + covers @ (untold * doubt[rows]).astype(np.float32)
        gains[chosen[:turn]] = -np.inf
        best = chosen[turn] = gains.argmax()
        untold *= 1 - covers[best]
        first[labels[rows] == labels[rows[best]]] = 0
    return rows[chosen]


def _named_by_answers(categories: Categories, answers: Answers) -> np.ndarray:
    """The nameless groups that have had their answer, and are there no longer.

    One answer will do if it founds a category. If it names one that has other members, the image
    may be a stray, and it takes two.
    """
    labels, asked = categories.labels, categories.checked & answers.asked
    pairs = np.unique(np.column_stack([labels, answers.groups])[asked], axis=0)
    founding = np.setdiff1d(np.flatnonzero(np.bincount(pairs[:, 0]) == 1), answers.groups)
    votes = np.bincount(answers.groups[asked], 1 + np.isin(labels[asked], founding))
    groups = np.setdiff1d(np.flatnonzero(votes >= 2), labels[categories.checked])
    return groups[groups >= len(categories.known.centroids)]


def _regressed(
    smoothed: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    checked: np.ndarray,
    asked: np.ndarray,
    count: int,
) -> np.ndarray:
    """[N, count] shares, by Gaussian process regression on the answers and the groups' centres."""
    telling = np.argsort(~(asked | (labels != groups))[checked], kind="stable")
    rows = np.flatnonzero(checked)[telling[:_MOST_ANSWERS]]
    present = np.unique(groups[~checked])
    centres = unit(sums(smoothed[~checked], groups[~checked], count)[present])
    points = np.concatenate([smoothed[rows], centres])
    homes = np.concatenate([np.where(asked, groups, labels)[rows], present])
    noise = np.repeat([_ANSWER_NOISE, _GROUP_NOISE], [len(rows), len(present)])
    reach = _ANSWER_REACH * _usual_distance(smoothed, groups)

    def kernel(others: np.ndarray, their_groups: np.ndarray) -> np.ndarray:
        together = np.float32(_SAME_GROUP) * (their_groups[:, None] == homes)
        return np.float32(1 - _SAME_GROUP) * _kernel(others, points, reach) + together

    targets = np.eye(count)[np.concatenate([labels[rows], present])]
    weights = np.linalg.solve(kernel(points, homes) + np.diag(noise), targets).astype(np.float32)
    chunks = (slice(start, start + _CHUNK) for start in range(0, len(groups), _CHUNK))
    values = np.concatenate([kernel(smoothed[part], groups[part]) @ weights for part in chunks])
    return values / values.clip(min=0).sum(axis=1, keepdims=True).clip(min=_ANSWER_NOISE)


def _without_answers_variation(
    features: np.ndarray, labels: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """Shrink the directions in which the answers differ from their categories' means."""
    rows = np.flatnonzero(checked)
    rows = rows[evenly_spaced(len(rows), _MOST_ANSWERS)]
    residuals = features[rows] - means(features, labels)[labels[rows]]
    scatter = residuals.T @ residuals / np.float32(_METRIC_NOISE)
    return unit(features @ np.linalg.inv(np.eye(len(scatter), dtype=np.float32) + scatter))


def _looked_at(checked: np.ndarray, changed: np.ndarray) -> float:
    """A further lead to move. Who corrects much and confirms nothing has left the right ones be."""
    return 10 * float(np.mean(checked & changed)) * 0.7 ** int(np.sum(checked & ~changed))


def _smoothed(categories: Categories) -> np.ndarray:
    return unit(categories.members + categories.graph @ categories.members)


def _usual_distance(features: np.ndarray, labels: np.ndarray) -> float:
    lengths = np.linalg.norm(sums(features, labels), axis=1)
    return max(1 - float(lengths.sum()) / len(features), 1e-3)


def _kernel(first: np.ndarray, second: np.ndarray, reach: float) -> np.ndarray:
    return np.exp((first @ second.T - 1).clip(max=0) / np.float32(reach))
