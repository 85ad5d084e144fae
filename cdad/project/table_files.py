"""The CSV files in a project's folder, which follow its log. Nothing in cdad reads them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import pandas as pd
from filelock import FileLock

from cdad.common import atomic
from cdad.common.errors import CdadError, Damaged
from cdad.project.folder import ASSIGNMENTS, SKIPPED
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.project.table import assignments, to_csv
from cdad.project.upkeep import back_up

Draft = Callable[[Project, Sorting, int], None]  # With the id of the entry that led there.
IS_BEHIND = (
    f"{ASSIGNMENTS} is open in another program, or cannot be written, so it is behind. Your edits "
    "are saved, and it catches up with the first one after that."
)
TABLES_LOCK = ".tables.lock"


@contextmanager
def drafting(project: Project) -> Iterator[Draft]:
    """What is drafted takes the files' places once the block has ended well. A backup follows."""
    entry, has_ended = None, False

    def draft(now: Project, sorting: Sorting, last: int) -> None:
        nonlocal entry
        entry, skipped = last, project.path / SKIPPED
        files = {project.path / ASSIGNMENTS: to_csv(assignments(now, sorting, as_written=True))}
        if (table := skipped_csv(now)) != (skipped.exists() and skipped.read_bytes()):
            files[skipped] = table
        for path, table in files.items():
            file = drafts.enter_context(atomic.writing(path))
            file.write(table)
            file.flush()

    with FileLock(project.path / TABLES_LOCK):
        try:
            with ExitStack() as drafts:
                yield draft
                has_ended = True
        except OSError:
            if not has_ended:
                raise
            logging.getLogger("cdad").warning(IS_BEHIND)
        else:
            with suppress(OSError, CdadError):  # Then they are only written once more.
                project.database.set_fact(ASSIGNMENTS, entry)
                project.log.keep_snapshot()
        try:
            back_up(project.path)
        except Damaged:
            project.stamp = ""  # So it is opened again, and refused, before more work is put in.
        except (OSError, CdadError) as error:
            logging.getLogger("cdad").warning(f"The run could not be backed up: {error}")


def skipped_csv(project: Project) -> bytes:
    return to_csv(pd.DataFrame(project.skipped(), columns=["side", "path", "reason"], dtype=str))


def are_behind(project: Project) -> bool:
    with project.database.transaction():
        is_last = project.database.fact(ASSIGNMENTS) == project.log.last_id()
    return not (is_last and (project.path / ASSIGNMENTS).exists())


def catch_up(project: Project) -> None:
    """If that can be done. A project opens all the same where nothing can be written."""
    with suppress(OSError, CdadError):
        if project.path == project.home and are_behind(project):
            with drafting(project) as draft:
                last, sorting = project.log.latest()
                draft(project, sorting, last)
