"""The examples that a derived project inherits, and which of a file's copies speaks for all."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import target_files, write
from projects import apply_edit, categories, opened
from stored_runs import unpack

import cdad
from cdad.export.onnx import small
from cdad.pipeline.repair import check
from cdad.project.assignments import Placed
from cdad.project.batches import digests_in
from cdad.project.editor import Editor
from cdad.project.edits import cleaning, corrections
from cdad.project.log import unpacked


@pytest.fixture
def derived(run, tmp_path):
    run.move("red/0.png", "odd")
    return cdad.apply(run, write(tmp_path / "next", target_files(1, 700)), tmp_path / "derived")


def test_they_are_no_items_and_keep_their_answers_down_the_chain(derived, run, target, tmp_path):
    project = opened(derived)
    assert [batch.role for batch in project.batches] == ["source", "target"]
    assert len(project.inherited) == 60 and digests_in(derived.path) >= digests_in(run.path)
    derived.retrain()
    derived.undo()
    assert not check(derived.path)
    again = cdad.apply(derived, target, tmp_path / "again").assignments().set_index("path")
    assert again.loc["red/0.png", ["category", "checked"]].tolist() == ["odd", True]
    assert again["checked"].sum() == 1


def test_a_deleted_categorys_examples_do_not_pass_to_a_new_one(derived):
    derived.move(list(categories(derived).index), "red")
    apply_edit(derived, corrections.delete, "odd")
    derived.move("blue/0.png", "fresh")
    project = opened(derived)
    assert project.assignments().find("fresh").id not in project.inherited.labels(
        project.assignments()
    )


def test_a_small_model_learns_the_categories_that_only_they_show(run, tmp_path):
    reds = {path: data for path, data in target_files(6, 700).items() if path.startswith("red")}
    later = cdad.apply(run, write(tmp_path / "reds", reds), tmp_path / "later")
    assignments = opened(later).assignments()
    ids = [category.id for category in assignments.categories]
    _, jpegs, examples = small._examples(opened(later), assignments, ids, np.zeros(0, int))
    assert len(jpegs) == len(examples.features) and len(set(examples.labels)) == len(ids) == 5


def test_damage_to_their_files_is_found_and_readable_thumbnails_are_kept(derived):
    project = opened(derived)
    (key,) = project.inherited.keys
    thumbnails = derived.path / "batches" / key / "thumbnails"
    thumbnails.write_bytes(thumbnails.read_bytes()[: thumbnails.stat().st_size // 2])
    assert [damage.is_mended for damage in check(derived.path, repair=True)] == [True]
    assert not check(derived.path)
    assert 20 < opened(derived).inherited.has_thumbnail.sum() < 40
    derived.retrain()
    (opened(derived).model_folder / key / "features.npy").write_bytes(b"")
    (damage,) = check(derived.path, repair=True)
    assert not damage.is_mended and damage.outcome.endswith("Copy it back from elsewhere.")


def test_format_3s_examples_are_carried_over(tiny, tmp_path):
    path = unpack(3, tmp_path, tiny["backbone"])["batch"].path
    with closing(sqlite3.connect(path / "project.sqlite")) as old:
        start = unpacked(old.execute("SELECT change FROM log WHERE id = 1").fetchone()[0])
        query = "SELECT digest FROM items JOIN batches ON batch = key WHERE role = 'earlier'"
        digests = [digest for (digest,) in old.execute(query)]
    project = opened(cdad.Run.open(path))
    (part,), inherited = project.inherited.parts, project.inherited
    assert part.digests == digests and part.labels == start["earlier.after"].tolist()
    assert [p for p in part.placed if p != Placed.BY_MODEL] == list(start["earlier_placed.after"])
    assert len(inherited.features[:]) == len(digests) and inherited.has_thumbnail.any()
    assert [file.name for file in (path / "batches" / part.key).iterdir()] == ["thumbnails"]
    assert not check(path)


@pytest.mark.parametrize("apart", [False, True])
def test_a_copy_that_is_set_aside_as_one_does_not_speak_for_the_file(run, target, tmp_path, apart):
    files = {"copy.png": (target / "red" / "0.png").read_bytes()}
    cdad.apply(run, write(tmp_path / "second", files))
    copy = np.array([opened(run).target.paths.index("second/copy.png")])
    apply_edit(run, cleaning.set_aside, copy[:0], copy)
    out = tmp_path / "derived" if apart else None
    later = cdad.apply(run, write(tmp_path / "third", files), out)
    assert categories(later)["copy.png" if apart else "third/copy.png"] == "red"


def test_undoing_a_batch_brings_back_the_copies_that_gave_way_to_it(run, target, tmp_path):
    cdad.apply(run, write(tmp_path / "more", {"copy.png": (target / "red/0.png").read_bytes()}))
    first = np.array([opened(run).target.paths.index("red/0.png")])
    Editor(opened(run), "Ada").edit(lambda now: cleaning.set_aside(now, first[:0], first))
    assert categories(run)["red/0.png"] == "set-aside"
    run.undo()
    assert len(categories(run)) == 60 and categories(run)["red/0.png"] == "red"
