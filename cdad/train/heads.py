"""Small networks that exist only during training."""

from torch import Tensor, nn

_HIDDEN = 256


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, outputs))


class Residual(nn.Module):
    """An embedding-to-embedding MLP that starts near the identity: discriminator and projector."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = mlp(width, width)

    def forward(self, unit_embeddings: Tensor) -> Tensor:
        return unit_embeddings + 0.1 * self.change(unit_embeddings)
