"""The inpainting preview: one hole, filled with the help of different companions."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.train.cell_decoder import CellDecoder
from cdad.train.decoder import Refiner
from cdad.train.holes import MASK_GREY, SIDE, shrink
from cdad.train.losses.inpainting import hole_psnr


@dataclass(frozen=True)
class Fill:
    pixels: Tensor  # Bytes [3, H, W], on the CPU.
    psnr: float


@torch.no_grad()
def fill_hole(
    decoder: Refiner,
    pixels: Tensor,
    hole: Tensor,
    companions: Tensor,
    embed: Callable[[Tensor], Tensor],
) -> list[Fill]:
    """pixels [3, H, W], hole [1, H, W], companions [C, D]. `embed` is the whole backbone.

    The picture is resized on the CPU, since Apple's GPU pools only by whole factors.
    """
    small = shrink(pixels[None]), F.adaptive_max_pool2d(hole[None].float(), SIDE)
    inputs = [*(part.to(companions.device) for part in small), companions[:, None]]
    if isinstance(decoder, CellDecoder):
        inputs.append(embed(pixels.masked_fill(hole, MASK_GREY)[None]))
    fills = decoder(*inputs)[:, 0].cpu()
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
