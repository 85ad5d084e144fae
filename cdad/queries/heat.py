"""Grad-CAM (Selvaraju et al., 2017) of the features that sort a picture, through every block."""

import math

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter, median_filter
from torch import Tensor
from torch.nn import functional as F

from cdad.encode.backbones.backbone import pack, unpack
from cdad.encode.encoder import Encoder
from cdad.intake.pixels.decode import square, squashed
from cdad.model.embeddings import Embeddings
from cdad.model.space import Space

_CELLS = 32  # Along a side. The backbones' grids differ, and are added up on this one.
_PLAIN = 12  # Levels by which a plain background varies.


def heat_maps(
    encoder: Encoder, space: Space, image: Image.Image, directions: np.ndarray
) -> list[np.ndarray]:
    """For each direction in the space, what draws the image along it: squares on one scale to 1.

    The gradients end at the frozen blocks' last and middle tokens, so one pass of those serves all.
    """
    layers, parts = list[tuple[Tensor, Tensor]](), list[Embeddings]()
    with torch.enable_grad():
        for runner, trained in ((encoder.primary, encoder.trained), (encoder.auxiliary, None)):
            if runner is None:
                continue
            pixels = torch.from_numpy(square(image, runner.backbone.side))[None]
            last, middle = (each.float().requires_grad_() for each in runner.layers(pixels))
            tokens, statistics = unpack(pack(last, middle).float())
            before, after = (
                F.normalize(end.to(tokens.device)(tokens)).cpu()
                for end in (runner.backbone.trainable, trained or runner.backbone.trainable)
            )
            layers.append((last, middle))
            parts.append(Embeddings(before, after, statistics.flatten(1).cpu()))
        embeddings = parts[0].with_auxiliary(parts[1]) if encoder.auxiliary else parts[0]
        scores = space.of_batch(embeddings, "target")[0] @ torch.from_numpy(directions).float().T
        maps = np.stack([_heat(score, layers) for score in scores]).clip(min=0) * _content(image)
    return list(maps / max(maps.max(), 1e-12))


def _content(image: Image.Image) -> np.ndarray:
    """0 on a plain background, whose tokens only pass on what they have seen elsewhere."""
    pixels = squashed(image, 4 * _CELLS).astype(np.float32)
    edge = np.hstack([pixels[:, 0], pixels[:, -1], pixels[:, :, 0], pixels[:, :, -1]])
    unlike = np.abs(pixels - np.median(edge, axis=1)[:, None, None]).max(axis=0) > _PLAIN
    return (3 * gaussian_filter(unlike.astype(np.float32), 4)[2::4, 2::4]).clip(max=1)


def _heat(score: Tensor, layers: list[tuple[Tensor, Tensor]]) -> np.ndarray:
    total = np.zeros((_CELLS, _CELLS), np.float32)
    for pair in layers:
        gradients = torch.autograd.grad(score, pair, retain_graph=True, materialize_grads=True)
        count = pair[1].shape[1]
        last, middle, of_last, of_middle = (t.detach()[0, -count:] for t in (*pair, *gradients))
        # Tokens share a large offset, which says nothing about place.
        last, middle = last - last.mean(dim=0), middle - middle.mean(dim=0)
        # The layout's gradient cancels over the patches, so the middle block's is not pooled.
        raw = last @ of_last.mean(dim=0) + (middle * of_middle).sum(dim=1)
        grid = raw.view(math.isqrt(count), -1).numpy(force=True)
        # The median removes the lone background patches in which a transformer parks global facts.
        smooth = Image.fromarray(gaussian_filter(median_filter(grid, 3), 0.8))
        total += np.asarray(smooth.resize(total.shape, Image.Resampling.BILINEAR))
    return total
