"""The one training loop: a warm-up, then epochs in which the objective's stages take turns."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from cdad.cluster.embeddings import Embeddings
from cdad.cluster.methods import count_categories, sort_pile
from cdad.cluster.vocabulary import Vocabulary
from cdad.config import Config
from cdad.errors import CdadError
from cdad.hardware import with_smaller_batches
from cdad.progress import Report, counter
from cdad.train.cdad_net import CdadNet, needs_first_sorting
from cdad.train.competitors import Gcd, SimGcd
from cdad.train.data import TrainingData
from cdad.train.objective import Objective, Stage, embed_all

# Reading a loss waits for the GPU, so it is done for several steps at once.
_STEPS_PER_REPORT = 5


@dataclass
class Trained:
    tail: nn.Module
    decoder: nn.Module | None = None
    classifier: np.ndarray | None = None  # SimGCD's, which takes the place of clustering.
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)


def train(
    tail: nn.Module, data: TrainingData, words: Vocabulary | None, config: Config, report: Report
) -> Trained:
    """Train a copy of `tail`."""

    def attempt(batch_size: int) -> Trained:
        advance = counter(report, "train", config.train.warmup_steps + config.train.steps)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            objective = build_objective(copy.deepcopy(tail), data, words, config)
        with torch.enable_grad():
            losses = _optimise(objective.to(data.hardware.device), batch_size, advance)
        return Trained(
            tail=objective.tail,
            decoder=objective.decoder
            if isinstance(objective, CdadNet) and "inpainting" in losses
            else None,
            classifier=objective.categories.numpy(force=True)
            if isinstance(objective, SimGcd)
            else None,
            losses=losses,
        )

    return with_smaller_batches(attempt, config.train.batch_size, smallest=4)


def build_objective(
    tail: nn.Module, data: TrainingData, words: Vocabulary | None, config: Config
) -> Objective:
    before = embed_all(tail, data)
    rows = before.cpu().numpy()
    source, target = (
        Embeddings(rows[side], rows[side], data.middle[side])
        for side in (slice(data.sources), slice(data.sources, None))
    )
    task = (source, data.sample.labels, target, words, config)
    if config.train.objective == "gcd":
        return Gcd(tail, data, config, before)
    if config.train.objective == "simgcd":
        return SimGcd(tail, data, config, before, count_categories(*task))
    first = None
    if config.train.steps and needs_first_sorting(config):
        first = sort_pile(*task)[1]
    return CdadNet(tail, data, config, before, first)


def schedule(objective: Objective) -> Iterator[tuple[Stage, float]]:
    """Each step's stage, and its share of the learning rate."""
    settings, stages = objective.config.train, objective.stages()
    for step in range(settings.warmup_steps):
        yield objective.warm_up, _annealed(step / settings.warmup_steps)
    for start in range(0, settings.steps if stages else 0, settings.epoch_steps):
        objective.start_epoch()
        length = min(settings.epoch_steps, settings.steps - start)
        for step in range(length):
            objective.progress = (start + step) / settings.steps
            # Alignment, where there is any, takes the first fifth of the epoch.
            yield stages[0 if 5 * step < length - 1 else -1], _annealed(objective.progress)


def _annealed(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _optimise(
    objective: Objective, batch_size: int, advance: Callable[..., None]
) -> dict[str, list[tuple[int, float]]]:
    settings, hardware = objective.config.train, objective.data.hardware
    heads = [p for name, p in objective.named_parameters() if not name.startswith("tail.")]
    rates = (settings.learning_rate, settings.head_learning_rate)
    groups = [{"params": list(objective.tail.parameters())}, {"params": heads}]
    optimiser = torch.optim.Adam(groups, fused=True)
    scaled = hardware.is_cuda and hardware.trunk_dtype == torch.float16
    scaler = torch.amp.GradScaler(enabled=scaled)
    history: dict[str, list[tuple[int, float]]] = defaultdict(list)
    recent: dict[str, list[Tensor]] = defaultdict(list)

    def record(step: int, steps: int) -> None:
        values = {name: torch.stack(seen).mean().item() for name, seen in recent.items()}
        recent.clear()
        for name, value in values.items():
            if not math.isfinite(value):
                raise CdadError(
                    f"Training stopped at step {step} because the {name} loss is NaN or infinite. "
                    "Try a lower train.learning_rate, or precision=float32."
                )
            history[name].append((step, value))
        advance(steps, values)

    step = 0
    for step, (stage, share) in enumerate(schedule(objective), 1):
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * share
        with hardware.autocast():
            losses = stage(batch_size)
        optimiser.zero_grad()
        scaler.scale(torch.stack([loss.float() for loss in losses.values()]).sum()).backward()
        scaler.step(optimiser)
        scaler.update()
        for name, loss in losses.items():
            recent[name].append(loss.detach())
        if step % _STEPS_PER_REPORT == 0:
            record(step, _STEPS_PER_REPORT)
    record(step, step % _STEPS_PER_REPORT)
    return dict(history)
