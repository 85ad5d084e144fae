"""The page's calls about the metadata, the counts, the groups and each category's quality."""

from typing import Any

import numpy as np

from cdad.common.errors import CdadError, Unclear
from cdad.project.edits.regrouping import Level
from cdad.project.edits.spot_check import finished_sample
from cdad.project.metadata import add_metadata
from cdad.project.table import counted_rows
from cdad.queries import maps
from cdad.queries.census import category_quality
from cdad.queries.counts import counts
from cdad.queries.levels import has_column, levels_of
from cdad.queries.likeness import suggested_groups
from cdad.ui.calls.of_a_run import OfARun
from cdad.ui.site import Place

_MOST_COUNTED, _MOST_LISTED = 100, 1000  # Of a column's values.


class CountCalls(OfARun):
    def counts(self, by: str | None, level: Level) -> dict[str, Any]:
        project, by = self._project, by if by and has_column(self._project, by) else None
        if by and (values := len(levels_of(project, by).values)) > _MOST_COUNTED:
            return {"by": by, "tooMany": values}
        found = counts(project, project.sorting(), by, level)
        arrays = {name: getattr(found, name) for name in ("count", "estimate", "low", "high")}
        arrays |= {"change": found.changes()}
        return {
            "by": by,
            "levels": found.levels.names,
            "isSeries": found.levels.is_a_series,
            "note": found.unchecked,
            "copies": found.copies,
            "rows": [
                {"id": id_, "name": name} | {key: _listed(a[:, n]) for key, a in arrays.items()}
                for n, (id_, name) in enumerate(zip(found.ids, found.names, strict=True))
            ],
        }

    def category_quality(self, level: Level) -> list[dict[str, Any]]:
        """Empty before a spot check."""
        project, sorting = self._project, self._project.sorting()
        if not len(finished_sample(sorting)):
            return []
        table = category_quality(sorting, counted_rows(project, sorting), level).dropna()
        return table.reset_index(names="id").to_dict("records")

    def column(self, name: str) -> dict[str, Any]:
        """Its values, and the place among them of each image on the map."""
        levels = levels_of(self._project, name)
        if len(levels.values) > _MOST_LISTED:
            return {"names": [], "sizes": [], "mapped": [], "isSeries": False}
        return {
            "names": levels.names,
            "sizes": np.bincount(levels.codes, minlength=len(levels.values)).tolist(),
            "mapped": levels.codes[maps.mapped_rows(self._project.target)].tolist(),
            "isSeries": levels.is_a_series,
        }

    def suggested_groups(self) -> list[dict[str, Any]]:
        return [each._asdict() for each in suggested_groups(self._project, self._project.sorting())]

    def add_metadata(self, place: Place, batch: str | None) -> dict[str, Any]:
        """What was saved, or a question about the file."""
        self._check_own()
        if place.demo:
            raise CdadError("Choose a table.")
        part, site = self._site.locate(self._caller.id, place), self._site
        config = site.config.updated({"input": part.answers.model_dump()})
        try:
            entry, notes = add_metadata(self._editor, part.location, config, batch, part.name)
        except Unclear as asked:
            return {"question": asked.question, "setting": asked.setting, "options": asked.options}
        return self._saved(entry) | {"notes": notes}


def _listed(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 2) for value in values.tolist()]
