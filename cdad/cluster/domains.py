"""Where each domain's origin lies: how far the pile is shifted, and where the categories centre."""

import numpy as np

from cdad.cluster.geometry import means

_CLASSES_SAY = 3  # A mean over this few categories is half content, and only half a centre.


def first_origins(
    labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(labelled, pile), before any group is known."""
    middle = pile.mean(axis=0)
    if not len(labels):
        return middle, middle
    classes = means(labelled, labels)
    # A pile of few categories varies less than the labelled rows, and is off centre for that.
    narrower = max(1 - _variance(pile) / max(_variance(labelled), 1e-12), 0)
    explained = _variance(classes) * (narrower + 1 / len(classes))
    shift = _unexplained(middle - classes.mean(axis=0), explained)
    # So the classes help to place the centre: more if they are many, or if the pile is narrow.
    share = (0.8 * len(classes) / (len(classes) + _CLASSES_SAY) + narrower) / 2
    centre = (1 - share) * middle + share * (classes.mean(axis=0) + shift)
    return centre - shift, centre


def aligned_origins(
    classes: np.ndarray, groups: np.ndarray, sizes: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """(labelled, pile), from the means of the classes and groups, and the pairs that match."""
    middle = np.average(groups, axis=0, weights=np.sqrt(sizes))
    gaps = groups[pairs[0]] - classes[pairs[1]]
    if len(gaps) > 1:
        shift = _unexplained(gaps.mean(axis=0), _variance(gaps) / (len(gaps) - 1))
    else:
        explained = _variance(classes) * (1 / len(classes) + 1 / len(groups))
        shift = _unexplained(middle - classes.mean(axis=0), explained)
    share = len(groups) / (len(groups) + min(len(classes), _CLASSES_SAY))
    centre = share * middle + (1 - share) * (classes.mean(axis=0) + shift)
    return (centre - shift).astype(np.float32), centre.astype(np.float32)


def _unexplained(difference: np.ndarray, explained: float) -> np.ndarray:
    """James and Stein's shrinkage: less what chance or content would have made of its square."""
    return difference * np.float32(max(1 - explained / max(difference @ difference, 1e-12), 0))


def _variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).sum())
