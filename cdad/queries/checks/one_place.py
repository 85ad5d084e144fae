"""New categories that are really one station, camera or day."""

import numpy as np

from cdad.intake.metadata import CUT_COLUMNS
from cdad.model.geometry import evenly_spaced, renumber
from cdad.model.graph import MOST_POOLED
from cdad.project.assignments import ASIDE, Assignments, among
from cdad.project.columns import SUBFOLDER
from cdad.project.store import Project
from cdad.queries.checks.found import Found, is_too_small
from cdad.queries.levels import NO_VALUE, Levels, levels_of

_NEARLY_ALL = 0.9
_MOST_OF_THE_OTHERS = 0.6  # That the value may hold, or it is just where most images are from.
_BY_CHANCE = 1e-3
_MOST_TOLD = 3


def check(project: Project, assignments: Assignments) -> Found:
    if is_too_small(assignments) or all(category.named for category in assignments.categories):
        return Found()
    rows = np.flatnonzero((assignments.labels != ASIDE) & ~assignments.flawed)
    rows = rows[evenly_spaced(len(rows), 5 * MOST_POOLED)]
    told: dict[int, str] = {}
    for name in (name for name in project.column_names() if name not in CUT_COLUMNS):
        told = _tied(assignments, rows, name, levels_of(project, name)) | told
    if not told:
        return Found()
    said, more = ". ".join(list(told.values())[:_MOST_TOLD]), len(told) - _MOST_TOLD
    if more > 0:
        said += f", and {more} more are like that"
    return Found(
        warning=f"{said}. Such a category may show where or how "
        "its images were taken. If it holds the same thing as another, merge them."
    )


def _tied(assignments: Assignments, rows: np.ndarray, name: str, levels: Levels) -> dict[int, str]:
    ids, groups = np.unique(assignments.labels[rows], return_inverse=True)
    codes = renumber(levels.codes[rows])
    if not 0 < codes.max(initial=0) < len(rows) / 4:
        return {}
    table = np.bincount(groups * (codes.max() + 1) + codes, minlength=len(ids) * (codes.max() + 1))
    table = table.reshape(len(ids), -1)
    sizes, top, most = table.sum(axis=1), table.argmax(axis=1), table.max(axis=1)
    usual = (table.sum(axis=0)[top] - most) / (len(rows) - sizes).clip(min=1)
    is_apart = (most >= _NEARLY_ALL * sizes) & (usual <= _MOST_OF_THE_OTHERS)
    is_known = among(ids, [category.id for category in assignments.categories if category.known])
    # A column that the known classes follow says what an image shows, as subfolders often do.
    if is_known.any():
        if (
            2 * sizes[is_known & (most >= 0.75 * sizes) & (usual < 0.25)].sum()
            > sizes[is_known].sum()
        ):
            return {}
    elif name == SUBFOLDER:
        return {}
    is_apart &= (table.sum(axis=0)[top] / len(rows)) ** (most - 1) < _BY_CHANCE
    values, found = np.unique(levels.codes[rows])[top], {}
    for place in np.flatnonzero(is_apart):
        category, value = assignments.category(ids[place]), levels.names[values[place]]
        if not category.named and value != NO_VALUE:
            share = "All" if most[place] == sizes[place] else "Nearly all"
            found[category.id] = f"{share} of {category.name} has the {name} {value}"
    return found
