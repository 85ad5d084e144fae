"""Find the styles that are mixed in one target, so that categories can follow content."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from cdad.model.geometry import evenly_spaced, means, nearest, neighbour_mean, unit

_SAMPLE = 1500
_SMALLEST_STYLE = 20
_SAME_CONTENT = 0.58  # The usual cosine from a row of one half to its match in the other.
_ALONG_A_CLASS = 0.3  # A cosine that style does not have to a class's direction by chance.


def find_styles(embeddings: np.ndarray, classes: np.ndarray, depth: int = 2) -> np.ndarray:
    """The mean of each style, [styles, D]. Most targets have one.

    Two halves are styles if, once each is centred, they hold the same things, and if the line
    between them does not point at a known class.
    """
    sample = embeddings[evenly_spaced(len(embeddings), _SAMPLE)]
    centred = sample - sample.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    offsets = classes - classes.sum(axis=0) / max(len(classes), 1)
    class_directions = unit(offsets / (np.abs(offsets).max(initial=0) or 1))
    best, halves = _SAME_CONTENT, None
    if depth and len(np.unique(sample, axis=0)) >= 2 * _SMALLEST_STYLE:
        for axis in randomized_svd(centred, 3, random_state=0)[2]:
            start = (centred @ axis).std() * np.stack([axis, -axis])
            side = KMeans(2, init=start, n_init=1).fit_predict(centred)
            if np.bincount(side, minlength=2).min() < max(_SMALLEST_STYLE, 0.08 * len(side)):
                continue
            first, second = means(centred, side)
            if np.abs(class_directions @ unit(first - second)).max(initial=0) > _ALONG_A_CLASS:
                continue
            if (shared := _shared_content(centred, side)) > best:
                best, halves = shared, side
    if halves is None:
        return embeddings.mean(axis=0, keepdims=True)
    parts = [find_styles(sample[halves == half], classes, depth - 1) for half in (0, 1)]
    return np.concatenate(parts)


def _shared_content(embeddings: np.ndarray, side: np.ndarray) -> float:
    halves = [unit(embeddings[side == half] - embeddings[side == half].mean(0)) for half in (0, 1)]
    a, b = (unit(neighbour_mean(half, nearest(half, half, 8)[0])) for half in halves)
    return float(np.median(nearest(a, b, 1)[1]) + np.median(nearest(b, a, 1)[1])) / 2
