"""What every training objective shares: the tail, a memory of embeddings, and the warm-up."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.methods import OUTPUT
from cdad.model.whitening import centred_block
from cdad.settings.config import Config
from cdad.train.data import TrainingData
from cdad.train.guide import Guide
from cdad.train.heads import mlp
from cdad.train.losses import alignment
from cdad.train.losses.profile import log_profile, prototypes
from cdad.train.sharing import through

Losses = dict[str, Tensor]
Stage = Callable[[int], Losses]  # From a batch size to its weighted losses.


class Objective(nn.Module):
    def __init__(
        self, tail: nn.Module, data: TrainingData, config: Config, guide: Guide | None
    ) -> None:
        """`guide` is of the untrained tail, if the settings use one."""
        super().__init__()
        self.tail = tail
        self.data = data
        self.config = config
        self.rng = np.random.default_rng(config.seed)
        self.labels = data.tensor(data.sample.labels)
        self._projection = np.eye(data.untrained.after.shape[1], dtype=np.float32)
        if config.train.whiten and guide:
            self._projection = guide.learned.space.blocks[OUTPUT].projection
        self.projection, self.width = data.tensor(self._projection), self._projection.shape[1]
        self.progress = 0.0
        self.critic = mlp(
            self.width, data.classes + 1 if config.losses.alignment_kind == "osda" else 1
        )
        self._remember(data.untrained.after)
        self.classifier = nn.Parameter(F.normalize(self.prototypes, dim=1))

    def stages(self) -> list[Stage]:
        """The steps of an epoch are shared among these, in turn."""
        raise NotImplementedError

    def refresh(self, embeddings: np.ndarray, guide: Guide | None) -> None:
        """Catch up with the tail, which now gives these unit embeddings of the sample."""
        self._remember(embeddings)

    def warm_up(self, size: int) -> Losses:
        rows, _ = self.data.draw(2 * size, self.rng)
        scores = log_profile(self.embed(rows), self.classifier, self.config.losses.temperature)
        return {"warm_up": F.nll_loss(scores, self.labels_of(rows))}

    def through_tail(self, tokens: Tensor) -> Tensor:
        return through(self.tail, tokens, self.data.runner, self.config.train.adapter_rank)

    def output(self, rows: np.ndarray) -> Tensor:
        """The tail's unit embedding of a fresh view of each row."""
        return F.normalize(self.through_tail(self.data.augmented(rows, self.rng)).float(), dim=1)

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

    def classic_alignment(self, size: int) -> Losses:
        """DANN or OSDA-BP, in place of Eq. 2."""
        source_rows, target_rows = self.data.draw(size, self.rng)
        source = self.embed(source_rows)
        target = self.critic(alignment.scale_gradient(self.embed(target_rows), -1))
        if self.config.losses.alignment_kind == "osda":
            loss = alignment.osda_loss(self.critic(source), self.labels_of(source_rows), target)
        else:
            loss = alignment.dann_loss(self.critic(alignment.scale_gradient(source, -1)), target)
        return {"alignment": self.config.losses.alignment * loss}

    def _remember(self, embeddings: np.ndarray) -> None:
        data, settings = self.data, self.config.train
        source, pile = np.split(embeddings, [data.sources])
        if settings.whiten:
            block = centred_block(self._projection, source, data.sample.labels, pile)
            origins = np.vstack([block.labelled_origin, block.pile_origins])
        else:
            origins = np.stack([side.sum(axis=0) / max(len(side), 1) for side in (source, pile)])
            origins *= settings.centre_domains
        self.origins = data.tensor(origins.astype(np.float32))
        self.memory = self.compared(data.tensor(embeddings), np.arange(len(embeddings)))
        shown = self.memory[data.tensor(data.shown)]
        self.prototypes = prototypes(shown, self.labels_of(data.shown), data.classes)
