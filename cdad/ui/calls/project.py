"""The page's calls about a project as a whole: its batches, its labelled images and its history."""

from itertools import islice
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from cdad.pipeline.apply import remove_batch
from cdad.project.edits import arrivals
from cdad.queries.history import with_moves
from cdad.ui.access import share
from cdad.ui.calls.of_a_run import OfARun, existing_rows

_ENTRIES_A_PAGE, _IMAGES_A_PAGE = 100, 48


class ProjectCalls(OfARun):
    def batches(self) -> dict[str, Any]:
        project = self._project
        return {
            "batches": [
                {"name": b.name, "role": b.role, "count": b.count, "created": b.details.created}
                for b in project.batches
                if b.role != "earlier"
            ],
        }

    def history(self, page: NonNegativeInt) -> dict[str, Any]:
        log, names = self._project.log, self._project.reviewers()
        pages = max(1, -(-(log.last_id() - 1) // _ENTRIES_A_PAGE))
        page = min(page, pages - 1)
        entries = islice(with_moves(self._project, page * _ENTRIES_A_PAGE), _ENTRIES_A_PAGE)
        undone = {entry.undoes for entry in log.entries("kind = 'undo'")}
        return {
            "page": page,
            "pages": pages,
            "entries": [
                entry._asdict()
                | {
                    "reviewer": names[entry.reviewer],
                    "undone": entry.id in undone,
                    "moves": [move._asdict() for move in moves],
                    "moveCount": count,
                }
                for entry, moves, count in entries
            ],
        }

    def labelled(self, category: int, page: NonNegativeInt) -> dict[str, Any]:
        """A page of the labelled images of one class, or of those that have lost their label."""
        rows = np.flatnonzero(self._project.sorting().source == category)
        pages = max(1, -(-len(rows) // _IMAGES_A_PAGE))
        start = min(page, pages - 1) * _IMAGES_A_PAGE
        shown = rows[start : start + _IMAGES_A_PAGE].tolist()
        items = list(zip(shown, self._project.source.paths_of(shown), strict=True))
        return {"page": start // _IMAGES_A_PAGE, "pages": pages, "items": items}

    def relabel(self, row: int, path: str, to: str | None) -> dict[str, Any]:
        self._check_own()
        project, rows = self._project, existing_rows(self._project.source, [row])
        rows = existing_rows(
            project.source, [row if project.source.paths_of(rows) == [path] else -1]
        )
        return self._saved(self._editor.edit(lambda now: arrivals.relabel(now, project, rows, to)))

    def remove_batch(self, name: str) -> dict[str, Any]:
        self._check_own()
        return self._saved(remove_batch(self._editor, name))

    def share(self, wanted: bool) -> None:
        share(self._caller.own_job(self._job.id), wanted)
