"""The corrections, each a function from one state of the assignments to the next."""

from collections.abc import Sized
from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.model.geometry import centroids, partition
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, Category, Held, Placed, among
from cdad.project.store import Project


def move(assignments: Assignments, rows: np.ndarray, to: str) -> Assignments:
    category = assignments.lookup(to)
    if category is None:
        assignments, category = assignments.with_category(to)
    kept = (assignments.labels[rows] == category.id).all()
    action = f"Confirmed {images(rows)} in" if kept else f"Moved {images(rows)} to"
    return finish(_by_hand(assignments, rows, category.id), f"{action} {category.name}")


def confirm(assignments: Assignments, rows: np.ndarray) -> Assignments:
    """Confirm each image in the category that it is in."""
    rows = rows[assignments.labels[rows] != ASIDE]
    if not len(rows):
        raise CdadError("Choose images that are in a category.")
    assignments = _by_hand(assignments, rows, assignments.labels[rows])
    return finish(assignments, f"Confirmed {images(rows)} in {where(assignments, rows)}")


def set_aside(assignments: Assignments, rows: np.ndarray) -> Assignments:
    leaving = rows[assignments.labels[rows] != ASIDE]
    assignments = replace(
        assignments,
        homes=_set(assignments.homes, leaving, assignments.labels[leaving]),
        placed_at_home=_set(assignments.placed_at_home, leaving, assignments.placed[leaving]),
    )
    return finish(_by_hand(assignments, rows, ASIDE), f"Set {images(rows)} aside")


def bring_back(assignments: Assignments, rows: np.ndarray) -> Assignments:
    """Return set-aside images to where they were, as if they had never left."""
    rows = rows[assignments.labels[rows] == ASIDE]
    if not len(rows):
        raise CdadError("Choose images that are set aside.")
    homes, placed = assignments.homes[rows], assignments.placed_at_home[rows]
    labels = homes.copy()
    for label in np.unique(homes).tolist():
        assignments, category = _revived(assignments, label)
        labels[homes == label] = category.id
    assignments = _by_hand(assignments, rows, labels)
    assignments = postponed(
        replace(assignments, placed=_set(assignments.placed, rows, placed)), rows
    )
    return finish(assignments, f"Brought {images(rows)} back to {where(assignments, rows)}")


def postponed(assignments: Assignments, rows: np.ndarray) -> Assignments:
    """Where these rows wait for the spot check, put them behind the answers that follow them.

    The sample ends at the first row that waits, and these did not wait by anyone's choice.
    """
    if (check := assignments.spot_check) is None:
        return assignments
    is_answered = assignments.by_hand[check.rows]
    is_reached = np.logical_and.accumulate(is_answered | np.isin(check.rows, rows))
    order = np.argsort(~(is_answered & is_reached), kind="stable")
    return replace(assignments, spot_check=check._replace(rows=check.rows[order]))


def delete(assignments: Assignments, name: str) -> Assignments:
    """Its labelled images go to the class that it was merged into, or else lose their label."""
    category = assignments.find(name)
    if len(assignments.rows(category)):
        raise CdadError("Only an empty category can be deleted. Merge this one instead.")
    heir = assignments.merged.get(category.id, UNASSIGNED)
    source = _set(
        assignments.source,
        assignments.source == category.id,
        heir if heir in assignments.classes else UNASSIGNED,
    )
    return finish(
        _retire(replace(assignments, source=source), [category]), f"Deleted {category.name}"
    )


def rename(assignments: Assignments, old: str, new: str) -> Assignments:
    category = assignments.find(old)
    name = category.name if clean_name(new) == category.name else assignments.free_name(new)
    renamed = replace(category, name=name, named_by_user=True)
    categories = tuple(renamed if c is category else c for c in assignments.categories)
    if check := assignments.spot_check:  # Its answers no longer decide this name.
        check = check._replace(named=np.setdiff1d(check.named, [category.id]))
    assignments = replace(assignments, categories=categories, spot_check=check)
    return finish(assignments, f"Renamed {category.name} to {name}")


def merge(assignments: Assignments, names: list[str], into: str) -> Assignments:
    parts = list(dict.fromkeys(assignments.find(name) for name in names))
    kept = assignments.lookup(into)
    if len({*parts, kept} - {None}) < 2:
        raise CdadError("Merging needs two different categories.")
    if kept is None:
        assignments, kept = assignments.with_category(into)
    absorbed = [part for part in parts if part != kept]
    ids = [part.id for part in absorbed]
    assignments = joined(assignments, ids, kept.id, Placed.WITH_GROUP)
    if check := assignments.spot_check:  # The person says that these were one category all along.
        sampled = _set(assignments.sampled, among(assignments.sampled, ids), kept.id)
        check = check._replace(named=np.setdiff1d(check.named, [*ids, kept.id]))
        assignments = replace(assignments, spot_check=check, sampled=sampled)
    assignments = _retire(assignments, [part for part in absorbed if not part.known])
    return finish(
        assignments, f"Merged {', '.join(part.name for part in absorbed)} into {kept.name}"
    )


def split(assignments: Assignments, project: Project, name: str, parts: int) -> Assignments:
    """Cut a category by k-means. The part that its name was meant for keeps the name."""
    category = assignments.find(name)
    rows = assignments.rows(category)
    if not 2 <= parts <= len(rows):
        raise CdadError(f"{category.name} has {images(rows)}, so it cannot be split into {parts}.")
    part_of = partition(project.target.features[rows], parts)
    if part_of.max() + 1 < parts:
        raise CdadError(f"{category.name} has too few different images to make {parts} parts.")
    keeper = _name_keeper(assignments, project, category, part_of)
    for part in np.delete(np.arange(parts), keeper):
        assignments, made = assignments.with_category(group=category.group)
        assignments = relabelled(assignments, rows[part_of == part], made.id, Placed.WITH_GROUP)
    return finish(assignments, f"Split {category.name} into {parts}")


def _name_keeper(
    assignments: Assignments, project: Project, category: Category, part_of: np.ndarray
) -> int:
    """The part nearest to most labelled examples, or else the one with most checked images.

    Without either, it is the one with most of the images that no merge brought, or the largest.
    """
    rows, examples = assignments.rows(category), np.flatnonzero(assignments.source == category.id)
    if len(examples):
        centres = centroids(project.target.features[rows], part_of)
        scores = project.source.features[examples] @ centres.T
        # A part that is merely nearer to the source's domain is nearer to every class.
        if len(
            others := np.flatnonzero(
                (assignments.source >= 0) & (assignments.source != category.id)
            )
        ):
            scores -= centres @ project.source.features[others].mean(axis=0)
        votes = scores.argmax(axis=1)
    elif assignments.by_hand[rows].any():
        votes = part_of[assignments.by_hand[rows]]
    else:
        votes = part_of[assignments.placed[rows] == Placed.BY_MODEL]
    return int(np.bincount(votes, minlength=1).argmax())


def _by_hand(assignments: Assignments, rows: np.ndarray, labels: np.ndarray | int) -> Assignments:
    if not len(rows):
        raise CdadError("No images were chosen.")
    assignments = relabelled(_with_dissent(assignments, rows, labels), rows, labels, Placed.BY_HAND)
    return replace(
        assignments,
        rejected=_set(assignments.rejected, rows, False),
        asked=_set(assignments.asked, rows, False),
        held=_set(assignments.held, rows, Held.NOT),
        by=_set(assignments.by, rows, assignments.editor[0]),
    )


def _with_dissent(
    assignments: Assignments, rows: np.ndarray, labels: np.ndarray | int
) -> Assignments:
    """Another reviewer's answer is kept beside the new one. To take either of the two decides."""
    was, dissent = assignments.labels[rows], assignments.dissent[rows]
    decided = (dissent != UNASSIGNED) & ((dissent == labels) | (was == labels))
    theirs = assignments.by_hand[rows] & ~np.isin(assignments.by[rows], assignments.editor)
    raised = theirs & (was != labels) & ~decided
    dissent = np.select([decided, raised], [UNASSIGNED, was], dissent)
    return replace(
        assignments,
        dissent=_set(assignments.dissent, rows, dissent),
        dissenter=_set(assignments.dissenter, rows[raised], assignments.by[rows[raised]]),
    )


def relabelled(
    assignments: Assignments, rows: np.ndarray, labels: np.ndarray | int, placed: Placed
) -> Assignments:
    return replace(
        assignments,
        labels=_set(assignments.labels, rows, labels),
        groups=assignments.groups
        if placed == Placed.BY_HAND
        else _set(assignments.groups, rows, labels),
        merged={
            gone: kept for gone, kept in assignments.merged.items() if not np.any(labels == gone)
        },
        placed=_set(assignments.placed, rows, np.maximum(assignments.placed[rows], placed)),
    )


def joined(assignments: Assignments, labels: list[int], into: int, placed: Placed) -> Assignments:
    """Images that were set aside from these categories follow them, as do inherited examples."""
    away = among(assignments.homes, labels)
    merged = {gone: into if kept in labels else kept for gone, kept in assignments.merged.items()}
    assignments = replace(
        assignments,
        homes=_set(assignments.homes, away, into),
        placed_at_home=_set(
            assignments.placed_at_home, away, assignments.placed_at_home[away].clip(placed)
        ),
        groups=_set(assignments.groups, among(assignments.groups, labels), into),
        dissent=_set(assignments.dissent, among(assignments.dissent, labels), into),
        merged=merged | dict.fromkeys(labels, into),
    )
    return relabelled(assignments, np.flatnonzero(among(assignments.labels, labels)), into, placed)


def _retire(assignments: Assignments, gone: list[Category]) -> Assignments:
    kept = tuple(category for category in assignments.categories if category not in gone)
    return replace(assignments, categories=kept, retired=(*assignments.retired, *gone))


def _revived(assignments: Assignments, label: int) -> tuple[Assignments, Category]:
    """The category to return to: the same one, or the one that has since taken its name."""
    category = next(
        (c for c in (*assignments.categories, *assignments.retired) if c.id == label), None
    )
    if category is None:
        return assignments.with_category()
    if present := assignments.namesake(category.name):
        return assignments, present
    retired = tuple(c for c in assignments.retired if c != category)
    return replace(
        assignments, categories=(*assignments.categories, category), retired=retired
    ), category


def finish(assignments: Assignments, action: str) -> Assignments:
    """Drop the empty categories that nobody named, and whatever else points at nothing."""
    disputed = np.flatnonzero(assignments.disputed)
    used = {*assignments.sizes, *assignments.dissent[disputed].tolist()}
    unnamed = [c for c in assignments.categories if not (c.named or c.inherited)]
    assignments = _retire(
        assignments, [category for category in unnamed if category.id not in used]
    )
    ids, aside = [ASIDE, *(c.id for c in assignments.categories)], assignments.labels == ASIDE
    dissent, awaited = assignments.dissent[disputed], set(assignments.homes[aside].tolist())
    settled = disputed[(dissent == assignments.labels[disputed]) | ~among(dissent, ids)]
    return replace(
        assignments,
        homes=_set(assignments.homes, ~aside & (assignments.homes != UNASSIGNED), UNASSIGNED),
        dissent=_set(assignments.dissent, settled, UNASSIGNED),
        # Inherited examples have the id of a deleted category, so no new one may take it.
        retired=tuple(c for c in assignments.retired if c.id in awaited or c.inherited),
        runner_up=_set(assignments.runner_up, ~among(assignments.runner_up, ids), ASIDE),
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


def where(assignments: Assignments, rows: np.ndarray) -> str:
    labels = np.unique(assignments.labels[rows]).tolist()
    return assignments.names()[labels[0]] if len(labels) == 1 else f"{len(labels)} categories"


def images(rows: Sized) -> str:
    return f"{len(rows):,} image{'' if len(rows) == 1 else 's'}"
