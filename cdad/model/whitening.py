"""Take out of features what says nothing about a class: each domain's origin, and nuisance."""

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from cdad.model.geometry import (
    SMALLEST_CATEGORY,
    evenly_spaced,
    means,
    nearest,
    neighbour_mean,
    unit,
)
from cdad.model.space import Transform

_ROW_WEIGHT = 2  # What each row's variation counts for, beside the same in all directions,
_ENOUGH_ROWS = 900  # but new categories may differ where the present ones only vary.
_FEW_CLASSES = 3  # A mean over this few categories is half content, and only half a centre.
_LIFT = 2  # In units of a typical coordinate.
_FAR = 2  # Times the usual row's squared distance from the origin.
_SAMPLE = 1500
_SMALLEST_SUBDOMAIN = 20
_SAME_CONTENT = 0.58  # The usual cosine from a row of one half to its match in the other.
_ALONG_A_CLASS = 0.3  # A cosine that a domain shift does not have to a class's direction by chance.


def centring(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, subdomains: np.ndarray
) -> Transform:
    """One feature block, scaled to about 1, with an origin for the source and each subdomain."""
    rows = np.concatenate([source, target], dtype=np.result_type(target, np.float32))
    mean = rows.mean(axis=0)
    rows -= mean
    scale = max(rows.max(), -rows.min()) or 1
    source, target = np.split((rows / scale).astype(np.float32, copy=False), [len(labels)])
    offsets = means(target, subdomains) - target.mean(axis=0)
    first, second, lift = _origins_and_lift(source, labels, target - offsets[subdomains])
    factors = np.full(len(mean), 1 / scale, mean.dtype)
    return Transform(factors, first + mean / scale, second + mean / scale + offsets, lift=lift)


def neighbour_scatter(rows: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """[D, D]: how rows differ from their neighbours, summed over the rows."""
    count = neighbours.shape[1]
    edges = np.full(neighbours.size, 1 / (2 * count), np.float32), neighbours.ravel()
    graph = sparse.csr_matrix((*edges, np.arange(len(rows) + 1) * count), (len(rows),) * 2)
    return rows.T @ (sparse.csgraph.laplacian(graph + graph.T) @ rows)


def class_scatter(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[D, D]: how rows differ from their classes' means."""
    residuals = rows - means(rows, labels)[labels]
    return residuals.T @ residuals


def shared_scatter(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """As `class_scatter`, but only the variation that different classes have in common.

    A pseudo-labelled class may hold a look-alike, and so vary along a direction that matters.
    That direction is its own, while a background or a style varies in every class. So this is the
    root of the summed products of different classes' scatters.
    """
    residuals = rows - means(rows, labels)[labels]
    axes = np.linalg.qr(residuals.T)[0]
    residuals = residuals @ axes
    across = residuals @ residuals.T * (labels[:, None] != labels)
    squares, directions = np.linalg.eigh(residuals.T @ across @ residuals)
    half = axes @ directions * squares.clip(min=0) ** 0.25
    return half @ half.T


def whitening(scatter: np.ndarray, rows: int) -> np.ndarray:
    """[D, D]: it shrinks the scatter's directions, and more so if more `rows` have shown them."""
    strength = _ROW_WEIGHT * rows / (1 + rows / _ENOUGH_ROWS)
    identity = np.eye(len(scatter), dtype=np.float32)
    scaled = scatter * np.float32(strength / max(float(np.trace(scatter)), 1e-9))
    return solve_triangular(cholesky(identity + scaled), identity)


def centred_transform(
    projection: np.ndarray, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> Transform:
    """With a projection that is settled, around the target's mean."""
    target = target @ projection
    first, second, lift = _origins_and_lift(source @ projection, labels, target)
    middle = target.mean(axis=0)
    return Transform(projection, first + middle - second, middle[None], lift=lift)


def joint_transform(
    projection: np.ndarray, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> Transform:
    """For rows whose subdomains are aligned already. It has one origin for them all."""
    first, second, lift = _origins_and_lift(source @ projection, labels, target @ projection)
    return Transform(projection, first, second[None], lift=lift)


def _origins_and_lift(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    origins = _origins(source, labels, target)
    centred = np.concatenate([source - origins[0], target - origins[1]])
    squares = np.einsum("nd,nd->n", centred, centred)
    # A class that fills the target lies around the origin, where its noise would fill the sphere.
    # Then the farthest rows are much farther than the usual one, and they set the scale.
    far = np.sort(squares)[-min(SMALLEST_CATEGORY, len(squares))] - _FAR * np.median(squares)
    return *origins, float(max(_LIFT**2 * squares.mean() / centred.shape[1], far)) ** 0.5 or 1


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
    # One class does not show how far apart classes lie, so the target has to.
    content = _variance(classes if len(classes) > 1 else target)
    explained = content * (narrower + 1 / len(classes))
    shift *= max(1 - explained / max(float(shift @ shift), 1e-12), 0)
    # So the classes help to place the centre: more if they are many, or if the target is narrow.
    share = (0.8 * len(classes) / (len(classes) + _FEW_CLASSES) + narrower) / 2
    centre = (1 - share) * middle + share * (classes.mean(axis=0) + shift)
    return centre - shift, centre


def _variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).sum())


def domain_shift(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> float:
    """The squared distance between the two domains' origins, as a share of a row's from its own."""
    first, second = _origins(source, labels, target)
    squares = np.square(np.concatenate([source - first, target - second])).mean()
    return float(np.square(first - second).mean() / squares) if squares else 0


def find_subdomains(embeddings: np.ndarray, classes: np.ndarray, depth: int = 2) -> np.ndarray:
    """The mean of each domain that is mixed into the target, [subdomains, D]. Most have one.

    Two halves are subdomains if, once each is centred, they hold the same things, and if the line
    between them does not point at a known class.
    """
    from sklearn.cluster import KMeans  # Too slow an import for `predict`.
    from sklearn.utils.extmath import randomized_svd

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
