"""Fit one feature block's transform: whiten its nuisance variation, and centre each domain."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from cdad.model.geometry import evenly_spaced, means, nearest, neighbour_mean, principal_axes, unit
from cdad.model.space import Transform

_WIDEST = 1024  # A wider block is cut to its principal axes, since whitening costs the cube.
_ROW_WEIGHT = (
    3  # What each row's variation counts for, beside the same variation in all directions,
)
_ENOUGH_ROWS = 900  # but new categories may differ where the present ones only vary.
_SOURCE_WEIGHT = 3  # Beside a target row, whose neighbours show only the smallest variations.
_FEW_CLASSES = 3  # A mean over this few categories is half content, and only half a centre.
_LIFT = 2  # In units of a typical coordinate.
_SAMPLE = 1500
_SMALLEST_SUBDOMAIN = 20
_SAME_CONTENT = 0.58  # The usual cosine from a row of one half to its match in the other.
_ALONG_A_CLASS = 0.3  # A cosine that a domain shift does not have to a class's direction by chance.


class Whitener:
    """One block of both domains, scaled to about 1, with the target's subdomains aligned."""

    def __init__(
        self,
        source: np.ndarray,
        labels: np.ndarray,
        target: np.ndarray,
        subdomains: np.ndarray,
        changes: np.ndarray | None = None,
    ):
        """`changes` are what augmentations did. They replace the differences within classes."""
        rows = np.concatenate([source, target], dtype=np.result_type(target, np.float32))
        self._mean = rows.mean(axis=0)
        self._scale = np.abs(rows - self._mean).max() or 1
        rows = ((rows - self._mean) / self._scale).astype(np.float32)
        self._axes = principal_axes(rows, _WIDEST) if rows.shape[1] > _WIDEST else None
        rows = rows if self._axes is None else rows @ self._axes
        self._source, self._labels, target = rows[: len(labels)], labels, rows[len(labels) :]
        self._offsets = means(target, subdomains) - target.mean(axis=0)
        self._target, self._changes = target - self._offsets[subdomains], None
        if changes is not None:
            changes = changes if self._axes is None else changes @ self._axes
            self._changes = changes.T @ changes / max(float(np.square(changes).sum()), 1e-12)

    def transform(
        self, neighbours: np.ndarray | None, trusted: np.ndarray | None = None
    ) -> Transform:
        """With nothing to whiten by, it is only centred. Only `trusted` source rows count."""
        white = np.eye(self._target.shape[1], dtype=np.float32)
        source, target = self._source, self._target
        if neighbours is not None or self._changes is not None:
            white = self._matrix(neighbours, trusted)
            source, target = source @ white, target @ white
        source_origin, origin, lift = _origins_and_lift(source, self._labels, target)
        projection = (white if self._axes is None else self._axes @ white) / self._scale
        moved = self._mean @ projection
        target_origins = origin + moved + self._offsets @ white
        return Transform(projection, source_origin + moved, target_origins, lift=lift)

    def _matrix(self, neighbours: np.ndarray | None, trusted: np.ndarray | None) -> np.ndarray:
        """It shrinks the directions in which a row differs from its neighbours or class mates."""
        target, rows = self._target, len(self._target)
        scatter = np.zeros((target.shape[1],) * 2, np.float32)
        if neighbours is not None:
            differences = (target[:, None] - target[neighbours]).reshape(-1, target.shape[1])
            scatter += differences.T @ differences / np.float32(2 * neighbours.shape[1])
        if self._changes is not None:
            scatter += self._changes * (np.trace(scatter) or 1)
        elif trusted is not None and len(trusted):
            source, labels = self._source[trusted], self._labels[trusted]
            residuals = source - means(source, labels)[labels]
            scatter += _SOURCE_WEIGHT * residuals.T @ residuals
            rows += len(labels) - int(labels.max()) - 1
        scatter *= (
            _ROW_WEIGHT * rows / (1 + rows / _ENOUGH_ROWS) / max(float(np.trace(scatter)), 1e-9)
        )
        identity = np.eye(len(scatter), dtype=np.float32)
        return solve_triangular(cholesky(identity + scatter), identity)


def centred_transform(
    projection: np.ndarray, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> Transform:
    """With a projection that is settled, around the target's mean."""
    target = target @ projection
    first, second, lift = _origins_and_lift(source @ projection, labels, target)
    middle = target.mean(axis=0)
    return Transform(projection, first + middle - second, middle[None], lift=lift)


def _origins_and_lift(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    origins = _origins(source, labels, target)
    centred = np.concatenate([source - origins[0], target - origins[1]])
    return *origins, _LIFT * float(np.sqrt(np.square(centred).mean())) or 1


def _origins(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(source, target). They differ by the domain shift."""
    middle = target.mean(axis=0)
    if not len(labels):
        return middle, middle
    classes = means(source, labels)
    # A target of few categories varies less than the source, and is off centre for that.
    narrower = max(1 - _variance(target) / max(_variance(source), 1e-12), 0)
    # James and Stein's shrinkage: the shift is what other content would not explain.
    shift = middle - classes.mean(axis=0)
    explained = _variance(classes) * (narrower + 1 / len(classes))
    shift *= max(1 - explained / max(float(shift @ shift), 1e-12), 0)
    # So the classes help to place the centre: more if they are many, or if the target is narrow.
    share = (0.8 * len(classes) / (len(classes) + _FEW_CLASSES) + narrower) / 2
    centre = (1 - share) * middle + share * (classes.mean(axis=0) + shift)
    return centre - shift, centre


def _variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).sum())


def domain_shift(transform: Transform) -> float:
    """The squared distance between the two domains' origins, as a share of a row's from its own."""
    gap = float(np.square(transform.target_origins - transform.source_origin).mean())
    return gap / (transform.lift / _LIFT) ** 2 if transform.lift else 0


def find_subdomains(embeddings: np.ndarray, classes: np.ndarray, depth: int = 2) -> np.ndarray:
    """The mean of each domain that is mixed into the target, [subdomains, D]. Most have one.

    Two halves are subdomains if, once each is centred, they hold the same things, and if the line
    between them does not point at a known class.
    """
    sample = embeddings[evenly_spaced(len(embeddings), _SAMPLE)]
    centred = sample - sample.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    offsets = classes - classes.sum(axis=0) / max(len(classes), 1)
    class_directions = unit(offsets / (np.abs(offsets).max(initial=0) or 1))
    best, halves = _SAME_CONTENT, None
    if depth and len(np.unique(sample, axis=0)) >= 2 * _SMALLEST_SUBDOMAIN:
        for axis in randomized_svd(centred, 3, random_state=0)[2]:
            start = (centred @ axis).std() * np.stack([axis, -axis])
            side = KMeans(2, init=start, n_init=1).fit_predict(centred)
            if np.bincount(side, minlength=2).min() < max(_SMALLEST_SUBDOMAIN, 0.08 * len(side)):
                continue
            first, second = means(centred, side)
            if np.abs(class_directions @ unit(first - second)).max(initial=0) > _ALONG_A_CLASS:
                continue
            if (shared := _shared_content(centred, side)) > best:
                best, halves = shared, side
    if halves is None:
        return embeddings.mean(axis=0, keepdims=True)
    parts = [find_subdomains(sample[halves == half], classes, depth - 1) for half in (0, 1)]
    return np.concatenate(parts)


def _shared_content(embeddings: np.ndarray, side: np.ndarray) -> float:
    halves = [unit(embeddings[side == half] - embeddings[side == half].mean(0)) for half in (0, 1)]
    a, b = (unit(neighbour_mean(half, nearest(half, half, 8)[0])) for half in halves)
    return float(np.median(nearest(a, b, 1)[1]) + np.median(nearest(b, a, 1)[1])) / 2
