"""Class prototypes, and the profile of an image over them (Eq. 1)."""

import torch
from torch import Tensor
from torch.nn import functional as F


def cosine(a: Tensor, b: Tensor) -> Tensor:
    """[N, D], [M, D] -> [N, M]."""
    return F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).T


def prototypes(embeddings: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Class means [classes, D], detached."""
    members = (labels == torch.arange(classes, device=labels.device)[:, None]).to(embeddings.dtype)
    return members @ embeddings.detach() / members.sum(dim=1, keepdim=True).clamp(min=1)


def log_profile(embeddings: Tensor, centres: Tensor, temperature: float) -> Tensor:
    """The logarithm of Eq. 1, reading its "Normalize" as a softmax."""
    return (cosine(embeddings, centres) / temperature).log_softmax(dim=-1)
