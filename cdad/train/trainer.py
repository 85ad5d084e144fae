"""The one training loop: a warm-up, then epochs, each guided by a fresh sorting and judged."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from cdad.common.errors import Enough
from cdad.common.progress import HELD_OUT, Report, Update
from cdad.encode.backbones.adapters import merged_copy, trainable_copy
from cdad.encode.hardware import with_smaller_batches
from cdad.model.learned import Learned
from cdad.model.methods import count_categories
from cdad.settings.config import Config
from cdad.train import checkpoint
from cdad.train.cdad_net import CdadNet, needs_guide
from cdad.train.competitors import Gcd, SimGcd
from cdad.train.data import TrainingData
from cdad.train.guard import Guard
from cdad.train.guide import Guide, Sorter, guide_from
from cdad.train.objective import Objective
from cdad.train.stepper import Stepper, Steps, schedule

Tell = Callable[[dict[str, float]], None]
_INTERRUPTED = "Training has stopped, and its best state is kept. Interrupt again to give that up."


@dataclass(frozen=True)
class Course:
    """How a training went."""

    planned: int = 0
    done: int = 0
    kept: int = 0  # The step whose state was kept.
    held_out: int = 0  # How many labelled images judged it.
    changes: tuple[str, ...] = ()  # Those in its views.
    harm: str = ""  # Why the last state was not kept.


@dataclass(frozen=True)
class Trained:
    tail: nn.Module
    embeddings: np.ndarray | None = None  # Of the sample.
    untrained: Learned | None = None  # The metric before training, if one was learned.
    decoder: nn.Module | None = None
    classifier: np.ndarray | None = None  # SimGCD's, which takes the place of clustering.
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    course: Course = Course()


def train(data: TrainingData, sorter: Sorter, config: Config, report: Report) -> Trained:
    """Train a copy of the backbone's tail. `report` can end it early, by raising `Enough`."""

    def attempt(batch_size: int) -> Trained:
        return Training(data, sorter, config, batch_size).run(report)

    return with_smaller_batches(attempt, config.train.batch_size, smallest=4)


def build_objective(data: TrainingData, config: Config, guide: Guide | None) -> Objective:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        tail = trainable_copy(data.runner.backbone.tail, config.train.adapter_rank)
        objective: Objective
        if config.train.objective == "simgcd":
            source, pile = map(data.untrained.take, np.split(np.arange(len(data)), [data.sources]))
            count = count_categories(source, data.sample.labels, pile, None, config)
            objective = SimGcd(tail, data, config, guide, count)
        else:
            kind = Gcd if config.train.objective == "gcd" else CdadNet
            objective = kind(tail, data, config, guide)
    return objective.to(data.hardware.device)


class Training:
    def __init__(self, data: TrainingData, sorter: Sorter, config: Config, batch_size: int) -> None:
        self.data, self.config = data, config
        settings = config.train
        guided = settings.objective == "cdad" and needs_guide(config)
        self._sorter = sorter if guided or settings.whiten or settings.guard else None
        self._embeddings = data.untrained.after
        self._first = self._guide = self._guide_now(None)
        self.objective = build_objective(data, config, self._first)
        self._stepper, self._phases = Stepper(self.objective, batch_size), schedule(self.objective)
        self._guard = Guard(len(data.held_out))
        self._kept: dict[str, Tensor] = {}
        self._judge()
        first_labels = self._first.categories.tolist() if self._first else []
        self._checkpoint = checkpoint.Checkpoint(data, config, first_labels)

    def run(self, report: Report) -> Trained:
        ends = np.cumsum([len(steps) for steps in self._phases], dtype=int).tolist()
        planned = max(ends, default=0)

        def tell(values: dict[str, float]) -> None:
            report(Update("train", self._stepper.done, planned, values))

        self._resume()
        started = time.monotonic()
        try:
            tell(self._held_out())
            for number, (steps, end) in enumerate(zip(self._phases, ends, strict=True)):
                if end > self._stepper.done:
                    self._train_phase(number, steps, tell)
        except Enough:
            pass
        except KeyboardInterrupt:
            if time.monotonic() - started < checkpoint.SECONDS_WORTH_SAVING:
                raise
            logging.getLogger("cdad").warning(_INTERRUPTED)
        if self._judged != self._stepper.done:
            self._catch_up()
            self._judge()
        self._checkpoint.remove()
        return self._result(planned)

    def _train_phase(self, number: int, steps: Steps, tell: Tell) -> None:
        # Seeded afresh, so that a resumed training draws what an unbroken one would.
        self.objective.rng = np.random.default_rng([self.config.seed, number])
        self.objective.refresh(self._embeddings, self._guide)
        for values in self._stepper.run(steps):
            tell(values)
        self._catch_up()
        self._judge()
        if self._checkpoint.is_due():
            facts = {"done": self._stepper.done, "losses": self._stepper.losses}
            kept = {f"kept.{name}": value for name, value in self._kept.items()}
            self._checkpoint.save(
                self._stepper.state() | kept, facts | {"guard": asdict(self._guard)}
            )
        tell(self._held_out())

    def _resume(self) -> None:
        if saved := self._checkpoint.load():
            tensors, facts = saved
            self._stepper.restore(tensors)
            self._stepper.done, self._stepper.losses = facts["done"], facts["losses"]
            self._guard = Guard(**facts["guard"])
            self._kept = {name: tensors[f"kept.{name}"] for name in self._kept}
            self._judged = self._stepper.done
            self._catch_up()
            logging.getLogger("cdad").info(f"Training goes on from step {self._judged:,}.")

    def _catch_up(self) -> None:
        self._embeddings = self.data.embed_all(self.objective.through_tail)
        self._guide = self._guide_now(self._first)

    def _guide_now(self, first: Guide | None) -> Guide | None:
        embedded = replace(self.data.untrained, after=self._embeddings)
        return guide_from(self.data, embedded, self._sorter, first) if self._sorter else None

    def _judge(self) -> None:
        self._judged = self._stepper.done
        guide = self._guide if self.config.train.guard else None
        seen = (guide.held_out, int(guide.categories.max()) + 1) if guide else ((), 0)
        if self._guard.accepts(self._stepper.done, *seen):
            # The decoder keeps all that it learns: it does not touch the sorting.
            self._kept = {
                name: parameter.detach().clone()
                for name, parameter in self._stepper.parameters.items()
                if not name.startswith("decoder.")
            }

    def _held_out(self) -> dict[str, float]:
        return {HELD_OUT: self._guard.accuracies[-1][0]} if self._guard.accuracies else {}

    def _result(self, planned: int) -> Trained:
        objective, guard, curves = self.objective, self._guard, dict(self._stepper.losses)
        if guard.kept_step != self._stepper.done:
            self._stepper.restore(self._kept)
            self._embeddings = (
                self.data.embed_all(objective.through_tail)
                if guard.kept_step
                else self.data.untrained.after
            )
        decoder = None
        if isinstance(objective, CdadNet) and "inpainting" in curves:
            objective.decoder.fit_sketch(self._embeddings, self.data.small)
            decoder = objective.decoder
        if guard.steps:
            accuracies = [found[0] for found in guard.accuracies]
            curves[HELD_OUT] = list(zip(guard.steps, accuracies, strict=True))
        is_simgcd = isinstance(objective, SimGcd)
        return Trained(
            tail=merged_copy(objective.tail),
            embeddings=self._embeddings,
            untrained=self._first.learned if self._first else None,
            decoder=decoder,
            classifier=objective.get_parameter("categories").numpy(force=True)
            if is_simgcd
            else None,
            curves=curves,
            course=Course(
                planned,
                self._stepper.done,
                guard.kept_step,
                guard.images,
                self.data.changes,
                guard.harm,
            ),
        )
