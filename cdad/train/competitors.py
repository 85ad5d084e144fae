"""GCD and SimGCD as objectives of the same trainer."""

import numpy as np
import torch
from torch import Tensor, nn

from cdad.model.baselines.kmeans import semi_supervised_kmeans
from cdad.settings.config import Config
from cdad.train.data import TrainingData
from cdad.train.guide import Guide
from cdad.train.heads import Residual
from cdad.train.losses import competitors
from cdad.train.losses.profile import cosine
from cdad.train.objective import Losses, Objective, Stage

_TEACHER_WARM_UP = 0.15


class Gcd(Objective):
    def __init__(
        self, tail: nn.Module, data: TrainingData, config: Config, guide: Guide | None
    ) -> None:
        super().__init__(tail, data, config, guide)
        self.projector = Residual(self.width)

    def stages(self) -> list[Stage]:
        losses = self.config.losses
        aligned = bool(losses.alignment) and losses.alignment_kind != "entropy"
        return [self.classic_alignment, self.contrast] if aligned else [self.contrast]

    def contrast(self, size: int) -> Losses:
        source_rows, target_rows = self.data.draw(size, self.rng)
        rows = np.concatenate([source_rows, target_rows])
        first, second = self.embed(rows), self.embed(rows)
        return self.losses(first, second, self.labels_of(source_rows))

    def losses(self, first: Tensor, second: Tensor, labels: Tensor) -> Losses:
        return {"gcd": competitors.gcd_loss(self.projector(first), self.projector(second), labels)}


class SimGcd(Gcd):
    """Its classifier starts from k-means centres, since a few hundred steps cannot start cold."""

    def __init__(
        self,
        tail: nn.Module,
        data: TrainingData,
        config: Config,
        guide: Guide | None,
        clusters: int,
    ) -> None:
        super().__init__(tail, data, config, guide)
        source, target = np.split(self.memory.cpu().numpy(), [data.sources])
        _, centres = semi_supervised_kmeans(
            source, data.sample.labels, target, clusters, 1, config.seed
        )
        self.categories = nn.Parameter(torch.from_numpy(centres))

    def losses(self, first: Tensor, second: Tensor, labels: Tensor) -> Losses:
        teacher = np.interp(self.progress, (0, _TEACHER_WARM_UP), competitors.TEACHER_TEMPERATURES)
        scores = [cosine(view, self.categories) for view in (first, second)]
        loss = competitors.simgcd_loss(scores[0], scores[1], labels, float(teacher))
        return super().losses(first, second, labels) | {"simgcd": loss}
