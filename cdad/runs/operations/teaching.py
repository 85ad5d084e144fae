"""The loop with a person: what to ask, and how answers and corrections reach the other images.

The clustering code is imported where it is used, so that opening a run stays quick.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cdad.errors import CdadError
from cdad.runs.operations import edits
from cdad.runs.operations.rescoring import Members, members
from cdad.runs.store.folder import RunFolder
from cdad.runs.store.sorting import ASIDE, Held, Placed, Sorting

_CHOICES = 9  # One for each number key.
_MOST_COMPANIONS = 11
_CLOSE_COMPANION = 0.6  # Of the distance to the nearest image of another category.


@dataclass(frozen=True)
class Question:
    row: int
    companions: list[int]  # So like it that one answer is likely to serve for all, closest first.
    choices: list[int]  # Category ids: the one that it is in, then the likeliest others.


def questions(
    folder: RunFolder, sorting: Sorting, count: int, skipped: Collection[int] = ()
) -> list[Question]:
    """Images that were left out of an answer come first, while the person remembers why."""
    is_open = (sorting.placed != Placed.BY_HAND) & (sorting.labels != ASIDE)
    is_open[list(skipped)] = False
    left_out = sorting.held == Held.LEFT_OUT
    first = _best(folder, sorting, is_open & left_out, count)
    return first + _best(folder, sorting, is_open & ~left_out, count - len(first))


def _best(folder: RunFolder, sorting: Sorting, is_open: np.ndarray, count: int) -> list[Question]:
    from cdad.cluster import teaching

    if not count or not is_open.any():
        return []
    now = members(folder, sorting)
    named = np.isin(now.categories.labels, [c.id for c in sorting.categories if c.named])
    doubt, open_members = now.of(1 - sorting.confidence, 0), np.flatnonzero(is_open[now.rows])
    chosen = teaching.questions(now.categories, doubt, named, open_members, count)
    return [
        Question(row, _companions(folder, sorting, row, is_open), choices)
        for row, choices in zip(
            now.rows[chosen].tolist(), _choices(sorting, now, chosen), strict=True
        )
    ]


def questions_about(folder: RunFolder, sorting: Sorting, rows: np.ndarray) -> list[Question]:
    """For images that are in a category, each on its own."""
    if not len(rows):
        return []
    now = members(folder, sorting)
    choices = _choices(sorting, now, np.searchsorted(now.rows, rows))
    return [Question(row, [], own) for row, own in zip(rows.tolist(), choices, strict=True)]


def answered(
    before: Sorting,
    after: Sorting,
    folder: RunFolder,
    rows: np.ndarray,
    *,
    left_out: Collection[int] = (),
    skipped: Collection[int] = (),
) -> Sorting:
    """Spread the edit from `before` to `after`, which placed `rows` in answer to a question.

    `left_out` were shown with them, and `skipped` were asked about earlier, and got no answer.
    """
    asked, held = after.asked.copy(), after.held.copy()
    for label in np.unique(before.labels[rows]).tolist():
        group = before.labels == label
        own, loose = rows[group[rows]], group & ~after.checked & (held != Held.LEFT_OUT)
        if speaks_for_group(folder, before, own, left_out=left_out, skipped=skipped):
            asked[own], held[loose] = True, Held.NOT
        elif (after.labels[own] != label).any() and not before.checked[group].any():
            held[loose] = Held.WITH_GROUP
    held[[row for row in left_out if after.placed[row] != Placed.BY_HAND]] = Held.LEFT_OUT
    result = _spread(replace(after, asked=asked, held=held), folder)
    followed = f", and {len(result.moved):,} more followed" if result.moved else ""
    return replace(result, action=after.action + followed)


def speaks_for_group(
    folder: RunFolder,
    sorting: Sorting,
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
    group = sorting.labels == sorting.labels[rows[0]]
    passed_over = group[list(skipped)].any() and not sorting.checked[group].any()
    if not passed_over and (sorting.held[rows] != Held.LEFT_OUT).all():
        return True
    likeness = folder.features @ folder.features[group].mean(axis=0)
    return len(rows) > 1 and bool(likeness[rows].max() >= np.median(likeness[group]))


def refit(sorting: Sorting, folder: RunFolder) -> Sorting:
    if (sorting.labels == ASIDE).all():
        raise CdadError("Every image is set aside, so there is nothing to refit.")
    return _told("Refit", _spread(_with_groups_free(sorting), folder))


def after_retraining(sorting: Sorting, folder: RunFolder) -> Sorting:
    """As a refit, but new features can move images even where nothing has been checked."""
    if (sorting.labels == ASIDE).all():
        return _told("Retrain", edits.finish(sorting, ""))
    return _told("Retrain", _spread(_with_groups_free(sorting), folder, unasked=True))


def _with_groups_free(sorting: Sorting) -> Sorting:
    return replace(sorting, held=sorting.held * (sorting.held == Held.LEFT_OUT))


def _told(name: str, result: Sorting) -> Sorting:
    rows = np.array(result.moved, dtype=int)
    where = f" to {edits.where(result, rows)}" if len(rows) else ""
    return replace(result, action=f"{name}, which moved {edits.images(rows)}{where}")


def _spread(sorting: Sorting, folder: RunFolder, *, unasked: bool = False) -> Sorting:
    from cdad.cluster.teaching import Answers, spread

    now, labels = members(folder, sorting), sorting.labels.copy()
    named = [category.id for category in sorting.categories if category.named_by_user]
    # A person has seen what they named, so one answer does not speak for all of it.
    endorsed = np.isin(sorting.groups, named)
    fixed = (sorting.placed != Placed.BY_MODEL) | (sorting.held != Held.NOT)
    if unasked or now.categories.checked.any() or (sorting.placed == Placed.WITH_GROUP).any():
        answers = Answers(
            groups=now.of(sorting.groups, now.categories.labels),
            asked=now.of(sorting.asked & ~endorsed, False),
            fixed=now.of(fixed, True),
            endorsed=now.of(endorsed, False),
        )
        labels[now.rows] = spread(now.categories, answers)[: len(now.rows)]
    emptied = np.isin(sorting.labels, np.setdiff1d(named, labels))
    labels[emptied] = sorting.labels[emptied]
    moved = labels != sorting.labels
    result = edits.finish(replace(sorting, labels=labels, unfit=sorting.unfit & ~moved), "")
    return replace(result, moved=tuple(np.flatnonzero(moved).tolist()))


def _choices(sorting: Sorting, now: Members, chosen: np.ndarray) -> list[list[int]]:
    found = []
    for row, scores in zip(now.rows[chosen], now.categories.scores_of(chosen), strict=True):
        ranked = dict.fromkeys([sorting.labels[row], *now.categories.ids[np.argsort(-scores)]])
        found.append([int(id_) for id_ in ranked if id_ not in sorting.merged][:_CHOICES])
    return found


def _companions(folder: RunFolder, sorting: Sorting, row: int, is_open: np.ndarray) -> list[int]:
    distances = 1 - folder.features @ folder.features[row]
    alike = sorting.labels == sorting.labels[row]
    reach = _CLOSE_COMPANION * distances[~alike].min(initial=1)
    rows = np.flatnonzero(alike & is_open & (distances < reach))
    return [other for other in rows[np.argsort(distances[rows])].tolist() if other != row][
        :_MOST_COMPANIONS
    ]
