"""A copy of the frozen blocks that multiplies in 8 bits, for glances on x86.

A few channels are far larger than the rest, so each is centred and scaled on its own, and the
weights take the inverse (SmoothQuant, Xiao et al., 2023). The MLP's second layer stays as it is:
its rare, huge inputs do not fit, and they are what spoils the features.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.fused import FusedLinear
from cdad.encode.hardware import cpu_has

_LAYERS = ("qkv", "proj", "fc1")
_HEADROOM = 1.2  # Over the made-up pictures' range.
_ZERO = 128
_LARGEST_WEIGHT = 127 if cpu_has("vnni") else 63  # Else sums of products overflow.


class EightBitLinear(nn.Module):
    def __init__(self, layer: FusedLinear, inputs: Tensor) -> None:
        """`inputs` [N, D] show the range of each channel."""
        super().__init__()
        low, high = inputs.float().aminmax(dim=0)
        reach = (high - low) / 2
        shared = reach.clamp(min=reach.median() + 1e-6).sqrt()  # Half goes to the weights.
        step = shared * shared.max() * _HEADROOM / (_ZERO - 1)
        self._gain = (1 / step).to(inputs.dtype)
        # The half makes the cast to bytes round.
        self._offset = (_ZERO + 0.5 - (low + high) / 2 * self._gain).to(inputs.dtype)
        weight = layer.weight.to_dense().float() / self._gain
        self._bias = weight @ (_ZERO + 0.5 - self._offset.float())
        self._bias += 0 if layer.bias is None else layer.bias
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
        whole = (weight / scales[:, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(whole, list(inputs.shape))
        self._weight = (packed, scales, torch.zeros(len(whole), dtype=torch.long))
        self._after = layer.after

    def forward(self, tokens: Tensor) -> Tensor:
        whole = (tokens * self._gain).add_(self._offset).clamp_(0, 255).to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, _ZERO, *self._weight, self._bias, 1.0, 0, tokens.dtype, *self._after
        )


def in_eight_bits(blocks: nn.Sequential, run: Callable[[], object]) -> nn.Sequential:
    """`run` passes some pictures through `blocks`. Layers that are not fused are only shared."""
    swaps: dict[int, object] = {id(part): part for part in blocks.parameters()}

    def measure(layer: FusedLinear, inputs: tuple[Tensor]) -> None:
        swaps[id(layer)] = EightBitLinear(layer, inputs[0].flatten(0, 1))

    hooks = []
    for name, layer in blocks.named_modules():
        if isinstance(layer, FusedLinear):
            swaps[id(layer)] = layer
            if name.endswith(_LAYERS) and hasattr(torch.ops.onednn, "qlinear_pointwise"):
                hooks.append(layer.register_forward_pre_hook(measure))
    try:
        if hooks:
            run()
    finally:
        for hook in hooks:
            hook.remove()
    return copy.deepcopy(blocks, swaps)


def made_up_pictures(side: int) -> Tensor:
    """Bytes: blots of colour and line drawings. Real images would make a glance depend on them."""
    generator = torch.Generator().manual_seed(0)

    def smooth(channels: int, cells: int) -> Tensor:
        noise = torch.rand(1, channels, cells, cells, generator=generator)
        return F.interpolate(noise, side, mode="bicubic").expand(-1, 3, -1, -1)

    blots = [smooth(3, cells) for cells in (2, 4, 9, 20, 60)]
    drawings = [((smooth(1, cells) - 0.5).abs() > 0.02).float() for cells in (3, 6, 12)]
    return torch.cat(blots + drawings).clamp(0, 1).mul(255).byte()
