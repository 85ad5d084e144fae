"""Rename transformers' SigLIP, DINOv2 and ViT checkpoints into timm's VisionTransformer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.layers import SwiGLUPacked
from torch import Tensor, nn

State = dict[str, Tensor]
Conversion = tuple[dict[str, Any], State]

_ACTIVATIONS = {"gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh"}
# transformers leaves values that equal its defaults out of config.json.
_DEFAULTS = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "image_size": 224,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
}


def _architecture(config: dict[str, Any], activation: str) -> dict[str, Any]:
    config = _DEFAULTS | config
    return {
        "img_size": config["image_size"],
        "patch_size": config["patch_size"],
        "embed_dim": config["hidden_size"],
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": config.get("mlp_ratio", config["intermediate_size"] / config["hidden_size"]),
        "norm_layer": partial(nn.LayerNorm, eps=config["layer_norm_eps"]),
        "act_layer": _ACTIVATIONS[config.get("hidden_act", activation)],
        "num_classes": 0,
    }


def _layers(source: State, names: dict[str, str | list[str]]) -> State:
    """Copy weight and bias to each new name; a list of old layers is stacked into one."""
    return {
        f"{new}.{part}": source[f"{old}.{part}"]
        if isinstance(old, str)
        else torch.cat([source[f"{name}.{part}"] for name in old])
        for new, old in names.items()
        for part in ("weight", "bias")
    }


def _block(source: State, index: int, prefix: str, qkv: list[str], rest: list[str]) -> State:
    ours = ["norm1", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"]
    names: dict[str, str | list[str]] = {
        f"blocks.{index}.{new}": f"{prefix}.{index}.{old}"
        for new, old in zip(ours, rest, strict=True)
    }
    names[f"blocks.{index}.attn.qkv"] = [f"{prefix}.{index}.{name}" for name in qkv]
    return _layers(source, names)


def _siglip(config: dict[str, Any], source: State) -> Conversion:
    architecture = _architecture(config.get("vision_config", config), "gelu_pytorch_tanh")
    architecture |= {"class_token": False, "global_pool": "map"}
    source = {key.removeprefix("vision_model."): value for key, value in source.items()}
    state = _layers(
        source,
        {
            "patch_embed.proj": "embeddings.patch_embedding",
            "norm": "post_layernorm",
            "attn_pool.proj": "head.attention.out_proj",
            "attn_pool.norm": "head.layernorm",
            "attn_pool.mlp.fc1": "head.mlp.fc1",
            "attn_pool.mlp.fc2": "head.mlp.fc2",
        },
    )
    state["pos_embed"] = source["embeddings.position_embedding.weight"][None]
    state["attn_pool.latent"] = source["head.probe"]
    width = architecture["embed_dim"]
    for part in ("weight", "bias"):
        packed = source[f"head.attention.in_proj_{part}"]
        state[f"attn_pool.q.{part}"], state[f"attn_pool.kv.{part}"] = packed[:width], packed[width:]
    qkv = [f"self_attn.{name}_proj" for name in "qkv"]
    rest = ["layer_norm1", "self_attn.out_proj", "layer_norm2", "mlp.fc1", "mlp.fc2"]
    for index in range(architecture["depth"]):
        state |= _block(source, index, "encoder.layers", qkv, rest)
    return architecture, state


def _class_token_vit(config: dict[str, Any], source: State, rest: list[str]) -> Conversion:
    architecture = _architecture(config, "gelu")
    state = _layers(
        source, {"patch_embed.proj": "embeddings.patch_embeddings.projection", "norm": "layernorm"}
    )
    state["cls_token"] = source["embeddings.cls_token"]
    state["pos_embed"] = source["embeddings.position_embeddings"]
    qkv = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    for index in range(architecture["depth"]):
        state |= _block(source, index, "encoder.layer", qkv, rest)
    return architecture, state


def _dinov2(config: dict[str, Any], source: State) -> Conversion:
    source = {key.removeprefix(f"{config['model_type']}."): value for key, value in source.items()}
    gated = config.get("use_swiglu_ffn", False)
    mlp = ["mlp.weights_in", "mlp.weights_out"] if gated else ["mlp.fc1", "mlp.fc2"]
    architecture, state = _class_token_vit(
        config, source, ["norm1", "attention.output.dense", "norm2", *mlp]
    )
    for index in range(architecture["depth"]):
        for scale in (1, 2):
            old = f"encoder.layer.{index}.layer_scale{scale}.lambda1"
            state[f"blocks.{index}.ls{scale}.gamma"] = source[old]
    if gated:
        # The half keeps the product from rounding down.
        ratio = (len(state["blocks.0.mlp.fc1.bias"]) + 0.5) / architecture["embed_dim"]
        architecture |= {"mlp_layer": SwiGLUPacked, "act_layer": "silu", "mlp_ratio": ratio}
    registers = source.get("embeddings.register_tokens")
    if registers is not None and registers.numel():
        # Registers have no position, so the class token's is added here and not by timm.
        state["cls_token"] = state["cls_token"] + state["pos_embed"][:, :1]
        state["pos_embed"], state["reg_token"] = state["pos_embed"][:, 1:], registers
        architecture |= {"reg_tokens": registers.shape[1], "no_embed_class": True}
    return architecture | {"init_values": 1.0}, state


def _vit(config: dict[str, Any], source: State) -> Conversion:
    source = {key.removeprefix("vit."): value for key, value in source.items()}
    rest = [
        "layernorm_before",
        "attention.output.dense",
        "layernorm_after",
        "intermediate.dense",
        "output.dense",
    ]
    return _class_token_vit(config, source, rest)


CONVERTERS: dict[str, Callable[[dict[str, Any], State], Conversion]] = {
    "siglip": _siglip,
    "siglip_vision_model": _siglip,
    "dinov2": _dinov2,
    "dinov2_with_registers": _dinov2,
    "vit": _vit,
}
