"""Who is being asked about which images, so that two reviewers get different questions."""

import time
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from cdad.project.editor import Editor
from cdad.project.edits import teaching
from cdad.project.edits.teaching import Question

_SECONDS = 600


def ask(
    editor: Editor, count: int, skipped: Collection[int] = (), *, again: bool = False
) -> list[Question]:
    """With `again`, the reviewer's last question stays until they act, whatever others do."""
    project = editor.project
    with suppress(OSError):  # Where nothing can be written, nobody can answer either.
        if project.path == project.home:
            with project.database.transaction(writing=True):
                return _claimed(editor, count, skipped, again)
    return teaching.questions(project, project.sorting(), count, skipped)


def _claimed(editor: Editor, count: int, skipped: Collection[int], again: bool) -> list[Question]:
    project, now, own = editor.project, time.time(), editor.register()
    database, sorting, last = project.database, project.sorting(), project.log.last_by(own)
    mark = f"{last and last.id} {len(skipped)}"

    def rows(where: str, *values: object) -> list[int]:
        ids = database.column(f"SELECT item FROM claims WHERE {where} ORDER BY rowid", *values)
        return project.target.find(np.array(ids, int))[0].tolist()

    held, is_open = (
        rows("reviewer = ? AND mark = ?", own[0], mark),
        teaching.open_rows(sorting, skipped),
    )
    if again and held and is_open[held].all() and len(set(sorting.labels[held])) == 1:
        (question,) = teaching.questions_about(project, sorting, np.array(held[:1]))
        found = [Question(held[0], held[1:], question.choices)]
    else:
        taken = rows("reviewer != ? AND time > ?", own[0], now - _SECONDS)
        found = teaching.questions(project, sorting, count, skipped, taken)
    shown = [row for question in found for row in (question.row, *question.companions)]
    database.write("DELETE FROM claims WHERE reviewer = ?", own[0])
    with database.transaction() as connection:
        claims = ((id_, own[0], now, mark) for id_ in project.target.ids[shown].tolist())
        connection.executemany("INSERT INTO claims VALUES (?, ?, ?, ?)", claims)
    return found
