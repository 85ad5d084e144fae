"""Which device a run takes, and what it says of a GPU that it cannot use."""

from contextlib import suppress

import pytest
import torch
from apple_gpu import apple_gpu
from helpers import SHORT, needs_cuda, set_flags

import cdad
from cdad import CdadError
from cdad.cli import _usual_preset
from cdad.common.errors import Cancelled
from cdad.encode.hardware import Hardware, choose_hardware
from cdad.research import gpu_check


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(("built_for", "cause"), [(None, "CPU alone"), ("13.0", "NVIDIA driver")])
def test_a_gpu_that_torch_cannot_see_is_explained(driver, monkeypatch, built_for, cause):
    monkeypatch.setattr(torch.version, "cuda", built_for)
    said = choose_hardware().in_words()
    assert said.startswith("Computing on the CPU") and cause in said
    assert cause not in choose_hardware("cpu").in_words()
    with pytest.raises(CdadError, match=cause):
        choose_hardware("cuda")


def test_a_gpu_too_old_for_the_wheel_is_passed_over(driver, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    found = choose_hardware()
    assert found.device.type == "cpu" and "no kernel image is available)" in found.in_words()


def test_a_torch_without_its_private_checks_takes_float32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    assert choose_hardware("cpu").dtype == torch.float32


def test_the_command_line_names_the_device_once(cli, source, target, tiny, tmp_path):
    said = cli("discover", source, target, "--out", tmp_path / "run", *set_flags(tiny))[2]
    assert said.count("Computing on the CPU") == 1


@pytest.mark.parametrize(("device", "images"), [("cuda", 2500), ("cpu", 800)])
def test_thorough_is_the_usual_preset_on_a_gpu_alone(
    cli, source, target, tmp_path, monkeypatch, device, images
):
    def stop(config, *_):
        used.append((config.train.max_images, config.seed))
        raise Cancelled

    used, found = [], Hardware(torch.device(device), torch.float32)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("cdad.encode.hardware.choose_hardware", lambda *_: found)
    monkeypatch.setattr(Hardware, "in_words", lambda _: "")
    monkeypatch.setattr("cdad.pipeline.model.Model.untrained", stop)
    for config in (None, "default"):
        with suppress(Cancelled):
            cdad.discover(source, target, tmp_path / "run", config, seed=5)
    with suppress(Cancelled):
        cli("discover", source, target, "--out", tmp_path / "run", "--seed", 5)
    assert used == [(images, 5), (800, 5), (images, 5)]
    assert _usual_preset(None) == ("thorough" if device == "cuda" else "default")
    assert _usual_preset("cpu") == "default"


@pytest.fixture
def small_shape(monkeypatch):
    options = {"img_size": 32, "patch_size": 8, "embed_dim": 24, "depth": 4, "num_heads": 3}
    monkeypatch.setitem(gpu_check.SHAPE, "model_args", options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_device_check_compares_and_times_a_run(cli, small_shape, home, device):
    code, said, _ = cli("check-gpu", "--device", device, "--images", 70, *set_flags(SHORT))
    assert code == 0 and "the gradient" in said and "70 made-up images took" in said
    assert not home.exists()


def test_the_device_check_keeps_to_what_apples_gpu_can_do(cli, small_shape, monkeypatch):
    monkeypatch.setitem(gpu_check.SHAPE["model_args"], "img_size", 40)  # No factor of 64.
    settings = SHORT | {"train.tail_blocks": 2, "train.view_share": 1}
    with apple_gpu() as used:
        code, said, errors = cli(
            "check-gpu", "--device", "mps", "--images", 70, *set_flags(settings)
        )
    assert code == 0 and "70 made-up images took" in said, errors
    assert used >= {"conv2d", "index_select", "topk"}


def test_the_device_check_fails_where_the_device_is_wrong(cli, small_shape, monkeypatch):
    def settle(frozen, _, dtype, _eight_bits):
        frozen.mean += 100 * (dtype != torch.float32)

    monkeypatch.setattr("cdad.encode.backbones.backbone.FrozenBlocks.settle", settle)
    code, _, errors = cli("check-gpu", "--device", "cpu", "--set", "precision=bfloat16")
    assert code == 2 and "disagrees with the CPU on: the frozen blocks' tokens" in errors
