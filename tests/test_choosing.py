"""`backbone: auto`, between two tiny backbones of which one is nearly blind."""

import json
import shutil

import pytest
import torch
from helpers import COLOURS, blob, encoded, target_files, write
from safetensors.torch import load_file, save_file

import cdad
from cdad.trunk.runner import TrunkRunner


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


@pytest.mark.parametrize("order", [1, -1])
def test_the_better_one_is_chosen_recorded_and_used_again(
    source, tiny, blind, tmp_path, monkeypatch, home, order
):
    candidates = dict([(blind, "Blind"), (tiny["backbone"], "Sighted")][::order])
    monkeypatch.setattr("cdad.pipeline.choosing.CANDIDATES", candidates)
    monkeypatch.setattr("cdad.intake.scan.TINY_SIDE", 32)
    seen, compute = dict.fromkeys(candidates, 0), TrunkRunner.compute

    def counting(runner, pixels, glance):
        seen[runner.backbone.name] += len(pixels)
        return compute(runner, pixels, glance)

    monkeypatch.setattr(TrunkRunner, "compute", counting)
    settings = tiny | {"backbone": "auto", "train.steps": 0}
    run = cdad.discover(source, write(tmp_path / "t", target_files(40)), tmp_path / "run", settings)
    manifest = json.loads((run.path / "run.json").read_text())
    assert (manifest["config"]["backbone"], manifest["backbone"]) == ("auto", tiny["backbone"])
    assert "those of Sighted" in manifest["features"] and "than Blind" in manifest["features"]
    assert seen == {tiny["backbone"]: 24 + 200, blind: 24 + 96}
    assert run.evaluate()["named"] == 100

    later = cdad.apply(run, write(tmp_path / "more", target_files(2, first=700)), tmp_path / "next")
    assert later.evaluate()["named"] == 100 and seen[blind] == 24 + 96


def test_tiny_images_that_the_small_one_tells_apart_spare_the_other_its_probe(
    source, target, tiny, blind, tmp_path, monkeypatch, home
):
    candidates = {blind: "General", tiny["backbone"]: "Small"}
    monkeypatch.setattr("cdad.pipeline.choosing.CANDIDATES", candidates)
    run = cdad.discover(source, target, tmp_path / "run", tiny | {"backbone": "auto"})
    assert "Small, which suits images of at most 64 px" in (run.path / "run.json").read_text()
    assert len(list((home / "cache" / "tokens").iterdir())) == 1


def test_a_tiny_pile_in_another_style_is_shown_to_both(source, tiny, blind, tmp_path, monkeypatch):
    candidates = {blind: "General", tiny["backbone"]: "Small"}
    monkeypatch.setattr("cdad.pipeline.choosing.CANDIDATES", candidates)
    monkeypatch.setattr("cdad.pipeline.choosing._ENOUGH_IF_TINY", 0)
    on_black = {f"{c}/{n}.png": encoded(blob(c, n, (0, 0, 0))) for c in COLOURS for n in range(12)}
    pile = write(tmp_path / "pile", on_black)
    run = cdad.discover(source, pile, tmp_path / "run", tiny | {"backbone": "auto"})
    assert "than General" in (run.path / "run.json").read_text()
