"""Conditional inpainting (Eq. 4), and the DBSCAN groups that its companions come from."""

import numpy as np
import torch
from sklearn.cluster import DBSCAN
from torch import Tensor

_CORE_SIZE = 3


def hole_error(filled: Tensor, original: Tensor, hole: Tensor) -> Tensor:
    """Mean absolute error inside the hole, [B]. `hole` is [B, 1, H, W]."""
    return ((filled - original).abs().mean(dim=1, keepdim=True) * hole).sum((1, 2, 3)) / hole.sum(
        (1, 2, 3)
    )


def inpainting_loss(
    own: Tensor, similar: Tensor, different: Tensor, hinge: Tensor, margin: float = 0
) -> Tensor:
    """Eq. 4 from the three errors. `hinge` [B] weighs the hinge; 0 where there is no quadruplet.

    Without a margin, a decoder that ignores its companion has nothing to lose by the hinge.
    """
    return (hinge * (similar - different + margin).relu() + own).mean()


def hole_psnr(filled: Tensor, original: Tensor, hole: Tensor) -> Tensor:
    """Decibels inside the hole, [B], for values in 0..1. A perfect fill reads 60."""
    squared = ((filled - original).square().mean(dim=1, keepdim=True) * hole).sum((1, 2, 3))
    return -10 * torch.log10((squared / hole.sum((1, 2, 3))).clamp(min=1e-6))


def dense_groups(unit_embeddings: np.ndarray, radius: float) -> np.ndarray:
    """DBSCAN labels, -1 for noise."""
    return DBSCAN(eps=radius, min_samples=_CORE_SIZE).fit_predict(unit_embeddings)


def draw_companions(
    groups: np.ndarray, anchors: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(similar, different, valid) for each anchor. Noise takes no part.

    An anchor without both companions is its own, and `valid` is false.
    """
    similar, different = anchors.copy(), anchors.copy()
    valid = np.zeros(len(anchors), dtype=bool)
    for row, anchor in enumerate(anchors):
        same = np.flatnonzero((groups == groups[anchor]) & (groups >= 0))
        same = same[same != anchor]
        other = np.flatnonzero((groups != groups[anchor]) & (groups >= 0))
        if len(same) and len(other):
            similar[row], different[row], valid[row] = rng.choice(same), rng.choice(other), True
    return similar, different, valid
