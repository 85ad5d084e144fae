"""Faster layers for the frozen blocks on a CPU: fused, and multiplying in 8 bits."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from timm.layers import GELU, Attention, GELUTanh, Mlp
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.hardware import cpu_has

_GELU_FORMULAS = {GELU: "none", GELUTanh: "tanh"}
_HEADROOM = 1.2  # Over the made-up pictures' range.
_ZERO = 128
_LEAST_GELU = -0.171
_LARGEST_WEIGHT = 127 if cpu_has("vnni") else 63  # Else sums of products overflow.


class FusedLinear(nn.Module):
    """It has no gradient, and stays on the CPU in the precision that it was made in."""

    def __init__(self, linear: nn.Linear, gelu: str | None = None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach())
        self.bias = None if linear.bias is None else linear.bias.detach()
        self.after: tuple[object, ...] = ("gelu", [], gelu) if gelu else ("none", [], "")

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(tokens, self.weight, self.bias, *self.after)


class CentredKeys(nn.Module):
    """The softmax ignores the keys' mean. Without it, the scores are small and round better."""

    def forward(self, keys: Tensor) -> Tensor:
        return keys - keys.mean(dim=-2, keepdim=True)


@cache
def can_fuse(device: torch.device, dtype: torch.dtype) -> bool:
    """The operators are torch.compile's and not public, so they are used only once proved."""
    x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    is_native = dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has("avx512_bf16"))
    tolerance = 1e-4 if dtype == torch.float32 else 0.05
    formulas = (None, *_GELU_FORMULAS.values())
    return x86 and is_native and all(agrees(dtype, gelu, tolerance) for gelu in formulas)


@torch.no_grad()
def agrees(
    dtype: torch.dtype,
    gelu: str | None,
    tolerance: float,
    convert: Callable[[FusedLinear, Tensor], nn.Module] = lambda layer, _: layer,
) -> bool:
    """Whether a fused layer gives what the public operators do, within that share of its spread.

    `convert` makes another layer of it, given its inputs.
    """
    generator = torch.Generator().manual_seed(0)  # The global one belongs to the run.
    linear = nn.utils.skip_init(nn.Linear, 64, 32, dtype=dtype)
    for values in linear.parameters():
        values.normal_(0, 0.2, generator=generator)
    tokens = F.gelu(torch.randn(2, 24, 64, generator=generator)).to(dtype)
    expected = F.linear(tokens.float(), linear.weight.float(), linear.bias.float())
    expected = F.gelu(expected, approximate=gelu) if gelu else expected
    try:
        found = convert(FusedLinear(linear, gelu), tokens.flatten(0, 1))(tokens)
        spread = tolerance * float(expected.std())
        torch.testing.assert_close(found, expected.to(dtype), atol=spread, rtol=0)
    except Exception as error:  # A private operator may be gone, or take or give anything else.
        logging.getLogger("cdad").debug(f"oneDNN's operators are not used: {error}")
        return False
    return True


def fuse(blocks: nn.Module, dtype: torch.dtype) -> None:
    for part in list(blocks.modules()):
        layers: dict[str, nn.Module] = {}
        if type(part) is Attention and type(part.qkv) is nn.Linear:
            layers = {"qkv": FusedLinear(part.qkv), "proj": FusedLinear(part.proj)}
            if dtype == torch.bfloat16 and not cpu_has("amx_tile"):
                # There torch's fused attention takes twice as long as two plain products.
                part.fused_attn = False  # type: ignore[misc]
                layers["k_norm"] = nn.Sequential(part.k_norm, CentredKeys())
        elif type(part) is Mlp and (gelu := _formula(part.act)):
            assert isinstance(part.fc1, nn.Linear) and isinstance(part.fc2, nn.Linear)
            layers = {
                "fc1": FusedLinear(part.fc1, gelu),
                "act": nn.Identity(),
                "fc2": FusedLinear(part.fc2),
            }
        for name, layer in layers.items():
            setattr(part, name, layer)


def _formula(activation: nn.Module) -> str | None:
    if isinstance(activation, nn.GELU):
        return activation.approximate
    return _GELU_FORMULAS.get(type(activation))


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
        values = tokens.float()
        gains = 255 / (values.amax(dim=-1, keepdim=True).clamp(min=0) - _LEAST_GELU)
        whole = _bytes(values.mul_(gains).add_(0.5 - _LEAST_GELU * gains))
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
    """Bytes: blots and line drawings. With real images, the rounding would depend on those."""
    generator = torch.Generator().manual_seed(0)

    def smooth(channels: int, cells: int) -> Tensor:
        noise = torch.rand(1, channels, cells, cells, generator=generator)
        return F.interpolate(noise, side, mode="bicubic").expand(-1, 3, -1, -1)

    blots = [smooth(3, cells) for cells in (2, 4, 9, 20, 60)]
    drawings = [((smooth(1, cells) - 0.5).abs() > 0.02).float() for cells in (3, 6, 12)]
    return torch.cat(blots + drawings).clamp(0, 1).mul(255).byte()
