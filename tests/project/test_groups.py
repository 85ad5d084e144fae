"""The tree of categories."""

import pandas as pd
import pytest
from helpers import source_files, target_files, write
from projects import categories

import cdad
from cdad import CdadError


def groups(run):
    return run.assignments().set_index("category")["group"].to_dict()


def test_counts_quality_and_exports_at_either_level(run, tmp_path):
    run.group(["blue", "green"], under="cool")
    for path in run.spot_check(30):
        run.move(path, "green") if "blue" in path else run.confirm(path)
    whole = run.counts(level="group").set_index("category")
    assert whole["count"].to_dict() == {"cool": 24, "red": 12, "new-1": 12, "new-2": 12}
    assert run.counts("group").groupby("group")["count"].sum().to_dict() == {"": 36, "cool": 24}
    assert run.quality(level="group")["low"] > 0.9 > run.quality()["low"]
    quality = run.quality(level="group")["categories"].set_index("category")
    assert quality["precision"]["cool"] > 0.95 and "blue" not in quality.index
    folders = run.export(tmp_path / "folders", "folders", level="group")
    assert len(list(folders.glob("cool/*"))) == 24 and not (folders / "blue").exists()
    assert "<h2>cool</h2>" in run.export(tmp_path / "r", "report", level="group").read_text("utf-8")
    with pytest.raises(CdadError, match="category or group"):
        run.counts(level="genus")


def test_a_group_outlasts_edits_and_batches(run, cli, tmp_path):
    assert (
        "Grouped blue, green under cool"
        in cli("group", run.path, "blue", "green", "--under", "cool")[1]
    )
    run.group("new-1", "COOL")
    run.rename("green", "moss")
    run.split("blue")
    wanted = dict.fromkeys(("blue", "moss", "new-1", "new-3"), "cool") | {"red": "", "new-2": ""}
    assert groups(run) == wanted
    later = cdad.apply(run, write(tmp_path / "more", target_files(3, 500)), tmp_path / "apart")
    assert groups(later).items() <= wanted.items()
    run.group("cool", "cold")
    run.group("moss", None)
    assert groups(run)["blue"] == "cold" and groups(run)["moss"] == ""
    run.undo()
    assert set(pd.read_csv(run.path / "assignments.csv").query("category == 'moss'")["group"]) == {
        "cold"
    }
    with pytest.raises(CdadError, match="no category called 'teal'"):
        run.group(["teal"], "cold")


def test_nested_source_folders_give_the_tree(tiny, target, tmp_path):
    nested = {f"{'warm' if 'red' in p else 'cool'}/{p}": f for p, f in source_files().items()}
    run = cdad.discover(
        write(tmp_path / "s", nested), target, tmp_path / "run", tiny | {"input.class_depth": 2}
    )
    assert groups(run) == {"red": "warm", "blue": "cool", "green": "cool", "new-1": "", "new-2": ""}


def test_splits_are_no_groups(tiny, target, tmp_path):
    files = {
        f"{'test' if 'red' in p or '7' in p else 'train'}/{p}": f for p, f in source_files().items()
    }
    assert not any(
        groups(cdad.discover(write(tmp_path / "s", files), target, tmp_path / "run", tiny)).values()
    )


def test_the_halves_of_one_kind_are_suggested_as_a_group(run, cli):
    run.split("red")
    assert cli("group", run.path)[1].splitlines()[0] == "Alike: red, new-3"
    assert set(categories(run).filter(like="red/")) == {"red", "new-3"}
