"""The page's calls for what to ask next, in Teach and in a spot check."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from cdad.runs.operations import spot_check, teaching
from cdad.runs.store.sorting import Sorting
from cdad.ui.calls_edit import existing
from cdad.ui.gallery import tile
from cdad.ui.site import Site


class TeachCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._history = site.history(site.job(owner, run))
        self._folder = self._history.folder

    def question(self, skipped: list[int]) -> dict[str, Any]:
        version, sorting = self._history.latest()
        found = teaching.questions(self._folder, sorting, 1, existing(sorting, skipped))
        return {"question": self._shown(found[0], version, sorting) if found else None}

    def sign_off(self, goal: Annotated[float, Field(gt=0, le=1)]) -> dict[str, Any]:
        version, sorting = self._history.latest()
        waiting, proven = spot_check.waiting(sorting), spot_check.interval(sorting, goal)
        question = None
        if len(waiting):
            found = teaching.question_about(self._folder, sorting, int(waiting[0]))
            question = self._shown(found, version, sorting)
        return {
            "question": question,
            "waiting": len(waiting),
            "drawn": len(sorting.spot_check.rows) if sorting.spot_check else 0,
            "interval": proven and asdict(proven),
        }

    def _shown(self, question: teaching.Question, version: str, sorting: Sorting) -> dict[str, Any]:
        rows = [question.row, *question.companions]
        return {
            "version": version,
            "items": [tile(self._folder, sorting, row) for row in rows],
            "choices": question.choices,
        }
