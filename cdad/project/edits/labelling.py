"""Give labelled images their labels, mend those or take them away. What was taught stays."""

from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.clusters import Clusters
from cdad.model.discovery import linked
from cdad.project.edits import corrections as edits
from cdad.project.edits.teaching import spread
from cdad.project.fitted import ProjectClassifier, concerned
from cdad.project.sorting import UNASSIGNED, Placed, Sorting
from cdad.project.store import Project


def relabel(sorting: Sorting, project: Project, rows: np.ndarray, to: str | None) -> Sorting:
    """`rows` are the source's."""
    if not len(rows):
        raise CdadError("No images were chosen.")
    count = edits.images(rows).replace("image", "labelled image")
    action = f"Took the label off {count}" if to is None else f"Relabelled {count} as {to}"
    return with_labels(sorting, project, {to: rows}, action)


def with_labels(
    sorting: Sorting, project: Project, labels: dict[str | None, np.ndarray], action: str
) -> Sorting:
    """A name joins the category that has it, whatever the case, and any other founds a class."""
    result, source = sorting, sorting.source.copy()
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
    wanted, result = concerned(sorting, result), _with_groups_named(result, sorting, project)
    result = spread(result, project, wanted, np.zeros(0, int))
    moved = tuple(np.flatnonzero(result.labels != sorting.labels).tolist())
    followed = f", and {edits.images(moved)} followed" if moved else ""
    return replace(result, action=action + followed, moved=moved)


def _with_groups_named(sorting: Sorting, before: Sorting, project: Project) -> Sorting:
    """A nameless category that no person has touched may be a class that has only now come."""
    fresh = np.setdiff1d(sorting.classes, before.classes)
    touched = set(sorting.labels[sorting.placed != Placed.BY_MODEL].tolist())
    nameless = {c.id for c in sorting.categories if not c.named} - touched
    if not (len(fresh) and nameless):
        return sorting
    for label, class_ in _linked_classes(sorting, project).items():
        if label in nameless and class_ in fresh:
            sorting = edits.joined(sorting, [label], class_, Placed.BY_MODEL)
    return sorting


def merges_to_offer(sorting: Sorting, project: Project) -> list[tuple[int, int]]:
    """The ids of each new category that looks like a class added later, and of that class.

    A person has worked on such a category, or it would have joined the class by itself.
    """
    first = [project.source.rows(batch) for batch in project.source.batches if batch.entry <= 1]
    later = set(sorting.classes.tolist()) - sorting.merged.keys()
    later -= {label for rows in first for label in np.unique(sorting.source[rows]).tolist()}
    pairs = {
        (category.id, class_)
        for category in sorting.categories
        for class_ in later
        if not category.known and not (category.named and class_ in sorting.sizes)
    }
    return sorted(pairs & _linked_classes(sorting, project).items()) if pairs else []


def _linked_classes(sorting: Sorting, project: Project) -> dict[int, int]:
    """For each category, the class whose labelled images it looks like, or a negative number."""
    fitted = ProjectClassifier(project, sorting)
    model = fitted.classifier
    labels = np.unique(model.labels[model.labels >= 0])
    groups = np.where(model.labels >= 0, np.searchsorted(labels, model.labels), -1)
    classes = linked(Clusters(model.graph, groups), model.nets.link, one_each=False)
    ids = fitted.labels.ids
    return dict(zip(ids(labels).tolist(), ids(classes).tolist(), strict=True))
