"""Edits by words: classes that are only a name, and a category split into named kinds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import some
from cdad.model.geometry import class_sample, evenly_spaced, nearest, renumber
from cdad.model.graph import MOST_POOLED
from cdad.model.naming import parts_by_words, with_names
from cdad.model.outliers import RowReader
from cdad.project.arrays import BEFORE
from cdad.project.assignments import ASIDE, Assignments, Category, Held, Placed, checked_name
from cdad.project.edits.corrections import finish, images, relabelled
from cdad.project.store import Project

# From some names and some of the target's rows to their cosines, [rows, names + 1]. The last is
# each row's best cosine to words that have nothing to do with it.
Reader = Callable[[Sequence[str], np.ndarray], np.ndarray]


def distinct_names(names: Iterable[str], of: str) -> list[str]:
    """Checked, and each once, whatever its case."""
    listed = list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise CdadError(f"Give the names as a list of text, not as {names!r:.60}.")
    found: dict[str, str] = {}
    for name in (checked_name(name, of) for name in listed):
        found.setdefault(name.casefold(), name)
    return list(found.values())


def add_classes(
    assignments: Assignments,
    project: Project,
    names: Sequence[str],
    read: Reader,
    *,
    regroups: bool = True,
) -> Assignments:
    """Each name is a known class from now on, and takes the images that it describes."""
    if not (names := distinct_names(names, "class")):
        raise CdadError("Give at least one name.")
    result, ids = assignments, list[int]()
    for name in names:
        result, category = _called(result, name)
        known = replace(category, known=True, named_by_user=category in assignments.categories)
        known = category if category.known else known
        categories = tuple(known if c.id == known.id else c for c in result.categories)
        result, ids = replace(result, categories=categories), [*ids, known.id]
    if sum(c.known for c in result.categories) > (most := project.config.limits.classes):
        raise CdadError(f"That makes over {most:,} classes (limits.classes).")
    wanted = np.setdiff1d(ids, [*result.classes, *result.sizes])
    result = finish(_filled(result, project, wanted, read, True, regroups), "")
    moved = tuple(np.flatnonzero(result.labels != assignments.labels).tolist())
    action = f"Added the class{'es' if len(names) > 1 else ''} {some(names, 4)}"
    return replace(result, action=f"{action}, which took {images(moved)}", moved=moved)


def waiting_classes(assignments: Assignments) -> np.ndarray:
    """The ids of the classes that have nothing but a name so far."""
    taken = {*assignments.classes.tolist(), *assignments.sizes, *assignments.merged}
    return np.array([c.id for c in assignments.categories if c.known and c.id not in taken], int)


def with_waiting_classes(
    assignments: Assignments, project: Project, read: Reader, rows: np.ndarray
) -> Assignments:
    """A later batch, whose mask is `rows`, may bring the first images of such a class."""
    result = _filled(assignments, project, waiting_classes(assignments), read, rows, True)
    return replace(finish(result, assignments.action), moved=assignments.moved)


def split_by_words(
    assignments: Assignments, project: Project, name: str, words: Sequence[str], read: Reader
) -> Assignments:
    """Each word is a category, which may exist already. Checked images stay where they are."""
    category, words = assignments.find(name), distinct_names(words, "category")
    rows = assignments.rows(category)
    if len(words) < 2:
        raise CdadError("Splitting by words takes two different ones or more, such as red, black.")
    if len(rows := rows[~assignments.by_hand[rows]]) < 2:
        raise CdadError(f"{category.name} has {images(rows)} that nobody has checked: too few.")
    sample, before = rows[evenly_spaced(len(rows), MOST_POOLED)], project.target.of_model(BEFORE)
    parts = parts_by_words(read(words, sample)[:, :-1], before[sample])
    parts = parts[_closest(before, rows, sample)]
    for part, word in enumerate(words):
        assignments, made = _called(assignments, word, category.group)
        assignments = relabelled(assignments, rows[parts == part], made.id, Placed.WITH_GROUP)
    return finish(assignments, f"Split {category.name} into {some(words, 4)}")


def _called(assignments: Assignments, name: str, group: str = "") -> tuple[Assignments, Category]:
    found = assignments.namesake(name)
    return (assignments, found) if found else assignments.with_category(name, group)


def _filled(
    assignments: Assignments,
    project: Project,
    wanted: np.ndarray,
    read: Reader,
    allowed: np.ndarray | bool,
    regroups: bool,
) -> Assignments:
    """The names are judged on a sample, and other rows follow the closest of their category."""
    labels, named = assignments.labels, [c for c in assignments.categories if c.named]
    used = np.flatnonzero((labels != ASIDE) & (assignments.held < Held.AS_FLAWED.value))
    if not (len(wanted) and len(used)):
        return assignments
    movable = allowed & (assignments.placed == Placed.BY_MODEL) & (assignments.held == Held.NOT)
    sample = used[class_sample(renumber(2 * labels[used] + movable[used]), MOST_POOLED)]
    ids, features = np.array([c.id for c in named]), project.target.features
    cosines = read([c.name for c in named], sample)
    sampled = labels[sample], cosines, ids, np.isin(ids, wanted), movable[sample]
    found, result = with_names(features[sample], *sampled, regroups=regroups), labels.copy()
    for label in np.unique(labels[sample][found != labels[sample]]):
        rows = np.flatnonzero(movable & (labels == label))
        leaders = np.flatnonzero(movable[sample] & (labels[sample] == label))
        result[rows] = found[leaders][_closest(features, rows, sample[leaders])]
    for label in np.unique(result[moved := result != labels]).tolist():
        rows = np.flatnonzero(moved & (result == label))
        assignments = relabelled(assignments, rows, label, Placed.BY_MODEL)
    return replace(assignments, rejected=assignments.rejected & ~moved)


def _closest(features: RowReader, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    pool, parts = features[among], np.array_split(rows, 1 + len(rows) // MOST_POOLED)
    return np.concatenate([nearest(features[part], pool, 1)[0][:, 0] for part in parts])
