"""Low-rank adapters (Hu et al., 2022): they train a tail through few numbers, and then merge."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Adapted(nn.Module):
    """A frozen linear layer plus a change of low rank, which starts at zero."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        down = torch.randn(rank, frozen.in_features) / frozen.in_features**0.5
        self.down = nn.Parameter(down.to(frozen.weight))
        self.up = nn.Parameter(frozen.weight.new_zeros(frozen.out_features, rank))

    @property
    def weight(self) -> Tensor:
        """With the change, because the one-query tail multiplies by the weight itself."""
        return self.frozen.weight + self.up @ self.down

    @property
    def bias(self) -> Tensor | None:
        return self.frozen.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return self.frozen(tokens) + F.linear(F.linear(tokens, self.down), self.up)


def trainable_copy(tail: nn.Module, rank: int) -> nn.Module:
    """With a rank of 0, every weight trains."""
    tail = copy.deepcopy(tail).requires_grad_(not rank)
    for parent in list(tail.modules()) if rank else ():
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, Adapted(layer, rank))
    return tail


@torch.no_grad()
def merged_copy(tail: nn.Module) -> nn.Module:
    """The same function in plain layers, as a run stores it."""
    tail = copy.deepcopy(tail)
    for parent in list(tail.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Adapted):
                layer.frozen.weight.copy_(layer.weight)
                setattr(parent, name, layer.frozen)
    return tail
