"""Every use of the device, on tensors that say they are on CUDA and keep its rules."""

import numpy as np
import pytest
import torch
from helpers import make_backbone, target_files, write
from nvidia_gpu import CUDA, nvidia_gpu

import cdad
from cdad.encode.backbones import text
from cdad.encode.backbones.weights import full_name
from cdad.queries import seeing


@pytest.fixture
def gpu():
    with nvidia_gpu() as used:
        yield used
    seeing._loaded.cache_clear()


def test_the_stand_in_refuses_what_cuda_refuses(gpu):
    ones, layer = torch.ones(3).to(CUDA), torch.nn.Linear(3, 3)
    assert ones.is_cuda and (2 * ones).device == CUDA and not ones.cpu().is_cuda
    for mistake in (
        lambda: ones + torch.ones(3),
        lambda: layer(ones),
        lambda: ones.cpu()[ones > 0],
    ):
        with pytest.raises(RuntimeError, match="same device"):
            mistake()
    for mistake in (ones.numpy, lambda: np.asarray(ones)):
        with pytest.raises(TypeError, match="numpy"):
            mistake()
    assert layer.to(CUDA)(ones).is_cuda


@pytest.mark.parametrize(
    ("architecture", "blocks"), [("vit_tiny_patch16_224", 2), ("vit_base_patch16_siglip_224", 1)]
)
def test_a_run_predict_and_the_inspector(source, target, tiny, tmp_path, gpu, architecture, blocks):
    make_backbone(tmp_path / "net", architecture, depth=3)
    settings = tiny | {"train.view_share": 1, "train.adapter_rank": 2, "train.tail_blocks": blocks}
    settings |= {"backbone": str(tmp_path / "net"), "precision": "auto", "train.guard": False}
    run = cdad.discover(source, target, tmp_path / "run", settings, device="cuda")
    assert run.evaluate()["all"] == 100 and gpu >= {"conv2d", "backward", "grid_sample"}

    gpu.clear()
    found = run.predict(write(tmp_path / "more", target_files(1, 700)), device="cuda")
    assert found["category"].nunique() == 5 and "conv2d" in gpu

    gpu.clear()
    shown = run.explain("red/0.png", device="cuda")
    assert shown["heat"].max() > 0 and len(shown["fills"]) == 3 and gpu >= {"grad", "topk"}


def test_the_text_tower():
    name, words = full_name("siglip-base"), ["a horse", "a guitar"]
    expected = text.encode(name, words, torch.device("cpu"))
    with nvidia_gpu() as used:
        np.testing.assert_allclose(text.encode(name, words, CUDA), expected, atol=1e-3)
    assert "embedding" in used
