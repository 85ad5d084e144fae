"""Whether two thumbnails are one picture, whatever their size, compression and a light crop."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

_SIDE = 64
_STAGES = {8: 2, 16: 3, 32: 3, _SIDE: 2}  # The alignment's steps at each side.
_HOPEFUL = {16: 0.6, 32: 0.85}  # The correlation after those, short of which a pair is given up.
_MOST_SHIFT = 0.3  # Of half the side.
_MIDDLE = 0.82  # The share of the side that is compared.
_FINEST, _BROADEST = (0.8, 1.1), 2.5  # Details, in its own pixels and in ours; and times that.
# A plain shape has many look-alikes, so it must agree more closely than a rich picture.
_RICH, _SAME_IF_RICH, _SAME_IF_PLAIN = 150, 0.9, 0.98
_WORST_SPOT = 0.3  # Of the strongest detail. Two frames of one scene differ in one place.
_SAME_COLOUR = 5  # In 8-bit levels.


def sameness(jpegs: Sequence[bytes], pairs: np.ndarray) -> np.ndarray:
    """For each pair of them, how far their details agree, up to 1. It is 0 for two pictures."""
    images = [Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]
    sizes = np.array([(image.height, image.width) for image in images])[pairs].min(axis=1)
    colours = np.stack(list(map(_small, images))).transpose(0, 3, 1, 2).astype(np.float32)
    grey = np.einsum("nchw,c->nhw", colours, np.array([0.299, 0.587, 0.114], np.float32))
    rows, warps = _registered(grey, pairs)
    found, (one, other) = np.zeros(len(pairs)), pairs[rows].T
    if len(rows):
        tints = _aligned(colours[one], colours[other], warps[:, None])
        is_tinted = np.abs(np.subtract(*tints).mean(axis=(2, 3))).max(axis=1) > _SAME_COLOUR
        ours, theirs = (_details(g, sizes[rows]) for g in _aligned(grey[one], grey[other], warps))
        found[rows] = _agreement(ours, theirs, sizes[rows]) * ~is_tinted
    return found


def standard(pictures: np.ndarray) -> np.ndarray:
    """Flat, centred and of length 1."""
    rows = pictures.reshape(len(pictures), np.prod(pictures.shape[1:]))
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-3)


def _small(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


def _registered(grey: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(the hopeful pairs, their warps as [pairs, axis, stretch and shift])"""
    rows, warps = np.arange(len(pairs)), np.zeros((len(pairs), 2, 2), np.float32)
    for side, steps in _STAGES.items():
        mean = np.repeat(np.eye(side, dtype=np.float32), _SIDE // side, axis=1) * side / _SIDE
        one, other = (mean @ grey[each] @ mean.T for each in pairs[rows].T)
        for _ in range(steps if len(rows) else 0):
            warps = (warps + _step(*_aligned(one, other, warps))).clip(-_MOST_SHIFT, _MOST_SHIFT)
        if side in _HOPEFUL:
            alike = np.einsum("nd,nd->n", *map(standard, _aligned(one, other, warps)))
            rows, warps = rows[alike > _HOPEFUL[side]], warps[alike > _HOPEFUL[side]]
    return rows, warps


def _aligned(
    one: np.ndarray, other: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Their middles, each moved half the way."""
    side = one.shape[-1]
    places = np.linspace(-_MIDDLE, _MIDDLE, round(_MIDDLE * side), dtype=np.float32)

    def moved(pictures: np.ndarray, share: float) -> np.ndarray:
        wanted = places + share * (warps[..., :1] * places + warps[..., 1:])
        pixels = ((wanted + 1) * side / 2 - 0.5).clip(0, side - 1)
        weights = (1 - np.abs(pixels[..., None] - np.arange(side, dtype=np.float32))).clip(min=0)
        return weights[..., 0, :, :] @ pictures @ weights[..., 1, :, :].mT

    return moved(one, -0.5), moved(other, 0.5)


def _step(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of Gauss and Newton, as in Lucas and Kanade's registration."""
    count, side = one.shape[:2]
    one, other = (standard(each).reshape(one.shape) for each in (one, other))
    places = np.linspace(-_MIDDLE, _MIDDLE, side, dtype=np.float32)
    down, across = np.gradient((one + other) / 2, places[1] - places[0], axis=(1, 2))
    slopes = np.stack([down * places[:, None], down, across * places, across], axis=1)
    slopes = slopes.reshape(count, 4, -1)
    curvature = slopes @ slopes.mT + 1e-2 * np.eye(4, dtype=np.float32)
    pull = slopes @ (one - other).reshape(count, -1, 1)
    return np.linalg.solve(curvature, pull).reshape(-1, 2, 2)


def _finest(sizes: np.ndarray) -> np.ndarray:
    return (_FINEST[0] * _SIDE / sizes).clip(min=_FINEST[1]).astype(np.float32)


def _details(pictures: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Without the broad shapes, which look-alikes share, or what the smaller could not hold."""
    gaps = np.subtract.outer(*[np.arange(pictures.shape[-1], dtype=np.float32)] * 2)
    finest = _finest(sizes)[..., None, None]
    blurs = (np.exp(-0.5 * (gaps / width) ** 2) for width in (finest, _BROADEST * finest))
    fine, broad = (blur / blur.sum(axis=-1, keepdims=True) for blur in blurs)
    found = fine[:, 0] @ pictures @ fine[:, 1].mT - broad[:, 0] @ pictures @ broad[:, 1].mT
    return found.reshape(len(pictures), -1)


def _agreement(one: np.ndarray, other: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    energy = (one**2 + other**2 + 1e-2) / 2
    agreement = (one * other).sum(axis=1) / energy.sum(axis=1)
    richness = energy.sum(axis=1) ** 2 / np.square(energy).sum(axis=1) / _finest(sizes).prod(axis=1)
    worst = np.abs(one - other).max(axis=1) / np.sqrt(energy.max(axis=1))
    least = np.where(richness > _RICH, _SAME_IF_RICH, _SAME_IF_PLAIN)
    return agreement * ((agreement > least) & (worst < _WORST_SPOT))
