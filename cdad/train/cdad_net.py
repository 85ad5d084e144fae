"""CDAD-Net's two stages: alignment, then the contrasts and the inpainting."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.settings.config import Config
from cdad.train import holes
from cdad.train.data import TrainingData
from cdad.train.decoder import Decoder
from cdad.train.guide import Guide
from cdad.train.heads import Residual
from cdad.train.losses import inpainting
from cdad.train.losses.alignment import scale_gradient, uniform_cross_entropy
from cdad.train.losses.profile import log_profile, prototypes
from cdad.train.losses.source_contrast import prototype_contrast
from cdad.train.losses.target_contrast import memory_contrast, mine_neighbours, neighbour_contrast
from cdad.train.objective import Losses, Objective, Stage

_SURE = 0.6
_INPAINTED = 6  # Images in a step.


def needs_guide(config: Config) -> bool:
    losses = config.losses
    return bool(
        (losses.alignment and losses.alignment_direction == "selective")
        or losses.self_training
        or losses.mining == "memory"
        or losses.profile_over == "discovered"
        or losses.dbscan_radius == "auto"
    )


class CdadNet(Objective):
    def __init__(
        self, tail: nn.Module, data: TrainingData, config: Config, guide: Guide | None
    ) -> None:
        super().__init__(tail, data, config, guide)
        self.discriminator = Residual(self.width)
        self.projector = Residual(self.width)
        self.decoder = Decoder(data.untrained.after.shape[1])

    def stages(self) -> list[Stage]:
        losses, labelled = self.config.losses, bool(self.data.sources)
        align = self.alignment if losses.alignment_kind == "entropy" else self.classic_alignment
        metric = losses.source_contrast * labelled + losses.target_contrast + losses.self_training
        weights = {align: losses.alignment * labelled, self.metric: metric + losses.inpainting}
        return [stage for stage, weight in weights.items() if weight]

    def refresh(self, embeddings: np.ndarray, guide: Guide | None) -> None:
        super().refresh(embeddings, guide)
        data, losses = self.data, self.config.losses
        if guide:
            self.found = data.tensor(guide.categories)
            self.sure = data.tensor(guide.confidence > _SURE).float()
            self.likely_known = data.tensor(guide.known).float()
            self.neighbours = data.tensor(guide.neighbours)
            count = int(guide.categories.max()) + 1
            self.found_centres = prototypes(self.memory[data.sources :], self.found, count)
        if not losses.inpainting:
            return
        if losses.dbscan_radius != "auto":
            memory = self.memory.numpy(force=True)
            self.groups = inpainting.dense_groups(memory, losses.dbscan_radius)
        elif guide:  # A class does not look the same in both domains.
            self.groups = np.concatenate([data.sample.labels, data.classes + guide.categories])
        self.decoder.fit_sketch(embeddings, data.small)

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
        """The losses share one pass through the tail."""
        losses, result = self.config.losses, {}
        source_rows, target_rows = self.data.draw(size, self.rng)
        rows = np.concatenate([source_rows, target_rows])
        outputs = self.output(rows)
        source, target = self.compared(outputs, rows).split([len(source_rows), len(target_rows)])
        if losses.source_contrast and len(source):
            labels = self.labels_of(source_rows)
            loss = prototype_contrast(source, labels, self.prototypes, losses.source_temperature)
            result["source_contrast"] = losses.source_contrast * loss
        if losses.target_contrast:
            contrast = self._in_memory if losses.mining == "memory" else self._in_batch
            result["target_contrast"] = losses.target_contrast * contrast(target, target_rows)
        if losses.self_training:
            loss = self._self_training(target, target_rows)
            result["self_training"] = losses.self_training * loss
        if losses.inpainting:
            result["inpainting"] = losses.inpainting * self._inpainting(outputs, rows)
        return result

    def _in_batch(self, anchors: Tensor, rows: np.ndarray) -> Tensor:
        losses, pool = self.config.losses, torch.cat([anchors, self.embed(rows)])
        centres = self.prototypes if losses.profile_over == "known" else self.found_centres
        profiles = log_profile(pool.detach(), centres, losses.temperature).exp()
        positive, negatives = mine_neighbours(profiles, len(anchors), losses.negatives)
        return neighbour_contrast(self.projector(pool), positive, negatives, losses.temperature)

    def _in_memory(self, views: Tensor, rows: np.ndarray) -> Tensor:
        memory = self.memory[self.data.sources :]
        alike = self.neighbours[self.data.tensor(rows - self.data.sources)]
        positives = memory.new_zeros(len(rows), len(memory)).scatter(1, alike, 1 / alike.shape[1])
        return memory_contrast(views, memory, positives, self.config.losses.temperature)

    def _self_training(self, views: Tensor, rows: np.ndarray) -> Tensor:
        index = self.data.tensor(rows - self.data.sources)
        scores = log_profile(views, self.found_centres, self.config.losses.source_temperature)
        return (F.nll_loss(scores, self.found[index], reduction="none") * self.sure[index]).mean()

    def _inpainting(self, outputs: Tensor, rows: np.ndarray) -> Tensor:
        """The companions are of the batch, so that their embeddings learn from the hinge."""
        losses = self.config.losses
        anchors = self.rng.permutation(len(rows))[:_INPAINTED]
        similar, different, valid = inpainting.draw_companions(self.groups[rows], anchors, self.rng)
        image = self.data.small(rows[anchors])
        drawn = [holes.random_hole(losses.masked_cells, holes.SIDE, self.rng) for _ in anchors]
        hole = self.data.hardware.upload(torch.stack(drawn)).float()
        # The decoder gets plain embeddings, so that a finished run needs no origin to use it.
        companions = outputs[self.data.tensor(np.stack([anchors, similar, different]))]
        fills = self.decoder(image, hole, companions)
        own, alike, unlike = (inpainting.hole_error(fill, image, hole) for fill in fills)
        hinge = losses.hinge * self.data.tensor(valid)
        return inpainting.inpainting_loss(own, alike, unlike, hinge, losses.hinge_margin)
