"""SigLIP's fast pass: the frozen blocks on ever fewer tokens, as similar ones are merged.

After Token Merging (Bolya et al., 2023), with Ward's cost, weighted by the attention that a token
gets: SigLIP parks facts about the whole image in a few blank patches, which must stay apart.
"""

from collections.abc import Iterator
from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

FAST_KEEPS = 0.815  # Of the patches, by each block of a backbone that has twelve.
_FEWEST = 0.12


def is_plain(block: nn.Module) -> bool:
    """Whether it is a standard transformer block, whose parts cdad can call one by one."""
    return (
        type(block) is Block
        and type(block.attn) is Attention
        and isinstance(block.norm1, nn.LayerNorm)
        and all(type(part) is nn.Identity for part in (block.attn.q_norm, block.attn.norm))
        and getattr(block.attn, "gate", None) is None
    )


def merging_blocks(
    blocks: nn.Sequential, tokens: Tensor, depth: int, kept: float = FAST_KEEPS
) -> Iterator[tuple[Tensor, Tensor]]:
    """After each block: the tokens that are left, and which of them stands for each original."""
    batch, count, _ = tokens.shape
    sizes = torch.ones(batch, count, device=tokens.device)
    owners = torch.arange(count, device=tokens.device).expand(batch, -1)
    block: Any
    for number, block in enumerate(blocks, 1):
        tokens, keys, attended = _attend(block, tokens, sizes)
        share = max(kept ** (12 * number / depth), _FEWEST)
        patches = tokens.shape[1]
        fewer = min(patches - max(round(share * count), 1), patches // 2)
        if fewer > 0:
            groups = _groups(keys, attended, fewer)
            tokens, sizes = _merged(tokens, sizes, groups, patches - fewer)
            owners = groups.gather(1, owners)
        tokens = tokens + block.ls2(block.mlp(block.norm2(tokens)))
        yield tokens, owners


def spread(tokens: Tensor, owners: Tensor) -> Tensor:
    """Back to a token for each patch, so that no later block need know of merging."""
    return tokens[torch.arange(len(tokens), device=tokens.device)[:, None], owners]


def _attend(block: Any, tokens: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The block's first half, with the tokens' keys and the attention that each one got."""
    attention, (batch, count, _) = block.attn, tokens.shape
    parts = attention.qkv(block.norm1(tokens)).view(batch, count, 3, attention.num_heads, -1)
    queries, keys, values = parts.permute(2, 0, 3, 1, 4)
    scores = (queries * attention.scale) @ attention.k_norm(keys).mT
    weights = scores.add_(sizes.log()[:, None, None].to(scores.dtype)).softmax(dim=-1)
    mixed = attention.proj((weights @ values).transpose(1, 2).flatten(2))
    each_head = sizes.repeat(1, attention.num_heads).to(weights.dtype)
    attended = (each_head[:, None] @ weights.flatten(1, 2))[:, 0].float()
    return tokens + block.ls1(mixed), parts[:, :, 1].flatten(2), attended


def _groups(keys: Tensor, weights: Tensor, fewer: int) -> Tensor:
    """[B, N]: each token's new place, once the `fewer` cheapest have joined another."""
    keys, weights = F.normalize(keys.float(), dim=-1), weights + 1e-9
    costs = (1 - keys @ keys.mT) / (1 / weights[:, :, None] + 1 / weights[:, None])
    places = torch.arange(keys.shape[1], device=keys.device)
    costs = costs.masked_fill(places[:, None] == places, torch.inf)
    # Every other token may move, and the rest receive, so that no chain of moves can form.
    moves = costs.amin(dim=-1).argsort(stable=True).argsort() % 2 == 0
    cost, receiver = costs.masked_fill(moves[:, None], torch.inf).min(dim=-1)
    moved = cost.masked_fill(~moves, torch.inf).argsort(stable=True)[:, :fewer]
    goals = places.expand(len(keys), -1).scatter(1, moved, receiver.gather(1, moved))
    return ((goals == places).cumsum(dim=1) - 1).gather(1, goals)


def _merged(tokens: Tensor, sizes: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A mean is shorter than its parts, so it is given their length back."""
    goals = (groups + count * torch.arange(len(groups), device=groups.device)[:, None]).flatten()

    def summed(values: Tensor) -> Tensor:
        rows = values.flatten(0, 1)
        sums = rows.new_zeros(len(groups) * count, rows.shape[1]).index_add_(0, goals, rows)
        return sums.view(len(groups), count, -1)

    weighted = tokens * sizes[..., None]
    sums, sizes = summed(weighted), summed(sizes[..., None])
    lengths = summed(weighted.norm(dim=-1, keepdim=True)) / sizes
    gains = lengths / sums.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    return sums.mul_(gains).to(tokens.dtype), sizes[..., 0]
