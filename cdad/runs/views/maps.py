"""A run's maps. UMAP comes with the run; t-SNE is worked out when first asked for."""

import threading
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from cdad.runs.store.folder import DERIVED, EMBEDDINGS, MAPS, RunFolder, save_arrays

_SIDES = ("source", "target")
_laying_out = threading.Lock()


def has_before(folder: RunFolder) -> bool:
    """Whether training changed the features, so that there are two maps."""
    return bool(folder.classes) if folder.training_format == 1 else bool(folder.course.get("kept"))


def positions(
    folder: RunFolder, kind: Literal["umap", "tsne"], when: str
) -> tuple[np.ndarray, np.ndarray]:
    file = MAPS if kind == "umap" else f"{DERIVED}/tsne-{when}.npz"
    if kind == "tsne" and not folder.file(file).exists():
        with _laying_out:
            return _tsne(folder, when)
    return folder.array(file, f"source_{when}"), folder.array(file, f"target_{when}")


@lru_cache(maxsize=4)
def _tsne(folder: RunFolder, when: str) -> tuple[np.ndarray, np.ndarray]:
    from cdad.explain.layout import layout

    shown = "features"
    if when == "before" and has_before(folder):
        shown = "before" if folder.training_format == 1 else "untrained"
    source, target = (folder.array(EMBEDDINGS, f"{side}_{shown}") for side in _SIDES)
    placed = layout(source, target, "tsne", folder.manifest["seed"])
    with suppress(OSError):  # Looking at a run must work where nothing can be written.
        if not folder.is_replaced():
            folder.file(DERIVED).mkdir(exist_ok=True)
            arrays = {f"{side}_{when}": place for side, place in zip(_SIDES, placed, strict=True)}
            save_arrays(folder.file(DERIVED) / f"tsne-{when}.npz", arrays)
    return placed
