"""Learn, for one kind of feature, which differences between two rows matter."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from cdad.cluster.geometry import means, nearest, renumber, unit

_COMPONENTS = 192  # Past this, a few hundred rows give more noise than directions.
_NEIGHBOURS = 3  # So few are of a row's own category even in a small pile.
_LEAST_SHRINKAGE = 0.35  # New categories may differ where the known ones only vary.


def principal_axes(rows: np.ndarray, classes: int) -> np.ndarray:
    """[D, d], scaled so that the rows lie at a distance of about 1 from their mean."""
    rows = rows - rows.mean(axis=0)
    largest = np.abs(rows).max() or 1
    count = min(max(_COMPONENTS, classes), *rows.shape)
    _, lengths, axes = randomized_svd(rows / largest, count, n_iter=2, random_state=0)
    radius = np.linalg.norm(lengths) / np.sqrt(len(rows)) * largest
    return (axes.T / (radius or 1)).astype(rows.dtype)


def neighbour_scatter(rows: np.ndarray, white: np.ndarray) -> np.ndarray:
    """How rows differ from their nearest: the variation within a category, without labels.

    They are sought after the labels' whitening, or they might share a nuisance and not a category.
    """
    rows = unit(rows - rows.mean(axis=0))
    whitened = unit(rows @ white)
    neighbours = nearest(whitened, whitened, _NEIGHBOURS + 1)[0][:, 1:]
    differences = (rows[:, None] - rows[neighbours]).reshape(-1, rows.shape[1])
    return _normalised(differences.T @ differences) * len(rows)


def class_scatter(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How labelled rows differ from their class's mean. With one row a class it is zero."""
    if not len(rows):
        return np.zeros((rows.shape[1],) * 2)
    rows, labels = unit(rows - rows.mean(axis=0)), renumber(labels)
    residuals = rows - means(rows, labels)[labels]
    return _normalised(residuals.T @ residuals) * (len(rows) - labels.max() - 1)


def whitener(*scatters: np.ndarray) -> np.ndarray:
    """[d, d]: shrinks the directions in which rows vary within a category.

    A scatter's trace is the number of rows behind it. The fewer those are for each direction, the
    less it is believed.
    """
    width = len(scatters[0])
    counts = np.array([np.trace(scatter) for scatter in scatters])
    beliefs = counts / (counts + width / 4)
    covariance = np.tensordot(beliefs, [_normalised(scatter) for scatter in scatters], axes=1)
    shrinkage = max(_LEAST_SHRINKAGE, width / (width + 2 * counts.sum()))
    variances, directions = np.linalg.eigh(width * _normalised(covariance))
    return (directions / np.sqrt((1 - shrinkage) * variances.clip(min=0) + shrinkage)).astype("f4")


def _normalised(scatter: np.ndarray) -> np.ndarray:
    return scatter / max(np.trace(scatter), 1e-12)
