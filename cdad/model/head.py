"""A linear head that learns a sorting from other features, and knows what is unlike all of it."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from cdad.model.geometry import middle, sums, unit

_RIDGE = 0.1
_FOLDS = 5
_UNFIT = 0.01  # The share of the project's own images that would fit no category.


@dataclass(frozen=True)
class Head:
    """Rows are taken as `(row - origin) * scale`."""

    origin: np.ndarray
    scale: np.ndarray
    weights: np.ndarray  # [D, categories], to logits.
    biases: np.ndarray
    centres: np.ndarray  # [categories, D] unit rows.
    least_cosine: float  # To the nearest of those, for a row that fits.


def fit_head(views: list[np.ndarray], labels: np.ndarray, count: int, trust: np.ndarray) -> Head:
    """Each view is [images, versions, d], and the first version is the image as it is.

    The logits' scale and `least_cosine` come from images that the fit had not seen.
    """
    origin = np.concatenate([view.mean(axis=(0, 1)) for view in views])
    spreads = [max(float(view.var(axis=(0, 1)).sum()), 1e-9) * len(views) for view in views]
    scale = np.repeat(np.array(spreads) ** -0.5, [view.shape[2] for view in views])
    rows = ((np.concatenate(views, axis=2) - origin) * scale).astype(np.float32)

    def fit(images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        root = np.sqrt(trust[images] / rows.shape[1], dtype=np.float32)[:, None, None]
        x = (np.pad(rows[images], ((0, 0), (0, 0), (0, 1)), constant_values=1) * root).reshape(
            -1, len(origin) + 1
        )
        y = sums(
            x * root.repeat(rows.shape[1])[:, None], labels[images].repeat(rows.shape[1]), count
        )
        solved = linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), y.T, assume_a="pos")
        return solved[:-1], solved[-1], unit(sums(rows[images].mean(axis=1), labels[images], count))

    scores, cosines = np.zeros((len(rows), count)), np.zeros(len(rows))
    folds = np.arange(len(rows)) % _FOLDS
    for fold in range(min(_FOLDS, len(rows))):
        (weights, biases, centres), unseen = fit(folds != fold), rows[folds == fold, 0]
        scores[folds == fold] = unseen @ weights + biases
        cosines[folds == fold] = (unit(unseen) @ centres.T).max(axis=1)

    def surprise(sharpness: float) -> float:
        return -log_softmax(sharpness * scores, axis=1)[np.arange(len(rows)), labels].mean()

    sharpness = minimize_scalar(surprise, bounds=(1, 30)).x
    weights, biases, centres = fit(folds >= 0)
    return Head(
        origin,
        scale,
        sharpness * weights,
        sharpness * biases,
        centres,
        middle(cosines, share=_UNFIT),
    )
