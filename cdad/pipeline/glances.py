"""Glance at the images beyond the sample, and look in full only at those that stay in doubt.

Some of the sample's images get both looks. They show how a glance's embeddings must be corrected,
and how sure it must be before it agrees with a full look.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from cdad.intake.scan import Picture
from cdad.model.categories import Categories
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, unit
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.methods import Sorted
from cdad.settings.config import GLANCE_COST
from cdad.train.data import Sample

Look = Callable[[Sequence[Picture]], Embeddings]
_PAIRED_LABELLED, _PAIRED_UNLABELLED = 48, 128
_FEWEST_PAIRED = 40
# Of the sample's pile, in a category on average. Small categories are found by fine differences.
_FEWEST_EACH = 25
_PENALTY = 0.5  # Of the correction, beside a row's squared distance from the mean.
_FORGIVEN = 1  # Glances that were sure and wrong. One stray image should not slow a whole pile.
_ALWAYS_IN_DOUBT = 0.1  # The least sure share, among which a category that the sample lacks is.
_WORTHWHILE = 0.85  # Of the cost of full looks.


class Correction:
    """Predicts a full look's embeddings from a glance's."""

    def __init__(self, glanced: Embeddings, full: Embeddings) -> None:
        self._models = {}
        for name, rows in vars(glanced).items():
            if not rows.size:
                continue
            rows = rows.astype(np.float32)
            penalty = _PENALTY * max(float(rows.var(axis=0).sum()), 1e-9)
            self._models[name] = Ridge(penalty).fit(rows, getattr(full, name) - rows)

    def __call__(self, glanced: Embeddings) -> Embeddings:
        fixed = {
            name: (rows := getattr(glanced, name))
            + model.predict(rows.astype(np.float32)).astype(rows.dtype)
            for name, model in self._models.items()
        }
        return Embeddings(**fixed | {name: unit(fixed[name]) for name in ("before", "after")})


@dataclass(frozen=True)
class Glancing:
    correction: Correction
    learned: Learned
    categories: Categories
    least_confidence: float
    cost: float  # Of an image, in full passes.

    def unlabelled_in_doubt(self, corrected: Embeddings) -> np.ndarray:
        placed = self.categories.predict(self.learned.pile(corrected))
        return placed.confidence <= self.least_confidence

    def labelled_in_doubt(self, corrected: Embeddings, labels: np.ndarray) -> np.ndarray:
        cosines = self.learned.labelled(corrected) @ unit(self.categories.pile.known.centroids).T
        return cosines.argmax(axis=1) != labels


def try_glancing(
    sample: Sample, full: Embeddings, sorted_sample: Sorted, glance: Look
) -> Glancing | None:
    """`full` is of the sample's pictures. None where glances would harm, or not pay."""
    (learned, found, features), sources = sorted_sample, len(sample.source)
    tested = min(_PAIRED_UNLABELLED, len(sample.target) // 3)
    if tested < _FEWEST_PAIRED or len(sample.target) < _FEWEST_EACH * len(set(found.labels)):
        return None
    rows = np.concatenate([sources + np.arange(tested), evenly_spaced(sources, _PAIRED_LABELLED)])
    pictures = sample.pictures
    glanced, paired = glance([pictures[row] for row in rows]), full.take(rows)

    # Neither the correction nor the categories may have seen the image that tests them.
    corrected = glanced.blank(len(rows))
    for shown, hidden in KFold(8, shuffle=True, random_state=0).split(rows):
        correction = Correction(glanced.take(shown), paired.take(shown))
        corrected.put(hidden, correction(glanced.take(hidden)))
    known = Known.of(learned.labelled(full.take(slice(sources))), sample.labels)
    others = Categories.of(features[tested:], found.labels[tested:], known)
    placed = others.predict(learned.pile(corrected.take(slice(tested))))
    wrong = placed.confidence[placed.labels != others.predict(features[:tested]).labels]
    floor = float(np.quantile(placed.confidence, _ALWAYS_IN_DOUBT))
    least = max([floor, *np.sort(wrong)[::-1][_FORGIVEN:].tolist()])
    cost = GLANCE_COST + float(np.mean(placed.confidence <= least))
    if cost > _WORTHWHILE:
        return None
    return Glancing(Correction(glanced, paired), learned, others, least, cost)
