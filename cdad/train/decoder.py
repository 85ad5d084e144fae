"""The inpainting decoder. It paints the hole from a companion's embedding, and blends the edge."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.geometry import evenly_spaced
from cdad.train.holes import SIDE, enlarged, smooth_fill

SKETCH_SIDE = 16
_CHANNELS = (8, 16, 32)
_MOST_SKETCHED = 500
_CODE = 32
_EDGE = 11  # Pixels across the band in which the surroundings have a say.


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


def sketching_decoder(embeddings: np.ndarray, images: Callable[[np.ndarray], Tensor]) -> "Decoder":
    """For a run in which none was trained. Its deconvolutions add nothing."""
    with torch.random.fork_rng(devices=[]):
        decoder = Decoder(embeddings.shape[1])
    for parameter in decoder.parameters():
        nn.init.zeros_(parameter)
    decoder.fit_sketch(embeddings, images)
    return decoder


class Decoder(Refiner):
    """Away from the hole's edge it has only the companion to go by, and so it must use that."""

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

    def forward(self, image: Tensor, hole: Tensor, companions: Tensor) -> Tensor:
        """image [B, 3, 64, 64], hole [B, 1, 64, 64], companions [C, B, D] -> [C, B, 3, 64, 64].

        The pixels inside the hole are never read.
        """
        count, hint = len(companions), F.normalize(companions.flatten(0, 1), dim=-1)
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
