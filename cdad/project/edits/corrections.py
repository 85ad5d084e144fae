"""The corrections, each a function from one sorting to the next."""

from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.model.groups import Groups
from cdad.model.merging import likeliest_pair
from cdad.model.net import shipped
from cdad.model.splitting import best_split, partition
from cdad.project.folder import RunFolder
from cdad.project.history import History
from cdad.project.rescoring import pile_of
from cdad.project.sorting import ASIDE, Category, Held, Home, Placed, Sorting


def count_new(sorting: Sorting) -> int:
    """Those that hold images. An empty one that has a name is only a place to move images to."""
    used = set(np.unique(sorting.labels).tolist())
    return sum(not category.known and category.id in used for category in sorting.categories)


def move(sorting: Sorting, rows: np.ndarray, to: str) -> Sorting:
    category = sorting.lookup(to)
    if category is None:
        sorting, category = sorting.with_category(to)
    kept = (sorting.labels[rows] == category.id).all()
    action = f"Confirmed {images(rows)} in" if kept else f"Moved {images(rows)} to"
    return finish(_by_hand(sorting, rows, category.id), f"{action} {category.name}")


def confirm(sorting: Sorting, rows: np.ndarray) -> Sorting:
    """Confirm each image in the category that it is in."""
    rows = rows[sorting.labels[rows] != ASIDE]
    if not len(rows):
        raise CdadError("Choose images that are in a category.")
    labels = np.unique(sorting.labels[rows]).tolist()
    for label in labels:
        sorting = _by_hand(sorting, rows[sorting.labels[rows] == label], label)
    return finish(sorting, f"Confirmed {images(rows)} in {where(sorting, rows)}")


def set_aside(sorting: Sorting, rows: np.ndarray) -> Sorting:
    leaving = rows[sorting.labels[rows] != ASIDE].tolist()
    homes = {row: Home(int(sorting.labels[row]), int(sorting.placed[row])) for row in leaving}
    sorting = replace(sorting, homes={**sorting.homes, **homes})
    return finish(_by_hand(sorting, rows, ASIDE), f"Set {images(rows)} aside")


def bring_back(sorting: Sorting, rows: np.ndarray) -> Sorting:
    """Return set-aside images to where they were, as if they had never left."""
    rows = rows[sorting.labels[rows] == ASIDE]
    if not len(rows):
        raise CdadError("Choose images that are set aside.")
    labels, placed = np.array([sorting.homes[row] for row in rows.tolist()]).T
    for label in np.unique(labels).tolist():
        sorting, category = _revived(sorting, label)
        sorting = replace(sorting, labels=_set(sorting.labels, rows[labels == label], category.id))
    sorting = replace(sorting, placed=_set(sorting.placed, rows, placed))
    return finish(sorting, f"Brought {images(rows)} back to {where(sorting, rows)}")


def delete(sorting: Sorting, name: str) -> Sorting:
    category = sorting.find(name)
    if category.known or len(sorting.rows(category)):
        raise CdadError("Only an empty new category can be deleted. Merge this one instead.")
    return finish(_retire(sorting, [category]), f"Deleted {category.name}")


def rename(sorting: Sorting, old: str, new: str) -> Sorting:
    category = sorting.find(old)
    name = category.name if clean_name(new) == category.name else sorting.free_name(new)
    renamed = replace(category, name=name, named_by_user=True)
    categories = tuple(renamed if c is category else c for c in sorting.categories)
    if check := sorting.spot_check:  # Its answers no longer decide this name.
        check = check._replace(named=np.setdiff1d(check.named, [category.id]))
    sorting = replace(sorting, categories=categories, spot_check=check)
    return finish(sorting, f"Renamed {category.name} to {name}")


def merge(sorting: Sorting, names: list[str], into: str) -> Sorting:
    parts = list(dict.fromkeys(sorting.find(name) for name in names))
    kept = sorting.lookup(into)
    if len({*parts, kept} - {None}) < 2:
        raise CdadError("Merging needs two different categories.")
    if kept is None:
        sorting, kept = sorting.with_category(into)
    absorbed = [part for part in parts if part != kept]
    ids = [part.id for part in absorbed]
    sorting = _join(sorting, ids, kept.id, Placed.WITH_GROUP)
    if check := sorting.spot_check:  # The person says that these were one category all along.
        labels = _set(check.labels, np.isin(check.labels, ids), kept.id)
        check = check._replace(labels=labels, named=np.setdiff1d(check.named, [*ids, kept.id]))
        sorting = replace(sorting, spot_check=check)
    sorting = _retire(sorting, [part for part in absorbed if not part.known])
    return finish(sorting, f"Merged {', '.join(part.name for part in absorbed)} into {kept.name}")


def split(sorting: Sorting, folder: RunFolder, name: str, parts: int) -> Sorting:
    category = sorting.find(name)
    rows = sorting.rows(category)
    if not 2 <= parts <= len(rows):
        raise CdadError(f"{category.name} has {images(rows)}, so it cannot be split into {parts}.")
    part_of = partition(folder.features[rows], parts)
    if part_of.max() + 1 < parts:
        raise CdadError(f"{category.name} has too few different images to make {parts} parts.")
    for part in range(1, parts):
        sorting, made = sorting.with_category()
        sorting = _relabel(sorting, rows[part_of == part], made.id, Placed.WITH_GROUP)
    return finish(sorting, f"Split {category.name} into {parts}")


def regroup(sorting: Sorting, folder: RunFolder, new_categories: int) -> Sorting:
    if not 0 <= new_categories <= len(sorting.labels):
        raise CdadError(f"{images(sorting.labels)} cannot make {new_categories} new categories.")
    result = _as_it_was(folder, new_categories) or sorting
    while count_new(result) > new_categories:
        result = _one_fewer(result, folder)
    while count_new(result) < new_categories:
        result = _one_more(result, folder)
    return replace(finish(result, _joined_or_cut(sorting, result)), regrouped=True)


def _as_it_was(folder: RunFolder, new_categories: int) -> Sorting | None:
    """A step with this many in the latest row of Fewer and More, so that they undo each other."""
    for earlier in History(folder).newest_first():
        if count_new(earlier) == new_categories:
            return earlier
        if not earlier.regrouped:
            break
    return None


def _one_fewer(sorting: Sorting, folder: RunFolder) -> Sorting:
    """Join the untouched new category that is most like another, by preference a new one."""
    touched = set(sorting.labels[sorting.placed != Placed.BY_MODEL].tolist())
    unnamed = [category.id for category in sorting.categories if not category.named_by_user]
    loose = [id_ for id_ in unnamed if id_ >= len(folder.classes) and id_ not in touched]
    rows = np.flatnonzero(np.isin(sorting.labels, unnamed))
    ids, groups = np.unique(sorting.labels[rows], return_inverse=True)
    if not np.isin(loose, ids).any():
        raise CdadError(
            "The remaining new categories hold your names or corrections. Merge them instead."
        )
    if len(ids) < 2:
        raise CdadError("There is no category left to join that you have not named. Use Merge.")
    new = ids >= len(folder.classes)
    allowed = np.isin(ids, loose)[:, None] & (new if new.sum() > 1 else True)
    labels = np.full(len(pile_of(folder)), -1)
    labels[rows] = groups
    kept, gone = ids[
        likeliest_pair(Groups(pile_of(folder), labels), shipped().merge, allowed)
    ].tolist()
    if gone not in loose:
        gone, kept = kept, gone
    return _pruned(_join(sorting, [gone], kept, Placed.BY_MODEL))


def _one_more(sorting: Sorting, folder: RunFolder) -> Sorting:
    """Split the least uniform category that the user has not named, by preference a new one."""

    def halves(category: Category) -> tuple[float, np.ndarray]:
        rows = np.flatnonzero((sorting.labels == category.id) & (sorting.placed == Placed.BY_MODEL))
        return best_split(folder.features, rows) if len(rows) > 1 else (-np.inf, rows[:0])

    for known in (False, True):
        options = [
            halves(c) for c in sorting.categories if c.known == known and not c.named_by_user
        ]
        if options := [option for option in options if len(option[1])]:
            sorting, made = sorting.with_category()
            rows = max(options, key=lambda option: option[0])[1]
            return _relabel(sorting, rows, made.id, Placed.BY_MODEL)
    raise CdadError("No category that you have not named has enough different images. Use Split.")


def _joined_or_cut(before: Sorting, after: Sorting) -> str:
    rows = np.flatnonzero(before.labels != after.labels)
    count = count_new(after)
    if abs(count - count_new(before)) != 1:
        return f"Regrouped into {count} new categor{'y' if count == 1 else 'ies'}"
    if count < count_new(before):
        return f"Joined {where(before, rows)} to {where(after, rows)}"
    return f"Cut {images(rows)} from {where(before, rows)}, as {where(after, rows)}"


def _by_hand(sorting: Sorting, rows: np.ndarray, label: int) -> Sorting:
    if not len(rows):
        raise CdadError("No images were chosen.")
    sorting = _relabel(sorting, rows, label, Placed.BY_HAND)
    return replace(
        sorting,
        unfit=_set(sorting.unfit, rows, False),
        asked=_set(sorting.asked, rows, False),
        held=_set(sorting.held, rows, Held.NOT),
    )


def _relabel(sorting: Sorting, rows: np.ndarray, label: int, placed: Placed) -> Sorting:
    regrouped = rows if placed != Placed.BY_HAND else rows[:0]
    return replace(
        sorting,
        labels=_set(sorting.labels, rows, label),
        groups=_set(sorting.groups, regrouped, label),
        merged={gone: kept for gone, kept in sorting.merged.items() if gone != label},
        placed=_set(sorting.placed, rows, np.maximum(sorting.placed[rows], placed)),
    )


def _join(sorting: Sorting, labels: list[int], into: int, placed: Placed) -> Sorting:
    """Images that were set aside from these categories follow them, as do earlier batches."""
    homes = {
        row: Home(into, max(home.placed, placed)) if home.label in labels else home
        for row, home in sorting.homes.items()
    }
    rows = np.flatnonzero(np.isin(sorting.labels, labels))
    merged = {gone: into if kept in labels else kept for gone, kept in sorting.merged.items()}
    groups = _set(sorting.groups, np.isin(sorting.groups, labels), into)
    sorting = replace(
        sorting, homes=homes, groups=groups, merged=merged | dict.fromkeys(labels, into)
    )
    return _relabel(sorting, rows, into, placed)


def _retire(sorting: Sorting, gone: list[Category]) -> Sorting:
    kept = tuple(category for category in sorting.categories if category not in gone)
    return replace(sorting, categories=kept, retired=(*sorting.retired, *gone))


def _revived(sorting: Sorting, label: int) -> tuple[Sorting, Category]:
    """The category to return to: the same one, or the one that has since taken its name."""
    category = next((c for c in (*sorting.categories, *sorting.retired) if c.id == label), None)
    if category is None:  # Format 1 forgot an emptied category.
        return sorting.with_category()
    if present := sorting.namesake(category.name):
        return sorting, present
    retired = tuple(c for c in sorting.retired if c != category)
    return replace(sorting, categories=(*sorting.categories, category), retired=retired), category


def _pruned(sorting: Sorting) -> Sorting:
    """Drop the empty categories that nobody named, and the homes that nobody will return to."""
    used = set(np.unique(sorting.labels).tolist())
    unnamed = [c for c in sorting.categories if not (c.named or c.inherited)]
    sorting = _retire(sorting, [category for category in unnamed if category.id not in used])
    homes = {row: home for row, home in sorting.homes.items() if sorting.labels[row] == ASIDE}
    awaited = {home.label for home in homes.values()}
    exists = np.isin(sorting.runner_up, [category.id for category in sorting.categories])
    return replace(
        sorting,
        homes=homes,
        retired=tuple(category for category in sorting.retired if category.id in awaited),
        runner_up=_set(sorting.runner_up, ~exists, ASIDE),
    )


def finish(sorting: Sorting, action: str) -> Sorting:
    return replace(_pruned(sorting), action=action, regrouped=False, moved=())


def _set(array: np.ndarray, rows: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    changed = array.copy()
    changed[rows] = values
    return changed


def where(sorting: Sorting, rows: np.ndarray) -> str:
    labels = np.unique(sorting.labels[rows]).tolist()
    return sorting.names()[labels[0]] if len(labels) == 1 else f"{len(labels)} categories"


def images(rows: np.ndarray) -> str:
    return f"{len(rows):,} image{'' if len(rows) == 1 else 's'}"
