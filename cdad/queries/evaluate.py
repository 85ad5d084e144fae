"""Score a run against the subfolders that its target came in, or against a column."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from cdad.common.errors import CdadError
from cdad.intake.layouts.classes import clean_name
from cdad.intake.layouts.folders import folder_classes
from cdad.model.geometry import evenly_spaced
from cdad.model.scoring import matched, scores
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.columns import spelled_as_in
from cdad.project.edits.naming import waiting_classes
from cdad.project.store import Project
from cdad.queries.levels import BATCH, values_of

_MOST_PROBED = 2000


def has_true_classes(project: Project) -> bool:
    rows = evenly_spaced(len(project.target), _MOST_PROBED)
    return len(set(_true_classes(project, rows)) - {None}) > 1


def evaluate(project: Project, assignments: Assignments, by: str | None = None) -> dict[str, Any]:
    """`by` is a column of the metadata. Images without a value in it are left out."""
    rows = np.arange(len(assignments.labels))
    if by is None:
        classes = _true_classes(project, rows)
    else:
        values = values_of(
            project, spelled_as_in([BATCH, *project.column_names()], by), rows.tolist()
        )
        classes = [clean_name(value) or None for value in values]
    table = pd.DataFrame({"truth": classes, "label": assignments.labels}).dropna()
    if table.empty:
        lack = "The target has no class subfolders" if by is None else f"The column {by!r} is empty"
        raise CdadError(f"{lack}, so there is nothing to score against.")
    if by is not None and table["truth"].nunique() > project.config.limits.classes:
        raise CdadError(f"The column {by!r} has too many different values to be the classes.")
    subfolders, names = set(table["truth"]), assignments.names()
    called = {
        category.id: found
        for category in assignments.categories
        if (found := _namesake(category.name, subfolders, names.values()))
    }
    # A class of the first source is still that class under another name.
    # One that is only a name, and has found no image, claims nothing.
    waiting = set(waiting_classes(assignments).tolist())
    called = {id_: name for id_, name in called.items() if id_ not in waiting}
    known = {c.id: c.name for c in assignments.categories if c.known and c.id not in waiting}
    known |= dict(enumerate(project.manifest["classes"]))
    claims, old = _claims(known, called, subfolders)
    aside = table["label"] == ASIDE
    table = table[~aside]
    truth, labels = table["truth"].to_numpy(str), table["label"].to_numpy()
    named = _named_right(truth, labels, claims, old, list(known))
    confusion = pd.crosstab(table["truth"], table["label"].map(names))
    by_name = table["label"].map(called) == table["truth"]
    return scores(truth.tolist(), labels.astype(str).tolist(), old) | {
        "named": 100 * float(named.mean()) if len(named) else None,
        "by_name": 100 * float(by_name.mean()) if len(table) else None,
        "images": len(table),
        "set_aside": int(aside.sum()),
        "categories": int(table["label"].nunique()),
        "classes": int(table["truth"].nunique()),
        "confusion": {
            truth: {name: int(count) for name, count in row.items() if count}
            for truth, row in confusion.iterrows()
        },
    }


def _true_classes(project: Project, rows: np.ndarray) -> list[str | None]:
    """Each batch has subfolders of its own, or names for its boxes. `rows` are in order."""
    target, found = project.target, []
    for number, batch in enumerate(target.batches):
        own = rows[target.batch_numbers(rows) == number]
        cuts = target.cuts_of(own) if batch.details.cut_columns else []
        names = [cut.name or None if cut and cut.score is None else None for cut in cuts]
        if len(set(names) - {None}) > 1:
            found += names
            continue
        files = [path.removeprefix(batch.details.prefix) for path in target.paths_of(own)]
        content = dict(zip(files, target.content[own].tolist(), strict=True))
        found += folder_classes(files, content.__getitem__)
    return found


def _claims(
    known: dict[int, str], called: dict[int, str], subfolders: set[str]
) -> tuple[dict[int, str], set[str]]:
    """The subfolder that each category's name says it is, and the subfolders of known classes.

    A known class whose new name is no subfolder's is still that class, unless another has its name.
    """
    claims, old = dict(called), set()
    for label, name in known.items():
        found = _namesake(name, subfolders, known.values())
        if found and found not in claims.values():
            claims.setdefault(label, found)
        old.add(found or claims.get(label))
    return claims, {name for name in old if name}


def _namesake(name: str, subfolders: set[str], other_names: Collection[str]) -> str | None:
    """Case and the marks between words do not count, unless they tell two classes apart."""
    if name in subfolders:
        return name
    alike = [other for other in subfolders if _plain(other) == _plain(name)]
    return alike[0] if len(alike) == 1 and alike[0] not in other_names else None


def _plain(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name.casefold())


def _named_right(
    truth: np.ndarray, labels: np.ndarray, claims: dict[int, str], old: set[str], known: list[int]
) -> np.ndarray:
    """New categories that claim no subfolder are matched to the new classes that none claims."""
    right = truth == np.array([claims.get(label, "") for label in labels.tolist()], dtype=str)
    free = ~np.isin(labels, [*known, *claims])
    free &= ~np.isin(truth, [*old, *claims.values()])
    right[free] = matched(truth[free], labels[free])
    return right
