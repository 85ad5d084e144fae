"""Several processes under torchrun give what one does."""

import subprocess
import sys

import pytest
import torch
from helpers import ROOT, make_backbone, set_flags
from safetensors.torch import load_file

import cdad

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
# Each process says how many rows it took through a deep tail, with a gradient.
COUNTING = """
import atexit, os, sys, torch
from cdad.cli import main
from cdad.encode.backbones.tail import DeepTail

rows, forward = [], DeepTail.forward
DeepTail.forward = lambda self, x: rows.append(len(x) * torch.is_grad_enabled()) or forward(self, x)
atexit.register(lambda: open(f"{__file__}.{os.environ['RANK']}", "w").write(str(sum(rows))))
main()
"""


def test_two_processes_share_the_trunk_and_the_training(source, target, tiny, tmp_path, home):
    make_backbone(tmp_path / "deep", depth=3)
    # An odd batch does not divide evenly, and mining in the batch makes two passes a step.
    settings = tiny | {"backbone": tmp_path / "deep", "train.batch_size": 15, "train.guard": False}
    settings |= {"train.tail_blocks": 2, "train.adapter_rank": 2, "losses.mining": "batch"}
    settings |= {"train.optimiser": "sgd", "train.learning_rate": 0.05, "train.view_share": 1}
    (script := tmp_path / "counting.py").write_text(COUNTING)
    command = [sys.executable, *TORCHRUN, "--nproc-per-node=2", script, "discover", source, target]
    command += ["--out", tmp_path / "shared", *set_flags(settings)]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    first, second = (int((tmp_path / f"counting.py.{rank}").read_text()) for rank in (0, 1))
    assert first == second > 0

    settings |= {"backbone": str(tmp_path / "deep"), "limits.cache_gigabytes": 0}
    alone = cdad.discover(source, target, tmp_path / "alone", settings)
    cdad.discover(source, target, tmp_path / "still", settings | {"train.learning_rate": 1e-12})
    shared, one, still = (
        load_file(next((tmp_path / name).glob("models/*/model.safetensors")))[
            "tail.blocks.0.mlp.fc1.weight"
        ]
        for name in ("shared", "alone", "still")
    )
    assert torch.dist(shared, one) < 0.02 * torch.dist(still, one)
    ours, theirs = cdad.Run.open(tmp_path / "shared").assignments(), alone.assignments()
    assert ours["category"].tolist() == theirs["category"].tolist()
    assert ours["confidence"].tolist() == pytest.approx(theirs["confidence"].tolist(), abs=0.01)
