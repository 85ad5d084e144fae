"""The lesser copies of a picture, each with the best one, which is to be kept."""

from cdad.project.assignments import Assignments
from cdad.project.duplicates import copies
from cdad.project.store import Project
from cdad.queries.checks.found import Finding, Found


def check(project: Project, assignments: Assignments) -> Found:
    table = copies(project, assignments).query("present")
    firsts = table.groupby("picture").transform("first")
    # One folder may be both the source and the target.
    is_itself = (table["path"] == firsts["path"]) & _share_a_place(project)
    later = ((table["side"] != firsts["side"]) | (table["row"] != firsts["row"])) & ~is_itself
    pairs = zip(table[later].itertuples(), firsts[later].itertuples(), strict=True)
    return Found(
        [
            Finding(copy.side, copy.row, "duplicate", copy.score, twin=(first.side, first.row))
            for copy, first in pairs
        ]
    )


def _share_a_place(project: Project) -> bool:
    sides = project.source.batches[:1], project.target.batches[:1]
    return len({batch.details.location for side in sides for batch in side}) == 1
