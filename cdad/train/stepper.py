"""The optimiser's steps at the rates that the settings give, and their checkpoints on disk."""

import hashlib
import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.locations import cache_folder
from cdad.settings import Config
from cdad.train.data import TrainingData
from cdad.train.objective import Objective, Stage

Steps = list[tuple[Stage, float]]  # Each step's stage, and how far its part of training has come.
_RAMP = 0.08  # Of the steps. Adam's first ones are full-sized, whatever the gradient.
_MOMENTUM = 0.9
# Reading a loss waits for the GPU, so it is done for several steps at once.
_STEPS_PER_REPORT = 5
SECONDS_WORTH_SAVING = 15
_KEPT_SECONDS = 14 * 24 * 3600


def schedule(objective: Objective) -> list[Steps]:
    """The warm-up, and then each epoch."""
    settings, stages = objective.config.train, objective.stages()
    warm_up = range(settings.warmup_steps if objective.data.sources else 0)
    phases: list[Steps] = [[(objective.warm_up, (step + 0.5) / len(warm_up)) for step in warm_up]]
    total = settings.step_count
    for start in range(0, total if stages else 0, settings.epoch_steps):
        length = min(settings.epoch_steps, total - start)
        # Alignment, where there is any, takes the first fifth of the epoch.
        turns = [stages[0 if 5 * step < length - 1 else -1] for step in range(length)]
        phases.append([(s, (start + n + 0.5) / total) for n, s in enumerate(turns)])
    return [steps for steps in phases if steps]


def rate_share(progress: float) -> float:
    """Of the learning rate: a short ramp up, and then a cosine down to zero."""
    return min(progress / _RAMP, 1) * (1 + math.cos(math.pi * progress)) / 2


class Stepper:
    """Takes an objective through its steps, and records the losses."""

    def __init__(self, objective: Objective, batch_size: int) -> None:
        self.objective = objective
        self.batch_size = batch_size
        self.done = 0
        self.losses: dict[str, list[tuple[int, float]]] = {}
        settings, hardware = objective.config.train, objective.data.hardware
        named = [(name, p) for name, p in objective.named_parameters() if p.requires_grad]
        self.parameters = dict(named)
        groups = [
            {"params": [p for name, p in named if name.startswith("trainable.") == of_backbone]}
            for of_backbone in (True, False)
        ]
        self._rates = (settings.learning_rate, settings.head_learning_rate)
        self.optimiser: torch.optim.Optimizer = (
            torch.optim.Adam(groups, fused=True)
            if settings.optimiser == "adam"
            else torch.optim.SGD(groups, momentum=_MOMENTUM)
        )
        scaled = hardware.is_cuda and hardware.dtype == torch.float16
        self._scaler = torch.amp.GradScaler(enabled=scaled)

    def run(self, steps: Steps) -> Iterator[dict[str, float]]:
        """Yields the mean losses of every few steps."""
        recent: dict[str, list[Tensor]] = defaultdict(list)
        for number, (stage, progress) in enumerate(steps, 1):
            for name, loss in self._step(stage, progress).items():
                recent[name].append(loss.detach())
            if number % _STEPS_PER_REPORT == 0 or number == len(steps):
                yield self._recorded(recent)
                recent.clear()

    def state(self) -> dict[str, Tensor]:
        moments = self.optimiser.state_dict()["state"]
        return dict(self.parameters) | {
            f"optimiser.{index}.{name}": value
            for index in moments
            for name, value in moments[index].items()
        }

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in state.items():
            if key in self.parameters:
                self.parameters[key].copy_(value)
            elif key.startswith("optimiser."):
                _, index, name = key.split(".")
                moments[int(index)][name] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def _step(self, stage: Stage, progress: float) -> dict[str, Tensor]:
        self.objective.progress = progress
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_share(progress)
        with torch.enable_grad():
            with self.objective.data.hardware.autocast():
                losses = stage(self.batch_size)
            self.optimiser.zero_grad()
            total = torch.stack([loss.float() for loss in losses.values()]).sum()
            self._scaler.scale(total).backward()
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.done += 1
        return losses

    def _recorded(self, recent: dict[str, list[Tensor]]) -> dict[str, float]:
        values = {name: torch.stack(seen).mean().item() for name, seen in recent.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise CdadError(
                    f"Training stopped at step {self.done} because the {name} loss is NaN or "
                    "infinite. Try a lower train.learning_rate, or precision=float32."
                )
            self.losses.setdefault(name, []).append((self.done, value))
        return values


class Checkpoint:
    """A training's state in the cache, so that the same job goes on from there after a kill."""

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
