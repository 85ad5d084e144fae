import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import DRAWINGS, make_backbone
from timm.layers import get_act_layer
from timm.models.vision_transformer import Block

import cdad
from cdad import CdadError
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.eight_bit import can_fuse, fuse
from cdad.encode.backbones.text import encode, everyday_nouns, word_vectors
from cdad.encode.backbones.weights import full_name
from cdad.intake.pixels.decode import decode, square


def pictures(side):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (2, 3, side, side), dtype=torch.uint8, generator=generator)


def agree(ours, theirs):
    assert ((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).max() < 5e-3


def through(backbone, pixels):
    return backbone.trainable(backbone.frozen(pixels).float())


@torch.no_grad()
@pytest.mark.parametrize(
    "architecture",
    ["vit_tiny_patch16_224", "vit_base_patch16_siglip_224", "vit_small_patch14_reg4_dinov2"],
)
def test_trunk_and_one_query_tail_equal_the_whole_timm_model(tmp_path, architecture):
    whole, pixels = make_backbone(tmp_path / "net", architecture), pictures(32)
    agree(through(load_backbone(str(tmp_path / "net")), pixels), whole(pixels / 127.5 - 1))


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "model"), [("siglip-base", "SiglipVisionModel"), ("dinov2-small", "Dinov2Model")]
)
def test_converted_weights_give_transformers_own_output(name, model):
    backbone, pixels = load_backbone(name), pictures(224)
    reference = getattr(transformers, model).from_pretrained(full_name(name)).eval()
    standard = (pixels - backbone.frozen.mean) / backbone.frozen.std
    ours, theirs = through(backbone, pixels), reference(pixel_values=standard).pooler_output
    assert torch.cosine_similarity(ours, theirs).min() > 0.995
    if name == "dinov2-small":
        # timm smooths the position grid as it shrinks it. With the same grid, all else agrees.
        reference.embeddings.position_embeddings.data = backbone.frozen.model.pos_embed
        theirs = reference(pixel_values=standard).pooler_output
    agree(ours, theirs)


CPU = torch.device("cpu")


@torch.no_grad()
@pytest.mark.skipif(not can_fuse(CPU, torch.float32), reason="needs an x86 processor")
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "quick_gelu", torch.nn.GELU])
@pytest.mark.parametrize("bias", [True, False])
def test_fusing_changes_nothing(activation, bias):
    torch.manual_seed(0)
    block = Block(24, 3, qkv_bias=bias, act_layer=get_act_layer(activation)).eval()
    block.mlp.fc1.weight *= 4  # Out to where the two formulas for GELU differ.
    tokens = torch.randn(2, 17, 24)
    before = block(tokens)
    for _ in range(2):
        fuse(block, torch.float32)
        torch.testing.assert_close(block(tokens), before, atol=1e-5, rtol=0)


@torch.no_grad()
@pytest.mark.skipif(not can_fuse(CPU, torch.bfloat16), reason="needs a processor with bfloat16")
@pytest.mark.parametrize("name", ["siglip-base", "dinov2-small"])
def test_the_fused_trunk_in_bfloat16_stays_close(name):
    backbone = load_backbone(name)
    images = [decode(file.read_bytes(), 10**6) for file in sorted(DRAWINGS.rglob("*.*"))[::30]]
    pixels = torch.from_numpy(np.stack([square(image, 224) for image in images]))
    exact = through(backbone, pixels)
    backbone.frozen.settle(CPU, torch.bfloat16)
    assert torch.cosine_similarity(through(backbone, pixels), exact).min() > 0.995


SIZES = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
NORMAL = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}


def saved(folder, kind, config):
    torch.manual_seed(0)
    model = getattr(transformers, kind)(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # Registers and biases start at zero.
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(NORMAL | {"size": 32}))
    return model


@torch.no_grad()
@pytest.mark.parametrize("head", ["Model", "ForImageClassification"])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("ViT", {"intermediate_size": 48}),
        ("Dinov2", {}),
        ("Dinov2", {"use_swiglu_ffn": True}),
        ("Dinov2WithRegisters", {}),
        ("Dinov2WithRegisters", {"use_swiglu_ffn": True}),
    ],
)
def test_transformers_folders_give_their_own_class_token(tmp_path, family, head, options):
    config = getattr(transformers, f"{family}Config")(**VISION, **options)
    reference, pixels = saved(tmp_path, family + head, config), pictures(32)
    theirs = reference.base_model(pixels / 127.5 - 1).last_hidden_state[:, 0]
    agree(through(load_backbone(str(tmp_path)), pixels), theirs)


@torch.no_grad()
@pytest.mark.parametrize("kind", ["SiglipModel", "SiglipForImageClassification"])
def test_a_siglip_folder_without_a_tokenizer_serves_for_images(tmp_path, kind, source, target):
    sizes = {"intermediate_size": 48}
    config = transformers.SiglipConfig(vision_config=VISION | sizes, text_config=SIZES | sizes)
    reference, pixels = saved(tmp_path / "net", kind, config), pictures(32)
    theirs = reference.vision_model(pixels / 127.5 - 1).pooler_output
    agree(through(load_backbone(str(tmp_path / "net")), pixels), theirs)
    settings = {"words": ["lemon"], "train.steps": 0, "train.warmup_steps": 0}
    run = cdad.discover(source, target, tmp_path / "run", settings, backbone=tmp_path / "net")
    assert any("no text tower or tokenizer" in text for text in run.quality()["warnings"])


def test_preprocessing_is_read_in_each_form(tmp_path):
    saved(tmp_path, "Dinov2Model", transformers.Dinov2Config(**VISION))
    (tmp_path / "preprocessor_config.json").unlink()
    processor = {"image_processor": NORMAL | {"size": {"shortest_edge": 48}}}
    (tmp_path / "processor_config.json").write_text(json.dumps(processor))
    assert load_backbone(str(tmp_path)).grid == 6


def test_the_shipped_vocabulary_is_what_the_text_tower_gives(home):
    backbone, words, cpu = load_backbone("siglip-base"), everyday_nouns(), torch.device("cpu")
    shipped = word_vectors(backbone, words, cpu)
    fresh = encode(backbone.name, [words[0], words[-1]], cpu)
    assert len(shipped) == len(words) > 3000
    np.testing.assert_allclose(
        shipped[[0, -1]], fresh / np.linalg.norm(fresh, axis=1)[:, None], atol=2e-3
    )
    assert not home.exists()


def test_missing_damaged_and_partial_weights_are_refused(tmp_path, tiny):
    with pytest.raises(CdadError, match=r"has no config\.json"):
        load_backbone(str(tmp_path))
    folder = shutil.copytree(tiny["backbone"], tmp_path / "net")
    config = json.loads((folder / "config.json").read_text())
    config["model_args"]["depth"] = 3
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(CdadError, match="do not fit"):
        load_backbone(str(folder))
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(CdadError, match="damaged"):
        load_backbone(str(folder))


def test_a_lost_network_gives_a_message_and_cached_weights_need_none(monkeypatch):
    load_backbone("dinov2-small")

    def unplugged(*_, **__):
        raise ConnectionResetError

    monkeypatch.setattr("cdad.encode.backbones.weights.hf_hub_download", unplugged)
    assert load_backbone("dinov2-small").grid == 16
    with pytest.raises(CdadError, match=r"Could not get .* the network"):
        load_backbone("nobody/nothing")
