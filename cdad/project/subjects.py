"""Where cdad looked in the images whose subject it sought."""

from pathlib import Path

import numpy as np

from cdad.common import npy
from cdad.model.geometry import evenly_spaced
from cdad.model.likenesses import Likenesses
from cdad.model.pile import FEWEST_TO_GROUP, MOST_POOLED
from cdad.project.arrays import reading, save_rows
from cdad.project.batches import Batch
from cdad.project.folder import BATCHES
from cdad.project.model_files import BEFORE
from cdad.project.sorting import Sorting
from cdad.project.store import Project

SEEKS = "seeks_subjects"  # In the manifest.
_FILE = "subjects.npy"


def save_subjects(project: Path, key: str, boxes: np.ndarray) -> None:
    if boxes.any():
        save_rows(project / BATCHES / key / _FILE, boxes)


def subjects_of(project: Project, batch: Batch) -> np.ndarray:
    """[rows, 4] in shares of each picture, and zeros for one that counts as a whole."""
    with reading(project.path / BATCHES / batch.key / _FILE) as file:
        return npy.load(file) if file.exists() else np.zeros((batch.count, 4), np.float32)


def likenesses_of(project: Project, sorting: Sorting) -> Likenesses | None:
    """None if further images are taken whole."""
    rows, target = np.flatnonzero((sorting.labels >= 0) & ~sorting.flawed), project.target
    if not project.manifest.get(SEEKS) or len(rows) < FEWEST_TO_GROUP:
        return None
    rows = rows[evenly_spaced(len(rows), MOST_POOLED)]
    return Likenesses.of(target.features[rows], target.of_model(BEFORE)[rows], sorting.labels[rows])
