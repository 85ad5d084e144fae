"""The trained weights in a run folder."""

import copy
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from cdad import atomic
from cdad.errors import CdadError
from cdad.nets.backbone import Backbone, load_backbone
from cdad.nets.decoder import Decoder
from cdad.nets.weights import weights_hash
from cdad.runs.store.folder import MODEL, RunFolder


@dataclass(frozen=True)
class Model:
    backbone: Backbone  # Its own tail is the untrained one.
    tail: nn.Module
    decoder: Decoder | None


def save_model(folder: Path, tail: nn.Module, decoder: nn.Module | None) -> None:
    parts = nn.ModuleDict({"tail": tail} | ({"decoder": decoder} if decoder else {}))
    state = {name: value.cpu().contiguous().clone() for name, value in parts.state_dict().items()}
    atomic.write_bytes(folder / MODEL, save(state))


def load_model(folder: RunFolder, backbone: Backbone | None = None) -> Model:
    name, recorded = folder.manifest["backbone"], folder.manifest.get("weights_sha256")
    if recorded and recorded != weights_hash(name):
        raise CdadError(
            f"The weights of {name} are not the ones that this run was made with, whose SHA-256 is "
            f"{recorded}. Put those back, or make a new run."
        )
    backbone = backbone or load_backbone(name)
    try:
        state = load_file(folder.path / MODEL)
        tail = copy.deepcopy(backbone.tail)
        decoder = Decoder(backbone.width) if any(k.startswith("decoder.") for k in state) else None
        nn.ModuleDict({"tail": tail} | ({"decoder": decoder} if decoder else {})).load_state_dict(
            state
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise CdadError(
            f"The run's trained weights are missing, damaged or not for {backbone.name}."
        ) from error
    return Model(backbone, tail, decoder)
