"""The frozen blocks, multiplying in 8 bits on x86. An image's tokens depend on that image alone."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.backbones.fused import FusedLinear, agrees, can_fuse
from cdad.encode.hardware import cpu_has

_HEADROOM = 1.2  # Over the made-up pictures' range.
_ZERO = 128
_LEAST_GELU = -0.171
_LARGEST_WEIGHT = 127 if cpu_has("vnni") else 63  # Else sums of products overflow.


class _Rounded(nn.Module):
    def __init__(self, weight: Tensor, rows: int) -> None:
        super().__init__()
        scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST_WEIGHT
        whole = (weight / scales[:, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(whole, [rows, weight.shape[1]])
        self._weight = (packed, scales, torch.zeros(len(whole), dtype=torch.long))
        self.sums = whole.sum(dim=1) * scales  # Of each row, as it was rounded.


class ByChannel(_Rounded):
    """A few channels are far larger than the rest, so each is centred and scaled on its own.

    The weights take the inverse (SmoothQuant, Xiao et al., 2023).
    """

    def __init__(self, layer: FusedLinear, inputs: Tensor) -> None:
        """`inputs` [N, D] show the range of each channel."""
        low, high = inputs.amin(dim=0).float(), inputs.amax(dim=0).float()
        reach = (high - low) / 2
        shared = reach.clamp(min=reach.median() + 1e-6).sqrt()  # Half goes to the weights.
        gain = (_ZERO - 1) / (shared * shared.max() * _HEADROOM)
        weight = layer.weight.to_dense().float() / gain
        super().__init__(weight, len(inputs))
        # The half makes the cast to bytes round.
        self._gain, self._offset = gain, _ZERO + 0.5 - (low + high) / 2 * gain
        self._bias = weight @ ((low + high) / 2 * gain)
        self._bias += 0 if layer.bias is None else layer.bias
        self._after = layer.after

    def forward(self, tokens: Tensor) -> Tensor:
        whole = _bytes(torch.addcmul(self._offset, tokens, self._gain).clamp_(0, 255))
        return torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, _ZERO, *self._weight, self._bias, 1.0, 0, tokens.dtype, *self._after
        )


class ByToken(_Rounded):
    """After a GELU, a few tokens are far larger than the rest, so each is scaled on its own."""

    def __init__(self, layer: FusedLinear, inputs: Tensor) -> None:
        super().__init__(layer.weight.to_dense().float(), len(inputs))
        self._bias = _LEAST_GELU * self.sums + (0 if layer.bias is None else layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        """It may overwrite `tokens`. In bfloat16, the scaling would lose two of the bits."""
        gains = 255 / (tokens.amax(dim=-1, keepdim=True).float().clamp(min=0) - _LEAST_GELU)
        whole = _bytes(tokens.float().mul_(gains).add_(0.5 - _LEAST_GELU * gains))
        sums = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcdiv(self._bias, sums, gains, out=sums).to(tokens.dtype)


def _bytes(values: Tensor) -> Tensor:
    """torch casts floats straight to bytes at half of this speed."""
    return values.to(torch.int16).to(torch.uint8)


@cache
def has_eight_bits(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the private operators for it are there, and give the public ones' results."""
    layers = [(ByToken, None), *((ByChannel, gelu) for gelu in (None, "none", "tanh"))]
    return can_fuse(device, dtype) and all(agrees(dtype, gelu, 0.2, kind) for kind, gelu in layers)


def to_eight_bits(blocks: nn.Sequential, run: Callable[[], object]) -> None:
    """`run` passes some pictures through `blocks`, which have been fused.

    The first block stays as it is: rounding it costs three times what all the others do.
    """

    def swap(name: str, layer: FusedLinear) -> None:
        def on_inputs(_: nn.Module, inputs: tuple[Tensor]) -> None:
            kind = ByToken if name.endswith("fc2") else ByChannel
            blocks.set_submodule(name, kind(layer, inputs[0].flatten(0, 1)))

        layer.register_forward_pre_hook(on_inputs)

    for name, layer in list(blocks.named_modules()):
        if isinstance(layer, FusedLinear) and not name.startswith("0."):
            swap(name, layer)
    run()


def made_up_pictures(side: int) -> Tensor:
    """Bytes: blots of colour and line drawings. Real images would make a glance depend on them."""
    generator = torch.Generator().manual_seed(0)

    def smooth(channels: int, cells: int) -> Tensor:
        noise = torch.rand(1, channels, cells, cells, generator=generator)
        return F.interpolate(noise, side, mode="bicubic").expand(-1, 3, -1, -1)

    blots = [smooth(3, cells) for cells in (2, 4, 9, 20, 60)]
    drawings = [((smooth(1, cells) - 0.5).abs() > 0.02).float() for cells in (3, 6, 12)]
    return torch.cat(blots + drawings).clamp(0, 1).mul(255).byte()
