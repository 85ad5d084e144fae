"""CDAD-Net's losses, Eq. 1 to 4 of Rongali et al. (2024), as pure functions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_CORE_SIZE = 3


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


def scale_gradient(value: Tensor, factor: Tensor | float) -> Tensor:
    """The same value, whose gradient is multiplied by `factor`; -1 is gradient reversal."""
    return value.detach() + factor * (value - value.detach())


def uniform_cross_entropy(judged: Tensor, centres: Tensor, temperature: float) -> Tensor:
    """Eq. 2's cross-entropy between the uniform distribution and each profile, [N]."""
    return -log_profile(judged, centres, temperature).mean(dim=-1)


def prototype_contrast(
    embeddings: Tensor, labels: Tensor, centres: Tensor, temperature: float
) -> Tensor:
    """Eq. 3: pull each row towards the centre of its label, and away from the others."""
    return F.nll_loss(log_profile(embeddings, centres, temperature), labels)


def mine_neighbours(profiles: Tensor, anchors: int, negatives: int) -> tuple[Tensor, Tensor]:
    """For each of the first `anchors` rows, the nearest other row and the farthest ones.

    Distances are Manhattan. The later rows are augmentations. Returns [A] and [A, negatives].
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


def memory_contrast(
    augmentations: Tensor, memory: Tensor, positives: Tensor, temperature: float
) -> Tensor:
    """InfoNCE against every remembered image. `positives` is [A, len(memory)], and sums to 1.

    The farthest images are told apart already. Here the nearest are negatives too.
    """
    return F.cross_entropy(cosine(augmentations, memory).float() / temperature, positives)


def hole_error(filled: Tensor, original: Tensor, hole: Tensor) -> Tensor:
    """Mean absolute error inside the hole, [B]. `hole` is [B, 1, H, W]."""
    return ((filled - original).abs().mean(dim=1, keepdim=True) * hole).sum((1, 2, 3)) / hole.sum(
        (1, 2, 3)
    )


def inpainting_loss(
    own: Tensor, similar: Tensor, different: Tensor, hinge: Tensor, margin: float = 0
) -> Tensor:
    """Eq. 4 from the three errors. `hinge` [B] weighs the hinge; 0 where there is no quadruplet.

    Without a margin, a decoder that ignores its condition has nothing to lose by the hinge.
    """
    return (hinge * (similar - different + margin).relu() + own).mean()


def dense_groups(unit_embeddings: np.ndarray, radius: float) -> np.ndarray:
    """DBSCAN labels, -1 for noise."""
    from sklearn.cluster import DBSCAN  # Too slow an import for `predict`.

    return DBSCAN(eps=radius, min_samples=_CORE_SIZE).fit_predict(unit_embeddings)


def draw_conditions(
    groups: np.ndarray, anchors: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(similar, different, valid) for each anchor. Noise takes no part.

    An anchor without both conditioning images is its own, and `valid` is false.
    """
    similar, different = anchors.copy(), anchors.copy()
    valid = np.zeros(len(anchors), dtype=bool)
    for row, anchor in enumerate(anchors):
        same = np.flatnonzero((groups == groups[anchor]) & (groups >= 0))
        same = same[same != anchor]
        other = np.flatnonzero((groups != groups[anchor]) & (groups >= 0))
        if len(same) and len(other):
            similar[row], different[row], valid[row] = rng.choice(same), rng.choice(other), True
    return similar, different, valid
