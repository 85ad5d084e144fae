"""Grad-CAM and the inpainting preview of one picture, from one pass of the frozen blocks."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, median_filter
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.trainable import last_step
from cdad.encode.encoder import Encoder
from cdad.train.decoder import GRID, MASK_GREY, SIDE, Decoder, cell_mask, shrink
from cdad.train.losses import hole_psnr


def category_score(trainable: nn.Module, tokens: Tensor, origin: Tensor, centre: Tensor) -> Tensor:
    """The cosine to the category's centre, both seen from `origin`, the target's mean. [B]."""
    return F.cosine_similarity(
        F.normalize(trainable(tokens), dim=-1) - origin, centre - origin, dim=-1
    )


def grad_cam(
    trainable: nn.Module, tokens: Tensor, origin: Tensor, centre: Tensor, grid: int
) -> Tensor:
    """Tokens entering the last block [N, D] -> heat [grid, grid] in 0..1.

    The channel weights are the gradient summed over patches. A transformer's tokens share a
    large offset that says nothing about place, so it is removed first.
    """
    with torch.enable_grad():
        tokens = tokens.float().clone().requires_grad_()
        (gradient,) = torch.autograd.grad(
            category_score(trainable, tokens[None], origin, centre), tokens
        )
    patches, gradient = tokens.detach()[-grid * grid :], gradient[-grid * grid :]
    raw = ((patches - patches.mean(dim=0)) @ gradient.sum(dim=0)).view(grid, grid).numpy(force=True)
    # The median removes the lone background patches in which a transformer parks global facts.
    heat = torch.from_numpy(gaussian_filter(median_filter(raw, 3), 0.8)).relu()
    return heat / heat.max().clamp(min=1e-12)


@dataclass(frozen=True)
class Fill:
    pixels: Tensor  # Bytes [3, H, W], on the CPU.
    psnr: float


@torch.no_grad()
def fill_hole(
    decoder: Decoder,
    pixels: Tensor,
    hole: Tensor,
    conditions: Tensor,
) -> list[Fill]:
    """pixels [3, H, W], hole [1, H, W], and the embeddings of conditioning images [C, D].

    The picture is resized on the CPU, since Apple's GPU pools only by whole factors.
    """
    small = shrink(pixels[None]), F.adaptive_max_pool2d(hole[None].float(), SIDE)
    inputs = [*(part.to(conditions.device) for part in small), conditions[:, None]]
    fills = decoder.to(conditions.device)(*inputs)[:, 0].cpu()
    large = F.interpolate(fills, pixels.shape[-2:], mode="bicubic").clamp(0, 1)
    return [_scored(fill, pixels, hole) for fill in large]


def mean_colour_fill(pixels: Tensor, hole: Tensor) -> Fill:
    """The baseline that the decoder has to beat."""
    colour = (pixels[:, ~hole[0]] / 255).mean(dim=1)
    return _scored(colour[:, None, None], pixels, hole)


def _scored(fill: Tensor, pixels: Tensor, hole: Tensor) -> Fill:
    original = pixels / 255
    whole = torch.where(hole, fill, original)
    psnr = hole_psnr(whole[None], original[None], hole[None])
    return Fill((whole * 255).round().byte(), float(psnr))


@dataclass(frozen=True)
class HeatAndFills:
    heat: np.ndarray
    original: np.ndarray
    masked: np.ndarray
    fills: list[Fill]


@torch.no_grad()
def explain_picture(
    encoder: Encoder,
    decoder: Decoder | None,
    pixels: np.ndarray,
    *,
    origin: np.ndarray,
    centre: np.ndarray,
    conditions: np.ndarray,
) -> HeatAndFills:
    """Without a `decoder`, nothing is inpainted."""
    runner, original = encoder.primary, torch.from_numpy(pixels)
    backbone, device = runner.backbone, runner.hardware.device
    trainable = (encoder.trained or backbone.trainable).to(device)
    *points, hints = (torch.from_numpy(v).to(device) for v in (origin, centre, conditions))
    end, tokens = last_step(trainable, unpack(runner.compute(original[None]))[0].float())
    heat = grad_cam(end, tokens[0], points[0], points[1], backbone.grid)
    hole = busiest_hole(original)
    fills = fill_hole(decoder, original, hole, hints) if decoder else []
    masked = original.masked_fill(hole, MASK_GREY).numpy()
    return HeatAndFills(heat.numpy(), pixels, masked, fills)


def busiest_hole(pixels: Tensor, cells_across: int = 3) -> Tensor:
    """A square where the picture is busiest, as a blank hole shows nothing."""
    busy = F.adaptive_avg_pool2d(pixels.float().diff().abs(), GRID).sum(dim=0, keepdim=True)
    top, left = divmod(int(F.avg_pool2d(busy, cells_across, 1).argmax()), GRID - cells_across + 1)
    cells = np.arange(GRID * GRID).reshape(GRID, GRID)[top:, left:][:cells_across, :cells_across]
    return cell_mask(cells.ravel().tolist(), pixels.shape[-1])
