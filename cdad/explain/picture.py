"""Both explanations of one picture, from a single trunk batch."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cdad.explain.gradcam import grad_cam
from cdad.explain.inpaint import Fill, fill_hole
from cdad.nets.backbone import Backbone
from cdad.nets.decoder import Decoder
from cdad.trunk.views import GRID, MASK_GREY, cell_mask


@dataclass(frozen=True)
class Explanation:
    heat: np.ndarray
    original: np.ndarray
    masked: np.ndarray
    fills: list[Fill]


@torch.no_grad()
def explain_picture(
    backbone: Backbone,
    tail: nn.Module,
    decoder: Decoder | None,
    pixels: np.ndarray,
    *,
    origin: np.ndarray,
    centre: np.ndarray,
    companions: np.ndarray,
) -> Explanation:
    """The hole goes where the picture is busiest, as a blank one shows nothing."""
    original = torch.from_numpy(pixels)
    cell = int(F.adaptive_avg_pool2d(original.float().diff().abs(), GRID).sum(dim=0).argmax())
    hole = cell_mask([cell], backbone.side)
    masked = original.masked_fill(hole, MASK_GREY)
    tokens = backbone.trunk(torch.stack([original, masked][: 2 if decoder else 1])).float()
    heat = grad_cam(
        tail, tokens[0], torch.from_numpy(origin), torch.from_numpy(centre), backbone.grid
    )
    fills = []
    if decoder:
        fills = fill_hole(
            decoder, original, hole, tail(tokens[1:])[0], torch.from_numpy(companions)
        )
    return Explanation(heat.numpy(), pixels, masked.numpy(), fills)
