"""Edits of the categories as a whole: Fewer and More, and the groups above them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name, some
from cdad.intake.layouts.folders import split_kind
from cdad.model.clusters import Clusters, likeliest_pair
from cdad.model.geometry import best_split
from cdad.model.net import shipped
from cdad.project.edits.corrections import finish, images, joined, relabelled, where
from cdad.project.fitted import ProjectClassifier
from cdad.project.sorting import (
    UNASSIGNED,
    Category,
    Placed,
    Sorting,
    among,
    checked_name,
    unused_name,
)
from cdad.project.store import Project

Level = Literal["category", "group"]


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
    untouched = [c.id for c in unnamed if not c.known and c.id not in touched]
    if not untouched:
        raise CdadError(
            "The remaining new categories hold your names or corrections. Merge them instead."
        )
    if len(unnamed) < 2:
        raise CdadError("There is no category left to join that you have not named. Use Merge.")
    ids, new = np.array([c.id for c in unnamed]), np.array([not c.known for c in unnamed])
    allowed = np.isin(ids, untouched)[:, None] & (new if new.sum() > 1 else True)
    fitted = ProjectClassifier(project, sorting, np.array([sorting.members[id_][0] for id_ in ids]))
    labels = fitted.each(sorting.labels, UNASSIGNED)
    order = np.argsort(ids)
    numbers = order[np.searchsorted(ids, labels, sorter=order).clip(max=len(ids) - 1)]
    groups = Clusters(fitted.classifier.graph, np.where(among(labels, ids), numbers, -1), len(ids))
    kept, gone = ids[likeliest_pair(groups, shipped().merge, allowed)].tolist()
    if gone not in untouched:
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


def group(sorting: Sorting, names: Sequence[str], under: str | None) -> Sorting:
    """A group's name stands for all of its categories. With None they leave their groups."""
    chosen: list[Category] = []
    for name in names:
        members = [c for c in sorting.categories if c.group and c.group == clean_name(name)]
        chosen += members + ([sorting.find(name)] if sorting.lookup(name) or not members else [])
    return grouped(sorting, chosen, under)


def grouped(sorting: Sorting, chosen: Collection[Category], under: str | None) -> Sorting:
    if not chosen:
        raise CdadError("No categories were chosen.")
    name = "" if under is None else checked_name(under, "group")
    spellings = {c.group.casefold(): c.group for c in sorting.categories if c not in chosen}
    name = spellings.get(name.casefold(), name)
    categories = tuple(replace(c, group=name) if c in chosen else c for c in sorting.categories)
    listed = some(sorted({category.name for category in chosen}), 4)
    action = f"Grouped {listed} under {name}" if name else f"Ungrouped {listed}"
    return finish(replace(sorting, categories=categories), action)


def with_parents(sorting: Sorting, paths: Sequence[str], labels: Sequence[str]) -> Sorting:
    """Put each class that has no group under the folder that holds its folder of labelled images.

    Not if a class is in several, as dog is in photo and sketch, or if one holds them all.
    """
    pairs = set()
    for path, label in set(zip((p.rpartition("/")[0] for p in paths), labels, strict=True)):
        folders, own = list(map(clean_name, path.split("/"))), label.rpartition("/")[2]
        place = len(folders) - 1 - folders[::-1].index(own) if own in folders else 0
        pairs.add((label, folders[place - 1] if place else ""))
    parents = {label: folder for label, folder in pairs if not split_kind(folder)}
    if len(parents) < len(pairs) or len(set(parents.values())) < 2:
        return sorting
    categories = (replace(c, group=c.group or parents.get(c.name, "")) for c in sorting.categories)
    return replace(sorting, categories=tuple(categories))


def at_level(sorting: Sorting, level: str) -> Sorting:
    """For reading alone. A group is one category, and a category in no group stays itself.

    If a group has that category's name, the category is told apart as `NAME (ungrouped)`.
    """
    if level not in ("category", "group"):
        raise CdadError(f"The level is category or group, not {level!r}.")
    if level == "category":
        return sorting
    members: dict[str, list[int]] = {}
    groups = {category.group for category in sorting.categories}
    taken = {*groups, *(category.name for category in sorting.categories)}
    for category in sorting.categories:
        name = category.group or category.name
        if not category.group and name in groups:
            name = unused_name(f"{name} (ungrouped)", taken)
        members.setdefault(name, []).append(category.id)
    first = {id_: ids[0] for ids in members.values() for id_ in ids}
    joined = replace(sorting, merged=first).follow_merges
    categories = []
    for name, ids in members.items():
        own = list(map(sorting.category, ids))
        is_named = any(c.named_by_user or c.group for c in own)
        is_known = any(c.known for c in own)
        categories.append(replace(own[0], name=name, known=is_known, named_by_user=is_named))
    check = sorting.spot_check
    return replace(
        sorting,
        categories=tuple(categories),
        spot_check=check and check._replace(named=np.unique(joined(check.named))),
        labels=joined(sorting.labels),
        runner_up=joined(sorting.runner_up),
        sampled=joined(sorting.sampled),
    )
