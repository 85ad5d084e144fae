"""The paper's inference: semi-supervised k-means over source and target together."""

import numpy as np

from cdad.model.geometry import sums, unit

_STARTS = 3
_MOST_ITERATIONS = 50


def semi_supervised_kmeans(
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
    clusters: int,
    pin_threshold: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """(target labels, unit centres) from unit rows. The known classes are the first centres.

    Labelled images stay in their class, and so do target images whose cosine to a known class's
    centre is above `pin_threshold`.
    """
    labelled = sums(source, labels)
    to_known = target @ unit(labelled).T
    pins = np.where(to_known.max(axis=1) > pin_threshold, to_known.argmax(axis=1), -1)
    rng = np.random.default_rng(seed)
    runs = [_single_run(labelled, target, pins, clusters, rng) for _ in range(_STARTS)]
    return max(runs, key=lambda run: float(np.sum(target * run[1][run[0]])))


def _single_run(
    labelled: np.ndarray,
    target: np.ndarray,
    pins: np.ndarray,
    clusters: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    centres = _plus_plus(unit(labelled), target, pins < 0, clusters, rng)
    previous = None
    for _ in range(_MOST_ITERATIONS):
        assigned = np.where(pins >= 0, pins, (target @ centres.T).argmax(axis=1))
        if previous is not None and np.array_equal(assigned, previous):
            break
        totals = sums(target, assigned, len(centres))
        totals[: len(labelled)] += labelled
        centres = np.where(totals.any(axis=1, keepdims=True), unit(totals), centres)
        previous = assigned
    return assigned, centres


def _plus_plus(
    known: np.ndarray, target: np.ndarray, free: np.ndarray, clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """k-means++ seeding that starts from the known centres."""
    centres = list(known)
    distance = (1 - (target @ known.T).max(axis=1)).astype(float).clip(min=0) * free
    while len(centres) < clusters and distance.sum() > 1e-5:
        centres.append(target[rng.choice(len(target), p=distance / distance.sum())])
        distance = np.minimum(distance, (1 - target @ centres[-1]).clip(min=0))
    return np.stack(centres)
