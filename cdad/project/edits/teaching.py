"""The loop with a person: what to ask, and how answers and corrections reach the other images."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from cdad.common.errors import CdadError
from cdad.model import answers
from cdad.model.geometry import evenly_spaced
from cdad.project.assignments import ASIDE, Assignments, Held, Placed, among, released
from cdad.project.edits import corrections as edits
from cdad.project.fitted import ProjectClassifier, concerned, in_parts, worth_judging
from cdad.project.store import Project

_CHOICES = 9  # One for each number key.
_MOST_COMPANIONS, _IN_A_GRID = 11, 24
_CLOSE_COMPANION = 0.6  # Of the distance to the nearest image of another category.
_MOST_COMPARED = 5000  # Of one category's images.
_PREDICTED = ("labels", "confidence", "runner_up", "rejected")
_FURTHER_CANDIDATES = 200  # Beside the rows that stand for a large target.


@dataclass(frozen=True)
class Question:
    row: int
    companions: list[int]  # So like it that one answer is likely to serve for all, closest first.
    choices: list[int]  # Category ids: the one that it is in, then the likeliest others.


def questions(
    project: Project,
    assignments: Assignments,
    count: int,
    skipped: Collection[int] = (),
    taken: Collection[int] = (),
) -> list[Question]:
    """Images that were left out of an answer come first, while the person remembers why.

    `taken` are being answered by others, and are asked about only if nothing else is left.
    """
    is_open, left_out = open_rows(assignments, skipped), assignments.held == Held.LEFT_OUT.value
    if (free := open_rows(assignments, [*skipped, *taken])).any():
        is_open = free
    first = _best(project, assignments, is_open & left_out, count, taken)
    return first + _best(project, assignments, is_open & ~left_out, count - len(first), taken)


def open_rows(assignments: Assignments, skipped: Collection[int] = ()) -> np.ndarray:
    is_open = ~assignments.by_hand & (assignments.labels != ASIDE) & ~assignments.flawed
    is_open[list(skipped)] = False
    return is_open


def _best(
    project: Project,
    assignments: Assignments,
    is_open: np.ndarray,
    count: int,
    taken: Collection[int],
) -> list[Question]:
    if not count or not len(rows := np.flatnonzero(is_open)):
        return []
    further = rows[evenly_spaced(len(rows), max(count, _FURTHER_CANDIDATES))]
    fitted = ProjectClassifier(project, assignments, np.union1d(further, list(taken)).astype(int))
    labels = np.concatenate([assignments.labels, project.inherited.labels(assignments)])[
        fitted.rows
    ]
    named = among(labels, [c.id for c in assignments.categories if c.named])
    told = fitted.classifier.answers.checked | np.isin(fitted.rows, list(taken))
    doubt, candidates = (
        1 - fitted.each(assignments.confidence),
        np.flatnonzero(fitted.each(is_open)),
    )
    graph = fitted.classifier.graph
    rows = fitted.rows[answers.questions(graph, labels, told, doubt, named, candidates, count)]
    return [
        Question(row, _companions(fitted, assignments, row, is_open), choices)
        for row, choices in zip(rows.tolist(), _choices(assignments, fitted, rows), strict=True)
    ]


def questions_about(project: Project, assignments: Assignments, rows: np.ndarray) -> list[Question]:
    """For images that are in a category, each on its own."""
    if not len(rows):
        return []
    choices = _choices(assignments, ProjectClassifier(project, assignments, rows), rows)
    return [Question(row, [], own) for row, own in zip(rows.tolist(), choices, strict=True)]


def around(project: Project, assignments: Assignments, rows: np.ndarray) -> np.ndarray:
    """A question's `rows` and a sample of their category, in an order that keeps like together."""
    is_mate = (assignments.labels == assignments.labels[rows[0]]) & open_rows(assignments)
    others = np.setdiff1d(np.flatnonzero(is_mate), rows)
    rows = np.union1d(rows, others[evenly_spaced(len(others), max(_IN_A_GRID - len(rows), 0))])
    if len(rows) < 3:
        return rows
    tree = linkage(project.target.features[rows], "ward", optimal_ordering=True)
    return rows[leaves_list(tree)]


def answered(
    before: Assignments,
    after: Assignments,
    project: Project,
    rows: np.ndarray,
    *,
    left_out: Collection[int] = (),
    skipped: Collection[int] = (),
) -> Assignments:
    """Spread the edit from `before` to `after`, which placed `rows` in answer to a question.

    `left_out` were shown with them, and `skipped` were asked about earlier, and got no answer.
    """
    asked, held, labels = after.asked.copy(), after.held.copy(), after.labels.copy()
    wanted, led = concerned(before, after), np.zeros(len(labels), bool)
    held[[row for row in left_out if after.placed[row] != Placed.BY_HAND]] = Held.LEFT_OUT
    for label in np.unique(before.labels[rows]).tolist():
        group = before.labels == label
        own, unchecked = rows[group[rows]], group & ~after.checked & (held < Held.LEFT_OUT.value)
        is_first, has_left = not before.checked[group].any(), (after.labels[own] != label).any()
        if not speaks_for_group(project, before, own, left_out=left_out, skipped=skipped):
            if has_left and is_first:
                held[unchecked] = Held.WITH_GROUP
            continue
        asked[own], held[unchecked] = True, Held.NOT
        grouped = unchecked & (after.placed == Placed.WITH_GROUP.value)
        is_one_kind = len(set(after.labels[own].tolist())) == 1
        is_whole = has_left and is_first and is_one_kind and grouped.any()
        if is_whole and not before.category(label).named:
            # A person made this category by a merge or a split, so it takes its name as a whole.
            labels[unchecked], wanted[unchecked] = after.labels[own[0]], False
        elif has_left:
            led |= grouped
    taught = replace(after, asked=asked, held=held, labels=labels)
    result = spread(taught, project, wanted, rows, led)
    moved = tuple(np.flatnonzero(result.labels != after.labels).tolist())
    followed = f", and {len(moved):,} more followed" if moved else ""
    return replace(result, action=after.action + followed, moved=moved)


def speaks_for_group(
    project: Project,
    assignments: Assignments,
    rows: np.ndarray,
    *,
    left_out: Collection[int] = (),
    skipped: Collection[int] = (),
) -> bool:
    """Whether an answer for `rows`, which share a category, says what the rest of it is too.

    cdad asks first about what is typical. Once that has been passed over, these may be strays.
    """
    if len(left_out) >= len(rows):
        return False
    group = assignments.labels == assignments.labels[rows[0]]
    passed_over = group[list(skipped)].any() and not assignments.checked[group].any()
    if not passed_over and (assignments.held[rows] != Held.LEFT_OUT).all():
        return True
    members = project.target.features[_some(np.flatnonzero(group))]
    centre = members.mean(axis=0)
    best = (project.target.features[rows] @ centre).max()
    return len(rows) > 1 and bool(best >= np.median(members @ centre))


def refit(assignments: Assignments, project: Project) -> Assignments:
    if (assignments.labels == ASIDE).all():
        raise CdadError("Every image is set aside, so there is nothing to refit.")
    is_edited = bool(np.any(assignments.placed != Placed.BY_MODEL))
    return _told("Refit", spread(_with_groups_free(assignments), project, is_edited))


def after_retraining(assignments: Assignments, project: Project) -> Assignments:
    """As a refit, but new features can move images even where nothing has been checked."""
    if (assignments.labels == ASIDE).all():
        return _told("Retrain", edits.finish(assignments, ""))
    return _told("Retrain", spread(_with_groups_free(assignments), project, True))


def _with_groups_free(assignments: Assignments) -> Assignments:
    return released(assignments, assignments.held == Held.WITH_GROUP.value)


def _told(name: str, result: Assignments) -> Assignments:
    rows = np.array(result.moved, dtype=int)
    where = f" to {edits.where(result, rows)}" if len(rows) else ""
    return replace(result, action=f"{name}, which moved {edits.images(rows)}{where}")


def spread(
    assignments: Assignments,
    project: Project,
    wanted: np.ndarray | bool,
    near: np.ndarray | None = None,
    led: np.ndarray | bool = False,
) -> Assignments:
    """Place the `wanted` rows again, as far as they are the model's to place.

    For the sake of the rows `near`, only so many are judged, and the others follow those.
    The rows `led`, which a merge or a split has placed, may go where those are, but nowhere else.
    """
    free = (assignments.placed == Placed.BY_MODEL.value) & (
        assignments.held == Held.NOT.value
    ) | led
    rows = np.flatnonzero(wanted & free & (assignments.labels != ASIDE))
    judged = rows if near is None else worth_judging(project, rows, near)
    result = replace(
        assignments, **{name: getattr(assignments, name).copy() for name in _PREDICTED}
    )
    for part in in_parts(project, result, judged):
        found = ProjectClassifier(project, result, part).settle(part)
        for name, values in zip(_PREDICTED, vars(found).values(), strict=True):
            getattr(result, name)[part] = values
    followers, leaders = _followers(
        project, assignments, result, np.setdiff1d(rows, judged), judged
    )
    for name in _PREDICTED:
        getattr(result, name)[followers] = getattr(result, name)[leaders]
    if np.any(led):
        astray = led & ~among(result.labels, np.unique(assignments.labels[near]))
        for name in _PREDICTED:
            getattr(result, name)[astray] = getattr(assignments, name)[astray]
    named = {category.id for category in assignments.categories if category.named_by_user}
    if emptied := named & (assignments.sizes.keys() - replace(result).sizes.keys()):
        kept = among(assignments.labels, emptied)
        result.labels[kept] = assignments.labels[kept]
    moved = tuple(np.flatnonzero(result.labels != assignments.labels).tolist())
    return replace(edits.finish(replace(result), ""), moved=moved)


def _followers(
    project: Project, before: Assignments, after: Assignments, rows: np.ndarray, judged: np.ndarray
) -> np.ndarray:
    """[2, n]: the `rows` whose closest judged row of their category has moved, and that row."""
    features, pairs = project.target.features, [np.zeros((2, 0), int)]
    has_moved = before.labels != after.labels
    for label in np.unique(before.labels[judged[has_moved[judged]]]):
        own, leaders = (some[before.labels[some] == label] for some in (rows, judged))
        for part in np.array_split(own, 1 + len(own) // _MOST_COMPARED):
            closest = leaders[(features[part] @ features[leaders].T).argmax(axis=1)]
            pairs.append(np.stack([part, closest])[:, has_moved[closest]])
    return np.hstack(pairs)


def _choices(
    assignments: Assignments, fitted: ProjectClassifier, rows: np.ndarray
) -> list[list[int]]:
    return [
        list(dict.fromkeys([int(assignments.labels[row]), *ranked]))[:_CHOICES]
        for row, ranked in zip(rows, fitted.ranked(rows).tolist(), strict=True)
    ]


def _companions(
    fitted: ProjectClassifier, assignments: Assignments, row: int, is_open: np.ndarray
) -> list[int]:
    features, label = fitted.project.target.features, assignments.labels[row]
    others = fitted.each(assignments.labels != label)
    closest = (fitted.classifier.graph.features @ features[row]).max(initial=0, where=others)
    rows = _some(np.flatnonzero((assignments.labels == label) & is_open))
    distances = 1 - features[rows] @ features[row]
    order = np.argsort(distances)
    close = rows[order[distances[order] < _CLOSE_COMPANION * (1 - closest)]]
    return close[close != row][:_MOST_COMPANIONS].tolist()


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[evenly_spaced(len(rows), _MOST_COMPARED)]
