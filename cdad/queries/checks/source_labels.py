"""Labelled images that look like another class."""

from functools import partial

from cdad.project.arrays import BEFORE
from cdad.project.assignments import Assignments, stamp
from cdad.project.edits.cleaning import dismissed
from cdad.project.fitted import examples
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found
from cdad.queries.checks.suspects import suspects

_MOST_NAMED = 3


def check(project: Project, assignments: Assignments) -> Found:
    found = project.remembered(
        _suspects, stamp(assignments.source), partial(_suspects, project, assignments)
    )
    kept = dismissed(assignments, "source", "label")
    if not (found := [finding for finding in found if not kept[finding.row]]):
        return Found()
    first, more = found[:_MOST_NAMED], len(found) - _MOST_NAMED
    paths, names = project.source.paths_of([finding.row for finding in first]), assignments.names()
    named = [f"{p} looks like {names[f.likelier or 0]}" for p, f in zip(paths, first, strict=True)]
    rest = f", and {more:,} more" if more > 0 else ""
    return Found(
        found,
        f"Some labelled images may be mislabelled: {', '.join(named)}{rest}. "
        "Relabel any that is wrong.",
    )


def _suspects(project: Project, assignments: Assignments) -> list[Finding]:
    rows, labels = examples(assignments)
    if not len(rows):
        return []
    embeddings = project.source.of_model(BEFORE)[rows]
    return [
        Finding("source", int(rows[row]), "label", score, likelier=int(assignments.classes[other]))
        for row, other, score in suspects(embeddings, labels)
    ]
