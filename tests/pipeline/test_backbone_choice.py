"""`backbone: auto`, with two tiny backbones of which one is nearly blind."""

import json
import shutil
from collections import Counter

import pytest
import torch
from helpers import target_files, write
from safetensors.torch import load_file, save_file

import cdad
from cdad.encode.runner import TrunkRunner


@pytest.fixture(scope="module")
def blind(tiny, tmp_path_factory):
    """Its patches answer only to fine detail within a channel, so it sees no colour."""
    folder = shutil.copytree(tiny["backbone"], tmp_path_factory.mktemp("weights") / "blind")
    state = load_file(folder / "model.safetensors")
    weight = state["patch_embed.proj.weight"]
    detail = weight[:, :1] - weight[:, :1].mean(dim=(2, 3), keepdim=True)
    state["patch_embed.proj.weight"] = torch.cat([detail] * 3, dim=1)
    save_file(state, folder / "model.safetensors")
    return str(folder)


@pytest.fixture
def seen(monkeypatch, home):
    """How many images each backbone has looked at."""
    counts, compute = Counter(), TrunkRunner.compute

    def counting(runner, pixels, glance):
        counts[runner.backbone.name] += len(pixels)
        return compute(runner, pixels, glance)

    monkeypatch.setattr(TrunkRunner, "compute", counting)
    return counts


@pytest.mark.parametrize("order", [1, -1])
def test_one_that_earns_no_weight_is_spared_the_pile_and_later_batches(
    source, tiny, blind, tmp_path, monkeypatch, seen, order
):
    candidates = dict([(blind, "Blind"), (tiny["backbone"], "Sighted")][::order])
    monkeypatch.setattr("cdad.pipeline.backbone_choice.CANDIDATES", candidates)
    settings = tiny | {"backbone": "auto", "train.steps": 0}
    run = cdad.discover(source, write(tmp_path / "t", target_files(40)), tmp_path / "run", settings)
    manifest = json.loads((run.path / "run.json").read_text())
    assert (manifest["config"]["backbone"], manifest["backbone"]) == ("auto", tiny["backbone"])
    assert "those of Sighted." in manifest["features"] and "Blind" in manifest["features"]
    assert seen == {tiny["backbone"]: 24 + 200, blind: 24 + 96}
    assert run.evaluate()["named"] == 100

    later = cdad.apply(run, write(tmp_path / "more", target_files(2, first=700)), tmp_path / "next")
    assert later.evaluate()["named"] == 100 and seen[blind] == 24 + 96


def test_two_that_both_see_are_joined_for_as_long_as_the_run_lives(
    source, target, tiny, tmp_path, monkeypatch, seen
):
    twin = shutil.copytree(tiny["backbone"], tmp_path / "twin")
    state = load_file(twin / "model.safetensors")
    state["patch_embed.proj.weight"] = state["patch_embed.proj.weight"].flip(1).contiguous()
    save_file(state, twin / "model.safetensors")
    candidates = {tiny["backbone"]: "First", str(twin): "Second"}
    monkeypatch.setattr("cdad.pipeline.backbone_choice.CANDIDATES", candidates)
    run = cdad.discover(source, target, tmp_path / "run", tiny | {"backbone": "auto"})
    assert "those of First and Second." in (run.path / "run.json").read_text()
    run.confirm("red/0.png")
    run.retrain()
    more = write(tmp_path / "more", target_files(2, first=700))
    later = cdad.apply(run, more, tmp_path / "next")
    assert run.evaluate()["named"] == later.evaluate()["named"] == 100
    assert seen[str(twin)] == 24 + 60 + 10

    state["patch_embed.proj.weight"] *= 2
    save_file(state, twin / "model.safetensors")
    with pytest.raises(cdad.CdadError, match="not the ones that this run was made with"):
        cdad.apply(later, more, tmp_path / "last")
