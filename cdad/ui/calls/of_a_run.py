"""What the calls about one finished run have in common."""

from typing import Any

import numpy as np

from cdad.common.errors import CdadError
from cdad.project.batches import Items
from cdad.project.editor import Editor
from cdad.project.log import Entry
from cdad.project.table import IS_BEHIND
from cdad.ui.access import Caller, Refusal


class OfARun:
    def __init__(self, caller: Caller, run: str) -> None:
        self._caller, self._site, self._job = caller, caller.site, caller.job(run)
        self._project = self._site.project(self._job)
        # What its owner did before sharing it, or from Python, has no name.
        is_own = self._job.request["owner"] == caller.id
        self._editor = Editor(
            self._project,
            caller.reviewer,
            also_unnamed=is_own,
            holder="" if is_own else caller.holder,
            writes_tables=False,
        )

    def _version(self, entry: int) -> str:
        return f"{self._project.stamp} {entry}"

    def _check_named(self) -> None:
        if self._site.is_shared(self._job) and not self._caller.reviewer:
            raise Refusal("name", "This project is shared. Give your name first.")

    def _check_own(self) -> None:
        self._caller.own_job(self._job.id)
        self._check_named()

    def _saved(self, entry: Entry) -> dict[str, Any]:
        tables = self._site.tables
        tables.soon(self._project)
        behind = f". {IS_BEHIND}" * (self._project.home in tables.behind)
        return {"action": entry.action + behind, "version": self._version(entry.id)}


def existing_rows(items: Items, rows: list[int]) -> np.ndarray:
    if rows and not 0 <= min(rows) <= max(rows) < len(items):
        raise CdadError("This run has no such image. Reload the page.")
    return np.array(rows, dtype=int)
