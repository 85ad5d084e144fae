"""A run's maps. The UMAP of the result comes with it, and the others are drawn when asked for."""

import threading
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from cdad.project.folder import DERIVED, EMBEDDINGS, MAPS, RunFolder, save_arrays

_SIDES = ("source", "target")
_laying_out = threading.Lock()


def has_before(folder: RunFolder) -> bool:
    """Whether training changed the features, so that there are two maps."""
    return bool(folder.classes) if folder.training_format == 1 else bool(folder.course.get("kept"))


def positions(
    folder: RunFolder, kind: Literal["umap", "tsne"], when: str
) -> tuple[np.ndarray, np.ndarray]:
    when = when if has_before(folder) else "after"
    stored = kind == "umap" and (when == "after" or folder.training_format == 1)
    file = MAPS if stored else f"{DERIVED}/{kind}-{when}.npz"
    if not stored and not folder.file(file).exists():
        with _laying_out:
            return _drawn(folder, kind, when)
    return folder.array(file, f"source_{when}"), folder.array(file, f"target_{when}")


@lru_cache(maxsize=4)
def _drawn(
    folder: RunFolder, kind: Literal["umap", "tsne"], when: str
) -> tuple[np.ndarray, np.ndarray]:
    from cdad.model.maps.layout import layout, turned_like

    shown = "features"
    if when == "before":
        shown = "before" if folder.training_format == 1 else "untrained"
    source, target = (folder.array(EMBEDDINGS, f"{side}_{shown}") for side in _SIDES)
    placed = layout(source, target, kind, folder.manifest["seed"])
    if kind == "umap":
        placed = turned_like(placed, positions(folder, kind, "after"))
    with suppress(OSError):  # Looking at a run must work where nothing can be written.
        if not folder.is_replaced():
            folder.file(DERIVED).mkdir(exist_ok=True)
            arrays = {f"{side}_{when}": place for side, place in zip(_SIDES, placed, strict=True)}
            save_arrays(folder.file(DERIVED) / f"{kind}-{when}.npz", arrays)
    return placed
