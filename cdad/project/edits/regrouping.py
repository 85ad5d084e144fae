"""Fewer and More: join or cut the categories that nobody has named."""

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.clusters import Clusters, likeliest_pair
from cdad.model.net import shipped
from cdad.model.splitting import best_split
from cdad.project.edits.corrections import finish, images, joined, relabelled, where
from cdad.project.fitted import ProjectClassifier
from cdad.project.sorting import UNASSIGNED, Category, Placed, Sorting, among
from cdad.project.store import Project


def count_new(sorting: Sorting) -> int:
    """Those that hold images. An empty one that has a name is only a place to move images to."""
    return sum(not c.known and c.id in sorting.sizes for c in sorting.categories)


def regroup(sorting: Sorting, project: Project, new_categories: int) -> Sorting:
    if not 0 <= new_categories <= len(sorting.labels):
        raise CdadError(f"{images(sorting.labels)} cannot make {new_categories} new categories.")
    # A step with this many in the latest row of Fewer and More, so that they undo each other.
    steps = (sorting, *project.log.back_through("regroup"))
    result = next((step for step in steps if count_new(step) == new_categories), sorting)
    while count_new(result) > new_categories:
        result = _one_fewer(result, project)
    while count_new(result) < new_categories:
        result = _one_more(result, project)
    return finish(result, _joined_or_cut(sorting, result))


def _one_fewer(sorting: Sorting, project: Project) -> Sorting:
    """Join the untouched new category that is most like another, by preference a new one."""
    touched = set(sorting.labels[sorting.placed != Placed.BY_MODEL].tolist())
    unnamed = [c for c in sorting.categories if not c.named_by_user and c.id in sorting.sizes]
    loose = [c.id for c in unnamed if not c.known and c.id not in touched]
    if not loose:
        raise CdadError(
            "The remaining new categories hold your names or corrections. Merge them instead."
        )
    if len(unnamed) < 2:
        raise CdadError("There is no category left to join that you have not named. Use Merge.")
    ids, new = np.array([c.id for c in unnamed]), np.array([not c.known for c in unnamed])
    allowed = np.isin(ids, loose)[:, None] & (new if new.sum() > 1 else True)
    fitted = ProjectClassifier(project, sorting, np.array([sorting.members[id_][0] for id_ in ids]))
    labels = fitted.each(sorting.labels, np.full(len(sorting.earlier), UNASSIGNED))
    order = np.argsort(ids)
    numbers = order[np.searchsorted(ids, labels, sorter=order).clip(max=len(ids) - 1)]
    groups = Clusters(fitted.classifier.graph, np.where(among(labels, ids), numbers, -1), len(ids))
    kept, gone = ids[likeliest_pair(groups, shipped().merge, allowed)].tolist()
    if gone not in loose:
        gone, kept = kept, gone
    return finish(joined(sorting, [gone], kept, Placed.BY_MODEL), "")


def _one_more(sorting: Sorting, project: Project) -> Sorting:
    """Split the least uniform category that the user has not named, by preference a new one."""

    def halves(category: Category) -> tuple[float, np.ndarray]:
        rows = sorting.members[category.id]
        if len(rows := rows[sorting.placed[rows] == Placed.BY_MODEL]) < 2:
            return -np.inf, rows[:0]
        apart, leaving = best_split(project.target.features[rows], np.arange(len(rows)))
        return apart, rows[leaving]

    for known in (False, True):
        options = [
            halves(c) for c in sorting.categories if c.known == known and not c.named_by_user
        ]
        if options := [option for option in options if len(option[1])]:
            sorting, made = sorting.with_category()
            rows = max(options, key=lambda option: option[0])[1]
            return relabelled(sorting, rows, made.id, Placed.BY_MODEL)
    raise CdadError("No category that you have not named has enough different images. Use Split.")


def _joined_or_cut(before: Sorting, after: Sorting) -> str:
    rows = np.flatnonzero(before.labels != after.labels)
    count = count_new(after)
    if abs(count - count_new(before)) != 1:
        return f"Regrouped into {count} new categor{'y' if count == 1 else 'ies'}"
    if count < count_new(before):
        return f"Joined {where(before, rows)} to {where(after, rows)}"
    return f"Cut {images(rows)} from {where(before, rows)}, as {where(after, rows)}"
