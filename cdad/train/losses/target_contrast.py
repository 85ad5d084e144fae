"""Neighbour contrast on the target, with pairs mined in a batch or from a memory."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.train.losses.profile import cosine


def mine_neighbours(profiles: Tensor, anchors: int, negatives: int) -> tuple[Tensor, Tensor]:
    """For each of the first `anchors` rows, the nearest other row and the farthest ones.

    Distances are Manhattan. The later rows are augmented views. Returns [A] and [A, negatives].
    """
    profiles = profiles.detach().float()
    distance = torch.cdist(profiles[:anchors], profiles, p=1)
    # Itself first, whatever ties there are, so that it is neither positive nor negative.
    order = distance.fill_diagonal_(-1).argsort(dim=1, stable=True)
    return order[:, 1], order[:, 2:][:, -negatives:]


def neighbour_contrast(
    projections: Tensor, positive: Tensor, negatives: Tensor, temperature: float
) -> Tensor:
    """InfoNCE of each anchor against its positive and its negatives."""
    similarity = cosine(projections[: len(positive)], projections) / temperature
    logits = similarity.gather(1, torch.cat([positive[:, None], negatives], dim=1))
    return -logits.log_softmax(dim=1)[:, 0].mean()


def memory_contrast(views: Tensor, memory: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """InfoNCE against every remembered image. `positives` is [A, len(memory)], and sums to 1.

    The farthest images are told apart already. Here the nearest are negatives too.
    """
    return F.cross_entropy(cosine(views, memory).float() / temperature, positives)
