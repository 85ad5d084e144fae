"""The loop with a person: what to ask, and how answers and corrections reach the other images."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.model import questions as asking
from cdad.model.categories import Categories
from cdad.project.edits import corrections as edits
from cdad.project.folder import RunFolder
from cdad.project.rescoring import categories_of, concerned
from cdad.project.sorting import ASIDE, Held, Placed, Sorting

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
    if not count or not is_open.any():
        return []
    now = categories_of(folder, sorting)
    labels = np.concatenate([sorting.labels, now.labels[len(is_open) :]])
    named = np.isin(labels, [c.id for c in sorting.categories if c.named])
    doubt, checked = 1 - sorting.confidence, now.answers.checked
    rows = asking.questions(now.pile, labels, checked, doubt, named, np.flatnonzero(is_open), count)
    return [
        Question(row, _companions(folder, sorting, row, is_open), choices)
        for row, choices in zip(rows.tolist(), _choices(sorting, now, rows), strict=True)
    ]


def questions_about(folder: RunFolder, sorting: Sorting, rows: np.ndarray) -> list[Question]:
    """For images that are in a category, each on its own."""
    if not len(rows):
        return []
    choices = _choices(sorting, categories_of(folder, sorting), rows)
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
    result = _spread(replace(after, asked=asked, held=held), folder, concerned(before, after))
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
    is_edited = bool(np.any(sorting.placed != Placed.BY_MODEL))
    return _told("Refit", _spread(_with_groups_free(sorting), folder, is_edited))


def after_retraining(sorting: Sorting, folder: RunFolder) -> Sorting:
    """As a refit, but new features can move images even where nothing has been checked."""
    if (sorting.labels == ASIDE).all():
        return _told("Retrain", edits.finish(sorting, ""))
    return _told("Retrain", _spread(_with_groups_free(sorting), folder, True))


def _with_groups_free(sorting: Sorting) -> Sorting:
    return replace(sorting, held=sorting.held * (sorting.held == Held.LEFT_OUT))


def _told(name: str, result: Sorting) -> Sorting:
    rows = np.array(result.moved, dtype=int)
    where = f" to {edits.where(result, rows)}" if len(rows) else ""
    return replace(result, action=f"{name}, which moved {edits.images(rows)}{where}")


def _spread(sorting: Sorting, folder: RunFolder, wanted: np.ndarray | bool) -> Sorting:
    """Place the `wanted` rows again, as far as they are the model's to place."""
    free = (sorting.placed == Placed.BY_MODEL) & (sorting.held == Held.NOT)
    rows = np.flatnonzero(wanted & free & (sorting.labels != ASIDE))
    labels, unfit = sorting.labels.copy(), sorting.unfit.copy()
    if len(rows):
        found = categories_of(folder, sorting).settled(rows).place(rows)
        labels[rows], unfit[rows] = found.labels, found.unfit
    named = [category.id for category in sorting.categories if category.named_by_user]
    emptied = np.isin(sorting.labels, np.setdiff1d(named, labels))
    labels[emptied] = sorting.labels[emptied]
    result = edits.finish(replace(sorting, labels=labels, unfit=unfit), "")
    return replace(result, moved=tuple(np.flatnonzero(labels != sorting.labels).tolist()))


def _choices(sorting: Sorting, now: Categories, rows: np.ndarray) -> list[list[int]]:
    return [
        list(dict.fromkeys([int(sorting.labels[row]), *ranked]))[:_CHOICES]
        for row, ranked in zip(rows, now.ranked(rows).tolist(), strict=True)
    ]


def _companions(folder: RunFolder, sorting: Sorting, row: int, is_open: np.ndarray) -> list[int]:
    distances = 1 - folder.features @ folder.features[row]
    alike = sorting.labels == sorting.labels[row]
    reach = _CLOSE_COMPANION * distances[~alike].min(initial=1)
    rows = np.flatnonzero(alike & is_open & (distances < reach))
    return [other for other in rows[np.argsort(distances[rows])].tolist() if other != row][
        :_MOST_COMPANIONS
    ]
