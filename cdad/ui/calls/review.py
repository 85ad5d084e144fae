"""The page's calls for looking at a finished run."""

from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cdad.common.errors import CdadError
from cdad.project.folder import EMBEDDINGS, RunFolder
from cdad.project.sorting import ASIDE, Placed, Sorting
from cdad.queries import overview, quality
from cdad.queries.evaluate import evaluate, has_true_classes
from cdad.queries.explain import inspection
from cdad.queries.gallery import Query, gallery, matching, needs_review, tile
from cdad.queries.maps import has_before, positions
from cdad.ui.calls.edit import stamp
from cdad.ui.site import Site

Side = Literal["source", "target"]
_MOST_SOURCE_POINTS = 3000
_MOST_SUSPECTS = 24


class ReviewCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._site = site
        self._job = site.job(owner, run)
        self._history = site.history(self._job)
        self._folder = self._history.folder

    def review(self, query: Query, known: str | None = None) -> dict[str, Any]:
        """The cards and the gallery of one revision. A page that has the cards gets none."""
        version, sorting = self._history.latest()
        return {
            "overview": None if version == known else self._overview(version, sorting),
            "gallery": gallery(self._history, sorting, query),
        }

    def every_image(self, query: Query) -> dict[str, Any]:
        version, sorting = self._history.latest()
        rows = matching(self._history, sorting, query)
        return {
            "version": version,
            "images": np.column_stack([rows, sorting.labels[rows]]).tolist(),
        }

    def notes(self) -> dict[str, Any]:
        skipped = self._folder.skipped()
        return {
            "skipped": skipped[:200],
            "skippedCount": len(skipped),
            "scorable": has_true_classes(self._folder),
        }

    def points(
        self, layout: Literal["umap", "tsne"], when: Literal["before", "after"]
    ) -> dict[str, Any]:
        folder, result = self._folder, {}
        for side, place in zip(("source", "target"), positions(folder, layout, when), strict=True):
            most = _MOST_SOURCE_POINTS if side == "source" else overview.MOST_MAP_POINTS
            # Rows are in order of content hash, so the first are a random sample.
            x, y = place[:most].astype(float).round(3).T.tolist()
            paths = folder.images[f"{side}_paths"]
            result[side] = {"x": x, "y": y, "paths": paths[:most]}
        result["source"]["labels"] = folder.source_labels[:_MOST_SOURCE_POINTS].tolist()
        return result

    def pictures(self, side: Side, rows: Annotated[list[int], Field(max_length=200)]) -> list[str]:
        checked = self._checked(rows, side)
        return [overview.data_url(self._folder.thumbnail(side, row)) for row in checked]

    def inspect(self, row: int) -> dict[str, Any]:
        self._checked([row])
        sorting = self._history.current()
        return inspection.describe(self._folder, sorting, row) | tile(self._folder, sorting, row)

    def warm_up(self) -> None:
        with self._site.heavy:
            inspection.load_networks(self._folder, self._site.config.device)

    def explain(self, row: int) -> dict[str, Any]:
        self._checked([row])
        with self._site.heavy:
            return inspection.explain(
                self._folder, self._history.current(), row, self._site.config.device
            )

    def score(self) -> dict[str, Any]:
        return evaluate(self._folder, self._history.current())

    def _overview(self, version: str, sorting: Sorting) -> dict[str, Any]:
        examples, cards = _examples(self._folder), []
        checked = sorting.checked
        named = {c.id for c in sorting.categories if c.named}
        for card in overview.cards(self._folder, sorting, samples=4):
            rows = np.flatnonzero(sorting.labels == card.id)
            facts = {
                "stamp": stamp(rows),
                "checked": int(checked[rows].sum()),
                "named": card.id in named,
                "example": examples.get(card.id) if card.known else None,
                "confidence": float(sorting.confidence[rows].mean()) if len(rows) else None,
            }
            cards.append(asdict(card) | facts)
        return {
            "version": version,
            "summary": overview.summary(sorting),
            "quality": self._quality(sorting),
            "cards": cards,
            "count": len(sorting.labels),
            "aside": int(np.sum(sorting.labels == ASIDE)),
            "corrected": int(np.sum(sorting.placed != Placed.BY_MODEL)),
            "checked": int(checked.sum()),
            "doubtful": int(needs_review(sorting).sum()),
            "moved": len(sorting.moved),
            "labelled": bool(self._folder.classes),
            "trained": has_before(self._folder),
            "unfit": int(sorting.unfit.sum()),
            "undo": sorting.action,
            "labels": sorting.labels[: overview.MOST_MAP_POINTS].tolist(),
        }

    def _quality(self, sorting: Sorting) -> dict[str, Any]:
        folder = self._folder
        found = quality.review(folder, sorting)
        suspects = [
            {
                "row": row,
                "path": folder.images["source_paths"][row],
                "label": folder.classes[folder.source_labels[row]],
                "looksLike": folder.classes[other],
            }
            for row, other in found.suspects[:_MOST_SUSPECTS]
        ]
        return asdict(found) | {"suspects": suspects, "suspectCount": len(found.suspects)}

    def _checked(self, rows: list[int], side: Side = "target") -> np.ndarray:
        if rows and not 0 <= min(rows) <= max(rows) < len(self._folder.images[f"{side}_paths"]):
            raise CdadError("This run has no such image. Choose one in the gallery.")
        return np.array(rows, dtype=int)


@lru_cache(maxsize=4)
def _examples(folder: RunFolder) -> dict[int, int]:
    """The most typical labelled image of each known class."""
    features = folder.array(EMBEDDINGS, "source_features").astype(np.float32)
    return {
        label: overview.previews(features, np.flatnonzero(folder.source_labels == label), 1)[0]
        for label in np.unique(folder.source_labels).tolist()
    }
