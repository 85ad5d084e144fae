"""A project's maps, of a sample. The first batch's UMAP is stored, and the others are drawn."""

import threading
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from cdad.model.layout import layout, turned_like
from cdad.project.arrays import UNTRAINED, load_rows, mapped_count
from cdad.project.assignments import stamp
from cdad.project.batches import Items
from cdad.project.store import Project

Kind = Literal["umap", "tsne"]
When = Literal["before", "after"]
_laying_out = threading.Lock()


class Points(NamedTuple):
    rows: np.ndarray
    places: np.ndarray


def has_before(project: Project) -> bool:
    """Whether training changed the features, so that there are two maps."""
    return any(file.exists() for file in _untrained_files(project, project.target))


def mapped_rows(items: Items) -> np.ndarray:
    parts = [items.rows(b)[: mapped_count(b.count, len(items))] for b in items.batches]
    return np.concatenate([np.zeros(0, int), *parts])


def positions(project: Project, kind: Kind, when: When) -> list[Points]:
    """The source's and the target's. Before training, only the batches that it saw are there."""
    sides, is_before = (project.source, project.target), when == "before" and has_before(project)
    rows = shown_rows(project, when)
    places = [side.places[own].reshape(-1, 2) for own, side in zip(rows, sides, strict=True)]
    # A later batch's stored places are among the earlier images, where a new category is hidden.
    if kind != "umap" or is_before or max(len(side.batches) for side in sides) > 1:
        places = _drawn(project, kind, "before" if is_before else "after", rows, places)
    return list(map(Points, rows, places))


def shown_rows(project: Project, when: When) -> list[np.ndarray]:
    """The source's and the target's."""
    sides, is_before = (project.source, project.target), when == "before" and has_before(project)
    return [_with_untrained(project, side) if is_before else mapped_rows(side) for side in sides]


def mapped_features(project: Project, when: When) -> list[np.ndarray]:
    """Of the `shown_rows`."""
    found = []
    for side in (project.source, project.target):
        if when == "before" and has_before(project):
            parts = [features for _, features in _untrained(project, side)]
            found.append(np.concatenate(parts or [np.zeros((0, 0))], dtype=np.float32))
        else:
            found.append(side.features[mapped_rows(side)])
    return found


def _untrained_files(project: Project, items: Items) -> list[Path]:
    return [project.model_folder / batch.key / f"{UNTRAINED}.npy" for batch in items.batches]


def _untrained(project: Project, items: Items) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows, features) of each batch that has any."""
    found = []
    for batch, file in zip(items.batches, _untrained_files(project, items), strict=True):
        if file.exists():
            features = load_rows(file)[: mapped_count(batch.count, len(items))]
            found.append((items.rows(batch)[: len(features)], features))
    return found


def _with_untrained(project: Project, items: Items) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(rows for rows, _ in _untrained(project, items))])


def _drawn(
    project: Project, kind: Kind, name: When, rows: list[np.ndarray], stored: list[np.ndarray]
) -> list[np.ndarray]:
    sides = project.source, project.target
    ids = np.concatenate([side.ids[own] for own, side in zip(rows, sides, strict=True)])

    def draw() -> np.ndarray:
        parts = [features for features in mapped_features(project, name) if len(features)]
        source, target = np.split(np.concatenate(parts), [len(rows[0])])
        placed = layout(source, target, kind, project.manifest["seed"])
        return np.concatenate(
            turned_like(placed, (stored[0], stored[1])) if kind == "umap" else placed
        )

    cached = partial(project.cached, project.model, f"{kind}-{name}", stamp(ids), draw)
    with _laying_out:
        return np.split(project.remembered((_drawn, kind, name), None, cached), [len(rows[0])])
