"""The inpainting preview: one hole, filled with the help of different companions."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.method.inpainting import hole_psnr
from cdad.nets.decoder import SIDE, Decoder, shrink


@dataclass(frozen=True)
class Fill:
    pixels: Tensor  # Bytes [3, H, W].
    psnr: float


@torch.no_grad()
def fill_hole(
    decoder: Decoder, pixels: Tensor, hole: Tensor, masked: Tensor, companions: Tensor
) -> list[Fill]:
    """pixels [3, H, W], hole [1, H, W], the masked image's embedding [D], companions [C, D]."""
    small_hole = F.adaptive_max_pool2d(hole[None].float(), SIDE)
    small = decoder(shrink(pixels[None]), small_hole, masked[None], companions[:, None])[:, 0]
    large = F.interpolate(small, pixels.shape[-2:], mode="bicubic").clamp(0, 1)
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
