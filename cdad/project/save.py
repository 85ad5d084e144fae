"""Write a new run's files into its draft folder."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import cdad
from cdad.common import atomic
from cdad.encode.backbones.weights import weights_hash
from cdad.intake.scan import Side
from cdad.model.embeddings import Embeddings
from cdad.model.maps.layout import Kind, layout
from cdad.project import folder as files
from cdad.project.history import History
from cdad.project.sorting import Sorting
from cdad.queries.table import skipped_csv
from cdad.settings.config import Config

_PACKAGES = ("torch", "timm", "numpy", "scikit-learn", "umap-learn", "pillow")


def side_arrays(
    side: str, embeddings: Embeddings, features: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> dict[str, np.ndarray]:
    """What is kept of one side's rows: untrained, trained, and as they were compared."""
    parts = {"before": embeddings.before, "after": embeddings.after, "features": features}
    return {
        f"{side}_{name}": part.astype(np.float16, copy=False)[rows] for name, part in parts.items()
    }


def save_maps(draft: Path, stored: dict[str, np.ndarray], seed: int, kind: Kind = "umap") -> None:
    """The map from before training is drawn if someone asks for it."""
    source, target = layout(stored["source_features"], stored["target_features"], kind, seed)
    files.save_arrays(draft / files.MAPS, {"source_after": source, "target_after": target})


def side_columns(name: str, side: Side) -> dict[str, list[Any]]:
    return {
        f"{name}_paths": [picture.path for picture in side.pictures],
        f"{name}_digests": [picture.file_digest for picture in side.pictures],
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
    companion = facts.get("companion")
    manifest = {
        "format": files.FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": config.seed,
        "weights_sha256": weights_hash(facts["backbone"]),
        "companion_sha256": companion and weights_hash(companion),
        "config": config.model_dump(),
        "packages": {"cdad": cdad.__version__} | {name: version(name) for name in _PACKAGES},
    }
    atomic.write_json(draft / files.MANIFEST, manifest | facts)
    History(files.RunFolder(draft)).start(sorting)
