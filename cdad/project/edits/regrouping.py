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
from cdad.project.assignments import (
    UNASSIGNED,
    Assignments,
    Category,
    Placed,
    among,
    checked_name,
    unused_name,
)
from cdad.project.edits.corrections import finish, images, joined, relabelled, where
from cdad.project.fitted import ProjectClassifier
from cdad.project.store import Project

Level = Literal["category", "group"]


def count_new(assignments: Assignments) -> int:
    """Those that hold images. An empty one that has a name is only a place to move images to."""
    return sum(not c.known and c.id in assignments.sizes for c in assignments.categories)


def regroup(assignments: Assignments, project: Project, new_categories: int) -> Assignments:
    if not 0 <= new_categories <= len(assignments.labels):
        raise CdadError(
            f"{images(assignments.labels)} cannot make {new_categories} new categories."
        )
    # A step with this many in the latest row of Fewer and More, so that they undo each other.
    steps = (assignments, *project.log.back_through("regroup"))
    result = next((step for step in steps if count_new(step) == new_categories), assignments)
    while count_new(result) > new_categories:
        result = _one_fewer(result, project)
    while count_new(result) < new_categories:
        result = _one_more(result, project)
    return finish(result, _joined_or_cut(assignments, result))


def _one_fewer(assignments: Assignments, project: Project) -> Assignments:
    """Join the untouched new category that is most like another, by preference a new one."""
    touched = set(assignments.labels[assignments.placed != Placed.BY_MODEL].tolist())
    unnamed = [
        c for c in assignments.categories if not c.named_by_user and c.id in assignments.sizes
    ]
    untouched = [c.id for c in unnamed if not c.known and c.id not in touched]
    if not untouched:
        raise CdadError(
            "The remaining new categories hold your names or corrections. Merge them instead."
        )
    if len(unnamed) < 2:
        raise CdadError("There is no category left to join that you have not named. Use Merge.")
    ids, new = np.array([c.id for c in unnamed]), np.array([not c.known for c in unnamed])
    allowed = np.isin(ids, untouched)[:, None] & (new if new.sum() > 1 else True)
    fitted = ProjectClassifier(
        project, assignments, np.array([assignments.members[id_][0] for id_ in ids])
    )
    labels = fitted.each(assignments.labels, UNASSIGNED)
    order = np.argsort(ids)
    numbers = order[np.searchsorted(ids, labels, sorter=order).clip(max=len(ids) - 1)]
    groups = Clusters(fitted.classifier.graph, np.where(among(labels, ids), numbers, -1), len(ids))
    kept, gone = ids[likeliest_pair(groups, shipped().merge, allowed)].tolist()
    if gone not in untouched:
        gone, kept = kept, gone
    return finish(joined(assignments, [gone], kept, Placed.BY_MODEL), "")


def _one_more(assignments: Assignments, project: Project) -> Assignments:
    """Split the least uniform category that the user has not named, by preference a new one."""

    def halves(category: Category) -> tuple[float, np.ndarray]:
        rows = assignments.members[category.id]
        if len(rows := rows[assignments.placed[rows] == Placed.BY_MODEL]) < 2:
            return -np.inf, rows[:0]
        apart, leaving = best_split(project.target.features[rows], np.arange(len(rows)))
        return apart, rows[leaving]

    for known in (False, True):
        options = [
            halves(c) for c in assignments.categories if c.known == known and not c.named_by_user
        ]
        if options := [option for option in options if len(option[1])]:
            assignments, made = assignments.with_category()
            rows = max(options, key=lambda option: option[0])[1]
            return relabelled(assignments, rows, made.id, Placed.BY_MODEL)
    raise CdadError("No category that you have not named has enough different images. Use Split.")


def _joined_or_cut(before: Assignments, after: Assignments) -> str:
    rows = np.flatnonzero(before.labels != after.labels)
    count = count_new(after)
    if abs(count - count_new(before)) != 1:
        return f"Regrouped into {count} new categor{'y' if count == 1 else 'ies'}"
    if count < count_new(before):
        return f"Joined {where(before, rows)} to {where(after, rows)}"
    return f"Cut {images(rows)} from {where(before, rows)}, as {where(after, rows)}"


def group(assignments: Assignments, names: Sequence[str], under: str | None) -> Assignments:
    """A group's name stands for all of its categories. With None they leave their groups."""
    chosen: list[Category] = []
    for name in names:
        members = [c for c in assignments.categories if c.group and c.group == clean_name(name)]
        chosen += members + (
            [assignments.find(name)] if assignments.lookup(name) or not members else []
        )
    return grouped(assignments, chosen, under)


def grouped(
    assignments: Assignments, chosen: Collection[Category], under: str | None
) -> Assignments:
    if not chosen:
        raise CdadError("No categories were chosen.")
    name = "" if under is None else checked_name(under, "group")
    spellings = {c.group.casefold(): c.group for c in assignments.categories if c not in chosen}
    name = spellings.get(name.casefold(), name)
    categories = tuple(replace(c, group=name) if c in chosen else c for c in assignments.categories)
    listed = some(sorted({category.name for category in chosen}), 4)
    action = f"Grouped {listed} under {name}" if name else f"Ungrouped {listed}"
    return finish(replace(assignments, categories=categories), action)


def with_parents(
    assignments: Assignments, paths: Sequence[str], labels: Sequence[str]
) -> Assignments:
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
        return assignments
    categories = (
        replace(c, group=c.group or parents.get(c.name, "")) for c in assignments.categories
    )
    return replace(assignments, categories=tuple(categories))


def at_level(assignments: Assignments, level: str) -> Assignments:
    """For reading alone. A group is one category, and a category in no group stays itself.

    If a group has that category's name, the category is told apart as `NAME (ungrouped)`.
    """
    if level not in ("category", "group"):
        raise CdadError(f"The level is category or group, not {level!r}.")
    if level == "category":
        return assignments
    members: dict[str, list[int]] = {}
    groups = {category.group for category in assignments.categories}
    taken = {*groups, *(category.name for category in assignments.categories)}
    for category in assignments.categories:
        name = category.group or category.name
        if not category.group and name in groups:
            name = unused_name(f"{name} (ungrouped)", taken)
        members.setdefault(name, []).append(category.id)
    first = {id_: ids[0] for ids in members.values() for id_ in ids}
    joined = replace(assignments, merged=first).follow_merges
    categories = []
    for name, ids in members.items():
        own = list(map(assignments.category, ids))
        is_named = any(c.named_by_user or c.group for c in own)
        is_known = any(c.known for c in own)
        categories.append(replace(own[0], name=name, known=is_known, named_by_user=is_named))
    check = assignments.spot_check
    return replace(
        assignments,
        categories=tuple(categories),
        spot_check=check and check._replace(named=np.unique(joined(check.named))),
        labels=joined(assignments.labels),
        runner_up=joined(assignments.runner_up),
        sampled=joined(assignments.sampled),
        source=joined(assignments.source),
    )
