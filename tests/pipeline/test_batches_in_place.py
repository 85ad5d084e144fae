"""Batches that join their project."""

import json
import shutil

import pandas as pd
import pytest
from helpers import target_files, write
from projects import categories

import cdad
from cdad import CdadError


@pytest.fixture
def week(tmp_path):
    return write(tmp_path / "week-2", target_files(2, 700) | {"notes.png": b"no image"})


def test_a_batch_joins_under_its_name(run, week, cli):
    run.rename(categories(run)["yellow/0.png"], "lemon")
    before = run.assignments()
    assert cdad.apply(run, week).path == run.path
    assert cli("apply", run.path, week, "--batch", "again")[0] == 0
    cdad.apply(run.path, week)
    table = pd.read_csv(run.path / "assignments.csv", keep_default_na=False)
    assert table["batch"].value_counts().to_dict() == {
        "pile": 60,
        **dict.fromkeys(["week-2", "again", "week-2-2"], 10),
    }
    first = run.assignments().query("batch == 'pile'").reset_index(drop=True)
    pd.testing.assert_frame_equal(first, before)
    assert categories(run)["week-2/yellow/1.png"] == "lemon" and run.evaluate()["named"] == 100
    assert "again/notes.png" in pd.read_csv(run.path / "skipped.csv")["path"].tolist()


@pytest.mark.parametrize("name", ["pile", "PILE", "red", "a/b", "", "..", "a\nb", "x" * 101])
def test_a_name_that_is_taken_or_no_name(run, week, name):
    with pytest.raises(CdadError, match=r"already has|will not do"):
        cdad.apply(run, week, batch=name)
    assert len(run.assignments()) == 60


def test_names_merges_and_corrections_hold_for_all_batches(run, week, target):
    run.regroup(1)
    run.move("red/5.png", "odd")
    shutil.copy(target / "red/5.png", week / "again.png")
    cdad.apply(run, week)
    again = run.assignments().set_index("path").loc["week-2/again.png"]
    assert (again["category"], again["checked"]) == ("odd", True)
    run.move("red/5.png", "red")
    run.rename("red", "ruby")
    run.merge(["green"], "blue")
    run.move(["yellow/0.png", "yellow/1.png"], "lemon")
    run.refit()
    later = ["again.png", "red/0.png", "green/0.png", "yellow/0.png"]
    assert categories(run)[[f"week-2/{path}" for path in later]].tolist() == [
        *("ruby", "ruby", "blue", "lemon")
    ]


def test_earlier_unplaced_images_join_the_category_that_they_found(source, tiny, tmp_path):
    def some(*names, count, first):
        files = target_files(count, first).items()
        return {path: data for path, data in files if path.split("/")[0] in names}

    pile = write(tmp_path / "t", some("red", "green", "blue", "yellow", count=12, first=100))
    run = cdad.discover(source, pile, tmp_path / "run", tiny)
    for first in (500, 600, 700):
        files = some("red", count=6, first=first) | some("purple", count=1, first=first)
        cdad.apply(run, write(tmp_path / str(first), files), discover=True)
    purple = run.assignments().query("path.str.contains('purple')")
    assert purple[["category", "flag"]].to_numpy().tolist() == [["new-2", ""]] * 3
    run.undo()
    assert run.assignments().query("path.str.contains('purple')")["flag"].tolist() == ["no-fit"] * 2


def test_a_batch_is_removed_with_its_files_and_the_others_keep_their_work(run, week, tmp_path):
    cdad.apply(run, week)
    cdad.apply(run, write(tmp_path / "week-3", target_files(3, 800)))
    run.move(["week-2/red/0.png", "week-3/red/0.png"], "fox")
    run.confirm(run.spot_check(30))
    run.retrain()
    before = run.assignments().query("batch != 'week-2'").reset_index(drop=True)
    run.remove_batch("week-2")
    for again in (run, cdad.Run.open(run.path)):
        pd.testing.assert_frame_equal(again.assignments(), before)
        assert again.quality()["low"] > 0.8
    assert b"week-2/" not in (run.path / "assignments.csv").read_bytes()
    assert b"notes.png" not in (run.path / "project.sqlite").read_bytes()
    assert len(list(run.path.glob("batches/*"))) == len(list(run.path.glob("models/*/*/"))) == 3
    with pytest.raises(CdadError, match="nothing to undo"):
        run.undo()
    run.remove_batch("pile")
    run.move("week-3/blue/0.png", "fox")
    for name, cause in (("week-3", "the only batch"), ("week-2", "no batch called")):
        with pytest.raises(CdadError, match=cause):
            run.remove_batch(name)
    assert len(run.assignments()) == 15


def test_every_export_says_which_batch_an_image_is_from(run, week, target, tmp_path):
    shutil.copy(target / "red/5.png", week / "again.png")
    shutil.copy(week / "red/0.png", week / "twice.png")
    cdad.apply(cdad.Run.open(run.path, "lab-2"), week).confirm("week-2/blue/0.png")
    moved = shutil.move(week, tmp_path / "elsewhere")
    out = {
        format: run.export(tmp_path / format, format, images=moved)
        for format in ("csv", "parquet", "folders", "imagefolder", "label-studio", "fiftyone")
    }
    tasks = json.loads((out["label-studio"] / "tasks.json").read_text())
    data_sets = [
        pd.read_csv(out["folders"] / "assignments.csv"),
        pd.read_parquet(out["imagefolder"] / "train" / "metadata.parquet"),
        pd.DataFrame([task["data"] for task in tasks]),
        pd.DataFrame(json.loads((out["fiftyone"] / "samples.json").read_text())["samples"]),
    ]
    tables = [pd.read_csv(out["csv"]), pd.read_parquet(out["parquet"])]
    for table, later in (*((t, 10) for t in data_sets), *((t, 12) for t in tables)):
        assert table["batch"].value_counts().to_dict() == {"pile": 60, "week-2": later}
        assert table.set_index("path")["checked_by"]["week-2/blue/0.png"] == "lab-2"


def test_a_project_of_batches_moves_without_its_originals(run, week, tmp_path):
    cdad.apply(run, week)
    shutil.rmtree(week)
    moved = cdad.Run.open(shutil.move(run.path, tmp_path / "moved"))
    moved.retrain()
    assert moved.evaluate()["named"] == 100 and len(moved.assignments()) == 70
    assert len([file for file in moved.path.rglob("*") if file.is_file()]) < 60
