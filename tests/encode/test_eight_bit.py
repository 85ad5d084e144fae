"""In 8 bits, the tokens stay close to what the blocks would give."""

import pytest
import torch
from helpers import make_backbone
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.eight_bit import (
    ByChannel,
    ByToken,
    FusedLinear,
    can_fuse,
    has_eight_bits,
    made_up_pictures,
)
from cdad.encode.hardware import Hardware, cpu_has
from cdad.encode.runner import Runner

CPU = torch.device("cpu")
IS_X86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
pytestmark = pytest.mark.skipif(not IS_X86, reason="needs x86")


@given(st.integers(0, 999), st.sampled_from([None, "tanh"]), st.booleans())
def test_a_huge_channel_and_a_shifted_one_do_not_drown_the_others(seed, gelu, bias):
    torch.manual_seed(seed)
    linear, inputs = nn.Linear(32, 16, bias), torch.randn(600, 32)
    inputs[:, 0] *= 60
    inputs[:, 1] += 200
    linear.weight.data[:, :2] /= 60
    layer = FusedLinear(linear, gelu)
    error = ByChannel(layer, inputs[:500])(inputs[500:]) - layer(inputs[500:])
    # With one scale for all channels, it would be about 0.5.
    assert error.abs().mean() < 0.1 * layer(inputs).std(dim=0).mean()


@given(st.integers(0, 999), st.booleans())
def test_a_huge_token_does_not_drown_the_others(seed, bias):
    torch.manual_seed(seed)
    layer, inputs = FusedLinear(nn.Linear(64, 16, bias)), torch.randn(50, 64)
    inputs[0] *= 300
    inputs[1] = -20
    inputs = nn.functional.gelu(inputs)
    error = ByToken(layer, inputs)(inputs.clone()) - layer(inputs)
    assert error[1:].abs().max() < 0.1 * layer(inputs)[1:].std()
    assert error[0].abs().max() < 0.1 * layer(inputs)[0].std()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("kind", ["vit_tiny_patch16_224", "vit_base_patch16_siglip_224"])
def test_it_is_rounded_unless_exact_and_depends_on_no_other_image(kind, fast, tmp_path, home):
    make_backbone(tmp_path / "net", kind, depth=4)
    exact, rough = (
        Runner(load_backbone(str(tmp_path / "net")), Hardware(CPU, torch.float32), 1, exact)
        for exact in (True, False)
    )
    pixels = made_up_pictures(32).flip(-1)
    plain = load_backbone(str(tmp_path / "net")).frozen.packed(pixels, fast).float()

    kept, rounded = (runner.compute(pixels, fast).float() for runner in (exact, rough))

    assert (kept - plain).abs().median() / plain.abs().median() < 1e-4
    assert 1e-4 < (rounded - plain).abs().median() / plain.abs().median() < 0.15
    alone = rough.compute(pixels[:1], fast).float()
    torch.testing.assert_close(alone, rounded[:1], atol=0.05, rtol=0)
    assert exact.cache.namespace != rough.cache.namespace


@pytest.fixture
def unproved():
    can_fuse.cache_clear(), has_eight_bits.cache_clear()
    yield
    can_fuse.cache_clear(), has_eight_bits.cache_clear()


def test_the_proof_passes_here_and_leaves_the_random_numbers_alone(unproved):
    state = torch.get_rng_state()
    assert has_eight_bits(CPU, torch.float32)
    assert has_eight_bits(CPU, torch.bfloat16) == cpu_has("avx512_bf16")
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("fault", ["another signature", "another result"])
@pytest.mark.parametrize("name", ["mkldnn._linear_pointwise", "onednn.qlinear_pointwise"])
def test_a_private_operator_that_changed_is_not_used(name, fault, unproved, tmp_path, monkeypatch):
    library, name = getattr(torch.ops, name.partition(".")[0]), name.partition(".")[2]
    real = getattr(library, name)
    changed = (lambda: None) if "signature" in fault else (lambda *given: 2 * real(*given))
    monkeypatch.setattr(library, name, changed)
    make_backbone(tmp_path / "net", "vit_tiny_patch16_224", depth=4)
    backbone, pixels = load_backbone(str(tmp_path / "net")), made_up_pictures(32)
    plain = backbone.frozen.packed(pixels).float()

    runner = Runner(backbone, Hardware(CPU, torch.float32), 0, False)

    assert not runner.eight_bits
    torch.testing.assert_close(runner.compute(pixels, False).float(), plain, atol=0.01, rtol=0.01)
