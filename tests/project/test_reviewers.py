"""Several people in one project."""

import sqlite3

import pandas as pd
import pytest
from helpers import target_files, write
from projects import categories

import cdad
from cdad import CdadError, Run


@pytest.fixture
def two(run):
    return Run.open(run.path, reviewer="lab-1"), Run.open(run.path, reviewer="lab-2")


def row(run, path):
    return run.assignments().set_index("path").loc[path]


def test_undo_takes_back_ones_own_edit_and_the_history_keeps_both(two):
    first, second = two
    first.move("red/0.png", "fox")
    second.move(["blue/0.png", "blue/1.png"], "green")
    first.undo()
    assert categories(second)[["red/0.png", "blue/0.png"]].tolist() == ["red", "green"]
    assert row(first, "blue/0.png")["checked_by"] == "lab-2"
    assert row(first, "red/0.png")["checked_by"] == ""
    with pytest.raises(CdadError, match="nothing to undo"):
        first.undo()
    history = second.history()
    assert history[["reviewer", "action", "images"]].to_numpy().tolist() == [
        ["lab-1", "Moved 1 image to fox", 1],
        ["lab-2", "Moved 2 images to green", 2],
        ["lab-1", "Undid: Moved 1 image to fox", 1],
    ]
    assert history["time"].is_monotonic_increasing
    assert pd.Timestamp.now("UTC") - history["time"][0] < pd.Timedelta(hours=1)
    with pytest.raises(sqlite3.IntegrityError, match="append only"):
        sqlite3.connect(first.path / "project.sqlite").execute("DELETE FROM log")


@pytest.mark.parametrize(
    ("edit", "building"),
    [
        (lambda run: run.move("red/0.png", "fox"), lambda run: run.move("red/1.png", "fox")),
        (lambda run: run.move("red/0.png", "fox"), lambda run: run.confirm("red/0.png")),
        (lambda run: run.move("red/0.png", "fox"), lambda run: run.rename("fox", "owl")),
        (lambda run: run.move("red/0.png", "blue"), lambda run: run.merge(["red"], "green")),
        (lambda run: run.rename("red", "ruby"), lambda run: run.rename("blue", "red")),
        (lambda run: run.merge(["red"], "blue"), lambda run: run.move("green/0.png", "blue")),
        (lambda run: run.split("red"), lambda run: run.move("blue/0.png", "new-3")),
        (lambda run: run.spot_check(60), lambda run: run.confirm("red/0.png")),
        (lambda run: run.relabel("red/0.png", None), lambda run: run.relabel("red/0.png", "blue")),
        (lambda run: run.confirm("red/0.png"), lambda run: run.retrain()),
    ],
)
def test_undo_says_who_has_built_on_an_edit(two, edit, building):
    first, second = two
    start = first.assignments()
    edit(first)
    building(second)
    before = first.assignments()
    with pytest.raises(CdadError, match="lab-2 has built on it"):
        first.undo()
    pd.testing.assert_frame_equal(first.assignments(), before)
    second.undo()
    first.undo()
    pd.testing.assert_frame_equal(first.assignments(), start)


def test_a_batch_is_not_undone_under_someones_corrections(two, tmp_path):
    first, second = two
    cdad.apply(first, write(tmp_path / "more", target_files(1, 700)))
    second.confirm("red/0.png")
    second.confirm("more/red/0.png")
    with pytest.raises(CdadError, match="lab-2 has built on it"):
        first.undo()
    second.undo()
    first.undo()
    assert len(second.assignments()) == 60 and row(first, "red/0.png")["checked"]


@pytest.mark.parametrize("decision", ["fox", "owl"])
def test_a_disagreement_waits_for_a_decision(two, tmp_path, decision):
    first, second = two
    first.move(["red/0.png", "red/1.png"], "fox")
    second.move("red/0.png", "owl")
    second.confirm("red/1.png")
    disputed = second.assignments().query("flag == 'disputed'")
    assert disputed[["path", "category", "checked_by"]].to_numpy().tolist() == [
        ["red/0.png", "owl", "lab-2"]
    ]
    checked = pd.read_csv(first.export(tmp_path / "checked.csv", only_checked=True))
    assert checked["path"].tolist() == ["red/1.png"]
    Run.open(first.path, "lab-3").move("red/0.png", decision)
    assert row(first, "red/0.png")[["category", "flag"]].tolist() == [decision, ""]


def test_changing_ones_mind_is_no_disagreement_and_a_merge_ends_one(two):
    first, second = two
    first.move("red/0.png", "fox")
    first.move("red/0.png", "blue")
    assert row(first, "red/0.png")["flag"] == ""
    second.move("red/0.png", "green")
    first.merge(["blue"], "green")
    assert row(first, "red/0.png")["flag"] == ""


def test_two_reviewers_get_different_questions(two):
    first, second = two
    asked = set(first.questions(3)["path"])
    others = set(second.questions(3)["path"])
    assert len(others) == 3 and not asked & others
    assert not set(first.questions(3)["path"]) & others


@pytest.mark.parametrize("name", ["", " ", "a\nb", "x" * 61, 7])
def test_a_name_that_will_not_do(run, name):
    with pytest.raises(CdadError, match="reviewer's name"):
        Run.open(run.path, reviewer=name)


def test_a_name_is_no_formula(run):
    Run.open(run.path, "=cmd()").confirm("red/0.png")
    assert ",'=cmd()" in (run.path / "assignments.csv").read_text(encoding="utf-8")
