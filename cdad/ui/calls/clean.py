"""The page's calls for what is wrong with the images. The fixes are among the edits."""

import threading
from collections import Counter
from typing import Any

from pydantic import NonNegativeInt

from cdad.project.edits.cleaning import KINDS, Kind
from cdad.project.twins import are_known, twins
from cdad.queries import findings
from cdad.queries.checks import duplicates
from cdad.ui.calls.of_a_run import OfARun

_A_PAGE = 60
_PATIENCE_SECONDS = 0.5


class CleanCalls(OfARun):
    def findings(self, kind: Kind | None, page: NonNegativeInt) -> dict[str, Any]:
        project, is_ready = self._project, self._has_twins()
        checks = [each for each in findings.OF_IMAGES if is_ready or each is not duplicates.check]
        sorting = project.sorting()
        every = findings.findings(project, sorting, checks)
        listed = [
            each for each in every if each.kind == kind or (not kind and each.kind != "outlier")
        ]
        pages = max(1, -(-len(listed) // _A_PAGE))
        shown = listed[min(page, pages - 1) * _A_PAGE :][:_A_PAGE]
        paths, labels = (
            findings.paths_in(project, shown),
            {"source": sorting.source, "target": sorting.labels},
        )
        items = [
            each._asdict()
            | {
                "path": paths[each.side, each.row],
                "label": int(labels[each.side][each.row]),
                "twin": each.twin
                and {"side": each.twin[0], "row": each.twin[1], "path": paths[each.twin]},
                "twinLabel": each.twin and int(labels[each.twin[0]][each.twin[1]]),
            }
            for each in shown
        ]
        return {
            "counts": dict.fromkeys(KINDS, 0) | Counter(each.kind for each in every),
            "inPile": Counter(each.kind for each in every if each.side == "target"),
            "searching": not is_ready,
            "page": min(page, pages - 1),
            "pages": pages,
            "items": items,
        }

    def _has_twins(self) -> bool:
        """A large project takes minutes, so the search goes on between the calls."""

        def started() -> threading.Thread:
            search = threading.Thread(target=twins, args=(project,), daemon=True)
            search.start()
            return search

        project = self._project
        if are_known(project):
            return True
        search = project.remembered(threading.Thread, None, started)
        search.join(_PATIENCE_SECONDS)
        return not search.is_alive()
