"""Groups of categories: the upper level of the tree."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name, some
from cdad.intake.layouts.splits import split_kind
from cdad.project.edits.corrections import finish
from cdad.project.sorting import Category, Sorting, checked_name, unused_name

Level = Literal["category", "group"]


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
