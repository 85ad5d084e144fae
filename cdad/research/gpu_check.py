"""Check a device against the CPU and time a whole run on it, with nothing to download.

The weights are random, of SigLIP-B's shape, and the images are made up.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.progress import Report
from cdad.encode.augment import CHANGES, Augmentation
from cdad.encode.backbones.backbone import load_backbone, unpack
from cdad.encode.backbones.trainable import trainable_copy
from cdad.encode.backbones.weights import CONFIG, WEIGHTS
from cdad.encode.encoder import Encoder
from cdad.encode.hardware import Hardware, choose_hardware
from cdad.encode.runner import Runner
from cdad.intake.scan import Picture, in_threads
from cdad.model.embeddings import OUTPUT
from cdad.model.layout import layout
from cdad.model.space import Space, Transform
from cdad.pipeline.discover import run_discovery
from cdad.project.store import Project
from cdad.queries.heat import heat_maps
from cdad.queries.inpainting import fill_hole, hole_mask
from cdad.run import Run
from cdad.settings import Config

SHAPE: dict[str, Any] = {"architecture": "vit_base_patch16_siglip_224", "model_args": {}}
_KNOWN, _CLASSES, _LABELLED_SHARE = 4, 7, 0.16  # As from PACS's photos to its sketches.
_SIDE = 227
_LEAST_COSINE = 0.98


@dataclass(frozen=True)
class Timing:
    seconds: float
    stages: dict[str, float]
    named: float


def check_device(config: Config, images: int, report: Report) -> None:
    hardware = choose_hardware(config.device, config.precision)
    with tempfile.TemporaryDirectory() as scratch, _home(Path(scratch) / "home"):
        config = config.updated({"backbone": str(_random_backbone(Path(scratch) / "weights"))})
        print("The cosine to the CPU's result in float32:")
        cosines = agreement(config, hardware)
        print(*(f"  {cosine:.4f}  {name}" for name, cosine in cosines.items()), sep="\n")
        if wrong := [name for name, cosine in cosines.items() if not cosine >= _LEAST_COSINE]:
            raise CdadError(
                f"This device disagrees with the CPU on: {', '.join(wrong)}. "
                "Try --set precision=float32, or else run with --device cpu."
            )
        timing = _timed_run(Path(scratch), config, images, report)
    stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in timing.stages.items())
    print(f"A cold run of {images:,} made-up images took {timing.seconds:.1f} s: {stages}.")
    print(f"It sorted {timing.named:.0f}% of them right.")


def agreement(config: Config, hardware: Hardware) -> dict[str, float]:
    ours, reference = (_results(config, h) for h in (hardware, choose_hardware("cpu", "float32")))
    return {
        name: float(F.cosine_similarity(_centred(ours[name]), _centred(reference[name]), dim=0))
        for name in ours
    }


def _results(config: Config, hardware: Hardware) -> dict[str, Tensor]:
    """From each piece of the work that runs on the device."""
    backbone = load_backbone(config.backbone, config.train.tail_blocks)
    pixels = np.asarray(_made_up(0, 0).resize((backbone.side,) * 2)).transpose(2, 0, 1).copy()
    picture = Picture("", "", lambda _: pixels)
    augmented = [Augmentation(picture), *(Augmentation(picture, (change,)) for change in CHANGES)]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        trainable = trainable_copy(backbone.trainable, config.train.adapter_rank).to(
            hardware.device
        )
    runner = Runner(backbone, hardware, 0)
    tokens = unpack(runner.packed(augmented, lambda _: None))[0]
    with hardware.autocast():
        embeddings = trainable(hardware.upload(tokens).float()).float()
    embeddings[0, ::2].sum().backward()

    encoder, image = Encoder(runner, trained=trainable), _made_up(0, 0)
    ones = np.ones((1, backbone.width), np.float32)
    space = Space({OUTPUT: Transform(ones[0], 0 * ones[0], 0 * ones)}, ones)
    (heat,) = heat_maps(encoder, space, image, np.random.default_rng(0).normal(size=ones.shape))
    (fill,) = fill_hole(encoder, None, image, hole_mask(image.size, (0.5, 0.5)), [image])
    return {
        "the frozen blocks' tokens": tokens[0],
        "those of augmentations": tokens[1:],
        "the embeddings": embeddings,
        "the gradient": torch.cat(
            [p.grad.flatten() for p in trainable.parameters() if p.grad is not None]
        ),
        "Grad-CAM": torch.from_numpy(heat),
        "the inpainting": torch.from_numpy(np.array(fill)),
    }


def _centred(values: Tensor) -> Tensor:
    flat = values.detach().cpu().flatten().double()
    return flat - flat.mean()


def _timed_run(scratch: Path, config: Config, images: int, report: Report) -> Timing:
    def write(number: int) -> None:
        labelled = number < max(_LABELLED_SHARE * images, 2 * _KNOWN)
        kind = number % (_KNOWN if labelled else _CLASSES)
        folder = scratch / ("source" if labelled else "target") / str(kind)
        folder.mkdir(parents=True, exist_ok=True)
        _made_up(kind, number).save(folder / f"{number}.jpg")

    list(in_threads(write, range(images)))
    layout(np.eye(20)[:0], np.eye(20), "umap", 0)  # It compiles once, which is no part of a run.
    started, out = time.perf_counter(), scratch / "run"
    run_discovery(scratch / "source", scratch / "target", out, config, report)
    seconds = time.perf_counter() - started
    return Timing(seconds, Project(out).manifest["seconds"], Run.open(out).evaluate()["named"])


def _made_up(kind: int, number: int) -> Image.Image:
    """Blotches around a colour for each class, which random weights can tell apart."""
    colour = np.array([60 + 135 * (kind >> bit & 1) for bit in range(3)])
    blotches = colour + np.random.default_rng(number).integers(-50, 50, (12, 12, 3))
    return Image.fromarray(blotches.astype(np.uint8)).resize((_SIDE, _SIDE))


def _random_backbone(folder: Path) -> Path:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model: Any = timm.create_model(SHAPE["architecture"], num_classes=0, **SHAPE["model_args"])
    folder.mkdir()
    save_file(model.state_dict(), folder / WEIGHTS)
    size = [3, *model.patch_embed.img_size]
    metadata = {"input_size": size, "mean": [0.5] * 3, "std": [0.5] * 3}
    atomic.write_json(folder / CONFIG, SHAPE | {"pretrained_cfg": metadata})
    return folder


@contextmanager
def _home(folder: Path) -> Iterator[None]:
    """So that the user's cache gets none of these tokens."""
    earlier, os.environ["CDAD_HOME"] = os.environ.get("CDAD_HOME"), str(folder)
    try:
        yield
    finally:
        del os.environ["CDAD_HOME"]
        os.environ.update({"CDAD_HOME": earlier} if earlier else {})
