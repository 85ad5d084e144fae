"""CDAD-Net's two stages: alignment, then the contrasts and the inpainting."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.cluster.placement import Placement
from cdad.config import Config
from cdad.method import inpainting
from cdad.method.alignment import scale_gradient, uniform_cross_entropy
from cdad.method.profile import log_profile, prototypes
from cdad.method.source_contrast import prototype_contrast
from cdad.method.target_contrast import mine_neighbours, neighbour_contrast
from cdad.nets.decoder import Decoder
from cdad.nets.heads import Residual
from cdad.train.data import TrainingData
from cdad.train.objective import Losses, Objective, Stage

_SURE = 0.6


def needs_first_sorting(config: Config) -> bool:
    losses = config.losses
    selective = losses.alignment and losses.alignment_direction == "selective"
    return bool(selective or losses.self_training or losses.profile_over == "discovered")


class CdadNet(Objective):
    def __init__(
        self,
        tail: nn.Module,
        data: TrainingData,
        config: Config,
        before: Tensor,
        first: Placement | None,
    ) -> None:
        """`first` is the untrained sorting of the sample's target, if the settings use one."""
        super().__init__(tail, data, config, before)
        self.discriminator = Residual(self.width)
        self.projector = Residual(self.width)
        self.decoder = Decoder(self.width)
        if first is not None:
            self.found = data.tensor(np.unique(first.labels, return_inverse=True)[1])
            self.found_count = len(np.unique(first.labels))
            self.sure = data.tensor(first.confidence > _SURE).float()
            self.likely_known = data.tensor(first.labels < data.classes).float()
        self._sorted = first is not None

    def stages(self) -> list[Stage]:
        losses = self.config.losses
        align = self.alignment if losses.alignment_kind == "entropy" else self.classic_alignment
        metric = losses.source_contrast + losses.target_contrast + losses.self_training
        weights = {align: losses.alignment, self.metric: metric + losses.inpainting}
        return [stage for stage, weight in weights.items() if weight]

    def start_epoch(self) -> None:
        super().start_epoch()
        if self._sorted:
            target = self.memory[self.data.sources :]
            self.found_centres = prototypes(target, self.found, self.found_count)
        if self.config.losses.inpainting:
            radius = self.config.losses.dbscan_radius
            self.groups = inpainting.dense_groups(self.memory.cpu().numpy(), radius)

    def alignment(self, size: int) -> Losses:
        """Eq. 2. The discriminator also learns the source's classes, which keeps it meaningful."""
        losses = self.config.losses
        source_rows, target_rows = self.data.draw(size, self.rng)
        target = self.embed(target_rows)
        # +1: the tail flattens the profile and the discriminator sharpens it, as Eq. 2 is written.
        sign = target.new_full(
            (len(target),), -1 if losses.alignment_direction == "reversed" else 1
        )
        if losses.alignment_direction == "selective":
            index = self.data.tensor(target_rows - self.data.sources)
            sign = (1 - 2 * self.likely_known[index]) * self.sure[index]
        judged = self.discriminator(scale_gradient(target, -1))
        flatness = uniform_cross_entropy(judged, self.prototypes, losses.temperature)
        source = self.discriminator(self.memory[self.data.tensor(source_rows)])
        labels = self.labels_of(source_rows)
        classes = prototype_contrast(source, labels, self.prototypes, losses.temperature)
        return {
            "alignment": losses.alignment * scale_gradient(flatness, -sign).mean(),
            "discriminator": classes,
        }

    def metric(self, size: int) -> Losses:
        losses = self.config.losses
        source_rows, target_rows = self.data.draw(size, self.rng)
        result = {}
        if losses.source_contrast:
            source, labels = self.embed(source_rows), self.labels_of(source_rows)
            loss = prototype_contrast(source, labels, self.prototypes, losses.source_temperature)
            result["source_contrast"] = losses.source_contrast * loss
        if losses.target_contrast or losses.self_training:
            views = self.embed(target_rows, self.data.augmented(target_rows, self.rng))
            if losses.target_contrast:
                loss = self._target_contrast(self.embed(target_rows), views)
                result["target_contrast"] = losses.target_contrast * loss
            if losses.self_training:
                loss = self._self_training(views, target_rows)
                result["self_training"] = losses.self_training * loss
        if losses.inpainting:
            result["inpainting"] = losses.inpainting * self._inpainting(max(2, size // 8))
        return result

    def _target_contrast(self, anchors: Tensor, views: Tensor) -> Tensor:
        losses, pool = self.config.losses, torch.cat([anchors, views])
        centres = self.prototypes if losses.profile_over == "known" else self.found_centres
        profiles = log_profile(pool.detach(), centres, losses.temperature).exp()
        positive, negatives = mine_neighbours(profiles, len(anchors), losses.negatives)
        return neighbour_contrast(self.projector(pool), positive, negatives, losses.temperature)

    def _self_training(self, views: Tensor, rows: np.ndarray) -> Tensor:
        index = self.data.tensor(rows - self.data.sources)
        scores = log_profile(views, self.found_centres, self.config.losses.temperature)
        return (F.nll_loss(scores, self.found[index], reduction="none") * self.sure[index]).mean()

    def _inpainting(self, size: int) -> Tensor:
        batch = self.data.masked(size, self.rng)
        similar, different, valid = inpainting.draw_companions(self.groups, batch.rows, self.rng)
        # The decoder gets plain embeddings, so that a finished run needs no origin to use it.
        companions = self.tail(self.data.tokens(np.concatenate([batch.rows, similar, different])))
        companions = companions.unflatten(0, (3, -1))
        fills = self.decoder(batch.image, batch.hole, self.tail(batch.tokens), companions)
        own, alike, unlike = (inpainting.hole_error(f, batch.image, batch.hole) for f in fills)
        hinge = self.config.losses.hinge * self.data.tensor(valid)
        return inpainting.inpainting_loss(own, alike, unlike, hinge)
