"""CDAD-Net's objective in two stages, and what it shares with those that it is compared with."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.whitening import centred_transform
from cdad.settings import Config
from cdad.train.data import TrainingData
from cdad.train.decoder import SIDE, Decoder, Patches, random_hole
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
from cdad.train.pseudo_labels import PseudoLabels
from cdad.train.sharing import through

_HIDDEN = 256
Losses = dict[str, Tensor]
Stage = Callable[[int], Losses]  # From a batch size to its weighted losses.
MakeObjective = Callable[[nn.Module, TrainingData, Config, PseudoLabels | None], "Objective"]
_SURE = 0.6
_INPAINTED = 2  # Images in a step.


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
            self._projection = pseudo.whitening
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


class CdadNet(Objective):
    """Each epoch has two stages: the alignment, and then the contrasts with the inpainting."""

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
        drawn = [random_hole(losses.masked_cells, SIDE, self.rng) for _ in anchors]
        hole = self.data.hardware.upload(torch.stack(drawn * 3)).float()
        given = np.concatenate([anchors, similar, different])
        conditioning = self.data.patches(rows[given])
        image = Patches(*(torch.cat([part[: len(anchors)]] * 3) for part in conditioning))
        fills = self.decoder(image, hole, conditioning, outputs[self.data.tensor(given)])
        own, alike, unlike = hole_error(fills, image.pixels, hole).chunk(3)
        hinge = losses.hinge * self.data.tensor(valid)
        return inpainting_loss(own, alike, unlike, hinge, losses.hinge_margin)
