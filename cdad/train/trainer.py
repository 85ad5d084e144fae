"""The one training loop: a warm-up, then epochs, each with fresh pseudo-labels."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cdad.common.errors import Enough
from cdad.common.progress import HELD_OUT, Report, Update
from cdad.encode.backbones.trainable import trainable_copy
from cdad.encode.hardware import with_smaller_batches
from cdad.model.clustering import Clusterer
from cdad.settings import Config
from cdad.train import stepper
from cdad.train.data import TrainingData
from cdad.train.objective import MakeObjective
from cdad.train.pseudo_labels import Guide, PseudoLabels, needs_pseudo_labels, pseudo_labels
from cdad.train.selection import CheckpointSelection
from cdad.train.stepper import Checkpoint, Stepper, Steps, schedule

Tell = Callable[[dict[str, float]], None]
_INTERRUPTED = "Training has stopped, and its best state is kept. Interrupt again to give that up."


@dataclass(frozen=True)
class TrainingSummary:
    """How a training went."""

    planned: int = 0
    done: int = 0
    kept: int = 0  # The step whose state was kept.
    held_out: int = 0  # How many source images judged it.
    changes: tuple[str, ...] = ()  # Those in its augmentations.
    harm: str = ""  # Why the last state was not kept.


def train(
    kind: MakeObjective,
    data: TrainingData,
    clusterer: Clusterer,
    guide: Guide | None,
    config: Config,
    report: Report,
) -> "Trainer":
    """Train a copy of the last blocks. `report` can end that early, by raising `Enough`."""

    def attempt(batch_size: int) -> Trainer:
        return Trainer(kind, data, clusterer, guide, config, batch_size).run(report)

    return with_smaller_batches(attempt, config.train.batch_size, smallest=4)


class Trainer:
    """After `run`, its `objective` and the sample's `embeddings` are of the selected checkpoint."""

    def __init__(
        self,
        kind: MakeObjective,
        data: TrainingData,
        clusterer: Clusterer,
        guide: Guide | None,
        config: Config,
        batch_size: int,
    ) -> None:
        self.data, self.config, settings = data, config, config.train
        self.embeddings, self.summary = data.untrained.after, TrainingSummary()
        self.curves: dict[str, list[tuple[int, float]]] = {}
        self._clusterer = clusterer if needs_pseudo_labels(config) else None
        self._guide = guide
        self.first = self._pseudo = self._pseudo_labels(None)  # Of the untrained blocks.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            trainable = trainable_copy(data.runner.backbone.trainable, settings.adapter_rank)
            self.objective = kind(trainable, data, config, self.first).to(data.hardware.device)
        self._stepper, self._phases = Stepper(self.objective, batch_size), schedule(self.objective)
        self._selection = CheckpointSelection(len(data.held_out))
        self._kept: dict[str, Tensor] = {}
        self._judge()
        first_labels = self.first.categories.tolist() if self.first else []
        self._checkpoint = Checkpoint(data, config, first_labels)

    def run(self, report: Report) -> "Trainer":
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
            if time.monotonic() - started < stepper.SECONDS_WORTH_SAVING:
                raise
            logging.getLogger("cdad").warning(_INTERRUPTED)
        if self._judged != self._stepper.done:
            self._catch_up()
            self._judge()
        self._checkpoint.remove()
        self._finish(planned)
        return self

    def _train_phase(self, number: int, steps: Steps, tell: Tell) -> None:
        # Seeded afresh, so that a resumed training draws what an unbroken one would.
        self.objective.rng = np.random.default_rng([self.config.seed, number])
        self.objective.refresh(self.embeddings, self._pseudo)
        for values in self._stepper.run(steps):
            tell(values)
        self._catch_up()
        self._judge()
        if self._checkpoint.is_due():
            facts = {"done": self._stepper.done, "losses": self._stepper.losses}
            kept = {f"kept.{name}": value for name, value in self._kept.items()}
            self._checkpoint.save(
                self._stepper.state() | kept, facts | {"selection": asdict(self._selection)}
            )
        tell(self._held_out())

    def _resume(self) -> None:
        if saved := self._checkpoint.load():
            tensors, facts = saved
            self._stepper.restore(tensors)
            self._stepper.done, self._stepper.losses = facts["done"], facts["losses"]
            self._selection = CheckpointSelection(**facts["selection"])
            self._kept = {name: tensors[f"kept.{name}"] for name in self._kept}
            self._judged = self._stepper.done
            self._catch_up()
            logging.getLogger("cdad").info(f"Training goes on from step {self._judged:,}.")

    def _catch_up(self) -> None:
        self.embeddings = self.data.embed_all(self.objective.through_trainable)
        self._pseudo = self._pseudo_labels(self.first)

    def _pseudo_labels(self, first: PseudoLabels | None) -> PseudoLabels | None:
        if self._clusterer is None:
            return None
        embeddings = replace(self.data.untrained, after=self.embeddings)
        return pseudo_labels(self.data, embeddings, self._clusterer, self._guide, first)

    def _judge(self) -> None:
        self._judged = self._stepper.done
        pseudo = self._pseudo if self.config.train.guard else None
        seen = (pseudo.held_out, int(pseudo.categories.max()) + 1) if pseudo else ((), 0)
        if self._selection.accepts(self._stepper.done, *seen):
            # The decoder keeps all that it learns: it does not touch the clustering.
            self._kept = {
                name: parameter.detach().clone()
                for name, parameter in self._stepper.parameters.items()
                if not name.startswith("decoder.")
            }

    def _held_out(self) -> dict[str, float]:
        return {HELD_OUT: self._selection.accuracies[-1][0]} if self._selection.accuracies else {}

    def _finish(self, planned: int) -> None:
        selection, done, data = self._selection, self._stepper.done, self.data
        if selection.kept_step != done:
            self._stepper.restore(self._kept)
            self.embeddings = data.untrained.after
            if selection.kept_step:
                self.embeddings = data.embed_all(self.objective.through_trainable)
        self.curves = dict(self._stepper.losses)
        if selection.steps:
            accuracies = [found[0] for found in selection.accuracies]
            self.curves[HELD_OUT] = list(zip(selection.steps, accuracies, strict=True))
        self.summary = TrainingSummary(
            planned, done, selection.kept_step, selection.images, data.changes, selection.harm
        )
