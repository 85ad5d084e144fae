"""The holes that the decoder fills, as cells of a 4 x 4 grid, and the pictures that it works on."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SIDE = 64
GRID = 4
MASK_GREY = 128


def shrink(pixels: Tensor) -> Tensor:
    """Bytes [B, 3, H, W] -> values in 0..1 at the decoder's size."""
    return F.adaptive_avg_pool2d(pixels.float() / 255, SIDE)


def enlarged(squares: Tensor, side: int) -> Tensor:
    """Bilinear, as matrix products: on CUDA, `interpolate`'s gradient differs from run to run."""
    each_pixel = torch.eye(squares.shape[-1], device=squares.device)[None]
    with torch.autocast(squares.device.type, enabled=False):
        spread = F.interpolate(each_pixel, side, mode="linear")[0]
        return spread.T @ squares.float() @ spread


def cell_mask(cells: list[int], side: int) -> Tensor:
    """[1, side, side], true inside the given cells."""
    coarse = torch.zeros(GRID * GRID, dtype=torch.bool)
    coarse[cells] = True
    cell_of = torch.arange(side) * GRID // side
    return coarse.view(GRID, GRID)[cell_of][:, cell_of][None]


def random_hole(cells: int, side: int, rng: np.random.Generator) -> Tensor:
    """In one piece, of any place and shape."""
    places = np.indices((GRID, GRID)).reshape(2, -1).T + 0.5
    offsets = (places - rng.uniform(0, GRID, 2)) * np.exp(rng.uniform(-0.6, 0.6, 2))
    return cell_mask(np.argsort(np.square(offsets).sum(axis=1))[:cells].tolist(), side)


def smooth_fill(image: Tensor, hole: Tensor) -> Tensor:
    """Spread the visible colours into the hole, from coarse to fine."""
    visible = 1 - hole
    levels = [torch.cat([image * visible, visible], dim=1)]
    for factor in (2, 2, 2, 2, 4):
        levels.append(F.avg_pool2d(levels[-1], factor))
    known, coverage = levels.pop().split([3, 1], dim=1)
    fill = known / coverage
    for level in reversed(levels):
        known, coverage = level.split([3, 1], dim=1)
        fill = known + (1 - coverage) * enlarged(fill, level.shape[-1])
    return fill
