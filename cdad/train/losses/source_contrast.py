"""Pull labelled images towards their class's prototype (Eq. 3)."""

from torch import Tensor
from torch.nn import functional as F

from cdad.train.losses.profile import log_profile


def prototype_contrast(
    embeddings: Tensor, labels: Tensor, centres: Tensor, temperature: float
) -> Tensor:
    return F.nll_loss(log_profile(embeddings, centres, temperature), labels)
