"""The page's calls for browsing, correcting and exporting a finished run."""

import secrets
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cdad.errors import CdadError
from cdad.runs import edits, inspection, overview
from cdad.runs.evaluate import evaluate, has_true_classes
from cdad.runs.export import export
from cdad.runs.folder import SKIPPED
from cdad.runs.maps import positions
from cdad.runs.sorting import ASIDE, Placed, Sorting
from cdad.ui.gallery import Query, gallery
from cdad.ui.site import Site

Side = Literal["source", "target"]
_DOWNLOAD_NAMES = {
    "csv": "assignments.csv",
    "folders": "class-folders.zip",
    "imagefolder": "imagefolder.zip",
    "label-studio": "label-studio.zip",
    "report": "report.html",
}
_MOST_SOURCE_POINTS = 3000


def spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


class ReviewCalls:
    def __init__(self, site: Site, owner: str, run: str) -> None:
        self._site = site
        self._job = site.job(owner, run)
        self._history = site.history(self._job)
        self._folder = self._history.folder

    def version(self) -> str:
        return self._history.version()

    def state(self) -> dict[str, Any]:
        folder, (version, sorting) = self._folder, self._history.latest()
        return {
            "version": version,
            "summary": overview.summary(sorting),
            "cards": [asdict(card) for card in overview.cards(folder, sorting, samples=4)],
            "count": len(sorting.labels),
            "aside": int(np.sum(sorting.labels == ASIDE)),
            "corrected": int(np.sum(sorting.placed != Placed.BY_MODEL)),
            "unfit": int(sorting.unfit.sum()),
            "undo": sorting.action,
            "labels": sorting.labels[
                spread(len(sorting.labels), overview.MOST_MAP_POINTS)
            ].tolist(),
        }

    def notes(self) -> dict[str, Any]:
        skipped = self._folder.skipped()
        return {
            "warnings": self._folder.manifest["warnings"],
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
            rows = spread(len(place), most)
            x, y = place[rows].astype(float).round(3).T.tolist()
            paths = folder.images[f"{side}_paths"]
            result[side] = {
                "rows": rows.tolist(),
                "x": x,
                "y": y,
                "paths": [paths[r] for r in rows],
            }
        result["source"]["labels"] = folder.source_labels[result["source"]["rows"]].tolist()
        return result

    def pictures(self, side: Side, rows: Annotated[list[int], Field(max_length=200)]) -> list[str]:
        checked = self._checked(rows, side)
        return [overview.data_url(self._folder.thumbnail(side, row)) for row in checked]

    def gallery(self, query: Query) -> dict[str, Any]:
        self._checked([*(query.rows or []), query.like or 0])
        return gallery(self._folder, self._history.current(), query)

    def inspect(self, row: int) -> dict[str, Any]:
        self._checked([row])
        return inspection.describe(self._folder, self._history.current(), row)

    def warm_up(self) -> None:
        with self._site.heavy:
            inspection.load_networks(self._folder.path)

    def explain(self, row: int) -> dict[str, Any]:
        self._checked([row])
        with self._site.heavy:
            return inspection.explain(self._folder, self._history.current(), row)

    def move(self, rows: list[int], to: str, create: bool = False) -> dict[str, Any]:
        def change(sorting: Sorting) -> Sorting:
            if not create:
                sorting.find(to)  # Another tab may have renamed it; do not bring the old name back.
            return edits.move(sorting, self._checked(rows), to)

        return self._edit(change)

    def set_aside(self, rows: list[int]) -> dict[str, Any]:
        return self._edit(lambda sorting: edits.set_aside(sorting, self._checked(rows)))

    def rename(self, old: str, new: str) -> dict[str, Any]:
        return self._edit(lambda sorting: edits.rename(sorting, old, new))

    def merge(self, name: str, into: str) -> dict[str, Any]:
        return self._edit(lambda sorting: edits.merge(sorting, [name], sorting.find(into).name))

    def split(self, name: str, parts: int) -> dict[str, Any]:
        return self._edit(lambda sorting: edits.split(sorting, self._folder, name, parts))

    def regroup(self, change: Literal[-1, 1]) -> dict[str, Any]:
        return self._edit(
            lambda sorting: edits.regroup(sorting, self._folder, edits.count_new(sorting) + change)
        )

    def refit(self) -> dict[str, Any]:
        return self._edit(lambda sorting: edits.refit(sorting, self._folder))

    def undo(self, seen: str) -> dict[str, Any]:
        self._history.undo(seen)
        return self.state()

    def score(self) -> dict[str, Any]:
        return evaluate(self._folder, self._history.current())

    def download(self, format: str) -> str:
        """A file for Gradio to serve, in a folder whose name cannot be guessed."""
        folder = self._site.downloads / self._job.id / secrets.token_hex(16)
        if format == "skipped":
            folder.mkdir(parents=True)
            (folder / SKIPPED).write_bytes((self._folder.path / SKIPPED).read_bytes())
            return str(folder / SKIPPED)
        dest = folder / _DOWNLOAD_NAMES.get(format, "export")
        return str(export(self._folder, self._history.current(), dest, format))

    def _edit(self, change: Callable[[Sorting], Sorting]) -> dict[str, Any]:
        self._history.edit(change)
        return self.state()

    def _checked(self, rows: list[int], side: Side = "target") -> np.ndarray:
        if rows and not 0 <= min(rows) <= max(rows) < len(self._folder.images[f"{side}_paths"]):
            raise CdadError("This run has no such image.")
        return np.array(rows, dtype=int)
