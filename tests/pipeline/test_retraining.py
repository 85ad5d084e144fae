"""Training a finished run again, on what a person has taught it."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import COLOURS, make_backbone, source_files, target_files, write
from projects import categories, opened

import cdad
from cdad.pipeline.retrain import retraining_settings, run_retraining
from cdad.project.log import Log
from cdad.project.upkeep import working
from cdad.queries.history import account
from cdad.queries.maps import has_before, positions
from cdad.settings import read_layer
from cdad.train.objective import CdadNet
from cdad.train.selection import CheckpointSelection

KEPT = ["path", "category", "origin", "flag", "checked"]


def model_of(run):
    return (opened(run).model_folder / "model.safetensors").read_bytes()


def test_names_checks_and_history_stay_and_undo_brings_everything_back(run, tmp_path):
    run.rename(categories(run)["yellow/0.png"], "lemon")
    run.move("red/0.png", to="lemon")
    run.confirm(["blue/1.png", "red/2.png"])
    run.set_aside("green/0.png")
    table, model, csv = (
        run.assignments(),
        model_of(run),
        (run.path / "assignments.csv").read_bytes(),
    )
    other = cdad.Run.open(run.path)

    run.retrain()
    assert model_of(run) != model
    pd.testing.assert_frame_equal(other.assignments()[KEPT], table[KEPT])
    stored = pd.read_csv(run.path / "assignments.csv")
    np.testing.assert_allclose(stored["umap_x"], run.assignments()["umap_x"], atol=1e-3)
    assert "with 3 checked images" in account(opened(run))[0]
    moved = cdad.Run.open(shutil.copytree(run.path, tmp_path / "moved"))
    later = cdad.apply(moved, write(tmp_path / "more", target_files(2, 700)), tmp_path / "later")
    assert model_of(later) == model_of(run) and categories(later)["yellow/0.png"] == "lemon"

    other.undo()
    pd.testing.assert_frame_equal(run.assignments(), table)
    assert model_of(run) == model and (run.path / "assignments.csv").read_bytes() == csv
    assert len(list(run.path.glob("models/*"))) == 1
    run.undo()
    assert categories(run)["green/0.png"] == "green"


def test_training_is_guided_by_what_was_taught(run, monkeypatch):
    """Some purple is called red, which the features have no reason to think."""
    seen, refresh = [], CdadNet.refresh

    def watching(objective, embeddings, guide):
        seen.append((objective.data.sample, guide))
        refresh(objective, embeddings, guide)

    monkeypatch.setattr(CdadNet, "refresh", watching)
    taught = [f"purple/{n}.png" for n in range(4)]
    run.move(taught, to="red")
    run.set_aside("blue/0.png")
    run.retrain()
    for sample, guide in seen[0], seen[-1]:
        paths = [picture.path for picture in sample.target]
        assert sorted(np.array(paths)[sample.checked]) == taught and "blue/0.png" not in paths
        assert set(guide.categories[sample.checked]) == {guide.categories[paths.index("red/0.png")]}
        assert set(guide.confidence[sample.checked]) == {1}
        assert guide.confidence[paths.index("yellow/0.png")] > 0.6


def test_a_deeper_cut_without_the_originals(tiny, tmp_path, cli):
    make_backbone(tmp_path / "deep", depth=4)
    folders = write(tmp_path / "s", source_files()), write(tmp_path / "t", target_files())
    run = cdad.discover(*folders, tmp_path / "run", tiny, backbone=tmp_path / "deep")
    batch = shutil.copytree(folders[1], tmp_path / "batch")
    for folder in folders:
        shutil.rmtree(folder)
    deeper = ("--set", "train.steps=10", "--set", "train.tail_blocks=3")
    code, said, _ = cli("retrain", run.path, "--config", "thorough", *deeper)
    assert code == 0 and "It also saw the images" in said
    folder = opened(run)
    assert b"tail.blocks.1." in model_of(run) and run.evaluate()["named"] == 100
    assert run.explain("red/0.png")["heat"].max() > 0
    assert has_before(folder) and len(positions(folder, "tsne", "before")[1].places) == 60
    assert cdad.apply(run, batch, tmp_path / "later").evaluate()["named"] == 100


def test_a_later_batch_keeps_the_categories_that_it_does_not_show(run, tmp_path, monkeypatch):
    monkeypatch.setattr("cdad.pipeline.apply._MOST_PICTURED", 25)
    run.rename(categories(run)["yellow/0.png"], "lemon")
    reds = {path: data for path, data in target_files(9, 700).items() if path.startswith("red")}
    later = cdad.apply(run, write(tmp_path / "reds", reds), tmp_path / "later")
    later.confirm("red/0.png")
    later.retrain()
    folder = opened(later)
    assert folder.inherited.features[:].shape == (60, folder.target.features[:].shape[1])
    last = cdad.apply(later, write(tmp_path / "all", target_files(2, 900)), tmp_path / "last")
    assert categories(last)["yellow/1.png"] == "lemon" and last.evaluate()["named"] == 100


def test_a_run_without_labelled_images(target, tiny, tmp_path):
    run = cdad.discover(None, target, tmp_path / "run", tiny)
    assert account(opened(run)) == []
    for colour in COLOURS:
        run.rename(categories(run)[f"{colour}/0.png"], colour)
        run.confirm(f"{colour}/0.png")
    run.retrain()
    assert opened(run).course["kept"] > 0
    assert all(path.startswith(name) for path, name in categories(run).items())


def test_edits_made_meanwhile_are_kept(run):
    def edit_once(update):
        if update.stage == "cluster":
            run.move("red/0.png", to="odd")

    run_retraining(run.path, {}, edit_once)
    assert categories(run)["red/0.png"] == "odd"


def test_dying_at_the_last_moment_changes_nothing(run, monkeypatch):
    model = model_of(run)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Log, "append", lambda *_: sys.exit())
        run.retrain()
    run.rename("new-1", "fox")
    assert model_of(run) == model


def test_refusals(run):
    with working(opened(run), wait=False), pytest.raises(cdad.CdadError, match="already"):
        run.retrain()
    with pytest.raises(cdad.CdadError, match="no setting"):
        run.retrain({"train.stepz": 1})
    run.set_aside(run.assignments()["path"])
    with pytest.raises(cdad.CdadError, match="nothing to train on"):
        run.retrain()


def test_a_training_that_does_harm_is_not_kept_and_that_is_said(
    source, target, tiny, tmp_path, monkeypatch
):
    accepts = CheckpointSelection.accepts
    monkeypatch.setattr(
        CheckpointSelection, "accepts", lambda guard, step, *_: accepts(guard, step, (not step,), 5)
    )
    run = cdad.discover(source, target, tmp_path / "run", tiny | {"train.learning_rate": 0.1})
    folder = opened(run)
    assert "the untrained features were kept" in account(folder)[0] and not has_before(folder)
    before, after = (folder.target.of_model(when)[:] for when in ("before", "after"))
    assert np.array_equal(before, after)


@pytest.mark.parametrize("preset", ["default", "thorough"])
def test_training_again_does_not_ask_whether_it_pays(run, preset):
    settings = retraining_settings(opened(run), read_layer(preset)).train
    assert settings.step_count > 0 and not settings.may_skip
