"""When a run takes a second backbone, and when it trains."""

import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import COLOURS, blob, encoded, target_files, write
from PIL import Image
from safetensors.torch import load_file, save_file

import cdad
from cdad.encode.runner import Runner
from cdad.model.classify import Predictions
from cdad.model.embeddings import OUTPUT
from cdad.pipeline import model
from cdad.project.arrays import load_space
from cdad.project.opening import open_project
from cdad.queries.history import account
from cdad.queries.quality import review
from cdad.settings import load_config
from cdad.train import selection


@pytest.fixture
def seen(monkeypatch, home):
    """How many images each backbone has looked at."""
    counts, compute = Counter(), Runner.compute

    def counting(runner, pixels, fast=False):
        counts[runner.backbone.name] += len(pixels)
        return compute(runner, pixels, fast)

    monkeypatch.setattr(Runner, "compute", counting)
    return counts


@pytest.fixture(scope="module")
def restyled(tmp_path_factory):
    """The same colours on black."""
    files = {
        f"{name}/{n}.png": encoded(blob(name, 300 + n, (0, 0, 0)))
        for name in COLOURS
        for n in range(12)
    }
    return write(tmp_path_factory.mktemp("data") / "restyled", files)


def auto(tiny, **changes):
    return (
        tiny | {"train.warmup_steps": 0, "train.steps": "auto", "train.epoch_steps": 50} | changes
    )


def test_within_a_style_it_does_not_train_says_so_and_can_still_inpaint(
    source, target, tiny, tmp_path, seen
):
    run = cdad.discover(source, target, tmp_path / "run", auto(tiny, **{"train.view_share": 1}))
    project = open_project(run.path)
    assert not project.course["planned"] and seen == {tiny["backbone"]: 24 + 60}
    assert account(project) == [
        "It did not train, since the pile is in the style of the labelled images."
    ]
    assert account(project)[0] in review(project, project.assignments()).features
    assert run.compare().eval("category == other").all()
    shown, original = run.explain("red/1.png"), np.array(Image.open(target / "red/1.png"), float)
    own, alike, unlike = (
        np.abs(fill - original)[shown["hole"]].mean() for fill in shown["fills"].values()
    )
    assert own < alike < unlike and shown["untrained"] is None


@pytest.mark.parametrize(
    ("categories", "images", "expected", "pays", "said"),
    [
        (6, 240, 0.8, True, "It trained, since the pile is in another style"),
        (6, 240, 0.3, True, "It trained"),
        (6, 240, 0.98, False, "nearly all of the pile seemed right"),
        (3, 240, 0.8, False, "too few categories"),
        (6, 100, 0.8, False, "too few images"),
    ],
)
def test_across_styles_it_trains_if_in_doubt(categories, images, expected, pays, said):
    labels = np.arange(images) % categories
    placement = Predictions(labels, np.full(images, expected), labels, labels < 0)
    found, reason = selection.should_train(
        load_config().train, SimpleNamespace(predictions=placement), True
    )
    assert found == pays and said in reason and "%" not in reason  # A figure would read as a gain.


def use_backbones(monkeypatch, candidates):
    for module in ("pipeline.model", "pipeline.storing", "settings"):
        monkeypatch.setattr(f"cdad.{module}.CANDIDATES", candidates)


def test_across_styles_the_trained_output_joins_the_untrained_space(
    source, restyled, tiny, tmp_path, monkeypatch
):
    twin = str(shutil.copytree(tiny["backbone"], tmp_path / "twin"))
    use_backbones(monkeypatch, {tiny["backbone"]: "First", twin: "Second"})
    monkeypatch.setattr(model, "_TEXTURED", 0)
    monkeypatch.setattr(selection, "_NOTHING_TO_GAIN", 1)
    monkeypatch.setattr(selection, "_FEWEST_IMAGES", 0)
    settings = auto(tiny, backbone="auto") | {"train.view_share": 1, "train.max_images": 64}
    run = cdad.discover(source, restyled, tmp_path / "run", settings | {"train.guard": False})
    project = open_project(run.path)
    assert account(project)[0].startswith("It trained, since") and project.course["kept"] == 100
    space = load_space(project.model_folder)
    assert list(space.transforms) == [OUTPUT] and "lead/layout" in space.untrained.transforms
    assert project.manifest["companion"] == twin
    assert run.evaluate()["all"] == 100
    sorted_as = run.assignments().set_index("path")["category"]
    assert run.predict(restyled / "red/0.png")["category"].item() == sorted_as["red/0.png"]


def test_across_styles_an_auxiliary_backbone_that_is_not_wanted_sees_nothing(
    source, restyled, tiny, tmp_path, monkeypatch, seen
):
    use_backbones(monkeypatch, {tiny["backbone"]: "First", "absent": "Second"})
    monkeypatch.setattr(model, "_TEXTURED", 1)
    settings = tiny | {"backbone": "auto"}
    run = cdad.discover(source, restyled, tmp_path / "run", settings)
    assert open_project(run.path).manifest["features"] == "The features are those of First."
    assert seen == {tiny["backbone"]: 24 + 12 * len(COLOURS)}


def test_within_a_style_the_two_are_joined_for_as_long_as_the_run_lives(
    source, target, tiny, tmp_path, monkeypatch, seen
):
    twin = shutil.copytree(tiny["backbone"], tmp_path / "twin")
    state = load_file(twin / "model.safetensors")
    state["patch_embed.proj.weight"] = state["patch_embed.proj.weight"].flip(1).contiguous()
    save_file(state, twin / "model.safetensors")
    candidates = {tiny["backbone"]: "First", str(twin): "Second"}
    use_backbones(monkeypatch, candidates)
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


def test_a_derived_project_is_as_sure_as_its_parent(source, target, tiny, tmp_path):
    run = cdad.discover(source, target, tmp_path / "run", tiny | {"train.guard": False})
    more = write(tmp_path / "more", target_files(2, first=700))
    derived = cdad.apply(run, more, tmp_path / "derived").assignments()["confidence"]
    in_place = cdad.apply(run, more).assignments().query("batch == 'more'")["confidence"]
    assert derived.tolist() == pytest.approx(in_place.tolist(), abs=0.01)


def test_training_that_empties_the_known_classes_is_undone_and_that_is_said(
    source, restyled, tiny, tmp_path, monkeypatch
):
    for name, value in {"_NOTHING_TO_GAIN": 1, "_FEWEST_IMAGES": 0, "_MOST_LOST": -1}.items():
        monkeypatch.setattr(selection, name, value)
    project = open_project(cdad.discover(source, restyled, tmp_path / "run", auto(tiny)).path)
    assert "took many images out of the known classes, so the untrained" in account(project)[1]
    assert np.array_equal(*(project.target.of_model(when)[:] for when in ("before", "after")))
