"""A project's maps, of a sample. The first batch's UMAP is stored, and the others are drawn."""

import threading
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.geometry import evenly_spaced
from cdad.model.maps.layout import layout, turned_like
from cdad.project.arrays import load_rows, save_rows
from cdad.project.folder import DERIVED
from cdad.project.items import Items
from cdad.project.model_files import FEATURES, UNTRAINED
from cdad.project.sorting import stamp
from cdad.project.store import Project

Kind = Literal["umap", "tsne"]
When = Literal["before", "after"]
_MOST_POINTS = {"source": 3000, "target": 20_000}
_laying_out = threading.Lock()


class Points(NamedTuple):
    rows: np.ndarray
    places: np.ndarray


def has_before(project: Project) -> bool:
    """Whether training changed the features, so that there are two maps."""
    return _trained_on(project, project.target) > 0


def mapped_rows(project: Project, side: Literal["source", "target"]) -> np.ndarray:
    return evenly_spaced(len(project.items[side]), _MOST_POINTS[side])


def positions(project: Project, kind: Kind, when: When) -> tuple[Points, Points]:
    """The source's and the target's. Before training, only the batches that it saw are there."""
    sides = project.source, project.target
    rows = [mapped_rows(project, "source"), mapped_rows(project, "target")]
    name = UNTRAINED if when == "before" and has_before(project) else FEATURES
    if name == UNTRAINED:
        rows = [own[own < _trained_on(project, s)] for own, s in zip(rows, sides, strict=True)]
    source, target = (s.places[own].reshape(-1, 2) for own, s in zip(rows, sides, strict=True))
    # A later batch's stored places are among the earlier images, where a new category is hidden.
    if (kind, name) != ("umap", FEATURES) or max(len(side.batches) for side in sides) > 1:
        source, target = _drawn(project, kind, name, rows, (source, target))
    return Points(rows[0], source), Points(rows[1], target)


def _trained_on(project: Project, items: Items) -> int:
    return sum(
        batch.count
        for batch in items.batches
        if (project.model_folder / batch.key / f"{UNTRAINED}.npy").exists()
    )


def _drawn(
    project: Project,
    kind: Kind,
    name: str,
    rows: list[np.ndarray],
    stored: tuple[np.ndarray, np.ndarray],
) -> list[np.ndarray]:
    sides = project.source, project.target
    ids = np.concatenate([side.ids[own] for own, side in zip(rows, sides, strict=True)])
    file = project.model_folder / DERIVED / f"{kind}-{name}-{stamp(ids)}.npy"

    def draw() -> np.ndarray:
        with suppress(CdadError):
            return load_rows(file)
        source, target = (
            side.of_model(name, own.max(initial=-1) + 1)[own]
            for own, side in zip(rows, sides, strict=True)
        )
        source = source.reshape(-1, target.shape[1])
        placed = layout(source, target, kind, project.manifest["seed"])
        places = np.concatenate(turned_like(placed, stored) if kind == "umap" else placed)
        with suppress(OSError):  # Looking at a run must work where nothing can be written.
            if not project.is_replaced():
                for outdated in file.parent.glob(f"{kind}-{name}-*"):
                    outdated.unlink()
                save_rows(file, places)
        return places

    with _laying_out:
        return np.split(project.remembered(file, None, draw), [len(rows[0])])
