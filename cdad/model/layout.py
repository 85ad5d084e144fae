"""Two-dimensional maps of source and target."""

from typing import Literal

import numpy as np
from scipy.linalg import orthogonal_procrustes

from cdad.model.geometry import evenly_spaced, nearest, unit
from cdad.model.umap_process import umap

Kind = Literal["umap", "tsne", "flat"]
_MOST_FITTED = {"umap": 5000, "tsne": 2500, "flat": 200}
_FEWEST_FITTED = 12
_NEIGHBOURS = 15
_BATCH = 4096


def layout(
    source: np.ndarray, target: np.ndarray, kind: Kind, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A bounded sample is laid out, and each other image goes among its nearest in it."""
    most = _MOST_FITTED[kind]
    source_rows = evenly_spaced(len(source), max(most // 3, most - len(target)))
    target_rows = evenly_spaced(len(target), most - len(source_rows))
    fitted = unit(np.concatenate([source[source_rows], target[target_rows]]))
    if kind == "flat" or len({row.tobytes() for row in fitted}) < _FEWEST_FITTED:
        flat = _principal_plane(fitted)
    else:
        flat = _umap(fitted, seed) if kind == "umap" else _tsne(fitted, seed)

    def placed(side: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        found = np.empty((len(side), 2), dtype=np.float32)
        found[rows], rest = places, np.setdiff1d(np.arange(len(side)), rows)
        for some in np.split(rest, range(_BATCH, len(rest), _BATCH)):
            found[some] = placed_among(side[some], fitted, flat)
        return found

    of_source, of_target = np.split(flat, [len(source_rows)])
    return placed(source, source_rows, of_source), placed(target, target_rows, of_target)


def placed_among(rows: np.ndarray, others: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The median, so that an image between two islands lands on one and not in the sea."""
    return np.median(places[nearest(unit(rows), others, 3)[0]], axis=1)


def turned_like(
    sides: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A map's way up is chance. Turn one to match another of the same images."""
    points, goal = np.concatenate(sides), np.concatenate(other)
    centred = points - points.mean(axis=0)
    turn = orthogonal_procrustes(centred, goal - goal.mean(axis=0))[0]
    turned = (centred @ turn + goal.mean(axis=0)).astype(np.float32)
    return turned[: len(sides[0])], turned[len(sides[0]) :]


def _principal_plane(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # Too slow an import for opening a run.

    centred = points - points.mean(axis=0)
    return centred @ randomized_svd(centred, 2, random_state=0)[2].T


def _umap(points: np.ndarray, seed: int) -> np.ndarray:
    # Exact neighbours by matrix product are faster at this size than UMAP's own search.
    indices, cosines = nearest(points, points, min(_NEIGHBOURS, len(points) - 1))
    start = _principal_plane(points)
    distances = (1 - cosines).clip(min=0)
    return umap(indices.astype(np.int32), distances, 10 * start / np.abs(start).max(), seed)


def _tsne(points: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(points)
