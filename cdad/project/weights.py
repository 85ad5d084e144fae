"""The trained weights in a run folder."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.encode.backbones.backbone import Backbone, load_backbone
from cdad.encode.backbones.weights import weights_hash
from cdad.project.folder import WEIGHTS
from cdad.project.store import Project
from cdad.train.cell_decoder import CellDecoder
from cdad.train.decoder import Decoder, Refiner


@dataclass(frozen=True)
class Model:
    backbone: Backbone  # Its own tail is the untrained one.
    tail: nn.Module
    decoder: Refiner | None

    def embed(self, pixels: Tensor) -> Tensor:
        return self.tail(self.backbone.trunk(pixels).float())


def save_model(folder: Path, tail: nn.Module, decoder: nn.Module | None) -> None:
    parts = _together(tail, decoder)
    state = {name: value.cpu().contiguous().clone() for name, value in parts.state_dict().items()}
    atomic.write_bytes(folder / WEIGHTS, save(state))


def check_weights(project: Project) -> None:
    for key, hash_key in (("backbone", "weights_sha256"), ("companion", "companion_sha256")):
        name, recorded = project.manifest.get(key, ""), project.manifest.get(hash_key)
        if recorded and recorded != weights_hash(name):
            raise CdadError(
                f"The weights of {name} are not the ones that this run was made with, whose "
                f"SHA-256 is {recorded}. Put those back, or make a new run."
            )


def load_model(project: Project, load: Callable[[str, int], Backbone] = load_backbone) -> Model:
    check_weights(project)
    name = project.manifest["backbone"]
    try:
        state = load_file(project.model_folder / WEIGHTS)
        blocks = {key.split(".")[2] for key in state if key.startswith("tail.blocks.")}
        backbone = load(name, 1 + len(blocks))
        tail, decoder = copy.deepcopy(backbone.tail), None
        if any(key.startswith("decoder.") for key in state):
            decoder = (Decoder if "decoder.sketch.bias" in state else CellDecoder)(backbone.width)
        _together(tail, decoder).load_state_dict(state)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise CdadError(
            f"The run's trained weights are missing, damaged or not for {name}."
        ) from error
    return Model(backbone, tail, decoder)


def _together(tail: nn.Module, decoder: nn.Module | None) -> nn.Module:
    return nn.ModuleDict({"tail": tail} | ({"decoder": decoder} if decoder else {}))
