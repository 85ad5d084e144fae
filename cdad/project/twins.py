"""The pairs of items that are the same picture. Each batch keeps those that it brought."""

import io
import math
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cdad.common.errors import CdadError
from cdad.model.geometry import nearest_in_cells
from cdad.project.arrays import load_rows, save_rows
from cdad.project.batches import Batch
from cdad.project.columns import SUBFOLDER
from cdad.project.same_picture import sameness, standard
from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project

_PAIRS = np.dtype([("one", "i8"), ("other", "i8"), ("likeness", "f4")])  # Of items' ids.
_CANDIDATES = 2  # By each sketch.
_LEAST_ALIKE = 0.5  # In the correlation of their sketches.
_PART = 256


def twins(project: Project) -> np.ndarray:
    def every() -> np.ndarray:
        return np.concatenate([_of_batch(project, batches) for batches in _growing(project)])

    return project.remembered(twins, None, every)


def copies(project: Project, sorting: Sorting) -> pd.DataFrame:
    """The items that have a twin, best first: `picture`, `side`, `row`, `path`, `score`, `present`.

    Twins have the same `picture`. A labelled image is the best, then the one with most metadata,
    the largest, and the earliest. One that is set aside or has no label is not `present`.
    """
    table = project.remembered(copies, None, partial(_with_twins, project))
    is_target, rows = (table["side"] == "target").to_numpy(), table["row"].to_numpy()
    present, cells = np.zeros(len(table), bool), np.zeros(len(table), int)
    present[is_target] = sorting.labels[rows[is_target]] != ASIDE
    present[~is_target] = sorting.source[rows[~is_target]] >= 0
    for name in set(project.column_names()) - {SUBFOLDER, *project.cut_column_names()}:
        cells[is_target] += project.column(name).codes[rows[is_target]] > 0
    return table.assign(present=present, cells=cells).sort_values(
        ["side", "cells", "pixels", "batch", "path"], ascending=[True, False, False, True, True]
    )


def _with_twins(project: Project) -> pd.DataFrame:
    pairs = twins(project)
    ids, places = np.unique(np.r_[pairs["one"], pairs["other"]], return_inverse=True)
    links = sparse.coo_matrix((pairs["likeness"], places.reshape(2, -1)), (len(ids),) * 2)
    scores = np.zeros(len(ids))
    np.maximum.at(scores, places, np.tile(pairs["likeness"].clip(max=1), 2))
    pictures = connected_components(links, directed=False)[1]
    table, sides = pd.DataFrame({"picture": pictures, "score": scores}), []
    for side, items in (("source", project.source), ("target", project.target)):
        rows, there = items.find(ids)
        pixels = [_pixels(items.thumbnail(row)) for row in rows.tolist()]
        own = table[there].assign(side=side, row=rows, batch=items.batch_numbers(rows))
        sides.append(own.assign(path=items.paths_of(rows), pixels=pixels))
    return pd.concat(sides)


def _pixels(thumbnail: bytes) -> int:
    """Of the original, whose size is the thumbnail's comment. An older thumbnail has none."""
    image = Image.open(io.BytesIO(thumbnail))
    size = image.info["comment"].split(b"x") if "comment" in image.info else image.size
    return math.prod(map(int, size))


def are_known(project: Project) -> bool:
    files = (_file(project, batches) for batches in _growing(project))
    return project.remembers(twins) or all(file.exists() for file in files)


def _growing(project: Project) -> list[list[Batch]]:
    """For each batch, it and those before it."""
    batches = [batch for batch in project.batches if batch.role != "earlier"]
    return [batches[: number + 1] for number in range(len(batches))]


def _file(project: Project, batches: list[Batch]) -> Path:
    stamp = zlib.crc32(" ".join(batch.key for batch in batches).encode())
    return project.derived(batches[-1].key) / f"twins-{stamp}.npy"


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
