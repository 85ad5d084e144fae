"""The frozen blocks' linear layers through oneDNN, which applies the GELU in the same pass."""

from functools import cache

import torch
from timm.layers import GELU, Attention, GELUTanh, Mlp
from torch import Tensor, nn

_GELU_FORMULAS = {GELU: "none", GELUTanh: "tanh"}


class FusedLinear(nn.Module):
    """A linear layer and its activation. It has no gradient where it is fused."""

    def __init__(self, linear: nn.Module, activation: nn.Module | None = None) -> None:
        super().__init__()
        self.linear = linear
        self.activation = activation or nn.Identity()
        self._after = ("gelu", [], _formula(activation)) if activation else ("none", [], "")

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.device.type != "cpu" or tokens.dtype not in _fused_dtypes():
            return self.activation(self.linear(tokens))
        weight, bias = self.linear.weight, self.linear.bias
        return torch.ops.mkldnn._linear_pointwise(tokens, weight, bias, *self._after)


def fuse(blocks: nn.Module) -> None:
    for part in list(blocks.modules()):
        layers: dict[str, nn.Module] = {}
        if type(part) is Attention:
            layers = {"qkv": FusedLinear(part.qkv), "proj": FusedLinear(part.proj)}
        elif type(part) is Mlp and _formula(part.act):
            layers = {
                "fc1": FusedLinear(part.fc1, part.act),
                "act": nn.Identity(),
                "fc2": FusedLinear(part.fc2),
            }
        for name, layer in layers.items():
            setattr(part, name, layer)


def _formula(activation: nn.Module) -> str | None:
    if isinstance(activation, nn.GELU):
        return activation.approximate
    return _GELU_FORMULAS.get(type(activation))


@cache
def _fused_dtypes() -> tuple[torch.dtype, ...]:
    """The operator is torch.compile's and not public, so it is used only where it is known."""
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if not x86 or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return ()
    native = torch.cpu._is_avx512_bf16_supported()
    return (torch.float32, torch.bfloat16) if native else (torch.float32,)
