"""The page's calls for what to ask next, in Teach and in a spot check."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cdad.project import claims
from cdad.project.edits import spot_check, teaching
from cdad.project.sorting import Sorting
from cdad.queries.gallery import tiles
from cdad.queries.overview import data_url
from cdad.ui.calls.edit import existing
from cdad.ui.calls.of_a_run import OfARun

# How far a spot check's keys may run ahead of the saving. Other reviewers need some images too.
_AHEAD, _AHEAD_IF_SHARED = 25, 8


class TeachCalls(OfARun):
    def question(self, skipped: list[int]) -> dict[str, Any]:
        self._check_named()
        project, shown = self._project, []
        entry, sorting = project.log.latest()
        skipped = existing(sorting, skipped)
        for found in claims.ask(self._editor, 1, skipped, again=True):
            rows, sorting = np.array([found.row, *found.companions]), project.sorting()
            is_first = not sorting.checked[sorting.labels == sorting.labels[found.row]].any()
            speaks = teaching.speaks_for_group(project, sorting, rows, skipped=skipped)
            shown.append(self._shown(found, entry, sorting) | {"leads": is_first and speaks})
        return {"questions": shown}

    def sign_off(
        self, goal: Annotated[float, Field(gt=0, le=1)], stopped: bool = False
    ) -> dict[str, Any]:
        """The spot check's next images for this reviewer, and what it has shown so far."""
        ahead = _AHEAD_IF_SHARED if self._site.is_shared(self._job) else _AHEAD
        rows = claims.ask_drawn(self._editor, 0 if stopped else ahead)
        entry, sorting = self._project.log.latest()
        waiting = spot_check.waiting(sorting)
        found = teaching.questions_about(self._project, sorting, rows[np.isin(rows, waiting)])
        proven = spot_check.interval(
            spot_check.at_last_request(sorting) if found else sorting, goal
        )
        return {
            "questions": [self._shown(each, entry, sorting) | {"leads": True} for each in found],
            "waiting": len(waiting),
            "drawn": len(sorting.spot_check.rows) if sorting.spot_check else 0,
            "interval": proven and asdict(proven),
        }

    def _shown(self, question: teaching.Question, entry: int, sorting: Sorting) -> dict[str, Any]:
        rows = [question.row, *question.companions]
        shown = zip(
            tiles(self._project, sorting, rows), self._project.target.thumbnails(rows), strict=True
        )
        items = [tile | {"picture": data_url(jpeg)} for tile, jpeg in shown]
        return {"version": self._version(entry), "items": items, "choices": question.choices}
