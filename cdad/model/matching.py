"""Match every source class with a group of its own, in a target that is known to hold them all."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from cdad.model.geometry import means, unit
from cdad.model.whitening import class_scatter, whitening

_RECENTRINGS = 3
_STARTS = 100  # Divided by the number of classes, since the mean of many is steady.


def matched_groups(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Each class's group. There must be at least as many groups as classes.

    New categories shift the target's mean, so the classes and their matches are each centred among
    themselves. That takes a search, from several sets of groups.
    """
    scatter = class_scatter(source, labels) + class_scatter(target, groups)
    white = whitening(scatter, len(source) + len(target))
    classes, centres = means(source, labels) @ white, means(target, groups) @ white
    classes, rng = unit(classes - classes.mean(axis=0)), np.random.default_rng(0)

    def improved(chosen: np.ndarray) -> tuple[float, list[int]]:
        for _ in range(_RECENTRINGS):
            cosines = classes @ unit(centres - centres[chosen].mean(axis=0)).T
            chosen = linear_sum_assignment(cosines, maximize=True)[1]
        fit = np.sum(classes * unit(centres[chosen] - centres[chosen].mean(axis=0)))
        return float(fit), chosen.tolist()

    count = 1 + _STARTS // len(classes)
    starts = [rng.permutation(len(centres))[: len(classes)] for _ in range(count)]
    return np.array(max(map(improved, starts))[1])
