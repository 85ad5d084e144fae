"""The frozen blocks on x86: oneDNN's linear layers, with packed weights and the GELU built in."""

import logging
from collections.abc import Callable
from functools import cache

import torch
from timm.layers import GELU, Attention, GELUTanh, Mlp
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.encode.hardware import cpu_has

_GELU_FORMULAS = {GELU: "none", GELUTanh: "tanh"}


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
