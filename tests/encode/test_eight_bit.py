"""Glances multiply in 8 bits, and stay close to what the blocks would give."""

import pytest
import torch
from helpers import make_backbone
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.eight_bit import EightBitLinear, made_up_pictures
from cdad.encode.backbones.fused import FusedLinear, can_fuse

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not can_fuse(CPU, torch.float32), reason="needs x86")


@given(st.integers(0, 999), st.sampled_from([None, "tanh"]), st.booleans())
def test_a_huge_channel_and_a_shifted_one_do_not_drown_the_others(seed, gelu, bias):
    torch.manual_seed(seed)
    linear, inputs = nn.Linear(32, 16, bias), torch.randn(600, 32)
    inputs[:, 0] *= 60
    inputs[:, 1] += 200
    linear.weight.data[:, :2] /= 60
    layer = FusedLinear(linear, gelu)
    error = EightBitLinear(layer, inputs[:500])(inputs[500:]) - layer(inputs[500:])
    # With one scale for all channels, it would be about 0.5.
    assert error.abs().mean() < 0.1 * layer(inputs).std(dim=0).mean()


@pytest.mark.parametrize("kind", ["vit_tiny_patch16_224", "vit_base_patch16_siglip_224"])
def test_only_a_glance_is_rounded_and_it_depends_on_no_other_image(kind, tmp_path):
    make_backbone(tmp_path / "net", kind, depth=4)
    plain, fused = (load_backbone(str(tmp_path / "net")).trunk for _ in range(2))
    fused.settle(CPU, torch.float32)
    pixels = made_up_pictures(32).flip(-1)
    full = fused.packed(pixels)

    glanced, unrounded = fused.packed(pixels, True).float(), plain.packed(pixels, True).float()

    assert 1e-4 < (glanced - unrounded).abs().median() / unrounded.abs().median() < 0.15
    assert torch.equal(fused.packed(pixels), full)
    torch.testing.assert_close(
        fused.packed(pixels[:1], True).float(), glanced[:1], atol=0.02, rtol=0
    )
