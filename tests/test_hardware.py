"""Which device a run takes, and what it says of a GPU that it cannot use."""

import pytest
import torch
from helpers import set_flags

from cdad import CdadError
from cdad.hardware import choose_hardware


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
    assert choose_hardware("cpu").trunk_dtype == torch.float32


def test_the_command_line_names_the_device_once(cli, source, target, tiny, tmp_path):
    said = cli("discover", source, target, "--out", tmp_path / "run", *set_flags(tiny))[2]
    assert said.count("Computing on the CPU") == 1
