"""What a call needs, as FastAPI dependencies. Every run comes by way of `Caller.job`."""

from collections.abc import Callable
from typing import Annotated, NotRequired, TypeVar

import numpy as np
from fastapi import Body, Depends, Request
from typing_extensions import TypedDict

from cdad.common.errors import CdadError, Unclear
from cdad.jobs.job import Job
from cdad.project.assignments import Assignments
from cdad.project.batches import Items
from cdad.project.editor import Editor
from cdad.project.log import LogEntry
from cdad.project.table import IS_BEHIND
from cdad.ui.access import Caller, Refusal, Right

T = TypeVar("T")
Posted = Annotated[T, Body(embed=True)]  # An argument in the request's JSON object.
Images = list[tuple[int, int]]  # Each row, and the category that it was shown in.


class Saved(TypedDict):
    action: str
    version: str | None  # None if it cannot be undone.
    notes: NotRequired[list[str]]


class Unsettled(TypedDict):
    """A file can be read in several ways. The answer goes into its place's `answers`."""

    question: str
    setting: str
    options: dict[str, str]


class Desk:
    """A finished run, or with `early` also its sample, as one caller has it open."""

    def __init__(self, caller: Caller, job: Job, *, early: bool = False) -> None:
        self.caller, self.site, self.job = caller, caller.site, job
        self.project = self.site.project(job, early=early)
        self.editor = Editor(
            self.project,
            caller.reviewer,
            # What its owner did before sharing it, or from Python, has no name.
            also_unnamed=caller.owns(job),
            holder="" if caller.owns(job) else caller.holder,
            writes_tables=False,
        )

    def version(self, entry: int) -> str:
        return f"{self.project.stamp} {entry}"

    def saved(self, entry: LogEntry) -> Saved:
        self.site.tables.soon(self.project)
        behind = f". {IS_BEHIND}" if self.project.home in self.site.tables.behind else ""
        return {"action": entry.action + behind, "version": self.version(entry.id)}


async def _caller(request: Request) -> Caller:
    return request.scope["caller"]  # From the gate, which needs it to limit the body.


Anyone = Annotated[Caller, Depends(_caller)]


def _own_job(caller: Anyone, run: Posted[str]) -> Job:
    return caller.job(run, "own")


def _desk(right: Right, *, named: bool = False) -> Callable[..., Desk]:
    def opened(caller: Anyone, run: Posted[str]) -> Desk:
        desk = Desk(caller, caller.job(run, right), early=right == "review")
        if named and caller.site.is_shared(desk.job) and not caller.reviewer:
            raise Refusal("This project is shared. Give your name first.", kind="name")
        return desk

    return opened


OwnJob = Annotated[Job, Depends(_own_job)]  # It need not have finished.
Viewer = Annotated[Desk, Depends(_desk("review"))]
Reviewer = Annotated[Desk, Depends(_desk("review", named=True))]
Exporter = Annotated[Desk, Depends(_desk("export"))]
Owner = Annotated[Desk, Depends(_desk("own", named=True))]


def unsettled(error: Unclear) -> Unsettled:
    return {"question": error.question, "setting": error.setting, "options": error.options}


def paged(count: int, size: int, page: int) -> tuple[int, int]:
    """The nearest page that exists, and the number of pages."""
    pages = max(1, -(-count // size))
    return min(page, pages - 1), pages


def existing_rows(items: Items, rows: list[int]) -> np.ndarray:
    if rows and not 0 <= min(rows) <= max(rows) < len(items):
        raise CdadError("This run has no such image. Reload the page.")
    return np.array(rows, dtype=int)


def with_labels(assignments: Assignments, rows: np.ndarray) -> Images:
    return list(zip(rows.tolist(), assignments.labels[rows].tolist(), strict=True))


def without_unknown(assignments: Assignments, rows: list[int]) -> list[int]:
    """An address may name rows that the run does not have."""
    return [row for row in rows if 0 <= row < len(assignments.labels)]
