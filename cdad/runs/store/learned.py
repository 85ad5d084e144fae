"""Store and read what a run learned from its labels."""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cdad.cluster.learned import Learned
from cdad.cluster.linking import Known, known_from
from cdad.cluster.metric import Block, Metric
from cdad.cluster.validation import Validation
from cdad.cluster.vocabulary import Vocabulary
from cdad.runs.store.folder import EMBEDDINGS, LEARNED, RunFolder, reading, save_arrays


def save_learned(draft: Path, learned: Learned) -> None:
    known = learned.known
    parts: dict[str, Any] = {f"block{n}": block for n, block in enumerate(learned.metric.blocks)}
    parts |= {"validation": known.validation, "vocabulary": learned.vocabulary}
    arrays = {
        f"{prefix}_{field.name}": getattr(part, field.name)
        for prefix, part in parts.items()
        for field in (fields(part) if part else ())
    }
    loose = {"styles": learned.metric.styles, "centroids": known.centroids}
    save_arrays(draft / LEARNED, arrays | loose | {"least_match": known.least_match})


def load_learned(folder: RunFolder) -> Learned:
    if folder.training_format == 1:
        return _of_format_1(folder)
    with reading(folder.file(LEARNED)) as path, np.load(path) as archive:
        count = sum(name.endswith("_weight") for name in archive)
        blocks = tuple(_read(Block, archive, f"block{number}") for number in range(count))
        validation = _read(Validation, archive, "validation")
        return Learned(
            Metric(blocks, archive["styles"]),
            Known(archive["centroids"], validation, float(archive["least_match"])),
            _read(Vocabulary, archive, "vocabulary") if "vocabulary_vectors" in archive else None,
        )


@lru_cache(maxsize=4)
def load_known(folder: RunFolder) -> Known:
    return load_learned(folder).known


def _read(kind: Any, archive: Mapping[str, np.ndarray], prefix: str) -> Any:
    values = (archive[f"{prefix}_{field.name}"] for field in fields(kind))
    return kind(*(value if value.ndim else value.item() for value in values))


def _of_format_1(folder: RunFolder) -> Learned:
    """It had one block, the trained embedding, and kept nothing about the classes."""

    def space(name: str) -> np.ndarray:
        return folder.array(EMBEDDINGS, f"space_{name}")

    origins = space("target_origin") + space("style_shifts")
    block = Block(space("projection"), space("source_origin"), origins)
    known = known_from(folder.source_features, folder.source_labels, folder.features)
    return Learned(Metric((block,), space("styles")), known)
