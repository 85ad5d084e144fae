"""What the trunk is shown: an image as it is, augmented, or with cells masked out."""

import hashlib
import threading
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from cdad.intake.scan import Picture

Kind = Literal["plain", "augmented", "masked"]
GRID = 4
MASK_GREY = 128
_AUGMENT_LOCK = threading.Lock()


@dataclass(frozen=True)
class View:
    picture: Picture
    kind: Kind = "plain"
    cells: int = 1
    draw: int = 0  # Another number gives another random crop or mask.

    @property
    def key(self) -> str:
        if self.kind == "plain":
            return self.picture.digest
        cells = self.cells if self.kind == "masked" else ""
        return f"{self.picture.digest}-{self.kind}{cells}-{self.draw}"

    @property
    def seed(self) -> int:
        return int.from_bytes(hashlib.sha256(self.key.encode()).digest()[:4])

    def hole(self, side: int) -> Tensor:
        cells = np.random.default_rng(self.seed).choice(GRID * GRID, self.cells, replace=False)
        return cell_mask(cells.tolist(), side)

    def pixels(self, side: int) -> Tensor:
        pixels = torch.from_numpy(self.picture.pixels(side))
        if self.kind == "masked":
            return pixels.masked_fill(self.hole(side), MASK_GREY)
        return _augment(pixels, self.seed) if self.kind == "augmented" else pixels


def cell_mask(cells: list[int], side: int) -> Tensor:
    """[1, side, side], true inside the given cells of the 4 x 4 grid."""
    coarse = torch.zeros(GRID * GRID, dtype=torch.bool)
    coarse[cells] = True
    cell_of = torch.arange(side) * GRID // side
    return coarse.view(GRID, GRID)[cell_of][:, cell_of][None]


def _augment(pixels: Tensor, seed: int) -> Tensor:
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(pixels.shape[-1], scale=(0.5, 1)),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.3, 0.3, 0.3),
            v2.RandomGrayscale(0.2),
        ]
    )
    # torchvision draws from the global generator, which the decoding threads share.
    with _AUGMENT_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return transform(pixels)
