"""The page's calls for what to ask next, in Teach and in a spot check."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cdad.project.edits import spot_check, teaching
from cdad.project.sorting import Sorting
from cdad.queries.gallery import tile
from cdad.queries.overview import data_url
from cdad.ui.calls.edit import existing
from cdad.ui.site import Site

_AHEAD = 25  # How far a spot check's keys may run ahead of the saving.


class TeachCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._history = site.history(site.job(owner, run))
        self._folder = self._history.folder

    def question(self, skipped: list[int]) -> dict[str, Any]:
        version, sorting = self._history.latest()
        skipped, shown = existing(sorting, skipped), []
        for found in teaching.questions(self._folder, sorting, 1, skipped):
            rows = np.array([found.row, *found.companions])
            is_first = not sorting.checked[sorting.labels == sorting.labels[found.row]].any()
            speaks = teaching.speaks_for_group(self._folder, sorting, rows, skipped=skipped)
            shown.append(self._shown(found, version, sorting) | {"leads": is_first and speaks})
        return {"questions": shown}

    def sign_off(self, goal: Annotated[float, Field(gt=0, le=1)]) -> dict[str, Any]:
        version, sorting = self._history.latest()
        waiting, proven = spot_check.waiting(sorting), spot_check.interval(sorting, goal)
        found = teaching.questions_about(self._folder, sorting, waiting[:_AHEAD])
        return {
            "questions": [self._shown(each, version, sorting) | {"leads": True} for each in found],
            "waiting": len(waiting),
            "drawn": len(sorting.spot_check.rows) if sorting.spot_check else 0,
            "interval": proven and asdict(proven),
        }

    def _shown(self, question: teaching.Question, version: str, sorting: Sorting) -> dict[str, Any]:
        folder = self._folder
        items = [
            tile(folder, sorting, row) | {"picture": data_url(folder.thumbnail("target", row))}
            for row in (question.row, *question.companions)
        ]
        return {"version": version, "items": items, "choices": question.choices}
