"""Both explanations of one picture, from one trunk pass."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.tail import last_step
from cdad.queries.explain.gradcam import grad_cam
from cdad.queries.explain.inpaint import Fill, fill_hole
from cdad.train.decoder import Decoder, Refiner
from cdad.train.holes import GRID, MASK_GREY, cell_mask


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
    decoder: Refiner | None,
    pixels: np.ndarray,
    *,
    origin: np.ndarray,
    centre: np.ndarray,
    companions: np.ndarray,
) -> Explanation:
    """On the trunk's device, where the other networks must be too."""
    original, device = torch.from_numpy(pixels), backbone.trunk.mean.device
    *points, hints = (torch.from_numpy(v).to(device) for v in (origin, centre, companions))
    end, tokens = last_step(tail, backbone.trunk(original[None].to(device)).float())
    heat = grad_cam(end, tokens[0], points[0], points[1], backbone.grid)
    hole = busiest_hole(original, 3 if isinstance(decoder, Decoder) else 1)

    def embed(images: Tensor) -> Tensor:
        return tail(backbone.trunk(images.to(device)).float())

    fills = fill_hole(decoder, original, hole, hints, embed) if decoder else []
    masked = original.masked_fill(hole, MASK_GREY).numpy()
    return Explanation(heat.numpy(), pixels, masked, fills)


def busiest_hole(pixels: Tensor, cells_across: int) -> Tensor:
    """A square where the picture is busiest, as a blank hole shows nothing."""
    busy = F.adaptive_avg_pool2d(pixels.float().diff().abs(), GRID).sum(dim=0, keepdim=True)
    top, left = divmod(int(F.avg_pool2d(busy, cells_across, 1).argmax()), GRID - cells_across + 1)
    cells = np.arange(GRID * GRID).reshape(GRID, GRID)[top:, left:][:cells_across, :cells_across]
    return cell_mask(cells.ravel().tolist(), pixels.shape[-1])
