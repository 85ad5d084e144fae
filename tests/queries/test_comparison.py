"""A run beside its untrained sorting or another run, and going from one sorting to the other."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import target_files, write
from hypothesis import given
from hypothesis import strategies as st
from projects import categories, opened

import cdad
from cdad.model.clustering import Clusterer
from cdad.project.assignments import Category, unedited
from cdad.project.edits.resorting import Sorting, adopted
from cdad.queries.maps import has_before

UNTRAINED = {"train.steps": 0, "train.warmup_steps": 0}


@pytest.fixture(scope="module")
def _harmed(tmp_path_factory, source, target, tiny):
    """Its training has called all that is yellow red."""
    cluster = Clusterer.cluster
    with pytest.MonkeyPatch.context() as patch:

        def harmful(clusterer, task, space=None, excluded=None):
            found = cluster(clusterer, task, space, excluded)
            if space and len(task.labels) == 24:
                labels = found.predictions.labels
                vars(found)["predictions"] = replace(
                    found.predictions, labels=np.where(labels == 4, 2, labels)
                )
            return found

        patch.setattr(Clusterer, "cluster", harmful)
        run = cdad.discover(source, target, tmp_path_factory.mktemp("run") / "run", tiny)
    assert run.evaluate()["named"] == 80
    return run


@pytest.fixture
def harmed(_harmed, tmp_path):
    return cdad.Run.open(shutil.copytree(_harmed.path, tmp_path / "harmed"))


def test_what_training_moved_is_listed_and_no_gain_is_claimed(harmed, cli):
    table = harmed.compare()
    moved = table.query("category != other")
    assert list(table) == ["path", "category", "other"] and len(moved) == 12
    assert set(moved["category"]) == {"red"} and set(moved["other"]) == {"new-2"}
    assert table.attrs["verdict"].startswith("Nothing says yet")
    assert harmed.explain(moved["path"].iloc[0])["untrained"] == "new-2"
    assert cli("compare", harmed.path)[1].split()[3:6] == ["new-2", "red", "12"]


def test_answers_score_both_sortings_and_only_a_spot_check_picks_one(harmed):
    (colour,) = {p.split("/")[0] for p in harmed.compare().query("category != other")["path"]}
    harmed.move(f"{colour}/0.png", colour)
    verdict = harmed.compare().attrs["verdict"]
    assert "this run had 0 right, and the untrained sorting had 1. They were not drawn" in verdict
    for path in harmed.spot_check(59):
        harmed.move(path, path.split("/")[0])
    assert harmed.compare().attrs["verdict"] == (
        "Of 59 spot-checked images, this run had 48 right, and the untrained sorting had 59. "
        "So the untrained sorting is the better one."
    )


def test_the_untrained_result_is_one_step_that_keeps_names_and_can_be_undone(harmed):
    harmed.rename("new-1", "fox")
    harmed.set_aside("blue/0.png")
    before, offered = harmed.assignments(), harmed.compare()["other"]
    harmed.retrain(UNTRAINED)
    after = harmed.assignments()
    assert (
        after["category"]
        .drop(before.index[before["path"] == "blue/0.png"])
        .equals(offered[before["path"] != "blue/0.png"].rename("category"))
    )
    assert categories(harmed)["blue/0.png"] == "set-aside" and "fox" in set(after["category"])
    assert harmed.history()["action"].iloc[-1] == "Used the untrained result, which moved 12 images"
    assert not has_before(opened(harmed)) and harmed.evaluate()["named"] == 100
    harmed.undo()
    pd.testing.assert_frame_equal(harmed.assignments(), before)


def test_training_later_gives_what_training_at_once_gives(source, target, tiny, finished, tmp_path):
    run = cdad.discover(source, target, tmp_path / "run", tiny | UNTRAINED)
    run.retrain({key: tiny[key] for key in (*UNTRAINED, "train.learning_rate")})
    assert run.compare(finished).attrs["differences"] == [] and has_before(opened(run))
    order = [np.argsort(opened(each).target.paths) for each in (run, finished)]
    late, early = (
        opened(r).target.embeddings[o] for r, o in zip((run, finished), order, strict=True)
    )
    np.testing.assert_allclose(late, early, atol=2e-3)


def test_a_later_batch_has_no_untrained_sorting_but_can_go_back_with_the_rest(harmed, tmp_path):
    cdad.apply(harmed, write(tmp_path / "more", target_files(2, 700)))
    assert (harmed.compare()["other"] == "").sum() == 10
    harmed.retrain(UNTRAINED)
    assert harmed.evaluate()["named"] == 100


def test_another_run_is_matched_by_content_and_keeps_its_own_names(run, source, tiny, tmp_path):
    files = {f"other-{path}": data for path, data in target_files(10).items()}
    other = cdad.discover(source, write(tmp_path / "pile", files), tmp_path / "other", tiny)
    other.rename(categories(other)["other-yellow/0.png"], "lemon")
    other.move("other-red/0.png", "blue")
    table = run.compare(other.path)
    assert table.attrs["differences"] == [("blue", "red", 1)]
    theirs = table.set_index("path")["other"]
    assert theirs[["yellow/3.png", "red/0.png", "red/11.png"]].tolist() == ["lemon", "blue", ""]
    strangers = write(tmp_path / "strangers", target_files(3, 900))
    with pytest.raises(cdad.CdadError, match="no image in common"):
        run.compare(cdad.apply(run, strangers, tmp_path / "apart"))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 7)), min_size=1, max_size=60))
def test_an_adopted_sorting_keeps_its_groups_and_its_classes(pairs):
    own, other = np.array(pairs).T
    listed = tuple(Category(n, f"new-{n}", n < 2) for n in range(6))
    found = adopted(unedited(listed, own), Sorting.of_model(other, [0, 1]), own < 0).labels
    assert np.array_equal(found[:, None] == found, other[:, None] == other)
    assert np.array_equal(np.where(found < 2, found, -1), np.where(other < 2, other, -1))


def test_a_run_is_scored_against_a_column(run, tmp_path, cli):
    tones = {"r": "warm", "y": "warm", "b": "cold", "g": "cold", "p": ""}
    rows = [f"{path},{tones[path[0]]}" for path in target_files()]
    (tmp_path / "table.csv").write_text("\n".join(["file,Tone", *rows]))
    run.add_metadata(tmp_path / "table.csv")
    found = run.evaluate(by="tone")
    assert (found["all"], found["images"], found["classes"]) == (50, 48, 2)
    assert "48 images in 2 classes" in cli("evaluate", run.path, "--by", "Tone")[1]
    with pytest.raises(cdad.CdadError, match="no column called 'truth'"):
        run.evaluate(by="truth")
