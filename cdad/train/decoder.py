"""The inpainting decoder, which fills a hole from the patches of a conditioning image.

The visible patches attend to the conditioning image's, and so vote on where it should lie: shifted,
scaled and perhaps mirrored. The hole takes its pixels from the best placements. A second attention,
from each of those pixels to visible ones of its colour, tints it to match its surroundings.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE = 32  # Of the pictures in training.
GRID = 4  # In training, a hole is made of the cells of such a grid.
MASK_GREY = 128
_SCALES = (1, 0.85, 1.18, 0.7, 1.4)
_SHIFTS = 0.075 * np.array(sorted(range(-8, 9), key=abs))  # In halves of the side.
_PLACEMENTS = 12  # The first is always the image as it lies.
_RANK = 8
_MOST_TINTED = 20  # The side of the colours that a fill is tinted by.
_PIXELS_AT_ONCE = 1024  # More would not stay in the processor's cache.


class Patches(NamedTuple):
    """Some images, with the frozen blocks' token for each patch."""

    pixels: Tensor  # [B, 3, side, side], from 0 to 1.
    tokens: Tensor  # [B, patches, D]


def random_hole(cells: int, side: int, rng: np.random.Generator) -> Tensor:
    """[1, side, side], true inside. It is in one piece, of any place and shape."""
    places = np.indices((GRID, GRID)).reshape(2, -1).T + 0.5
    offsets = (places - rng.uniform(0, GRID, 2)) * np.exp(rng.uniform(-0.6, 0.6, 2))
    coarse = torch.from_numpy(np.square(offsets).sum(axis=1).argsort().argsort() < cells)
    cell_of = torch.arange(side) * GRID // side
    return coarse.view(GRID, GRID)[cell_of][:, cell_of][None]


class Decoder(nn.Module):
    """It fills well as it starts out, so a run that did not train has previews too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        down, up = torch.randn(2, _RANK, width, generator=torch.Generator().manual_seed(0))
        # Which channels count in a match, as the conditioning image's embedding sees it.
        self.gains = nn.Parameter(torch.zeros(width))
        self.down, self.up = nn.Parameter(down), nn.Parameter(0.01 * up)
        # Logarithms of the weights of: a match, the seam, and colour, distance and misfit in tints.
        self.log_weights = nn.Parameter(torch.tensor([40.0, 20, 30, 12, 6]).log())

    def forward(
        self, image: Patches, hole: Tensor, conditioning: Patches, embeddings: Tensor
    ) -> Tensor:
        """The images with their holes filled, whose own pixels are never read.

        `hole` is [B, 1, side, side] and 1 inside. `embeddings` are the conditioning images'.
        """
        with torch.autocast(hole.device.type, enabled=False):
            visible, (match, seam, *tinting) = image.pixels * (1 - hole), self.log_weights.exp()
            gains = 1 + self.gains + F.normalize(embeddings.float()) @ self.down.T @ self.up
            votes, placements = _placements(image.tokens, conditioning.tokens, gains, hole)
            placed = _placed(conditioning.pixels, placements)
            border = _nearness(hole, hole.shape[-1]) ** 2
            border = (border / border.sum((1, 2, 3), keepdim=True).clamp(min=1e-6))[:, None]
            misfits = ((placed - visible[:, None]).abs() * border).sum((2, 3, 4)) / 3
            # Beside a misfit of nothing, no vote counts.
            logits = match * votes - seam / 10 * (misfits + 1e-3).log()
            # A blend has a gradient, but shows double.
            shares = logits.softmax(1) if self.training else _one_hot(logits)
            fill = torch.einsum("bk,bkcyx->bcyx", shares, placed)
            return visible + hole * (fill + _tint(fill, visible, hole, *tinting)).clamp(0, 1)


def _one_hot(logits: Tensor) -> Tensor:
    return (
        torch.arange(logits.shape[1], device=logits.device) == logits.argmax(1)[:, None]
    ).float()


def _resized(squares: Tensor, side: int) -> Tensor:
    """By matrix products, since Apple's GPU pools only by whole factors."""
    edges = torch.arange(side + 1, device=squares.device) * squares.shape[-1] / side
    pixels = torch.arange(squares.shape[-1], device=squares.device)
    overlaps = (edges[:, None] - pixels).clamp(0, 1).diff(dim=0)
    overlaps = overlaps / overlaps.sum(dim=1, keepdim=True)
    return overlaps @ squares @ overlaps.T


def _centres(side: int, device: torch.device) -> Tensor:
    """Of that many cells in a row, from -1 to 1."""
    return (2 * torch.arange(side, device=device) + 1) / side - 1


def _nearness(hole: Tensor, side: int) -> Tensor:
    """For each of side by side cells: 0 in the hole, and else more the nearer that is."""
    hole, centres = _resized(hole, side), _centres(side, hole.device)
    blur = torch.exp(-12 * (centres[:, None] - centres) ** 2)
    return blur @ hole @ blur.T / blur.sum(dim=1).max() ** 2 * (hole < 0.1)


@cache
def _axis_maps(grid: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Ways to place one axis, the mirrored last: [ways, 2] scale and shift, and [ways, grid, grid].

    The latter has, for each patch, the weights of the conditioning image's patches that lie on it.
    """
    ways = [(sign * scale, shift) for sign in (1, -1) for scale in _SCALES for shift in _SHIFTS]
    maps, centres = torch.tensor(ways, dtype=torch.float32).to(device), _centres(grid, device)
    lands = maps[:, :1] * centres + maps[:, 1:]
    return maps, (1 - (lands[:, :, None] - centres).abs() * grid / 2).relu()


def _placements(own: Tensor, theirs: Tensor, gains: Tensor, hole: Tensor) -> tuple[Tensor, Tensor]:
    """The best placements' votes [B, K], and the scale and shift of their x and y [B, K, 2, 2]."""
    grid = math.isqrt(own.shape[1])
    own, theirs = (F.normalize(each - each.mean(1, keepdim=True), dim=2) for each in (own, theirs))
    weights = _nearness(hole, grid) + 0.1 * (_resized(hole, grid) < 0.1)
    weights = weights / weights.sum((1, 2, 3), keepdim=True).clamp(min=1e-6)
    cosines = (own * gains[:, None]) @ theirs.mT * weights.view(len(own), -1, 1)
    by_axis = cosines.view(-1, *[grid] * 4).transpose(2, 3).reshape(cosines.shape)

    across, spread = _axis_maps(grid, hole.device)
    down = across[: len(across) // 2]
    votes = spread[: len(down)].flatten(1) @ by_axis @ spread.flatten(1).T
    # The hole must land inside the conditioning image, and its shape should hardly change.
    inside, cells = spread.sum(dim=2), _resized(hole, grid)[:, 0]
    covered = inside[: len(down)] @ cells @ inside.T / cells.sum((1, 2), keepdim=True)
    stretch = (down[:, :1] / across[:, 0].abs()).log() ** 2
    votes = (votes + 0.5 * covered - 0.15 * stretch).flatten(1)

    best = F.pad(1 + votes[:, 1:].topk(_PLACEMENTS - 1).indices, (1, 0))
    placements = torch.stack([across[best % len(across)], down[best // len(across)]], dim=2)
    return votes.gather(1, best), placements


def _placed(pixels: Tensor, placements: Tensor) -> Tensor:
    """[B, K, 3, side, side]. Beyond its edge, an image goes on in the edge's colours."""
    side = pixels.shape[-1]
    centres = _centres(side, pixels.device)
    lands = (placements[..., :1] * centres + placements[..., 1:]).clamp(1 / side - 1, 1 - 1 / side)
    across, down = (1 - (lands[..., None] - centres).abs() * side / 2).relu().split(1, dim=2)
    return down @ pixels[:, None] @ across.mT


def _tint(
    fill: Tensor, visible: Tensor, hole: Tensor, colour: Tensor, distance: Tensor, misfit: Tensor
) -> Tensor:
    """Each pixel's change: that which the fill needs where it is visible, near and of that colour.

    A large misfit is another object, and no tint.
    """

    def keys_of(pixels: Tensor) -> Tensor:
        centres = _centres(pixels.shape[-1], pixels.device)
        places = torch.cartesian_prod(centres, centres).expand(len(pixels), -1, -1)
        return torch.cat([pixels.flatten(2).mT * colour.sqrt(), places * distance.sqrt()], dim=2)

    side = min(fill.shape[-1] // 4, _MOST_TINTED)
    small = _resized(fill, side)
    keys, changes = keys_of(small), (_resized(visible, side) - small).flatten(2).mT
    is_hidden = _resized(hole, side).flatten(1) > 0
    doubts = keys.square().sum(2) + misfit * changes.square().sum(2) + 1e4 * is_hidden
    found = []
    for queries in keys_of(fill).split(_PIXELS_AT_ONCE, dim=1):
        logits = 2 * queries @ keys.mT - queries.square().sum(2, keepdim=True) - doubts[:, None]
        # The last column is for no change.
        logits = F.pad(logits.clamp(min=-30), (0, 1), value=-6)  # Denormal numbers are slow.
        found.append(logits.softmax(dim=2)[..., :-1] @ changes)
    return torch.cat(found, dim=1).mT.reshape(fill.shape)
