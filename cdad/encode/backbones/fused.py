"""The frozen blocks on x86: oneDNN's linear layers, with packed weights and the GELU built in."""

import torch
from timm.layers import GELU, Attention, GELUTanh, Mlp
from torch import Tensor, nn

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


def can_fuse(device: torch.device, dtype: torch.dtype) -> bool:
    """The operators are torch.compile's and not public, so they are used only where known."""
    x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    operators = ("_linear_pointwise", "_reorder_linear_weight")
    if not x86 or not all(hasattr(torch.ops.mkldnn, name) for name in operators):
        return False
    native_half = dtype == torch.bfloat16 and cpu_has("avx512_bf16")
    return dtype == torch.float32 or native_half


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
