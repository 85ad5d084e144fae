"""The networks that queries use. They stay loaded, and torch is imported on first use."""

import io
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from cdad.intake.pixels.decode import square
from cdad.intake.scan import Picture, digest_of
from cdad.project.store import Project

if TYPE_CHECKING:
    from cdad.encode.encoder import Encoder
    from cdad.encode.hardware import Hardware
    from cdad.pipeline.model import Model


@dataclass(frozen=True)
class _Key:
    """A project's networks are the same whatever batches it has."""

    folder: Path
    project: Project = field(compare=False)


def model_of(project: Project, device: str) -> "Model":
    """It caches no tokens, since a query's pictures are no part of the project."""
    return _loaded(_Key(project.model_folder, project), device)


@lru_cache(maxsize=1)
def untrained_encoder(backbone: str, device: str) -> "Encoder":
    from cdad.encode.backbones.backbone import load_backbone
    from cdad.encode.encoder import Encoder
    from cdad.encode.runner import Runner

    return Encoder(Runner(load_backbone(backbone), _hardware(device, "auto"), 0))


def picture_in_thumbnail(jpeg: bytes) -> Picture:
    return Picture(
        digest_of(jpeg), "", lambda side: square(Image.open(io.BytesIO(jpeg)).convert("RGB"), side)
    )


@lru_cache(maxsize=2)
def _loaded(key: _Key, device: str) -> "Model":
    from cdad.pipeline.model import Model

    config = key.project.config.updated({"limits.cache_gigabytes": 0})
    return Model.load(key.project, _hardware(device, config.precision), config)


def _hardware(device: str, precision: str) -> "Hardware":
    from cdad.encode.hardware import choose_hardware

    hardware = choose_hardware(device, precision)
    # Apple's GPU is not safe to use from the page's several threads.
    return hardware if hardware.is_cuda else choose_hardware("cpu", precision)
