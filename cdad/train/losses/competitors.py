"""The losses of GCD (Vaze et al., 2022) and SimGCD (Wen et al., 2023), with their constants."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.train.losses.profile import cosine

SUPERVISED_SHARE = 0.35
SUPERVISED_TEMPERATURE = 0.07
UNSUPERVISED_TEMPERATURE = 1.0
STUDENT_TEMPERATURE = 0.1
TEACHER_TEMPERATURES = (0.07, 0.04)
ENTROPY_WEIGHT = 2.0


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
