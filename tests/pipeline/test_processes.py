"""Several processes under torchrun give what one does."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, make_backbone, set_flags
from PIL import Image, ImageOps
from safetensors.torch import load_file

import cdad

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
# Each process says how many rows it took through a deep tail, with a gradient.
COUNTING = """
import atexit, os, sys, torch
from cdad.cli import main
from cdad.encode.backbones.trainable import BlockStack

rows, forward = [], BlockStack.forward
BlockStack.forward = lambda net, x: rows.append(len(x) * torch.is_grad_enabled()) or forward(net, x)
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


# Each process says how many images it decoded, and how many it was sent as pixels.
READING = """
import atexit, json, os, sys
from cdad.cli import main
from cdad.encode import shard
from cdad.intake.pixels import decode

rank, counts = os.environ["RANK"], {"decoded": 0, "sent": 0}
load, receive = decode._load, shard._receive

def loading(*arguments):
    counts["decoded"] += 1
    return load(*arguments)

def receiving(source):
    parcel = receive(source)
    counts["sent"] += len(parcel.tensors["rows"]) if parcel.facts.get("job") == "frozen" else 0
    return parcel

decode._load, shard._receive = loading, receiving
atexit.register(lambda: json.dump(counts, open(f"{__file__}.{rank}", "w")))
if rank == "1":
    sys.argv[2:4] = json.loads(os.environ["HELPERS_PLACES"])
main()
"""


@pytest.mark.parametrize("helper_has", ["the files", "nothing", "other files"])
def test_a_helper_reads_its_own_share_if_it_has_the_very_files(
    helper_has, source, target, tiny, tmp_path, home
):
    places = [source, target] if helper_has == "the files" else [tmp_path / "s", tmp_path / "t"]
    if helper_has == "other files":
        for place, original in zip(places, (source, target), strict=True):
            shutil.copytree(original, place)
            for file in place.rglob("*.*"):
                ImageOps.invert(Image.open(file).convert("RGB")).save(file)
    settings = tiny | {"train.max_images": 16, "train.guard": False}
    settings |= {"losses.inpainting": 0, "limits.cache_gigabytes": 0}
    (script := tmp_path / "reading.py").write_text(READING)
    command = [sys.executable, *TORCHRUN, "--nproc-per-node=2", script, "discover", source, target]
    command += ["--out", tmp_path / "shared", *set_flags(settings)]
    told = os.environ | {"HELPERS_PLACES": json.dumps(list(map(str, places)))}
    subprocess.run(command, cwd=ROOT, check=True, timeout=300, env=told)

    alone = cdad.discover(source, target, tmp_path / "alone", settings).assignments()
    shared = cdad.Run.open(tmp_path / "shared").assignments()
    assert shared[["path", "category"]].equals(alone[["path", "category"]])
    assert shared["confidence"].tolist() == pytest.approx(alone["confidence"].tolist(), abs=0.01)
    helper, images = json.loads((tmp_path / "reading.py.1").read_text()), len(alone)
    if helper_has == "the files":
        assert helper["decoded"] > images and helper["sent"] <= 16
    else:
        assert helper["decoded"] == 0 and helper["sent"] >= (24 + images) / (
            2 if helper_has == "nothing" else 4
        )
