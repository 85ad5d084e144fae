"""The objectives that CDAD-Net is compared with, and the semi-supervised k-means that all use.

GCD is by Vaze et al. (2022) and SimGCD by Wen et al. (2023), and the constants are theirs.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.embeddings import Task
from cdad.model.geometry import sums, unit
from cdad.settings import Config
from cdad.train.data import TrainingData
from cdad.train.losses import cosine, scale_gradient
from cdad.train.objective import CdadNet, Losses, Objective, Residual, Stage, mlp
from cdad.train.pseudo_labels import PseudoLabels

SUPERVISED_SHARE = 0.35
SUPERVISED_TEMPERATURE = 0.07
UNSUPERVISED_TEMPERATURE = 1.0
STUDENT_TEMPERATURE = 0.1
TEACHER_TEMPERATURES = (0.07, 0.04)
ENTROPY_WEIGHT = 2.0
_TEACHER_WARM_UP = 0.15
_STARTS = 20
_MOST_ITERATIONS = 50


class Adversarial(Objective):
    """With DANN's or OSDA-BP's alignment, as `losses.alignment_kind` says."""

    def __init__(
        self, trainable: nn.Module, data: TrainingData, config: Config, pseudo: PseudoLabels | None
    ) -> None:
        super().__init__(trainable, data, config, pseudo)
        self._is_osda = config.losses.alignment_kind == "osda"
        self.critic = mlp(self.width, data.classes + 1 if self._is_osda else 1)

    def classic_alignment(self, size: int) -> Losses:
        source_rows, target_rows = self.data.draw(size, self.rng)
        source = self.embed(source_rows)
        target = self.critic(scale_gradient(self.embed(target_rows), -1))
        if self._is_osda:
            loss = osda_loss(self.critic(source), self.labels_of(source_rows), target)
        else:
            loss = dann_loss(self.critic(scale_gradient(source, -1)), target)
        return {"alignment": self.config.losses.alignment * loss}


class CdadVariant(CdadNet, Adversarial):
    def alignment(self, size: int) -> Losses:
        is_entropy = self.config.losses.alignment_kind == "entropy"
        return super().alignment(size) if is_entropy else self.classic_alignment(size)


class Gcd(Adversarial):
    def __init__(
        self, trainable: nn.Module, data: TrainingData, config: Config, pseudo: PseudoLabels | None
    ) -> None:
        super().__init__(trainable, data, config, pseudo)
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
        return {"gcd": gcd_loss(self.projector(first), self.projector(second), labels)}


class SimGcd(Gcd):
    """Its classifier starts from k-means centres, since a few hundred steps cannot start cold."""

    def __init__(
        self,
        trainable: nn.Module,
        data: TrainingData,
        config: Config,
        pseudo: PseudoLabels | None,
        count: Callable[[Task], int],
    ) -> None:
        super().__init__(trainable, data, config, pseudo)
        source, target = np.split(self.memory.cpu().numpy(), [data.sources])
        clusters = count(data.sample.task(data.untrained))
        _, centres = semi_supervised_kmeans(
            source, data.sample.labels, target, clusters, 1, config.seed
        )
        self.categories = nn.Parameter(torch.from_numpy(centres))

    def losses(self, first: Tensor, second: Tensor, labels: Tensor) -> Losses:
        teacher = np.interp(self.progress, (0, _TEACHER_WARM_UP), TEACHER_TEMPERATURES)
        scores = [cosine(augmentation, self.categories) for augmentation in (first, second)]
        loss = simgcd_loss(scores[0], scores[1], labels, float(teacher))
        return super().losses(first, second, labels) | {"simgcd": loss}


def dann_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """Tell source from target (Ganin and Lempitsky, 2015). The caller reverses the gradient."""
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def osda_loss(source_logits: Tensor, labels: Tensor, target_logits: Tensor) -> Tensor:
    """OSDA-BP (Saito et al., 2018): the last column is "unknown", held at 0.5 on the target."""
    log_p = target_logits.log_softmax(dim=-1)
    boundary = -(log_p[:, -1] + torch.logsumexp(log_p[:, :-1], dim=-1)).mean() / 2
    return F.cross_entropy(source_logits, labels) + boundary


def group_contrast(projections: Tensor, groups: Tensor, temperature: float) -> Tensor:
    """Each row's positives are the other rows of its group: a class, or one image's two views."""
    itself = torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    logits = (cosine(projections, projections).float() / temperature).masked_fill(itself, -1e4)
    positives = (groups[:, None] == groups) & ~itself
    return -((logits.log_softmax(dim=1) * positives).sum(1) / positives.sum(1).clamp(min=1)).mean()


def gcd_loss(first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
    """Two views' projections [B, D]; the first len(labels) images are the labelled ones."""
    images = torch.arange(len(first), device=first.device)
    labelled = torch.cat([first[: len(labels)], second[: len(labels)]])
    own = group_contrast(torch.cat([first, second]), images.repeat(2), UNSUPERVISED_TEMPERATURE)
    classes = group_contrast(labelled, labels.repeat(2), SUPERVISED_TEMPERATURE)
    return (1 - SUPERVISED_SHARE) * own + SUPERVISED_SHARE * classes


def simgcd_loss(
    first: Tensor, second: Tensor, labels: Tensor, teacher_temperature: float
) -> Tensor:
    """Two views' cosines to the classifier [B, K]: self-distillation, kept from collapsing."""
    student = torch.cat([first, second]) / STUDENT_TEMPERATURE
    teacher = (torch.cat([second, first]).detach() / teacher_temperature).softmax(dim=1)
    mean = student.softmax(dim=1).mean(dim=0)
    unlabelled = F.cross_entropy(student, teacher) + ENTROPY_WEIGHT * torch.xlogy(mean, mean).sum()
    labelled = torch.cat([first[: len(labels)], second[: len(labels)]]) / STUDENT_TEMPERATURE
    supervised = F.cross_entropy(labelled, labels.repeat(2))
    return (1 - SUPERVISED_SHARE) * unlabelled + SUPERVISED_SHARE * supervised


def semi_supervised_kmeans(
    source: np.ndarray,
    labels: np.ndarray,
    target: np.ndarray,
    clusters: int,
    pin_threshold: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """(target labels, unit centres) from unit rows. The known classes are the first centres.

    Labelled images stay in their class, and so do target images whose cosine to a known class's
    centre is above `pin_threshold`.
    """
    labelled = sums(source, labels)
    to_known = target @ unit(labelled).T
    pins = np.where(to_known.max(axis=1) > pin_threshold, to_known.argmax(axis=1), -1)
    rng = np.random.default_rng(seed)
    runs = [_single_run(labelled, target, pins, clusters, rng) for _ in range(_STARTS)]
    return max(runs, key=lambda run: float(np.sum(target * run[1][run[0]])))


def _single_run(
    labelled: np.ndarray,
    target: np.ndarray,
    pins: np.ndarray,
    clusters: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    centres = _plus_plus(unit(labelled), target, pins < 0, clusters, rng)
    previous = None
    for _ in range(_MOST_ITERATIONS):
        assigned = np.where(pins >= 0, pins, (target @ centres.T).argmax(axis=1))
        if previous is not None and np.array_equal(assigned, previous):
            break
        totals = sums(target, assigned, len(centres))
        totals[: len(labelled)] += labelled
        centres = np.where(totals.any(axis=1, keepdims=True), unit(totals), centres)
        previous = assigned
    return assigned, centres


def _plus_plus(
    known: np.ndarray, target: np.ndarray, free: np.ndarray, clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """k-means++ seeding that starts from the known centres."""
    centres = list(known)
    distance = (1 - (target @ known.T).max(axis=1)).astype(float).clip(min=0) * free
    while len(centres) < clusters and distance.sum() > 1e-5:
        centres.append(target[rng.choice(len(target), p=distance / distance.sum())])
        distance = np.minimum(distance, (1 - target @ centres[-1]).clip(min=0))
    return np.stack(centres)
