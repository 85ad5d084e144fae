"""Which torch `make` asks for, with a pip that only takes notes."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, write

PIP = b'#!/bin/sh\necho "$*" >> asked\ncase "$*" in *gone*) exit 1;; esac\n'


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("make"), reason="needs Linux's make"
)
@pytest.mark.parametrize(("gpu", "wheels"), [(False, "near"), (False, "gone"), (True, "near")])
def test_without_a_gpu_the_cpu_wheels_are_tried_first(tmp_path, gpu, wheels):
    programs = {".venv/bin/python": PIP} | ({"bin/nvidia-smi": b""} if gpu else {})
    write(tmp_path, programs | {"requirements.txt": b"", "pyproject.toml": b"", "bin/.keep": b""})
    for name in programs:
        (tmp_path / name).chmod(0o755)
    for name in ("uname", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    command = [shutil.which("make"), "-f", ROOT / "Makefile", "run", f"CPU_WHEELS={wheels}"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": str(tmp_path / "bin")}, check=True)
    *first, install, start = (tmp_path / "asked").read_text().splitlines()
    assert (install, start) == ("-m pip install -e .", "app.py")
    assert [line.endswith(f"{wheels} torch torchvision") for line in first] == [True] * (not gpu)
