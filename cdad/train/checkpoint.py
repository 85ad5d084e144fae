"""A long training's state on disk, so that the same job goes on from there after a kill."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cdad.common import atomic
from cdad.common.locations import cache_folder
from cdad.settings.config import Config
from cdad.train.data import TrainingData

SECONDS_WORTH_SAVING = 15
_KEPT_SECONDS = 14 * 24 * 3600


class Checkpoint:
    def __init__(self, data: TrainingData, config: Config, first_labels: list[int]) -> None:
        """`first_labels` are the first pseudo-labels, which a person may have made."""
        sample = data.sample
        identity = (
            data.runner.cache.namespace,
            config.model_dump(exclude={"limits", "input"}),
            [picture.digest for picture in sample.pictures],
            sample.labels.tolist(),
            None if sample.checked is None else sample.checked.tolist(),
            first_labels,
        )
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._path = cache_folder() / "training" / f"{name}.safetensors"
        self._saved = time.monotonic()

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        with suppress(OSError, SafetensorError, ValueError), safe_open(self._path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads(file.metadata()["facts"])
        return None

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= SECONDS_WORTH_SAVING

    def save(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        """A training is worth more than its checkpoint, so it goes on if this fails."""
        copies = {
            name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()
        }
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(self._path.parent)
            atomic.write_bytes(self._path, save(copies, {"facts": json.dumps(facts)}))
        self._saved = time.monotonic()

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _remove_abandoned(folder: Path) -> None:
    for path in folder.iterdir():
        if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink()
