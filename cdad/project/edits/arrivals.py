"""Edits that bring in images: a new batch is assigned, or source images get or lose labels."""

from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.clusters import Clusters
from cdad.model.discovery import assign_rows, linked
from cdad.model.graph import pool_of
from cdad.model.net import shipped
from cdad.project.arrays import BEFORE
from cdad.project.assignments import (
    ASIDE,
    BLANKS,
    UNASSIGNED,
    Assignments,
    Held,
    Placed,
    released,
    with_flawed,
)
from cdad.project.edits import corrections as edits
from cdad.project.edits.cleaning import junk_among, novelty_detector
from cdad.project.edits.teaching import spread
from cdad.project.fitted import (
    ModelLabels,
    ProjectClassifier,
    answered_rows,
    classes_of,
    concerned,
    features_of,
    placed_by,
    representatives,
    standing_labels,
    telling_rows,
)
from cdad.project.store import Project

_PART = 8192


def sort_arrivals(assignments: Assignments, project: Project, *, discover: bool) -> Assignments:
    """The rows about which nothing has been said. With `discover` they may found categories,
    together with the images that have fitted none so far.
    """
    count, is_new, before = len(assignments.labels), assignments.labels == UNASSIGNED, assignments
    labels, new = standing_labels(project, assignments), np.flatnonzero(is_new)
    if not len(assignments.classes) and labels.max() < 0:
        raise CdadError(
            "Every image of that run is set aside, so it has no categories to sort into."
        )
    placed = np.where(labels == UNASSIGNED, Placed.BY_MODEL.value, placed_by(project, assignments))
    # What was taken for junk is judged again, since this batch may bring more of its kind.
    flawed = junk_among(project, assignments, np.flatnonzero(is_new | assignments.flawed))
    assignments = released(assignments, assignments.flawed & ~flawed)
    copies = representatives(project, assignments)[new]
    old = np.setdiff1d(telling_rows(project, assignments), new)
    rows = np.unique(
        np.concatenate([old[pool_of(labels[old])], answered_rows(project, assignments), copies])
    )
    idle = np.isin(rows, np.flatnonzero(flawed | (assignments.held >= Held.AS_FLAWED.value)))
    labels[rows[idle]] = UNASSIGNED
    numbers, first_id = ModelLabels(assignments), assignments.with_category()[1].id
    model = assign_rows(
        features_of(project, rows),
        numbers.of(labels[rows]),
        placed[rows] == Placed.BY_HAND,
        classes_of(project, assignments),
        shipped(),
        tuple(numbers.of(np.array(list(assignments.merged), int)).tolist()),
        discover=discover,
        excluded=idle,
        first_id=int(numbers.of(np.array(first_id))),
    )
    found = numbers.ids(model.labels)
    for _ in range(first_id, found.max() + 1):
        assignments, _ = assignments.with_category()

    joins = (labels[rows] == UNASSIGNED) & (found >= 0) & ~np.isin(rows, new)
    joined = rows[joins & (rows < count)]
    own, theirs = np.append(new, joined), np.searchsorted(rows, np.append(copies, joined))
    aside = found[theirs] == ASIDE
    aside[idle[theirs]] = model.like_aside(theirs[idle[theirs]])
    predicted = model.place(theirs, np.where(aside, UNASSIGNED, model.labels[theirs]))
    likeliest, by_hand = numbers.ids(predicted.labels), placed[rows[theirs]] == Placed.BY_HAND
    values = {
        "labels": np.where(aside, ASIDE, likeliest),
        "groups": np.where(aside, ASIDE, likeliest),
        "homes": np.where(aside, likeliest, UNASSIGNED),
        "confidence": np.where(by_hand, 1, predicted.confidence),
        "runner_up": np.where(aside, ASIDE, numbers.ids(predicted.runner_up)),
        "rejected": predicted.rejected & ~aside,
        "placed": placed[rows[theirs]],
    }
    arrays = {name: getattr(assignments, name).copy() for name in BLANKS["target"]}
    for name, entries in values.items():
        arrays[name][own] = entries
    if detector := novelty_detector(project, before):  # Founders are novel by right.
        joiners = new[(arrays["labels"][new] >= 0) & (arrays["labels"][new] < first_id)]
        joiners = joiners[arrays["placed"][joiners] == Placed.BY_MODEL]
        for part in np.array_split(joiners, 1 + len(joiners) // _PART):
            novel = part[detector.is_novel(project.target.of_model(BEFORE)[part])]
            arrays["rejected"][novel], arrays["confidence"][novel] = True, 0
    known_before = (copies < count) & ~np.isin(copies, new)
    for name in arrays.keys() - {"asked", "sampled", "strata"}:
        arrays[name][new[known_before]] = arrays[name][copies[known_before]]
    flawed[new[known_before]] = False
    result = replace(assignments, moved=tuple(joined.tolist()), **arrays)
    return with_flawed(result, flawed & (result.labels != ASIDE) & ~result.by_hand)


def relabel(
    assignments: Assignments, project: Project, rows: np.ndarray, to: str | None
) -> Assignments:
    """`rows` are the source's."""
    if not len(rows):
        raise CdadError("No images were chosen.")
    count = edits.images(rows).replace("image", "labelled image")
    action = f"Took the label off {count}" if to is None else f"Relabelled {count} as {to}"
    return with_labels(assignments, project, {to: rows}, action)


def with_labels(
    assignments: Assignments, project: Project, labels: dict[str | None, np.ndarray], action: str
) -> Assignments:
    """A name joins the category that has it, whatever the case, and any other founds a class."""
    result, source = assignments, assignments.source.copy()
    for name, rows in labels.items():
        category = None if name is None else result.namesake(name)
        if name is not None and category is None:
            result, category = result.with_category(name)
            category = replace(category, named_by_user=False)
        source[rows] = category.id if category else UNASSIGNED
        if category:
            known = replace(category, known=True)
            categories = (known if c.id == known.id else c for c in result.categories)
            result = replace(result, categories=tuple(categories))
    result = replace(result, source=source)
    wanted, result = (
        concerned(assignments, result),
        _with_groups_named(result, assignments, project),
    )
    result = spread(result, project, wanted, np.zeros(0, int))
    moved = tuple(np.flatnonzero(result.labels != assignments.labels).tolist())
    followed = f", and {edits.images(moved)} followed" if moved else ""
    return replace(result, action=action + followed, moved=moved)


def _with_groups_named(
    assignments: Assignments, before: Assignments, project: Project
) -> Assignments:
    """A nameless category that no person has touched may be a class that has only now come."""
    fresh = np.setdiff1d(assignments.classes, before.classes)
    touched = set(assignments.labels[assignments.placed != Placed.BY_MODEL].tolist())
    nameless = {c.id for c in assignments.categories if not c.named} - touched
    if not (len(fresh) and nameless):
        return assignments
    for label, class_ in _linked_classes(assignments, project).items():
        if label in nameless and class_ in fresh:
            assignments = edits.joined(assignments, [label], class_, Placed.BY_MODEL)
    return assignments


def merges_to_offer(assignments: Assignments, project: Project) -> list[tuple[int, int]]:
    """The ids of each new category that looks like a class added later, and of that class.

    A person has worked on such a category, or it would have joined the class by itself.
    """
    first = [project.source.rows(batch) for batch in project.source.batches if batch.entry <= 1]
    later = set(assignments.classes.tolist()) - assignments.merged.keys()
    later -= {label for rows in first for label in np.unique(assignments.source[rows]).tolist()}
    pairs = {
        (category.id, class_)
        for category in assignments.categories
        for class_ in later
        if not category.known and not (category.named and class_ in assignments.sizes)
    }
    return sorted(pairs & _linked_classes(assignments, project).items()) if pairs else []


def _linked_classes(assignments: Assignments, project: Project) -> dict[int, int]:
    """For each category, the class whose labelled images it looks like, or a negative number."""
    fitted = ProjectClassifier(project, assignments)
    model = fitted.classifier
    labels = np.unique(model.labels[model.labels >= 0])
    groups = np.where(model.labels >= 0, np.searchsorted(labels, model.labels), -1)
    classes = linked(Clusters(model.graph, groups), model.nets.link, one_each=False)
    ids = fitted.labels.ids
    return dict(zip(ids(labels).tolist(), ids(classes).tolist(), strict=True))
