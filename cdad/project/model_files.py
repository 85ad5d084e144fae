"""A model's folder: its space, and every batch's rows as that model sees them."""

import shutil
from pathlib import Path

import numpy as np

from cdad.common import atomic, npy, spill
from cdad.model.space import Space
from cdad.project.arrays import Rows, reading, save_rows
from cdad.project.batches import Batch
from cdad.project.folder import BATCHES, LEARNED, LOSSES, WEIGHTS

# Of a batch: the embedding before and after training, and the features that are sorted. The
# mapped rows of a batch that was trained on also have those as they would have been without that.
VIEWS = BEFORE, AFTER, FEATURES, UNTRAINED = "before", "after", "features", "untrained"
MAP = "map"
CALIBRATION = "flattery"  # Its name in the record of a training.
SEEKS = "seeks_subjects"  # In the manifest.
_SUBJECTS = "subjects.npy"
_PART = 8192
_MOST_MAPPED = 20_000


def save_space(model: Path, space: Space) -> None:
    with atomic.writing(model / LEARNED) as file:
        np.savez(file, **space.to_arrays())


def load_space(model: Path) -> Space:
    with reading(model / LEARNED) as path, npy.archive(path) as archive:
        return Space.from_arrays(archive)


def mapped_count(count: int, total: int) -> int:
    """How many of a batch's first rows the page's map shows. They are a random sample."""
    return min(count, -(-_MOST_MAPPED * count // total))


def save_views(folder: Path, rows: np.ndarray, **views: np.ndarray | Rows | None) -> None:
    """These rows of each. All but the map are kept as halves."""
    for name, view in views.items():
        if view is not None:
            parts = (
                spill.take(view, part) if isinstance(view, np.ndarray) else view[part]
                for part in np.split(rows, range(_PART, len(rows), _PART))
            )
            kind = np.float32 if name == MAP else np.float16
            save_rows(folder / f"{name}.npy", (part.astype(kind) for part in parts), len(rows))


def copy_model(old: Path, new: Path, names: tuple[str, ...] = (WEIGHTS, LEARNED, LOSSES)) -> None:
    new.mkdir(parents=True, exist_ok=True)
    for name in names:
        with reading(old / name) as path, path.open("rb") as file, atomic.writing(new / name) as to:
            shutil.copyfileobj(file, to)


def save_subjects(project: Path, key: str, boxes: np.ndarray) -> None:
    """Where the model looked, in the batch's images whose subject it sought."""
    if boxes.any():
        save_rows(project / BATCHES / key / _SUBJECTS, boxes)


def subjects_of(project: Path, batch: Batch) -> np.ndarray:
    """[rows, 4] in shares of each picture, and zeros for one that counts as a whole."""
    with reading(project / BATCHES / batch.key / _SUBJECTS) as file:
        return npy.load(file) if file.exists() else np.zeros((batch.count, 4), np.float32)
