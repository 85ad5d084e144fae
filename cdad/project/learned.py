"""Store and read what a run learned from its labels."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic, npy
from cdad.model.learned import Learned
from cdad.model.space import Block, Space
from cdad.model.vocabulary import Vocabulary
from cdad.project.arrays import reading
from cdad.project.folder import LEARNED


def save_learned(model: Path, learned: Learned) -> None:
    space = learned.space
    parts: dict[str, Any] = {f"block{n}": block for n, block in enumerate(space.blocks.values())}
    parts |= {"vocabulary": learned.vocabulary}
    arrays = {
        f"{prefix}_{field.name}": getattr(part, field.name)
        for prefix, part in parts.items()
        for field in (fields(part) if part else ())
    }
    arrays |= {"views": list(space.blocks), "styles": space.styles}
    if space.reduction is not None:
        arrays["reduction"] = space.reduction
    with atomic.writing(model / LEARNED) as file:
        np.savez(file, **arrays)


def load_learned(model: Path) -> Learned:
    with reading(model / LEARNED) as path, npy.archive(path) as archive:
        return learned_from(archive, archive["views"].tolist())


def learned_from(arrays: Mapping[str, np.ndarray], views: list[str]) -> Learned:
    blocks = {name: _read(Block, arrays, f"block{n}") for n, name in enumerate(views)}
    return Learned(
        Space(blocks, arrays["styles"], arrays.get("reduction")),
        _read(Vocabulary, arrays, "vocabulary") if "vocabulary_vectors" in arrays else None,
    )


def _read(kind: Any, archive: Mapping[str, np.ndarray], prefix: str) -> Any:
    values = (archive[f"{prefix}_{field.name}"] for field in fields(kind))
    return kind(*(value if value.ndim else value.item() for value in values))
