"""Adversarial domain alignment: the paper's entropy game (Eq. 2) and its two rivals."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.train.losses.profile import log_profile


def scale_gradient(value: Tensor, factor: Tensor | float) -> Tensor:
    """The same value, whose gradient is multiplied by `factor`; -1 is gradient reversal."""
    return value.detach() + factor * (value - value.detach())


def uniform_cross_entropy(judged: Tensor, centres: Tensor, temperature: float) -> Tensor:
    """Eq. 2's cross-entropy between the uniform distribution and each profile, [N]."""
    return -log_profile(judged, centres, temperature).mean(dim=-1)


def dann_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """Tell source from target (Ganin and Lempitsky, 2015). The caller reverses the gradient."""
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def osda_loss(source_logits: Tensor, labels: Tensor, target_logits: Tensor) -> Tensor:
    """OSDA-BP (Saito et al., 2018): the last column is "unknown", held at 0.5 on the target."""
    log_p = target_logits.log_softmax(dim=-1)
    boundary = -(log_p[:, -1] + torch.logsumexp(log_p[:, :-1], dim=-1)).mean() / 2
    return F.cross_entropy(source_logits, labels) + boundary
