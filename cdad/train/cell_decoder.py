"""A decoder that fills one cell. Some stored models hold one, and only previews use it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.train.decoder import Refiner
from cdad.train.holes import smooth_fill


class CellDecoder(Refiner):
    def __init__(self, width: int) -> None:
        super().__init__(2 * width)

    def forward(self, image: Tensor, hole: Tensor, companions: Tensor, masked: Tensor) -> Tensor:
        """As `Decoder`, for one image. It also takes the masked image's embedding, [1, D]."""
        pair = F.normalize(torch.stack([masked.expand_as(companions), companions], dim=2), dim=-1)
        rough = smooth_fill(image, hole).expand(len(pair), -1, -1, -1)
        return self.refined(rough, hole.expand(len(pair), -1, -1, -1), pair.flatten(1))[:, None]
