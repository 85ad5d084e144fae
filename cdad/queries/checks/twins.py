"""The pairs of items that are the same picture. Each batch keeps those that it brought."""

import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from cdad.common.errors import CdadError
from cdad.model.geometry import nearest_in_cells
from cdad.project.arrays import load_rows, save_rows
from cdad.project.batches import Batch
from cdad.project.folder import BATCHES
from cdad.project.store import Project
from cdad.queries.checks.same_picture import sameness, standard

_PAIRS = np.dtype([("one", "i8"), ("other", "i8"), ("likeness", "f4")])  # Of items' ids.
_CANDIDATES = 2  # By each sketch.
_LEAST_ALIKE = 0.5  # In the correlation of their sketches.
_PART = 256


def twins(project: Project) -> np.ndarray:
    def every() -> np.ndarray:
        return np.concatenate([_of_batch(project, batches) for batches in _growing(project)])

    return project.remembered(twins, None, every)


def are_known(project: Project) -> bool:
    files = (_file(project, batches) for batches in _growing(project))
    return project.remembers(twins) or all(file.exists() for file in files)


def _growing(project: Project) -> list[list[Batch]]:
    """For each batch, it and those before it."""
    batches = [batch for batch in project.batches if batch.role != "earlier"]
    return [batches[: number + 1] for number in range(len(batches))]


def _file(project: Project, batches: list[Batch]) -> Path:
    stamp = zlib.crc32(" ".join(batch.key for batch in batches).encode())
    return project.path / BATCHES / batches[-1].key / f"twins-{stamp}.npy"


def _of_batch(project: Project, batches: list[Batch]) -> np.ndarray:
    file = _file(project, batches)
    with suppress(CdadError):
        return load_rows(file)
    found = _search(project, batches)
    with suppress(OSError):  # Looking at a run must work where nothing can be written.
        if not project.is_replaced():
            for outdated in file.parent.glob("twins-*"):
                outdated.unlink()
            save_rows(file, found)
    return found


def _search(project: Project, batches: list[Batch]) -> np.ndarray:
    """Identical files by their hash. Others by their sketches, and then by their thumbnails."""
    sides = [
        (project.items[batch.role], project.items[batch.role].rows(batch)) for batch in batches
    ]
    ids = np.concatenate([items.ids[rows] for items, rows in sides])
    content = np.concatenate([items.content[rows] for items, rows in sides])
    sketches = np.concatenate([items.traits["sketches"][rows] for items, rows in sides])
    _, firsts, which = np.unique(content, return_index=True, return_inverse=True)
    own = np.arange(len(ids) - batches[-1].count, len(ids))
    copies, asked = own[firsts[which[own]] != own], own[firsts[which[own]] == own]
    pairs = np.vstack([_candidates(each, asked, firsts) for each in sketches.swapaxes(0, 1)])
    pairs = ids[np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)]
    parts = np.split(pairs, range(_PART, len(pairs), _PART)) if len(pairs) else []
    likeness = np.concatenate([np.zeros(0), *map(partial(_compared, project), parts)])
    pairs = np.r_[pairs[likeness > 0], ids[np.column_stack([copies, firsts[which[copies]]])]]
    found = np.zeros(len(pairs), _PAIRS)
    found["one"], found["other"] = pairs.T
    found["likeness"] = np.r_[likeness[likeness > 0], np.ones(len(copies))]
    return found


def _candidates(sketches: np.ndarray, asked: np.ndarray, among: np.ndarray) -> np.ndarray:
    rows = standard(sketches.astype(np.float32))
    near, alike = nearest_in_cells(rows[asked], rows[among], _CANDIDATES + 1)
    return np.stack(np.broadcast_arrays(asked[:, None], among[near]), -1)[alike > _LEAST_ALIKE]


def _compared(project: Project, pairs: np.ndarray) -> np.ndarray:
    ids, places = np.unique(pairs, return_inverse=True)
    jpegs = np.empty(len(ids), object)
    for items in (project.source, project.target):
        rows, there = items.find(ids)
        jpegs[there] = items.thumbnails(rows)
    return sameness(jpegs.tolist(), places.reshape(pairs.shape))
