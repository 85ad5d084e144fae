"""A timm vision transformer, split into frozen blocks and trainable last blocks."""

import copy
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.atomic import read_json
from cdad.common.errors import CdadError
from cdad.encode.backbones.convert import CONVERTERS
from cdad.encode.backbones.eight_bit import can_fuse, fuse, made_up_pictures, to_eight_bits
from cdad.encode.backbones.token_merging import FAST_KEEPS, is_plain, merging_blocks, spread
from cdad.encode.backbones.trainable import BlockStack, ClassTokenBlock, PoolingBlock
from cdad.encode.backbones.weights import (
    CONFIG,
    PREPROCESSOR,
    PROCESSOR,
    REVISIONS,
    TOKENIZER,
    WEIGHTS,
    fetch,
    full_name,
    has_file,
)

# Textures and strokes show best here. The last blocks discard them, and keep what an object is.
_MIDDLE_DEPTH = 2 / 3
_FREQUENCIES, _LAYOUT_ROWS = 5, 4  # Fewer of either, and digits on photographs are told less well.
STATISTICS = 2 + _LAYOUT_ROWS
_TOKEN_VERSION = 3  # Raise it when `square` or `pack` makes something else of the same file.
_FAST_SIDE = 0.625  # At half of the side, a fast pass misplaces too many images.


class FrozenBlocks(nn.Module):
    """Bytes [B, 3, side, side] -> the trainable blocks' input, [B, N, D] in float16."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: VisionTransformer, depth: int, mean: list[float], std: list[float]
    ) -> None:
        """`depth` counts the backbone's blocks, of which some may be trainable."""
        super().__init__()
        self.model = model
        self.has_fast_pass = all(map(is_plain, model.blocks))
        self._depth = depth
        self._middle = min(round(depth * _MIDDLE_DEPTH), len(model.blocks)) - 1
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))
        self.requires_grad_(False)

    def settle(self, device: torch.device, dtype: torch.dtype, eight_bits: bool = False) -> None:
        """Move to `device` and `dtype` for good, and take the fastest layers that they have."""
        self.to(device).model.to(dtype)
        if can_fuse(device, dtype):
            fuse(self.model.blocks, dtype)
        if eight_bits:
            with torch.no_grad():
                pictures = made_up_pictures(self.model.patch_embed.img_size[0])
                to_eight_bits(self.model.blocks, lambda: self.packed(pictures))

    def forward(self, pixels: Tensor) -> Tensor:
        return unpack(self.packed(pixels))[0]

    def packed(self, pixels: Tensor, fast: bool = False) -> Tensor:
        """The tokens, then the mean, the deviation and the layout of a middle block's patches."""
        standard = self._standard(pixels)
        return pack(*(self._fast(standard) if fast else self._full(self.model, standard)))

    def layers(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """What `packed` is made of: the last tokens, and the middle block's patches."""
        return self._full(self.model, self._standard(pixels))

    def merged(self, pixels: Tensor, kept: float) -> Tensor:
        """As `packed`, where each block keeps that share of the tokens."""
        return pack(*self._merging(self._standard(pixels), kept))

    def _standard(self, pixels: Tensor) -> Tensor:
        """Channels last, or the tokens come transposed, and each residual sum costs tenfold."""
        dtype = self.model.patch_embed.proj.weight.dtype
        return ((pixels - self.mean) / self.std).to(dtype, memory_format=torch.channels_last)

    def _full(self, model: VisionTransformer, standard: Tensor) -> tuple[Tensor, Tensor]:
        both: Any = model.forward_intermediates(standard, [self._middle], output_fmt="NLC")
        return both[0], both[1][0]

    def _fast(self, standard: Tensor) -> tuple[Tensor, Tensor]:
        """DINO learned from small crops too, and bears fewer patches. SigLIP does not."""
        if not self.model.num_prefix_tokens:
            return self._merging(standard, FAST_KEEPS)
        model = self._for_small_images
        size = model.patch_embed.img_size
        shrunk = F.interpolate(standard.float(), size, mode="bicubic", antialias=True)
        return self._full(model, shrunk.to(standard.dtype))

    @cached_property
    def _for_small_images(self) -> VisionTransformer:
        model = copy.deepcopy(self.model, {id(self.model.blocks): self.model.blocks})
        patches = model.patch_embed
        side = round(patches.grid_size[0] * _FAST_SIDE) * patches.patch_size[0]
        model.set_input_size(img_size=(side, side))
        return model

    def _merging(self, standard: Tensor, kept: float) -> tuple[Tensor, Tensor]:
        model = self.model
        tokens = model.norm_pre(model._pos_embed(model.patch_embed(standard)))
        states = list(merging_blocks(model.blocks, tokens, self._depth, kept))
        tokens, owners = states[-1]
        return spread(model.norm(tokens), owners), spread(*states[self._middle])


def pack(tokens: Tensor, patches: Tensor) -> Tensor:
    """The tokens, and after them the statistics of a middle block's patches."""
    patches = F.layer_norm(patches.float(), patches.shape[-1:])
    mean = patches.mean(dim=1, keepdim=True)
    deviation = (patches - mean).square().mean(dim=1, keepdim=True).clamp(min=1e-20).sqrt()
    largest = torch.finfo(torch.float16).max
    parts = [tokens.float(), mean, deviation, _layout(patches)]
    return torch.cat(parts, dim=1).clamp(-largest, largest).half()


def _layout(patches: Tensor) -> Tensor:
    """Where things are: the grid's lowest spatial frequencies, added up with random signs.

    Such a count sketch is several times smaller, and keeps the products between images.
    """
    count, width = map(int, patches.shape[1:])
    side = math.isqrt(count)
    waves = np.cos(np.pi * np.outer(range(_FREQUENCIES), np.arange(side) + 0.5) / side) / side
    waves[1:] *= 2**0.5
    basis = np.kron(waves, waves)[1:]  # The first is the mean.
    signs = np.random.RandomState(0).choice([-1, 1], (len(basis), width))
    signed = patches.new_tensor(basis) @ patches * patches.new_tensor(signs)
    return signed.unflatten(1, (-1, _LAYOUT_ROWS)).sum(dim=1)


def unpack(packed: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens [B, N, D], and the middle block's statistics [B, STATISTICS, D]."""
    return packed[:, :-STATISTICS], packed[:, -STATISTICS:]


@dataclass(frozen=True)
class Backbone:
    """A pretrained network in two parts. `trainable` is as it was before any training."""

    name: str
    frozen: FrozenBlocks
    trainable: nn.Module
    tail_blocks: int  # How many are trainable, as asked for.
    side: int
    grid: int  # Patches along one side.
    prefix: int  # Class and register tokens ahead of the patches.
    width: int
    has_text: bool
    fingerprint: str  # Changes whenever the tokens would.


def load_backbone(name: str, tail_blocks: int = 1) -> Backbone:
    """An attention pool counts as one of the `tail_blocks`. At least one block stays frozen."""
    name = full_name(name)
    try:
        config = read_json(fetch(name, CONFIG))
        build = _from_timm if "architecture" in config else _from_transformers
        model, preprocessing = build(name, config)
    except CdadError:
        raise
    except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
        raise CdadError(
            f"The weights of {name} are damaged or do not fit their architecture: {error!s:.200}"
        ) from error
    side, mean, std = preprocessing
    if model.patch_embed.img_size != (side, side):
        model.set_input_size(img_size=(side, side))
    model.eval()
    depth = len(model.blocks)
    if depth < 2:
        raise CdadError(f"{name} needs two blocks or more, one to freeze and one to train.")
    trainable = _deepened(_cut_last_block(name, model), model, tail_blocks - 1)
    file = fetch(name, WEIGHTS).resolve()
    weights = (str(file), file.stat().st_size, file.stat().st_mtime_ns)
    identity = (weights, config, preprocessing, _MIDDLE_DEPTH, len(model.blocks), _TOKEN_VERSION)
    return Backbone(
        name=name,
        frozen=FrozenBlocks(model, depth, mean, std),
        trainable=trainable,
        tail_blocks=tail_blocks,
        side=side,
        grid=model.patch_embed.grid_size[0],
        prefix=model.num_prefix_tokens,
        width=model.embed_dim,
        has_text=reads_words(name),
        fingerprint=hashlib.sha256(repr(identity).encode()).hexdigest()[:16],
    )


Preprocessing = tuple[int, list[float], list[float]]
# DINOv2 was published at 518 px, but is meant to run at any size and is five times faster here.
_LARGEST_SIDE = 384


def _from_transformers(
    name: str, config: dict[str, Any]
) -> tuple[VisionTransformer, Preprocessing]:
    if config.get("model_type") not in CONVERTERS:
        raise CdadError(f"{name} is not a SigLIP, DINOv2 or plain vision transformer.")
    architecture, state = CONVERTERS[config["model_type"]](config, load_file(fetch(name, WEIGHTS)))
    with torch.device("meta"):
        model = VisionTransformer(**architecture)
    model.load_state_dict({key: value.float() for key, value in state.items()}, assign=True)
    return model, _preprocessing(name)


def _preprocessing(name: str) -> Preprocessing:
    """transformers has saved it in a file of its own, and later inside the whole processor's."""
    if has_file(name, PREPROCESSOR) or not has_file(name, PROCESSOR):
        processor = read_json(fetch(name, PREPROCESSOR))
    else:
        processor = read_json(fetch(name, PROCESSOR))["image_processor"]
    size = processor.get("crop_size") or processor["size"]
    side = size.get("height") or size["shortest_edge"] if isinstance(size, dict) else size
    return side, processor["image_mean"], processor["image_std"]


def reads_words(name: str) -> bool:
    """A SigLIP that was saved without its text tower or its tokenizer still serves for images."""
    if read_json(fetch(name := full_name(name), CONFIG)).get("model_type") != "siglip":
        return False
    with safe_open(fetch(name, WEIGHTS), "pt") as weights:
        has_tower = any(key.startswith("text_model.") for key in weights.keys())  # noqa: SIM118
    return has_tower and (name in REVISIONS or all(has_file(name, file) for file in TOKENIZER))


def _from_timm(name: str, config: dict[str, Any]) -> tuple[VisionTransformer, Preprocessing]:
    options = config.get("model_args", {}) | {"num_classes": 0}
    with torch.device("meta"):
        model = timm.create_model(config["architecture"], **options)
    if type(model) is not VisionTransformer:
        raise CdadError(f"{name} is not a plain vision transformer.")
    state = load_file(fetch(name, WEIGHTS))
    kept = {key: value.float() for key, value in state.items() if not key.startswith("head.")}
    model.load_state_dict(kept, assign=True)
    metadata = config["pretrained_cfg"]
    side = metadata["input_size"][-1]
    return model, (side if side <= _LARGEST_SIDE else 224, metadata["mean"], metadata["std"])


def _deepened(end: nn.Module, model: Any, blocks: int) -> nn.Module:
    """Move the last `blocks` of `model` in front of `end`."""
    cut = max(len(model.blocks) - blocks, 1)
    if cut == len(model.blocks):
        return end
    trainable = BlockStack(nn.Sequential(*model.blocks[cut:]), model.norm, end)
    model.blocks, model.norm = model.blocks[:cut], nn.Identity()
    return trainable


def _cut_last_block(name: str, model: Any) -> nn.Module:
    """Remove the last block from `model`, whose forward_features is then the frozen part."""
    if model.attn_pool is not None and not model.num_prefix_tokens:
        pool, model.attn_pool = model.attn_pool, None
        return PoolingBlock(pool)
    block = model.blocks[-1]
    if model.global_pool != "token" or not is_plain(block):
        raise CdadError(
            f"{name} must end in a plain block with a class token, or in attention pooling."
        )
    trainable = ClassTokenBlock(block, model.norm)
    model.blocks, model.norm = model.blocks[:-1], nn.Identity()
    return trainable
