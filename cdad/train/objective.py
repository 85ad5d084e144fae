"""What every training objective shares: the trainable blocks, a memory bank and the warm-up."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.embeddings import OUTPUT
from cdad.model.whitening import centred_transform
from cdad.settings.config import Config
from cdad.train.data import TrainingData
from cdad.train.losses import log_profile, prototypes
from cdad.train.pseudo_labels import PseudoLabels
from cdad.train.sharing import through

_HIDDEN = 256
Losses = dict[str, Tensor]
Stage = Callable[[int], Losses]  # From a batch size to its weighted losses.
MakeObjective = Callable[[nn.Module, TrainingData, Config, PseudoLabels | None], "Objective"]


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, outputs))


class Residual(nn.Module):
    """An embedding-to-embedding MLP that starts near the identity: discriminator and projector."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = mlp(width, width)

    def forward(self, unit_embeddings: Tensor) -> Tensor:
        return unit_embeddings + 0.1 * self.change(unit_embeddings)


class Objective(nn.Module):
    """The losses of a training, with every network that they need."""

    def __init__(
        self, trainable: nn.Module, data: TrainingData, config: Config, pseudo: PseudoLabels | None
    ) -> None:
        """`pseudo` are the pseudo-labels before training, if the settings use any."""
        super().__init__()
        self.trainable = trainable
        self.data = data
        self.config = config
        self.rng = np.random.default_rng(config.seed)
        self.labels = data.tensor(data.sample.labels)
        self._projection = np.eye(data.untrained.after.shape[1], dtype=np.float32)
        if config.train.whiten and pseudo:
            self._projection = pseudo.space.transforms[OUTPUT].projection
        self.projection, self.width = data.tensor(self._projection), self._projection.shape[1]
        self.progress = 0.0
        self._remember(data.untrained.after)
        self.classifier = nn.Parameter(F.normalize(self.prototypes, dim=1))

    def stages(self) -> list[Stage]:
        """The steps of an epoch are shared among these, in turn."""
        raise NotImplementedError

    def refresh(self, embeddings: np.ndarray, pseudo: PseudoLabels | None) -> None:
        """Catch up with the trained blocks, which now give the sample these unit embeddings."""
        self._remember(embeddings)

    def warm_up(self, size: int) -> Losses:
        rows, _ = self.data.draw(2 * size, self.rng)
        scores = log_profile(self.embed(rows), self.classifier, self.config.losses.temperature)
        return {"warm_up": F.nll_loss(scores, self.labels_of(rows))}

    def through_trainable(self, tokens: Tensor) -> Tensor:
        return through(self.trainable, tokens, self.data.runner, self.config.train.adapter_rank)

    def output(self, rows: np.ndarray) -> Tensor:
        """The unit embedding of a fresh augmentation of each row."""
        return F.normalize(
            self.through_trainable(self.data.augmented(rows, self.rng)).float(), dim=1
        )

    def embed(self, rows: np.ndarray) -> Tensor:
        return self.compared(self.output(rows), rows)

    def compared(self, outputs: Tensor, rows: np.ndarray) -> Tensor:
        """In the space where the losses compare them, each seen from its domain's origin."""
        domains = self.data.tensor((rows >= self.data.sources).astype(np.int64))
        # Whitening magnifies small differences, which half precision would round away.
        with torch.autocast(outputs.device.type, enabled=False):
            return F.normalize(outputs @ self.projection - self.origins[domains], dim=1)

    def labels_of(self, rows: np.ndarray) -> Tensor:
        return self.labels[self.data.tensor(rows)]

    def _remember(self, embeddings: np.ndarray) -> None:
        data, settings = self.data, self.config.train
        source, target = np.split(embeddings, [data.sources])
        if settings.whiten:
            centred = centred_transform(self._projection, source, data.sample.labels, target)
            origins = np.vstack([centred.source_origin, centred.target_origins])
        else:
            origins = np.stack([side.sum(axis=0) / max(len(side), 1) for side in (source, target)])
            origins *= settings.centre_domains
        self.origins = data.tensor(origins.astype(np.float32))
        self.memory = self.compared(data.tensor(embeddings), np.arange(len(embeddings)))
        shown = self.memory[data.tensor(data.shown)]
        self.prototypes = prototypes(shown, self.labels_of(data.shown), data.classes)
