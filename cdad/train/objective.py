"""What every training objective shares: the tail, a memory of embeddings, and the warm-up."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.config import Config
from cdad.method import alignment
from cdad.method.profile import log_profile, prototypes
from cdad.nets.heads import mlp
from cdad.train.data import TrainingData

Losses = dict[str, Tensor]
Stage = Callable[[int], Losses]  # From a batch size to its weighted losses.
_CHUNK = 32


class Objective(nn.Module):
    def __init__(self, tail: nn.Module, data: TrainingData, config: Config, before: Tensor) -> None:
        """`before` holds the untrained unit embeddings of the sample's rows."""
        super().__init__()
        self.tail = tail
        self.data = data
        self.config = config
        self.rng = np.random.default_rng(config.seed)
        self.labels = data.tensor(data.sample.labels)
        self.width = before.shape[1]
        self.progress = 0.0
        self.critic = mlp(
            self.width, data.classes + 1 if config.losses.alignment_kind == "osda" else 1
        )
        self._remember(before)
        self.classifier = nn.Parameter(F.normalize(self.prototypes, dim=1))

    def stages(self) -> list[Stage]:
        """The steps of an epoch are shared among these, in turn."""
        raise NotImplementedError

    def start_epoch(self) -> None:
        self._remember(embed_all(self.tail, self.data))

    def warm_up(self, size: int) -> Losses:
        rows, _ = self.data.draw(2 * size, self.rng)
        scores = log_profile(self.embed(rows), self.classifier, self.config.losses.temperature)
        return {"warm_up": F.nll_loss(scores, self.labels_of(rows))}

    def embed(self, rows: np.ndarray, tokens: Tensor | None = None) -> Tensor:
        """Unit embeddings of the rows, or of views of them, each seen from its domain's origin."""
        embedded = self.tail(self.data.tokens(rows) if tokens is None else tokens).float()
        return self.centred(F.normalize(embedded, dim=1), rows)

    def centred(self, embeddings: Tensor, rows: np.ndarray) -> Tensor:
        domains = self.data.tensor((rows >= self.data.sources).astype(np.int64))
        return F.normalize(embeddings - self.origins[domains], dim=1)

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

    def _remember(self, embeddings: Tensor) -> None:
        sources = self.data.sources
        origins = torch.stack([embeddings[:sources].mean(dim=0), embeddings[sources:].mean(dim=0)])
        self.origins = origins * self.config.train.centre_domains
        self.memory = self.centred(embeddings, np.arange(len(embeddings)))
        self.prototypes = prototypes(self.memory[:sources], self.labels, self.data.classes)


@torch.no_grad()
def embed_all(tail: nn.Module, data: TrainingData) -> Tensor:
    chunks = np.split(np.arange(len(data)), range(_CHUNK, len(data), _CHUNK))
    return F.normalize(torch.cat([tail(data.tokens(rows)) for rows in chunks]), dim=1)
