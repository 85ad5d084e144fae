"""The page's calls for looking at a finished run."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cdad.project.columns import parts_by_name
from cdad.project.edits.arrivals import merges_to_offer
from cdad.project.edits.cleaning import Side
from cdad.project.fitted import ProjectClassifier
from cdad.project.sorting import ASIDE, UNASSIGNED, Placed, Sorting, stamp
from cdad.project.store import Project
from cdad.queries import inspection, maps, overview, quality, seeing
from cdad.queries.checks import source_labels
from cdad.queries.evaluate import has_true_classes
from cdad.queries.gallery import Query, gallery, matching, needs_review, tiles
from cdad.queries.levels import values_of
from cdad.ui.calls.of_a_run import OfARun, existing_rows
from cdad.ui.calls.search import result_of


class ReviewCalls(OfARun):
    def review(self, query: Query, known: str | None = None) -> dict[str, Any]:
        """The cards and the gallery of one moment. A page that has the cards gets none."""
        entry, sorting = self._project.log.latest()
        version = self._version(entry)
        scores, about_search = result_of(self._site, self._project, query)
        if about_search and scores is None:
            query = query.model_copy(update={"rows": []})
        return {
            "overview": None if version == known else self._overview(version, sorting),
            "gallery": gallery(self._editor, sorting, query, scores) | about_search,
        }

    def every_image(self, query: Query) -> dict[str, Any]:
        entry, sorting = self._project.log.latest()
        rows = matching(self._editor, sorting, query)
        return {
            "version": self._version(entry),
            "images": np.column_stack([rows, sorting.labels[rows]]).tolist(),
        }

    def notes(self) -> dict[str, Any]:
        skipped = self._project.skipped()
        return {
            "skipped": skipped[:200],
            "skippedCount": len(skipped),
            "scorable": has_true_classes(self._project),
        }

    def points(self, layout: maps.Kind, when: maps.When) -> dict[str, Any]:
        project, result = self._project, {}
        sides = {"source": project.source, "target": project.target}
        for side, (rows, places) in zip(sides, maps.positions(project, layout, when), strict=True):
            x, y = places.astype(float).round(3).T.tolist()
            paths = sides[side].paths_of(rows)
            among = np.searchsorted(maps.mapped_rows(sides[side]), rows).tolist()
            result[side] = {"x": x, "y": y, "rows": rows.tolist(), "among": among, "paths": paths}
        return result

    def pictures(self, side: Side, rows: Annotated[list[int], Field(max_length=200)]) -> list[str]:
        items = self._project.items[side]
        return list(map(overview.data_url, items.thumbnails(existing_rows(items, rows))))

    def inspect(self, row: int) -> dict[str, Any]:
        project, sorting = self._project, self._project.sorting()
        existing_rows(project.target, [row])
        facts = [(name, *values_of(project, name, [row])) for name in _shown_columns(project)]
        shown = tiles(project, sorting, [row])[0] | {"facts": [fact for fact in facts if fact[1]]}
        shown["scene"] = inspection.surroundings(project, row)
        return inspection.describe(project, sorting, project.target.features[row]) | shown

    def warm_up(self) -> None:
        """What the first edit and the inspector would otherwise wait for."""
        ProjectClassifier(self._project, self._project.sorting())
        with self._site.heavy:
            seeing.model_of(self._project, self._site.config.device)

    def explain(self, row: int) -> dict[str, Any]:
        project = self._project
        existing_rows(project.target, [row])
        with self._site.heavy:
            return inspection.explain(project, project.sorting(), row, self._site.config.device)

    def _overview(self, version: str, sorting: Sorting) -> dict[str, Any]:
        project, cards, checked = self._project, [], sorting.checked
        examples = project.remembered(
            "examples", stamp(sorting.source), lambda: self._examples(sorting)
        )
        keys = parts_by_name(project.database)
        named, last = {c.id for c in sorting.categories if c.named}, self._editor.undoable()
        for card in overview.cards(project, sorting, samples=4):
            rows = sorting.members[card.id]
            facts = {
                "stamp": stamp(rows),
                "checked": int(checked[rows].sum()),
                "named": card.id in named,
                "example": examples.get(card.id),
                "confidence": float(sorting.confidence[rows].mean()) if len(rows) else None,
            }
            cards.append(vars(card) | facts)
        return {
            "version": version,
            "batches": [{"key": b.key, "name": b.name} for b in project.target.batches],
            "summary": overview.summary(sorting),
            "quality": asdict(quality.review(project, sorting)),
            "columns": [
                {
                    "name": name,
                    "stamp": keys[name][-1] + str(len(keys[name])) if name in keys else "",
                }
                for name in _shown_columns(project)
            ],
            "junk": int(sorting.flawed.sum()),
            "suspects": len(source_labels.check(project, sorting).findings),
            "cards": cards,
            "merges": merges_to_offer(sorting, project),
            "count": len(sorting.labels),
            "aside": sorting.sizes.get(ASIDE, 0),
            "corrected": int(np.sum(sorting.placed != Placed.BY_MODEL.value)),
            "checked": int(checked.sum()),
            "doubtful": int(needs_review(sorting).sum()),
            "disputed": int(sorting.disputed.sum()),
            "moved": last.moved if last else 0,
            "labelled": bool(len(sorting.classes)),
            "unlabelled": int(np.sum(sorting.source == UNASSIGNED)),
            "trained": maps.has_before(project),
            "unfit": int(sorting.unfit.sum()),
            "undo": last.action if last else "",
            "undoesBatch": last is not None and last.kind == "batch",
            "labels": {
                "target": sorting.labels[maps.mapped_rows(project.target)].tolist(),
                "source": sorting.source[maps.mapped_rows(project.source)].tolist(),
            },
        }

    def _examples(self, sorting: Sorting) -> dict[int, int]:
        """The most typical labelled image of each known class."""
        features = self._project.source.features
        return {
            label: overview.previews(features, np.flatnonzero(sorting.source == label), 1)[0]
            for label in sorting.classes.tolist()
        }


def _shown_columns(project: Project) -> list[str]:
    return [name for name in project.column_names() if name not in ("box_x", "box_y")]
