"""CDAD-Net's two stages: alignment, then the contrasts and the inpainting."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.settings.config import Config
from cdad.train.data import TrainingData
from cdad.train.decoder import SIDE, Decoder, random_hole
from cdad.train.losses import (
    dense_groups,
    draw_conditions,
    hole_error,
    inpainting_loss,
    log_profile,
    memory_contrast,
    mine_neighbours,
    neighbour_contrast,
    prototype_contrast,
    prototypes,
    scale_gradient,
    uniform_cross_entropy,
)
from cdad.train.objective import Losses, Objective, Residual, Stage
from cdad.train.pseudo_labels import PseudoLabels

_SURE = 0.6
_INPAINTED = 6  # Images in a step.


class CdadNet(Objective):
    def __init__(
        self, trainable: nn.Module, data: TrainingData, config: Config, pseudo: PseudoLabels | None
    ) -> None:
        super().__init__(trainable, data, config, pseudo)
        self.discriminator = Residual(self.width)
        self.projector = Residual(self.width)
        self.decoder = Decoder(data.untrained.after.shape[1])

    def stages(self) -> list[Stage]:
        losses, stages = self.config.losses, list[Stage]()
        if self.data.sources and losses.alignment:
            stages.append(self.alignment)
        unsupervised = losses.target_contrast or losses.self_training or losses.inpainting
        if unsupervised or (self.data.sources and losses.source_contrast):
            stages.append(self.metric)
        return stages

    def refresh(self, embeddings: np.ndarray, pseudo: PseudoLabels | None) -> None:
        super().refresh(embeddings, pseudo)
        data, losses = self.data, self.config.losses
        if pseudo:
            self.found = data.tensor(pseudo.categories)
            self.sure = data.tensor(pseudo.confidence > _SURE).float()
            self.likely_known = data.tensor(pseudo.known).float()
            self.neighbours = data.tensor(pseudo.neighbours)
            count = int(pseudo.categories.max()) + 1
            self.found_centres = prototypes(self.memory[data.sources :], self.found, count)
        if not losses.inpainting:
            return
        if losses.dbscan_radius != "auto":
            memory = self.memory.numpy(force=True)
            self.groups = dense_groups(memory, losses.dbscan_radius)
        elif pseudo:  # A class does not look the same in both domains.
            self.groups = np.concatenate([data.sample.labels, data.classes + pseudo.categories])
        self.decoder.fit_sketch(embeddings, data.small)

    def alignment(self, size: int) -> Losses:
        """Eq. 2. The discriminator also learns the source's classes, which keeps it meaningful."""
        losses = self.config.losses
        source_rows, target_rows = self.data.draw(size, self.rng)
        target = self.embed(target_rows)
        # +1, as Eq. 2 is written: the backbone flattens profiles, and the discriminator sharpens.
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
        """The losses share one pass through the trainable blocks."""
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

    def _in_memory(self, augmentations: Tensor, rows: np.ndarray) -> Tensor:
        memory = self.memory[self.data.sources :]
        alike = self.neighbours[self.data.tensor(rows - self.data.sources)]
        positives = memory.new_zeros(len(rows), len(memory)).scatter(1, alike, 1 / alike.shape[1])
        return memory_contrast(augmentations, memory, positives, self.config.losses.temperature)

    def _self_training(self, augmentations: Tensor, rows: np.ndarray) -> Tensor:
        index = self.data.tensor(rows - self.data.sources)
        scores = log_profile(
            augmentations, self.found_centres, self.config.losses.source_temperature
        )
        return (F.nll_loss(scores, self.found[index], reduction="none") * self.sure[index]).mean()

    def _inpainting(self, outputs: Tensor, rows: np.ndarray) -> Tensor:
        """The conditioning images are of the batch, so that the hinge trains their embeddings."""
        losses = self.config.losses
        anchors = self.rng.permutation(len(rows))[:_INPAINTED]
        similar, different, valid = draw_conditions(self.groups[rows], anchors, self.rng)
        image = self.data.small(rows[anchors])
        drawn = [random_hole(losses.masked_cells, SIDE, self.rng) for _ in anchors]
        hole = self.data.hardware.upload(torch.stack(drawn)).float()
        # The decoder gets plain embeddings, so that a finished run needs no origin to use it.
        conditions = outputs[self.data.tensor(np.stack([anchors, similar, different]))]
        fills = self.decoder(image, hole, conditions)
        own, alike, unlike = (hole_error(fill, image, hole) for fill in fills)
        hinge = losses.hinge * self.data.tensor(valid)
        return inpainting_loss(own, alike, unlike, hinge, losses.hinge_margin)
