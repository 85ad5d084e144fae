"""Why one image is where it is. It needs only the run folder and the backbone, not the originals.

torch is imported where it is used, so that the page starts without waiting for it.
"""

import io
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps
from scipy.special import softmax

from cdad.intake.pixels.decode import square, thumbnail
from cdad.model.geometry import sums, unit
from cdad.project.folder import EMBEDDINGS, RunFolder
from cdad.project.sorting import Placed, Sorting
from cdad.queries.overview import data_url

if TYPE_CHECKING:
    from cdad.encode.backbones.backbone import Backbone
    from cdad.project.weights import Model

_NEIGHBOURS = 5
_PROFILE_ROWS = 8
_CAPTIONS = ("itself", "similar", "different")


def describe(folder: RunFolder, sorting: Sorting, row: int) -> dict[str, Any]:
    source = folder.source_features
    feature, labels = folder.features[row], folder.source_labels
    logits = unit(sums(source, labels)) @ feature / folder.config.losses.temperature
    profile = softmax(logits) if len(logits) else logits
    return {
        "path": folder.paths[row],
        "label": int(sorting.labels[row]),
        "confidence": float(sorting.confidence[row]),
        "byHand": bool(sorting.placed[row] == Placed.BY_HAND),
        "neighbours": [
            (int(n), int(labels[n])) for n in np.argsort(-source @ feature)[:_NEIGHBOURS]
        ],
        "profile": [(int(c), float(profile[c])) for c in np.argsort(-profile)[:_PROFILE_ROWS]],
    }


@lru_cache(maxsize=2)
def _backbone(name: str, tail_blocks: int) -> "Backbone":
    from cdad.encode.backbones.backbone import load_backbone

    return load_backbone(name, tail_blocks)


def load_networks(folder: RunFolder, device: str = "auto") -> "Model":
    return _networks(folder.path, folder.stamp, device)


@lru_cache(maxsize=2)
def _networks(path: Path, stamp: object, device: str) -> "Model":
    """`stamp` tells a run from one that has since replaced it in the same folder."""
    from cdad.encode.hardware import choose_hardware
    from cdad.project.weights import load_model

    model, hardware = load_model(RunFolder(path), _backbone), choose_hardware(device)
    if hardware.is_cuda:  # Apple's GPU is not safe to use from the page's several threads.
        for network in filter(None, (model.backbone.trunk, model.tail, model.decoder)):
            network.to(hardware.device)
    return model


def explain(folder: RunFolder, sorting: Sorting, row: int, device: str = "auto") -> dict[str, Any]:
    from cdad.queries.explain.picture import explain_picture

    model = load_networks(folder, device)
    image = Image.open(io.BytesIO(folder.thumbnail("target", row))).convert("RGB")
    after = folder.array(EMBEDDINGS, "target_after")
    others = companions(folder, row)
    found = explain_picture(
        model.backbone,
        model.tail,
        model.decoder,
        square(image, model.backbone.side),
        origin=after.mean(axis=0, dtype=np.float32),
        centre=after[sorting.labels == sorting.labels[row]].mean(axis=0, dtype=np.float32),
        companions=after[others].astype(np.float32),
    )
    shape = ImageOps.contain(image, (224, 224)).size

    def frame(caption: str, pixels: np.ndarray, psnr: float | None = None) -> dict[str, Any]:
        picture = Image.fromarray(pixels.transpose(1, 2, 0)).resize(shape)
        return {"caption": caption, "picture": data_url(thumbnail(picture)), "psnr": psnr}

    strip = (
        [frame("original", found.original), frame("masked", found.masked)] if found.fills else []
    )
    strip += [
        frame(caption, fill.pixels.numpy(), fill.psnr) | {"companion": other}
        for caption, fill, other in zip(_CAPTIONS, found.fills, others, strict=False)
    ]
    return {
        "gradCam": data_url(thumbnail(_overlay(image.resize(shape), found.heat))),
        "inpainting": strip,
    }


def companions(folder: RunFolder, row: int) -> list[int]:
    """The image itself, its nearest neighbour, and the image least like it."""
    likeness = folder.features @ folder.features[row]
    different = int(likeness.argmin())
    likeness[row] = -np.inf
    return [row, int(likeness.argmax()), different]


def _overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    strength = Image.fromarray((255 * heat).astype(np.uint8)).resize(
        image.size, Image.Resampling.BICUBIC
    )
    colours = ImageOps.colorize(strength, "#1e3a8a", "#ef2020", mid="#fde047")
    return Image.composite(colours, image, strength.point(lambda value: 70 + value // 3))
