"""Run the checks."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cdad.project.assignments import Assignments
from cdad.project.duplicates import are_known
from cdad.project.edits.cleaning import KINDS, Kind, Side, dismissed
from cdad.project.store import Project
from cdad.queries.checks import (
    answers,
    disagreement,
    duplicates,
    inseparable,
    junk,
    nuisance,
    one_heap,
    one_place,
    outliers,
    source_labels,
    unlike,
)
from cdad.queries.checks.found import Check, Finding

# These are quick enough to follow every edit.
_OF_THE_WHOLE = (disagreement, inseparable, unlike, one_heap, nuisance, one_place, source_labels)
CHECKS_OF: dict[Kind, tuple[Check, ...]] = {
    "junk": (junk.check,),
    "duplicate": (duplicates.check,),
    "label": (source_labels.check, answers.check),
    "outlier": (outliers.of_the_pile, outliers.check),
}
OF_IMAGES = tuple(check for checks in CHECKS_OF.values() for check in checks)
_SIDES: tuple[Side, ...] = ("source", "target")


def warnings(project: Project, assignments: Assignments) -> list[str]:
    return [said for each in _OF_THE_WHOLE if (said := each.check(project, assignments).warning)]


def findings(
    project: Project, assignments: Assignments, checks: Iterable[Check] = OF_IMAGES
) -> list[Finding]:
    """Worst first, without those that a person has rejected. Junk is not an outlier too."""
    rejected = {
        (side, kind): dismissed(assignments, side, kind) for side in _SIDES for kind in KINDS
    }
    found: dict[tuple[str, int, str], Finding] = {}
    for finding in (each for check in checks for each in check(project, assignments).findings):
        side, row, kind = finding[:3]
        found.setdefault((side, row, "junk" if kind == "outlier" else kind), finding)
    left = [each for each in found.values() if not rejected[each.side, each.kind][each.row]]
    return sorted(left, key=lambda finding: -finding.score)


def findings_table(
    project: Project, assignments: Assignments, found: list[Finding]
) -> pd.DataFrame:
    names, paths = assignments.names(), paths_in(project, found)
    rows = [
        (
            each.side,
            paths[each.side, each.row],
            each.kind,
            round(each.score, 4),
            paths[each.twin]
            if each.twin
            else ""
            if each.likelier is None
            else names[each.likelier],
            each.why or (f"as in the {each.twin[0]}" if each.twin else ""),
        )
        for each in found
    ]
    columns = ["side", "path", "kind", "score", "other", "reason"]
    return pd.DataFrame(rows, columns=columns).astype({"score": float})


def paths_in(project: Project, found: list[Finding]) -> dict[tuple[Side, int], str]:
    wanted = {(each.side, each.row) for each in found} | {each.twin for each in found if each.twin}
    paths: dict[tuple[Side, int], str] = {}
    for side in _SIDES:
        own = [item for item in wanted if item[0] == side]
        paths |= zip(own, project.items[side].paths_of([row for _, row in own]), strict=True)
    return paths


def listed_copies(
    project: Project, assignments: Assignments, rows: np.ndarray, *, either: bool = False
) -> np.ndarray:
    """Those of `rows` that have been found to be duplicates of an image that is not among them.

    The better copy can go in place of the listed one. If their files are the same, that takes
    `either`, since an edit of a file is otherwise meant for all of its copies.
    """
    found = findings(project, assignments, [duplicates.check]) if are_known(project) else []
    chosen, content = {("target", row) for row in rows.tolist()}, project.target.content
    listed = {each.row for each in found if each[:2] in chosen and each.twin not in chosen}
    for each in found:
        if each.twin is None or each.twin not in chosen or each[:2] in chosen:
            continue
        if either or content[each.row] != content[each.twin[1]]:
            listed.add(each.twin[1])
    return np.array(sorted(listed), int)
