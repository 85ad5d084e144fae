"""A linear head that learns a sorting from other features, and knows what is unlike all of it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from cdad.model.geometry import middle, sums, unit

_RIDGE = 0.1
_LABELS_SAY = 0.3  # Beside the cosines to the categories, which also tell what is alike.
_FOLDS = 5
_UNFIT = 0.01  # The share of the pile's own images that would fit no category,
_LEEWAY = 0.25  # but originals are further off than thumbnails: by this share of the usual gap.


@dataclass(frozen=True)
class Lessons:
    """A row for each image."""

    labels: np.ndarray
    features: np.ndarray  # In which they were sorted.
    trust: np.ndarray
    of_pile: np.ndarray


@dataclass(frozen=True)
class Head:
    weights: np.ndarray  # From the views side by side to logits.
    biases: np.ndarray
    centres: np.ndarray  # In the first view, which has unit rows.
    least_cosine: float  # To the nearest of those, for an image that fits.


def fit_head(views: list[np.ndarray], lessons: Lessons, count: int) -> Head:
    """The logits' scale and `least_cosine` come from images that the fit had not seen."""
    labels, rows = lessons.labels, np.hstack(views, dtype=float)
    spreads = np.array([max(view.var(axis=0).sum(), 1e-9) * len(views) for view in views])
    scale = np.repeat(spreads**-0.5, [view.shape[1] for view in views])
    targets = lessons.features @ unit(sums(lessons.features, labels, count)).T
    targets[np.arange(len(labels)), labels] += _LABELS_SAY

    def fit(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ridge = Ridge(_RIDGE).fit(rows[seen] * scale, targets[seen], lessons.trust[seen] + 1e-3)
        weights = (ridge.coef_.reshape(count, -1) * scale).T
        return weights, ridge.intercept_, unit(sums(views[0][seen], labels[seen], count))

    scores, cosines = np.zeros(targets.shape), np.zeros(len(rows))
    folds = np.arange(len(rows)) % _FOLDS
    for fold in np.unique(folds) if len(rows) > 1 else ():
        (weights, biases, centres), unseen = fit(folds != fold), folds == fold
        scores[unseen] = rows[unseen] @ weights + biases
        cosines[unseen] = (views[0][unseen] @ centres.T).max(axis=1)

    def surprise(sharpness: float) -> float:
        return -log_softmax(sharpness * scores, axis=1)[np.arange(len(rows)), labels].mean()

    sharpness, (weights, biases, centres) = (
        minimize_scalar(surprise, bounds=(1, 30)).x,
        fit(folds >= 0),
    )
    least = middle(cosines[lessons.of_pile], share=_UNFIT)
    least -= _LEEWAY * (middle(cosines[lessons.of_pile]) - least)
    return Head(sharpness * weights, sharpness * biases, centres, least)
