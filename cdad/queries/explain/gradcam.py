"""Grad-CAM: which patches make an image resemble its category."""

import torch
from scipy.ndimage import gaussian_filter, median_filter
from torch import Tensor, nn
from torch.nn import functional as F


def category_score(tail: nn.Module, tokens: Tensor, origin: Tensor, centre: Tensor) -> Tensor:
    """The cosine to the category's centre, both seen from `origin`, the target's mean. [B]."""
    return F.cosine_similarity(F.normalize(tail(tokens), dim=-1) - origin, centre - origin, dim=-1)


def grad_cam(tail: nn.Module, tokens: Tensor, origin: Tensor, centre: Tensor, grid: int) -> Tensor:
    """Tokens entering the tail [N, D] -> heat [grid, grid] in 0..1.

    The channel weights are the gradient summed over patches. A transformer's tokens share a
    large offset that says nothing about place, so it is removed first.
    """
    with torch.enable_grad():
        tokens = tokens.float().clone().requires_grad_()
        (gradient,) = torch.autograd.grad(
            category_score(tail, tokens[None], origin, centre), tokens
        )
    patches, gradient = tokens.detach()[-grid * grid :], gradient[-grid * grid :]
    raw = ((patches - patches.mean(dim=0)) @ gradient.sum(dim=0)).view(grid, grid).numpy(force=True)
    # The median removes the lone background patches in which a transformer parks global facts.
    heat = torch.from_numpy(gaussian_filter(median_filter(raw, 3), 0.8)).relu()
    return heat / heat.max().clamp(min=1e-12)
