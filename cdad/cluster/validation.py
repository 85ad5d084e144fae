"""Measure a metric on labelled classes that it was not shown, and on the pile."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.geometry import centroids, class_sample, evenly_spaced, nearest, sums, unit

_MOST_RANKED = 1000
_MOST_COMPARED = 3000
_NEIGHBOURS = 3
_STAND_INS = 8  # Places in the pile that serve as classes, where there are none.
_WIDEST_RADIUS = 0.45  # Past this, categories that are merely related begin to join.
# Where even the closest known classes are unrelated, categories are coarse, and may be wider.
_FAR_APART = 0.22
_MOST_LEEWAY = 0.15
_ENOUGH_CLASSES = 4  # Fewer lie far apart merely because they are centred.
_SHORT_OF_A_CLASS = 0.85  # Of the distance between known classes that lie close together.
_NEIGHBOURLY = 0.6  # Of the distance between neighbours in the pile.


@dataclass(frozen=True)
class Validation:
    """NaN where the labelled rows cannot tell."""

    precision: float  # The mean average precision of finding a row's class mates.
    cohesion: float  # The usual cosine between two rows of a class.
    confusion: np.ndarray  # For each class, the cosine to the closest other.
    agreement: float  # How often neighbours in the pile are nearest to the same class.
    closeness: float  # The usual cosine between neighbours in the pile.

    @property
    def merit(self) -> float:
        """Labels alone cannot show which features survive a change of domain. The pile can."""
        return float(np.nan_to_num(self.precision, nan=1) * self.agreement)

    @property
    def radius(self) -> float:
        """The cosine distance within which two groups are one category.

        It stops short of the next known class, and of twice a class's own width, but is not so
        small that neighbours in the pile come apart.
        """
        closest = np.quantile(self.confusion, 0.75) if len(self.confusion) else np.nan
        widest = np.fmin(_SHORT_OF_A_CLASS * (1 - closest), 2 * (1 - self.cohesion))
        # Classes of one row each lie far apart merely by their noise.
        telling = len(self.confusion) >= _ENOUGH_CLASSES and not np.isnan(self.cohesion)
        leeway = np.clip(_FAR_APART - closest, 0, _MOST_LEEWAY) if telling else 0
        least = _NEIGHBOURLY * (1 - self.closeness)
        return float(
            np.clip(np.fmax(np.nan_to_num(widest, nan=1), least), 0.01, _WIDEST_RADIUS + leeway)
        )


def validate(
    labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray, hidden: np.ndarray | None = None
) -> Validation:
    """`hidden` is the labelled rows in two metrics: learned without the even classes, and the odd.

    A metric that was not learned from the labels needs none.
    """
    pile = pile[evenly_spaced(len(pile), _MOST_COMPARED)]
    neighbours, cosines = nearest(pile, pile, _NEIGHBOURS + 1)
    others = slice(int(len(pile) > 1), None)
    closeness = float(cosines[:, others].mean())

    def agreement(classes: np.ndarray) -> float:
        # Both centred, or what is left of a shift would make all rows agree on one class.
        closest = ((pile - pile.mean(axis=0)) @ unit(classes - classes.mean(axis=0)).T).argmax(
            axis=1
        )
        return float(np.mean(closest[neighbours[:, others]] == closest[:, None]))

    if not len(labels):
        stand_ins = pile[neighbours[evenly_spaced(len(pile), _STAND_INS)]].mean(axis=1)
        return Validation(np.nan, np.nan, np.zeros(0), agreement(stand_ins), closeness)
    sizes, ranked = np.bincount(labels), class_sample(labels, _MOST_RANKED)
    precision, cohesion, confusion = [], np.zeros(len(sizes)), np.zeros(len(sizes))
    for fold, features in enumerate((labelled, labelled) if hidden is None else hidden):
        asked = labels[ranked] % 2 == fold
        precision.append(_average_precision(features[ranked], labels[ranked], asked))
        pairs = np.square(sums(features, labels)).sum(axis=1) - sizes
        cohesion[fold::2] = (pairs / np.maximum(sizes * (sizes - 1), 1))[fold::2]
        classes = centroids(features, labels)
        between = classes @ classes.T
        np.fill_diagonal(between, -1)
        confusion[fold::2] = between.max(axis=1)[fold::2]
    measurable = sizes.max() > 1
    return Validation(
        precision=float(np.concatenate(precision).mean()) if measurable else np.nan,
        cohesion=float(np.median(cohesion[sizes > 1])) if measurable else np.nan,
        confusion=confusion.clip(max=1),
        agreement=agreement(unit(sums(labelled, labels))),
        closeness=closeness,
    )


def _average_precision(features: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each asked row that has class mates."""
    rows = np.flatnonzero(asked & (np.bincount(labels)[labels] > 1))
    cosines = features[rows] @ features.T
    cosines[np.arange(len(rows)), rows] = -np.inf
    hits = labels[np.argsort(-cosines, axis=1)[:, :-1]] == labels[rows, None]
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return (precisions * hits).sum(axis=1) / hits.sum(axis=1)
