"""Store and read what a run learned from its labels."""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cdad.model.embeddings import LEAD
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.space import KINDS, Block, Space, view_name
from cdad.model.vocabulary import Vocabulary
from cdad.project.folder import EMBEDDINGS, LEARNED, RunFolder, reading, save_arrays

# The views of formats 1 and 2, which knew them by position.
_OF_ONE_BACKBONE = [view_name(LEAD, kind) for kind in KINDS]


def save_learned(draft: Path, learned: Learned) -> None:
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
    save_arrays(draft / LEARNED, arrays)


def load_learned(folder: RunFolder) -> Learned:
    if folder.training_format == 1:
        return _of_format_1(folder)
    with reading(folder.file(LEARNED)) as path, np.load(path) as archive:
        count = sum(name.endswith("_weight") for name in archive)
        names = archive["views"].tolist() if "views" in archive else _OF_ONE_BACKBONE
        blocks = {names[n]: _read(Block, archive, f"block{n}") for n in range(count)}
        return Learned(
            Space(blocks, archive["styles"], archive.get("reduction")),
            _read(Vocabulary, archive, "vocabulary") if "vocabulary_vectors" in archive else None,
        )


@lru_cache(maxsize=4)
def load_known(folder: RunFolder) -> Known:
    return Known.of(folder.source_features, folder.source_labels)


def _read(kind: Any, archive: Mapping[str, np.ndarray], prefix: str) -> Any:
    values = (archive[f"{prefix}_{field.name}"] for field in fields(kind))
    return kind(*(value if value.ndim else value.item() for value in values))


def _of_format_1(folder: RunFolder) -> Learned:
    """It had one block, the trained embedding."""

    def space(name: str) -> np.ndarray:
        return folder.array(EMBEDDINGS, f"space_{name}")

    origins = space("target_origin") + space("style_shifts")
    block = Block(space("projection"), space("source_origin"), origins)
    return Learned(Space({_OF_ONE_BACKBONE[0]: block}, space("styles")))
