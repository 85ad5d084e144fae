"""Embed a few pictures from anywhere. The networks stay loaded, and torch is imported on use."""

import io
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from cdad.intake.pixels.decode import square
from cdad.intake.scan import Picture, digest_of
from cdad.model.embeddings import Embeddings
from cdad.project.store import Project

if TYPE_CHECKING:
    from torch import nn

    from cdad.encode.runner import TrunkRunner


@dataclass(frozen=True)
class Weights:
    """A key for a project's networks, which are the same whatever batches it has."""

    folder: Path
    project: Project = field(compare=False)


def picture_in_thumbnail(jpeg: bytes) -> Picture:
    return Picture(
        digest_of(jpeg), "", lambda side: square(Image.open(io.BytesIO(jpeg)).convert("RGB"), side)
    )


def as_the_run_does(project: Project, pictures: list[Picture], device: str) -> Embeddings:
    from cdad.encode.embedding import embed

    runner, tail = _trained(Weights(project.model_folder, project), device)
    found = embed(pictures, runner, tail, lambda _: None)
    if companion := project.manifest.get("companion"):
        return found.beside(untrained(companion, pictures, device, project.config.precision))
    return found


def lead_runner(project: Project, device: str) -> "TrunkRunner":
    return _trained(Weights(project.model_folder, project), device)[0]


def untrained(
    backbone: str, pictures: list[Picture], device: str, precision: str = "auto"
) -> Embeddings:
    from cdad.encode.embedding import embed

    return embed(
        pictures, _runner(backbone, 1, device=device, precision=precision), None, lambda _: None
    )


@lru_cache(maxsize=2)
def _trained(weights: Weights, device: str) -> tuple["TrunkRunner", "nn.Module"]:
    from cdad.project.weights import load_model

    project = weights.project
    runner = partial(_runner, device=device, precision=project.config.precision)
    model = load_model(project, lambda name, blocks: runner(name, blocks).backbone)
    return runner(project.manifest["backbone"], model.backbone.tail_blocks), model.tail


@lru_cache(maxsize=2)
def _runner(backbone: str, tail_blocks: int, device: str, precision: str) -> "TrunkRunner":
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.hardware import choose_hardware
    from cdad.encode.runner import TrunkRunner

    hardware = choose_hardware(device, precision)
    if not hardware.is_cuda:  # Apple's GPU is not safe to use from the page's several threads.
        hardware = choose_hardware("cpu", precision)
    return TrunkRunner(load_backbone(backbone, tail_blocks), hardware, 0)
