"""Who is being asked about which images, so that two reviewers get different questions."""

import time
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from cdad.project.editor import Editor
from cdad.project.edits import spot_check, teaching
from cdad.project.edits.teaching import Question
from cdad.project.store import Project

_SECONDS = 600
_DRAWN = "spot check"  # The mark of its claims.


def ask(
    editor: Editor, count: int, skipped: Collection[int] = (), *, again: bool = False
) -> list[Question]:
    """With `again`, the reviewer's last question stays until they act, whatever others do."""
    project = editor.project
    with suppress(OSError):  # Where nothing can be written, nobody can answer either.
        if project.path == project.home:
            with project.database.transaction(writing=True):
                return _claim_questions(editor, count, skipped, again)
    return teaching.questions(project, project.assignments(), count, skipped)


def ask_drawn(editor: Editor, count: int) -> np.ndarray:
    """The next rows of the spot check that no other reviewer has. A count of 0 gives all back."""
    project = editor.project
    with suppress(OSError):
        if project.path == project.home:
            with project.database.transaction(writing=True):
                return _claim_drawn(editor, count)
    return spot_check.waiting(project.assignments())[:count]


def handed_out(project: Project) -> np.ndarray:
    """The rows of the spot check that any reviewer was last given."""
    return _claimed(project, "mark = ?", _DRAWN)


def _claim_questions(
    editor: Editor, count: int, skipped: Collection[int], again: bool
) -> list[Question]:
    project, own = editor.project, editor.register()
    assignments, last = project.assignments(), project.log.last_by(own)
    mark = f"{last and last.id} {len(skipped)}"
    held = _claimed(project, "reviewer = ? AND mark = ?", own[0], mark)
    is_open = teaching.open_rows(assignments, skipped)
    if again and is_open[held].all() and len(set(assignments.labels[held])) == 1:
        (question,) = teaching.questions_about(project, assignments, held[:1])
        found = [Question(question.row, held[1:].tolist(), question.choices)]
    else:
        taken = _taken(project, own[0]).tolist()
        found = teaching.questions(project, assignments, count, skipped, taken)
    shown = [row for question in found for row in (question.row, *question.companions)]
    _claim(project, own[0], np.array(shown, int), mark)
    return found


def _claim_drawn(editor: Editor, count: int) -> np.ndarray:
    project, own = editor.project, editor.register()
    waiting, last = spot_check.waiting(project.assignments()), project.log.last_by(own)
    free = waiting[~np.isin(waiting, _taken(project, own[0]))]
    if not (last and last.kind == "undo"):  # The image in sight stays, unless one has come back.
        held = _claimed(project, "reviewer = ? AND mark = ?", own[0], _DRAWN)
        free = np.r_[held[np.isin(held, free)], free[~np.isin(free, held)]]
    # Once none is free, take the one that another reviewer would come to last.
    rows = (free if len(free) else waiting[-1:])[:count]
    _claim(project, own[0], rows, _DRAWN)
    return rows


def _taken(project: Project, reviewer: int) -> np.ndarray:
    return _claimed(project, "reviewer != ? AND time > ?", reviewer, time.time() - _SECONDS)


def _claimed(project: Project, where: str, *values: object) -> np.ndarray:
    ids = project.database.column(f"SELECT item FROM claims WHERE {where} ORDER BY rowid", *values)
    return project.target.find(np.array(ids, int))[0]


def _claim(project: Project, reviewer: int, rows: np.ndarray, mark: str) -> None:
    claims = ((id_, reviewer, time.time(), mark) for id_ in project.target.ids[rows].tolist())
    with project.database.transaction() as connection:
        connection.execute("DELETE FROM claims WHERE reviewer = ?", (reviewer,))
        connection.executemany("INSERT INTO claims VALUES (?, ?, ?, ?)", claims)
