"""The trainable last blocks of a backbone, and the low-rank adapters through which they train.

The last block computes only the one token that is used. With a single query, the key projection
folds into the query and the value projection moves after the weighted sum. No matrix then touches
every token, and the result is unchanged. The adapters are LoRA (Hu et al., 2022).
"""

import copy
from typing import Any

import torch
from timm.layers import AttentionPoolLatent
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


def attend_once(query: Tensor, tokens: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """query [B or 1, D], tokens [B, N, D], key and value weights [D, D] -> [B, D], without biases.

    The key's bias shifts all of a head's scores alike, so the softmax drops it.
    """
    width = tokens.shape[-1]
    query = query.view(len(query), heads, -1) * (width // heads) ** -0.5
    folded = torch.einsum("bhe,hed->bhd", query, key.view(heads, -1, width))
    weights = (folded.expand(len(tokens), -1, -1) @ tokens.mT).softmax(dim=-1)
    pooled = weights @ tokens
    return torch.einsum("bhd,hed->bhe", pooled, value.view(heads, -1, width)).flatten(1)


class PoolingBlock(nn.Module):
    """SigLIP's attention-pool head."""

    def __init__(self, pool: AttentionPoolLatent) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, tokens: Tensor) -> Tensor:
        pool = self.pool
        key, value = pool.kv.weight.chunk(2)
        mixed = attend_once(pool.q(pool.latent[0]), tokens, key, value, pool.num_heads)
        if pool.kv.bias is not None:
            mixed = mixed + pool.kv.bias.chunk(2)[1]
        output = pool.proj(mixed)
        return output if pool.mlp is None else output + pool.mlp(pool.norm(output))


class ClassTokenBlock(nn.Module):
    """The last block and the final norm, for the class token."""

    def __init__(self, block: Block, norm: nn.Module) -> None:
        super().__init__()
        self.block: Any = block  # timm types its layers too loosely to check.
        self.norm = norm

    def forward(self, tokens: Tensor) -> Tensor:
        block, attention, norm = self.block, self.block.attn, self.block.norm1
        query, key, value = attention.qkv.weight.chunk(3)
        bias = attention.qkv.bias
        query_bias, _, value_bias = (None, None, None) if bias is None else bias.chunk(3)
        # The norm's gain folds into the weights too, so the tokens need no gradient.
        plain = F.layer_norm(tokens, tokens.shape[-1:], eps=norm.eps)
        mixed = attend_once(
            F.linear(norm(tokens[:, 0]), query, query_bias),
            plain,
            key * norm.weight,
            value * norm.weight,
            attention.num_heads,
        )
        mixed = mixed + F.linear(norm.bias, value, value_bias)
        output = tokens[:, 0] + block.ls1(attention.proj(mixed))
        return self.norm(output + block.ls2(block.mlp(block.norm2(output))))


class BlockStack(nn.Module):
    """Whole blocks, and then one of the last blocks above."""

    def __init__(self, blocks: nn.Sequential, norm: nn.Module, end: nn.Module) -> None:
        super().__init__()
        self.blocks = blocks
        self.norm = norm
        self.end = end

    def forward(self, tokens: Tensor) -> Tensor:
        return self.end(self.norm(self.blocks(tokens)))


def run_trainable(trainable: nn.Module, tokens: Tensor, dtype: torch.dtype) -> Tensor:
    """On a CPU, whole blocks follow the frozen ones into bfloat16, which halves their time."""
    if torch.is_grad_enabled() and not tokens.is_cpu:
        with sdpa_kernel(SDPBackend.MATH):  # The fused kernels' gradients differ from run to run.
            return trainable(tokens)
    if not (isinstance(trainable, BlockStack) and tokens.is_cpu and dtype == torch.bfloat16):
        return trainable(tokens)
    with torch.autocast("cpu", dtype):
        tokens = trainable.blocks(tokens)
    return trainable.end(trainable.norm(tokens))


def last_step(trainable: nn.Module, tokens: Tensor) -> tuple[nn.Module, Tensor]:
    """The trainable part that pools the tokens, and the tokens as they reach it."""
    if isinstance(trainable, BlockStack):
        return trainable.end, trainable.norm(trainable.blocks(tokens))
    return trainable, tokens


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
        """With the change, because the last block multiplies by the weight itself."""
        return self.frozen.weight + self.up @ self.down

    @property
    def bias(self) -> Tensor | None:
        return self.frozen.bias

    def forward(self, tokens: Tensor) -> Tensor:
        return self.frozen(tokens) + F.linear(F.linear(tokens, self.down), self.up)


def trainable_copy(trainable: nn.Module, rank: int) -> nn.Module:
    """With a rank of 0, every weight trains."""
    trainable = copy.deepcopy(trainable).requires_grad_(not rank)
    for parent in list(trainable.modules()) if rank else ():
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                setattr(parent, name, Adapted(layer, rank))
    return trainable


@torch.no_grad()
def merged_copy(trainable: nn.Module) -> nn.Module:
    """The same function in plain layers, as a run stores it."""
    trainable = copy.deepcopy(trainable)
    for parent in list(trainable.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Adapted):
                layer.frozen.weight.copy_(layer.weight)
                setattr(parent, name, layer.frozen)
    return trainable
