"""The corrections, each a function from one sorting to the next."""

from collections.abc import Sized
from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.model.geometry import centroids, partition
from cdad.project.sorting import ASIDE, UNASSIGNED, Category, Held, Placed, Sorting, among
from cdad.project.store import Project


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
    sorting = _by_hand(sorting, rows, sorting.labels[rows])
    return finish(sorting, f"Confirmed {images(rows)} in {where(sorting, rows)}")


def set_aside(sorting: Sorting, rows: np.ndarray) -> Sorting:
    leaving = rows[sorting.labels[rows] != ASIDE]
    sorting = replace(
        sorting,
        homes=_set(sorting.homes, leaving, sorting.labels[leaving]),
        placed_at_home=_set(sorting.placed_at_home, leaving, sorting.placed[leaving]),
    )
    return finish(_by_hand(sorting, rows, ASIDE), f"Set {images(rows)} aside")


def bring_back(sorting: Sorting, rows: np.ndarray) -> Sorting:
    """Return set-aside images to where they were, as if they had never left."""
    rows = rows[sorting.labels[rows] == ASIDE]
    if not len(rows):
        raise CdadError("Choose images that are set aside.")
    homes, placed = sorting.homes[rows], sorting.placed_at_home[rows]
    labels = homes.copy()
    for label in np.unique(homes).tolist():
        sorting, category = _revived(sorting, label)
        labels[homes == label] = category.id
    sorting = _by_hand(sorting, rows, labels)
    sorting = postponed(replace(sorting, placed=_set(sorting.placed, rows, placed)), rows)
    return finish(sorting, f"Brought {images(rows)} back to {where(sorting, rows)}")


def postponed(sorting: Sorting, rows: np.ndarray) -> Sorting:
    """Where these rows wait for the spot check, put them behind the answers that follow them.

    The sample ends at the first row that waits, and these did not wait by anyone's choice.
    """
    if (check := sorting.spot_check) is None:
        return sorting
    is_answered = sorting.by_hand[check.rows]
    is_reached = np.logical_and.accumulate(is_answered | np.isin(check.rows, rows))
    order = np.argsort(~(is_answered & is_reached), kind="stable")
    return replace(sorting, spot_check=check._replace(rows=check.rows[order]))


def delete(sorting: Sorting, name: str) -> Sorting:
    """Its labelled images go to the class that it was merged into, or else lose their label."""
    category = sorting.find(name)
    if len(sorting.rows(category)):
        raise CdadError("Only an empty category can be deleted. Merge this one instead.")
    heir = sorting.merged.get(category.id, UNASSIGNED)
    source = _set(
        sorting.source,
        sorting.source == category.id,
        heir if heir in sorting.classes else UNASSIGNED,
    )
    return finish(_retire(replace(sorting, source=source), [category]), f"Deleted {category.name}")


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
    sorting = joined(sorting, ids, kept.id, Placed.WITH_GROUP)
    if check := sorting.spot_check:  # The person says that these were one category all along.
        sampled = _set(sorting.sampled, among(sorting.sampled, ids), kept.id)
        check = check._replace(named=np.setdiff1d(check.named, [*ids, kept.id]))
        sorting = replace(sorting, spot_check=check, sampled=sampled)
    sorting = _retire(sorting, [part for part in absorbed if not part.known])
    return finish(sorting, f"Merged {', '.join(part.name for part in absorbed)} into {kept.name}")


def split(sorting: Sorting, project: Project, name: str, parts: int) -> Sorting:
    """Cut a category by k-means. The part that its name was meant for keeps the name."""
    category = sorting.find(name)
    rows = sorting.rows(category)
    if not 2 <= parts <= len(rows):
        raise CdadError(f"{category.name} has {images(rows)}, so it cannot be split into {parts}.")
    part_of = partition(project.target.features[rows], parts)
    if part_of.max() + 1 < parts:
        raise CdadError(f"{category.name} has too few different images to make {parts} parts.")
    keeper = _name_keeper(sorting, project, category, part_of)
    for part in np.delete(np.arange(parts), keeper):
        sorting, made = sorting.with_category(group=category.group)
        sorting = relabelled(sorting, rows[part_of == part], made.id, Placed.WITH_GROUP)
    return finish(sorting, f"Split {category.name} into {parts}")


def _name_keeper(
    sorting: Sorting, project: Project, category: Category, part_of: np.ndarray
) -> int:
    """The part nearest to most labelled examples, or else the one with most checked images.

    Without either, it is the one with most of the images that no merge brought, or the largest.
    """
    rows, examples = sorting.rows(category), np.flatnonzero(sorting.source == category.id)
    if len(examples):
        centres = centroids(project.target.features[rows], part_of)
        scores = project.source.features[examples] @ centres.T
        # A part that is merely nearer to the source's domain is nearer to every class.
        if len(others := np.flatnonzero((sorting.source >= 0) & (sorting.source != category.id))):
            scores -= centres @ project.source.features[others].mean(axis=0)
        votes = scores.argmax(axis=1)
    elif sorting.by_hand[rows].any():
        votes = part_of[sorting.by_hand[rows]]
    else:
        votes = part_of[sorting.placed[rows] == Placed.BY_MODEL]
    return int(np.bincount(votes, minlength=1).argmax())


def _by_hand(sorting: Sorting, rows: np.ndarray, labels: np.ndarray | int) -> Sorting:
    if not len(rows):
        raise CdadError("No images were chosen.")
    sorting = relabelled(_with_dissent(sorting, rows, labels), rows, labels, Placed.BY_HAND)
    return replace(
        sorting,
        rejected=_set(sorting.rejected, rows, False),
        asked=_set(sorting.asked, rows, False),
        held=_set(sorting.held, rows, Held.NOT),
        by=_set(sorting.by, rows, sorting.editor[0]),
    )


def _with_dissent(sorting: Sorting, rows: np.ndarray, labels: np.ndarray | int) -> Sorting:
    """Another reviewer's answer is kept beside the new one. To take either of the two decides."""
    was, dissent = sorting.labels[rows], sorting.dissent[rows]
    decided = (dissent != UNASSIGNED) & ((dissent == labels) | (was == labels))
    theirs = sorting.by_hand[rows] & ~np.isin(sorting.by[rows], sorting.editor)
    raised = theirs & (was != labels) & ~decided
    dissent = np.select([decided, raised], [UNASSIGNED, was], dissent)
    return replace(
        sorting,
        dissent=_set(sorting.dissent, rows, dissent),
        dissenter=_set(sorting.dissenter, rows[raised], sorting.by[rows[raised]]),
    )


def relabelled(
    sorting: Sorting, rows: np.ndarray, labels: np.ndarray | int, placed: Placed
) -> Sorting:
    return replace(
        sorting,
        labels=_set(sorting.labels, rows, labels),
        groups=sorting.groups if placed == Placed.BY_HAND else _set(sorting.groups, rows, labels),
        merged={gone: kept for gone, kept in sorting.merged.items() if not np.any(labels == gone)},
        placed=_set(sorting.placed, rows, np.maximum(sorting.placed[rows], placed)),
    )


def joined(sorting: Sorting, labels: list[int], into: int, placed: Placed) -> Sorting:
    """Images that were set aside from these categories follow them, as do inherited examples."""
    away = among(sorting.homes, labels)
    merged = {gone: into if kept in labels else kept for gone, kept in sorting.merged.items()}
    sorting = replace(
        sorting,
        homes=_set(sorting.homes, away, into),
        placed_at_home=_set(
            sorting.placed_at_home, away, sorting.placed_at_home[away].clip(placed)
        ),
        groups=_set(sorting.groups, among(sorting.groups, labels), into),
        dissent=_set(sorting.dissent, among(sorting.dissent, labels), into),
        merged=merged | dict.fromkeys(labels, into),
    )
    return relabelled(sorting, np.flatnonzero(among(sorting.labels, labels)), into, placed)


def _retire(sorting: Sorting, gone: list[Category]) -> Sorting:
    kept = tuple(category for category in sorting.categories if category not in gone)
    return replace(sorting, categories=kept, retired=(*sorting.retired, *gone))


def _revived(sorting: Sorting, label: int) -> tuple[Sorting, Category]:
    """The category to return to: the same one, or the one that has since taken its name."""
    category = next((c for c in (*sorting.categories, *sorting.retired) if c.id == label), None)
    if category is None:
        return sorting.with_category()
    if present := sorting.namesake(category.name):
        return sorting, present
    retired = tuple(c for c in sorting.retired if c != category)
    return replace(sorting, categories=(*sorting.categories, category), retired=retired), category


def finish(sorting: Sorting, action: str) -> Sorting:
    """Drop the empty categories that nobody named, and whatever else points at nothing."""
    disputed = np.flatnonzero(sorting.disputed)
    used = {*sorting.sizes, *sorting.dissent[disputed].tolist()}
    unnamed = [c for c in sorting.categories if not (c.named or c.inherited)]
    sorting = _retire(sorting, [category for category in unnamed if category.id not in used])
    ids, aside = [ASIDE, *(c.id for c in sorting.categories)], sorting.labels == ASIDE
    dissent, awaited = sorting.dissent[disputed], set(sorting.homes[aside].tolist())
    settled = disputed[(dissent == sorting.labels[disputed]) | ~among(dissent, ids)]
    return replace(
        sorting,
        homes=_set(sorting.homes, ~aside & (sorting.homes != UNASSIGNED), UNASSIGNED),
        dissent=_set(sorting.dissent, settled, UNASSIGNED),
        # Inherited examples have the id of a deleted category, so no new one may take it.
        retired=tuple(c for c in sorting.retired if c.id in awaited or c.inherited),
        runner_up=_set(sorting.runner_up, ~among(sorting.runner_up, ids), ASIDE),
        action=action,
        moved=(),
    )


def _set(array: np.ndarray, rows: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """The same array if nothing changes, which spares comparing it later."""
    if np.all(array[rows] == values):
        return array
    changed = array.copy()
    changed[rows] = values
    return changed


def where(sorting: Sorting, rows: np.ndarray) -> str:
    labels = np.unique(sorting.labels[rows]).tolist()
    return sorting.names()[labels[0]] if len(labels) == 1 else f"{len(labels)} categories"


def images(rows: Sized) -> str:
    return f"{len(rows):,} image{'' if len(rows) == 1 else 's'}"
