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
from cdad.runs.store.sorting import ASIDE, Placed, Sorting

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
    from cdad.cluster import teaching

    is_open = (sorting.placed != Placed.BY_HAND) & (sorting.labels != ASIDE)
    is_open[list(skipped)] = False
    if not is_open.any():
        return []
    now = members(folder, sorting)
    categories, names = now.categories, {c.id: c for c in sorting.categories}
    named = np.isin(
        categories.labels, [id_ for id_, c in names.items() if c.known or c.named_by_user]
    )
    doubt, open_members = now.of(1 - sorting.confidence, 0), np.flatnonzero(is_open[now.rows])
    chosen = teaching.questions(categories, doubt, named, open_members, count)
    return [
        Question(row, _companions(folder, sorting, row, is_open), choices)
        for row, choices in zip(
            now.rows[chosen].tolist(), _choices(sorting, now, chosen), strict=True
        )
    ]


def question_about(folder: RunFolder, sorting: Sorting, row: int) -> Question:
    """For one image that is in a category, on its own."""
    now = members(folder, sorting)
    return Question(row, [], _choices(sorting, now, np.flatnonzero(now.rows == row))[0])


def answered(sorting: Sorting, folder: RunFolder, rows: np.ndarray) -> Sorting:
    """Spread an edit that has just placed `rows` in answer to a question."""
    asked = sorting.asked.copy()
    asked[rows] = True
    result = _spread(replace(sorting, asked=asked), folder)
    followed = f", and {len(result.moved):,} more followed" if result.moved else ""
    return replace(result, action=sorting.action + followed)


def refit(sorting: Sorting, folder: RunFolder) -> Sorting:
    if (sorting.labels == ASIDE).all():
        raise CdadError("Every image is set aside, so there is nothing to refit.")
    return _told("Refit", _spread(sorting, folder))


def after_retraining(sorting: Sorting, folder: RunFolder) -> Sorting:
    """As a refit, but new features can move images even where nothing has been checked."""
    if (sorting.labels == ASIDE).all():
        return _told("Retrain", edits.finish(sorting, ""))
    return _told("Retrain", _spread(sorting, folder, unasked=True))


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
    if unasked or now.categories.checked.any() or (sorting.placed == Placed.WITH_GROUP).any():
        answers = Answers(
            groups=now.of(sorting.groups, now.categories.labels),
            asked=now.of(sorting.asked & ~endorsed, False),
            fixed=now.of(sorting.placed != Placed.BY_MODEL, True),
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
