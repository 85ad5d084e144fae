"""A run's maps. UMAP comes with the run; t-SNE is worked out when first asked for."""

import threading
from contextlib import suppress
from functools import lru_cache
from typing import Literal

import numpy as np

from cdad.runs.store.folder import DERIVED, EMBEDDINGS, LAID_OUT, MAPS, RunFolder, save_arrays

_SIDES = ("source", "target")
_laying_out = threading.Lock()


def positions(
    folder: RunFolder, kind: Literal["umap", "tsne"], when: str
) -> tuple[np.ndarray, np.ndarray]:
    file = MAPS if kind == "umap" else f"{DERIVED}/tsne-{when}.npz"
    if kind == "tsne" and not (folder.path / file).exists():
        with _laying_out:
            return _tsne(folder, when)
    return folder.array(file, f"source_{when}"), folder.array(file, f"target_{when}")


@lru_cache(maxsize=4)
def _tsne(folder: RunFolder, when: str) -> tuple[np.ndarray, np.ndarray]:
    from cdad.explain.layout import layout

    source, target = (folder.array(EMBEDDINGS, f"{side}_{LAID_OUT[when]}") for side in _SIDES)
    placed = layout(source, target, "tsne", folder.manifest["seed"])
    with suppress(OSError):  # Looking at a run must work where nothing can be written.
        if not folder.is_replaced():
            (folder.path / DERIVED).mkdir(exist_ok=True)
            arrays = {f"{side}_{when}": place for side, place in zip(_SIDES, placed, strict=True)}
            save_arrays(folder.path / DERIVED / f"tsne-{when}.npz", arrays)
    return placed
