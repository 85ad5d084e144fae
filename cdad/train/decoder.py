"""The inpainting decoder, which fills a hole from the embedding of a conditioning image."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.geometry import evenly_spaced

SIDE = 64
GRID = 4  # A hole is made of the cells of such a grid.
MASK_GREY = 128
SKETCH_SIDE = 16
_CHANNELS = (8, 16, 32)
_MOST_SKETCHED = 500
_CODE = 32
_EDGE = 11  # Pixels across the band in which the surroundings have a say.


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


class Refiner(nn.Module):
    """Deconvolutions that correct a rough fill, with a hint at every level."""

    def __init__(self, hint_width: int) -> None:
        super().__init__()
        inputs = (4, *_CHANNELS[:-1])
        self.down = nn.ModuleList(
            nn.Conv2d(a, b, 4, stride=2, padding=1) for a, b in zip(inputs, _CHANNELS, strict=True)
        )
        self.middle = nn.Conv2d(_CHANNELS[-1], _CHANNELS[-1], 3, padding=1)
        self.code = nn.Linear(hint_width, _CODE)
        self.condition = nn.ModuleList(nn.Linear(_CODE, 2 * c) for c in reversed(_CHANNELS))
        outputs = (*_CHANNELS[-2::-1], 3)
        up = [
            nn.ConvTranspose2d(a, b, 4, stride=2, padding=1)
            for a, b in zip(reversed(_CHANNELS), outputs, strict=True)
        ]
        self.up = nn.ModuleList(up)
        with torch.no_grad():
            for parameter in up[-1].parameters():
                parameter.mul_(0.01)

    def refined(self, rough: Tensor, hole: Tensor, hint: Tensor) -> Tensor:
        features, skips = torch.cat([rough - 0.5, hole], dim=1), []
        for layer in self.down:
            features = F.gelu(layer(features))
            skips.append(features)
        features, code = self.middle(features), F.gelu(self.code(hint))
        for layer, condition in zip(self.up, self.condition, strict=True):
            gain, shift = condition(code)[..., None, None].chunk(2, dim=1)
            features = layer(F.gelu((features + skips.pop()) * (1 + gain) + shift))
        return rough + features * hole


def linear_decoder(embeddings: np.ndarray, images: Callable[[np.ndarray], Tensor]) -> "Decoder":
    """A decoder that needs no training: `fit_sketch` alone, and deconvolutions that add nothing."""
    with torch.random.fork_rng(devices=[]):
        decoder = Decoder(embeddings.shape[1])
    for parameter in decoder.parameters():
        nn.init.zeros_(parameter)
    decoder.fit_sketch(embeddings, images)
    return decoder


class Decoder(Refiner):
    """Away from the hole's edge it has only the conditioning image, and so it must use that."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        # Solved for, since a few hundred steps would not get there.
        self.sketch = nn.Linear(width, 3 * SKETCH_SIDE**2).requires_grad_(False)

    @torch.no_grad()
    def fit_sketch(self, embeddings: np.ndarray, images: Callable[[np.ndarray], Tensor]) -> None:
        """Ridge regression from unit embeddings to small copies of the `images` of some rows."""
        from sklearn.linear_model import RidgeCV  # Slow to import, and only training needs it.

        rows = evenly_spaced(len(embeddings), _MOST_SKETCHED)
        inputs = embeddings[rows].astype(float)
        small = F.adaptive_avg_pool2d(images(rows), SKETCH_SIDE).flatten(1).numpy(force=True)
        spread = max(float(inputs.var(axis=0).sum()), 1e-9)
        ridge = RidgeCV([spread * share for share in (0.1, 0.3, 1, 3)]).fit(inputs, small)
        self.sketch.weight.copy_(torch.from_numpy(ridge.coef_).float())
        self.sketch.bias.copy_(torch.from_numpy(ridge.intercept_).float())

    def forward(self, image: Tensor, hole: Tensor, conditions: Tensor) -> Tensor:
        """image [B, 3, 64, 64], hole [B, 1, 64, 64], conditions [C, B, D] -> [C, B, 3, 64, 64].

        The pixels inside the hole are never read.
        """
        count, hint = len(conditions), F.normalize(conditions.flatten(0, 1), dim=-1)
        near = 1 - hole
        for window in ((_EDGE, 1), (1, _EDGE)):
            padding = [length // 2 for length in window]
            near = F.avg_pool2d(near, window, 1, padding, count_include_pad=False)
        near = torch.maximum((2 * near).clamp(max=1), 1 - hole)
        image, hole, near = (part.repeat(count, 1, 1, 1) for part in (image, hole, near))
        sketch = self.sketch(hint).view(-1, 3, SKETCH_SIDE, SKETCH_SIDE)
        sketch = enlarged(sketch, SIDE)
        rough = sketch + near * smooth_fill(image - sketch, hole)
        return self.refined(rough, hole, hint).unflatten(0, (count, -1))
