"""Write a new run's files into its draft folder."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import cdad
from cdad import atomic
from cdad.cluster.space import Space
from cdad.config import Config
from cdad.explain.layout import Kind, layout
from cdad.intake.scan import Side
from cdad.runs import folder as files
from cdad.runs.history import History
from cdad.runs.maps import LAID_OUT
from cdad.runs.sorting import Sorting
from cdad.runs.table import skipped_csv

_PACKAGES = ("torch", "timm", "numpy", "scikit-learn", "umap-learn", "pillow")


@dataclass(frozen=True)
class Embeddings:
    """One side's rows: untrained, trained, and in the space where they were sorted."""

    before: np.ndarray
    after: np.ndarray
    features: np.ndarray

    def take(self, rows: np.ndarray) -> "Embeddings":
        parts = (self.before, self.after, self.features)
        return Embeddings(*(part.astype(np.float16)[rows] for part in parts))


def save_embeddings(draft: Path, source: Embeddings, target: Embeddings, space: Space) -> None:
    arrays = {f"space_{name}": value for name, value in asdict(space).items()}
    for side, embeddings in (("source", source), ("target", target)):
        arrays |= {f"{side}_{name}": value for name, value in vars(embeddings).items()}
    files.save_arrays(draft / files.EMBEDDINGS, arrays)


def load_space(folder: files.RunFolder) -> Space:
    return Space(
        *(folder.array(files.EMBEDDINGS, f"space_{name}") for name in Space.__annotations__)
    )


def save_maps(
    draft: Path, source: Embeddings, target: Embeddings, seed: int, kind: Kind = "umap"
) -> None:
    arrays = {}
    for when, name in LAID_OUT.items():
        placed = layout(getattr(source, name), getattr(target, name), kind, seed)
        arrays[f"source_{when}"], arrays[f"target_{when}"] = placed
    files.save_arrays(draft / files.MAPS, arrays)


def side_columns(name: str, side: Side) -> dict[str, list[Any]]:
    return {
        f"{name}_paths": [picture.path for picture in side.pictures],
        f"{name}_digests": [picture.digest for picture in side.pictures],
    }


def finish(
    draft: Path,
    config: Config,
    sorting: Sorting,
    images: dict[str, list[Any]],
    skipped: dict[str, list[tuple[str, str]]],
    **facts: Any,
) -> None:
    atomic.write_json(draft / files.IMAGES, images)
    atomic.write_bytes(draft / files.SKIPPED, skipped_csv(skipped))
    manifest = {
        "format": files.FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": config.seed,
        "config": config.model_dump(),
        "packages": {"cdad": cdad.__version__} | {name: version(name) for name in _PACKAGES},
    }
    atomic.write_json(draft / files.MANIFEST, manifest | facts)
    History(files.RunFolder(draft)).start(sorting)
