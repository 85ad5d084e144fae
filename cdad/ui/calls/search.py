"""The page's searches. Their scores are kept, so that paging and editing do not search again."""

import secrets
from typing import Any

import numpy as np
from pydantic import Base64Bytes

from cdad.common.errors import CdadError
from cdad.intake.pixels.decode import thumbnail
from cdad.project.store import Project
from cdad.queries import search
from cdad.queries.gallery import Query
from cdad.queries.overview import data_url
from cdad.ui.calls.of_a_run import OfARun
from cdad.ui.site import Site

_MOST_KEPT = 12
_SECONDS_A_CALL = 2
Result = tuple[np.ndarray | None, dict[str, Any]]  # The scores, and what the gallery says.


class SearchCalls(OfARun):
    def search_picture(self, name: str, data: Base64Bytes) -> str:
        """Returns what a query knows it by."""
        project, site, key = self._project, self._site, secrets.token_hex(8)
        image = search.picture_in(data, name, site.config.limits, project)
        with site.heavy:
            scores = search.by_picture(project, image, site.config.device)
        _keep(project, ("picture", key), (scores, {"sought": data_url(thumbnail(image))}))
        return key

    def warm_words(self) -> None:
        with self._site.heavy:
            search.warm_up(self._project)


def result_of(site: Site, project: Project, query: Query) -> Result:
    if query.picture:
        lost = {"problem": "That picture is no longer on the server. Choose it again."}
        return _kept(project).get(("picture", query.picture), (None, lost))
    if not query.words:
        return None, {}
    if found := _kept(project).get(("words", query.words)):
        return found
    try:
        with site.heavy:
            if unread := search.read_for_words(project, site.config.device, _SECONDS_A_CALL):
                return None, {"unread": unread}
            found = search.by_words(project, query.words, site.config.device), {}
    except CdadError as error:
        return None, {"problem": str(error)}
    return _keep(project, ("words", query.words), found)


def _kept(project: Project) -> dict[tuple[str, str], Result]:
    return project.remembered(SearchCalls, None, dict)


def _keep(project: Project, key: tuple[str, str], result: Result) -> Result:
    kept = _kept(project)
    kept[key] = result
    for old in list(kept)[:-_MOST_KEPT]:
        kept.pop(old, None)
    return result
