"""A run's maps. UMAP comes with the run; t-SNE is worked out when first asked for."""

from typing import Literal

import numpy as np
from filelock import FileLock

from cdad.runs.folder import DERIVED, EMBEDDINGS, MAPS, RunFolder, save_arrays

_SIDES = ("source", "target")
LAID_OUT = {"before": "before", "after": "features"}  # Which embeddings each map shows.


def positions(
    folder: RunFolder, kind: Literal["umap", "tsne"], when: str
) -> tuple[np.ndarray, np.ndarray]:
    file = MAPS if kind == "umap" else f"{DERIVED}/tsne-{when}.npz"
    if kind == "tsne" and not (folder.path / file).exists():
        from cdad.explain.layout import layout

        (folder.path / DERIVED).mkdir(exist_ok=True)
        with FileLock(folder.path / DERIVED / "lock"):
            if not (folder.path / file).exists():
                source, target = (folder.array(EMBEDDINGS, f"{s}_{LAID_OUT[when]}") for s in _SIDES)
                placed = layout(source, target, kind, folder.manifest["seed"])
                names = (f"{side}_{when}" for side in _SIDES)
                save_arrays(folder.path / file, dict(zip(names, placed, strict=True)))
    return folder.array(file, f"source_{when}"), folder.array(file, f"target_{when}")
