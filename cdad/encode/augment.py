"""Augmentations: an image as it is, or changed in ways that may keep its class."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as T

from cdad.intake.scan import Picture
from cdad.settings import Change

Rng = np.random.Generator


def _crop(pixels: Tensor, rng: Rng) -> Tensor:
    side, area = pixels.shape[-1], rng.uniform(0.45, 0.9)
    stretch = np.exp(rng.uniform(-0.15, 0.15))
    height, width = (min(round(side * area**0.5 * s), side) for s in (stretch, 1 / stretch))
    top, left = (int(rng.integers(side - length + 1)) for length in (height, width))
    return T.resized_crop(pixels, top, left, height, width, [side, side])


def _warp(pixels: Tensor, rng: Rng) -> Tensor:
    angle, *shear = rng.uniform(-12, 12, 3).tolist()
    shift = (pixels.shape[-1] * rng.uniform(-0.05, 0.05, 2)).tolist()
    return _affine(pixels, angle, shift, rng.uniform(0.85, 1.1), shear)


def _turn(pixels: Tensor, rng: Rng) -> Tensor:
    return _affine(pixels, rng.uniform(30, 330), [0, 0], 1, [0, 0])


def _affine(
    pixels: Tensor, angle: float, shift: list[float], scale: float, shear: list[float]
) -> Tensor:
    """The edge is carried outwards, since empty corners would be something to learn."""
    side = pixels.shape[-1]
    padded = T.pad(pixels, [side // 4], padding_mode="edge")
    warped = T.affine(padded, angle, shift, scale, shear, InterpolationMode.BILINEAR)
    return T.center_crop(warped, [side, side])


def _background(pixels: Tensor, rng: Rng) -> Tensor:
    """Blotches take the place of the edge's usual colour, as if the subject lay in a real scene."""
    image, ground = pixels.float(), torch.from_numpy(rng.uniform(60, 200, (3, 1, 1)))
    for cells, strength in ((3, 30), (8, 22), (28, 12)):
        noise = rng.normal(size=(1, 1, cells, cells)) + 0.4 * rng.normal(size=(1, 3, cells, cells))
        ground = ground + strength * interpolate(
            torch.from_numpy(noise), image.shape[-1], mode="bicubic"
        )
    edge = torch.cat([image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]], dim=1)
    unlike = (image - edge.median(dim=1).values[:, None, None]).abs().amax(dim=0)
    plain = (1.5 - unlike / 24).clamp(0, 1)
    return torch.lerp(image, ground[0].float().to(image.device), plain).clamp(0, 255).byte()


def _light(pixels: Tensor, rng: Rng) -> Tensor:
    brightness, contrast = np.exp(rng.uniform(-0.35, 0.35, 2)).tolist()
    return T.adjust_contrast(T.adjust_brightness(pixels, brightness), contrast)


def _colour(pixels: Tensor, rng: Rng) -> Tensor:
    shifted = T.adjust_hue(pixels, rng.uniform(-0.08, 0.08))
    return T.adjust_saturation(shifted, rng.uniform(0.2, 1.4))


def _hue(pixels: Tensor, rng: Rng) -> Tensor:
    """Any other colours, or none."""
    if rng.random() < 0.4:
        return T.rgb_to_grayscale(pixels, 3)
    return T.adjust_hue(pixels, rng.uniform(-0.5, 0.5))


def _lines(pixels: Tensor, rng: Rng) -> Tensor:
    """Dark lines grow or shrink by a pixel, as with another pen or another focus."""
    sign = -1 if rng.random() < 0.5 else 1
    padded = T.pad(pixels, [0, 0, 1, 1], padding_mode="edge").float()
    spread = sign * max_pool2d(sign * padded, 2, stride=1)
    return torch.lerp(pixels.float(), spread, rng.uniform(0.6, 1)).round().byte()


CHANGES: dict[Change, Callable[[Tensor, Rng], Tensor]] = {
    "background": _background,
    "crop": _crop,
    "warp": _warp,
    "flip": lambda pixels, _: pixels.flip(-1),
    "turn": _turn,
    "light": _light,
    "colour": _colour,
    "hue": _hue,
    "lines": _lines,
}
_VERSION = 2  # Raise it when a change makes something else of the same picture.
_CHANCE = 0.4  # Of each change, in an augmentation that may have several.


@dataclass(frozen=True)
class Augmentation:
    """A picture with some changes, or none. Its tokens are cached under its `key`."""

    picture: Picture
    changes: tuple[Change, ...] = ()
    draw: int = 0  # Another number gives other amounts.

    @classmethod
    def drawn(cls, picture: Picture, allowed: tuple[Change, ...], draw: int) -> "Augmentation":
        """With some of the allowed changes, and always the same for an image and a draw."""
        lots = dict(zip(CHANGES, cls(picture, (), draw)._rng().random(len(CHANGES)), strict=True))
        chosen = tuple(change for change in allowed if lots[change] < _CHANCE)
        return cls(picture, chosen or (min(allowed, key=lots.__getitem__),), draw)

    @property
    def key(self) -> str:
        named = [*self.changes, f"v{_VERSION}", str(self.draw)] if self.changes else []
        return "-".join([self.picture.digest, *named])

    def changed(self, pixels: Tensor) -> Tensor:
        """From its picture's pixels, on whichever device they are."""
        rng = self._rng()
        for change in self.changes:
            pixels = CHANGES[change](pixels, rng)
        return pixels

    def _rng(self) -> Rng:
        """Of its own, because the decoding threads would share a global one."""
        return np.random.default_rng([*hashlib.sha256(self.key.encode()).digest()[:8], self.draw])
