"""Even out the channels that enter each linear layer, so that eight bits suit them all.

A few are far larger than the rest. They are scaled down, and the weights take the inverse
(SmoothQuant, Xiao et al., 2023).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_TO_THE_WEIGHTS = 0.6  # The power of a channel's excess that they take over.


class Evened(nn.Module):
    gains: Tensor

    def __init__(self, layer: nn.Linear, reach: Tensor) -> None:
        super().__init__()
        excess = (reach / reach.median().clamp(min=1e-6)).clamp(min=1)
        self.register_buffer("gains", excess**-_TO_THE_WEIGHTS)
        layer.weight.div_(self.gains)
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layer(tokens * self.gains)


@torch.no_grad()
def even_out(blocks: nn.Module, run: Callable[[], object]) -> None:
    """`run` passes one batch of typical pictures through `blocks`, whose results stay the same."""
    reaches: dict[nn.Module, Tensor] = {}

    def measure(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        reaches[layer] = inputs[0].abs().amax(dim=(0, 1))

    layers = [layer for layer in blocks.modules() if type(layer) is nn.Linear]
    hooks = [layer.register_forward_pre_hook(measure) for layer in layers]
    run()
    for hook in hooks:
        hook.remove()
    for parent in list(blocks.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and layer in reaches:
                setattr(parent, name, Evened(layer, reaches[layer]))
