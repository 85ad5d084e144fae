"""The inpainting decoder: deconvolutions conditioned on two embeddings at every level."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIDE = 64
_CHANNELS = (8, 16, 32)
_CODE = 32


def shrink(pixels: Tensor) -> Tensor:
    """Bytes [B, 3, H, W] -> values in 0..1 at the decoder's size."""
    return F.adaptive_avg_pool2d(pixels.float() / 255, SIDE)


def smooth_fill(image: Tensor, hole: Tensor) -> Tensor:
    """Spread the visible colours into the hole, from coarse to fine."""
    visible = 1 - hole
    fill = torch.full_like(image[..., :1, :1], 0.5)
    for size in (1, 4, 8, 16, 32, SIDE):
        coverage = F.adaptive_avg_pool2d(visible, size)
        known = F.adaptive_avg_pool2d(image * visible, size)
        fill = F.interpolate(fill, size, mode="bilinear")
        fill = known / coverage if size == 1 else known + (1 - coverage) * fill
    return fill


class Decoder(nn.Module):
    """It corrects a smooth fill, so that a few hundred steps on a small pool are enough."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inputs = (4, *_CHANNELS[:-1])
        self.down = nn.ModuleList(
            nn.Conv2d(a, b, 4, stride=2, padding=1) for a, b in zip(inputs, _CHANNELS, strict=True)
        )
        self.middle = nn.Conv2d(_CHANNELS[-1], _CHANNELS[-1], 3, padding=1)
        self.code = nn.Linear(2 * width, _CODE)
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

    def forward(self, image: Tensor, hole: Tensor, masked: Tensor, companions: Tensor) -> Tensor:
        """image [B, 3, 64, 64], hole [B, 1, 64, 64], masked [B, D], companions [C, B, D].

        Returns [C, B, 3, 64, 64]. The pixels inside the hole are never read.
        """
        count = len(companions)
        start = smooth_fill(image, hole)
        features, skips = torch.cat([start - 0.5, hole], dim=1), []
        for layer in self.down:
            features = F.gelu(layer(features))
            skips.append(features.repeat(count, 1, 1, 1))
        features = self.middle(features).repeat(count, 1, 1, 1)
        pair = torch.stack([masked.expand_as(companions), companions], dim=2)
        code = F.gelu(self.code(F.normalize(pair, dim=-1).flatten(2).flatten(0, 1)))
        for layer, condition in zip(self.up, self.condition, strict=True):
            gain, shift = condition(code)[..., None, None].chunk(2, dim=1)
            features = layer(F.gelu((features + skips.pop()) * (1 + gain) + shift))
        return start + features.unflatten(0, (count, -1)) * hole
