import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from helpers import target_files
from hypothesis import given
from hypothesis import strategies as st
from projects import apply_edit, opened

from cdad import CdadError, Run
from cdad.project.assignments import ASIDE
from cdad.project.edits import corrections as edits
from cdad.project.edits.regrouping import count_new
from cdad.queries import overview

PATHS = sorted(target_files())


def on_disk(run):
    return pd.read_csv(run.path / "assignments.csv", keep_default_na=False).set_index("path")


def test_each_edit_reaches_the_csv_and_survives_reopening(run):
    run.move(["red/0.png", "red/1.png"], to="fox")
    run.set_aside("blue/0.png")
    run.rename("green", "frog")
    run.merge(["new-1", "new-2"], into="owl")
    table = on_disk(Run.open(run.path))
    rows = table.loc[["red/0.png", "blue/0.png", "green/0.png", "yellow/0.png", "purple/0.png"]]
    assert rows["category"].tolist() == ["fox", "set-aside", "frog", "owl", "owl"]
    assert rows["origin"].tolist() == ["user", "user", "model", "user", "user"]
    assert rows["kind"].tolist() == ["new", "new", "known", "new", "new"]
    run.split("owl", parts=2)
    colours = on_disk(run).filter(regex="yellow|purple", axis=0)["category"]
    assert set(colours) == {"owl", "new-1"}
    assert colours.groupby(lambda path: path.split("/")[0]).nunique().tolist() == [1, 1]


def test_regrouping_keeps_names_and_corrections(run):
    def new():
        return set(run.assignments().query("kind == 'new'")["category"])

    run.regroup(1)
    assert new() == {"new-1"}
    run.regroup(2)
    assert run.evaluate()["named"] == 100
    assert set(run.assignments()["origin"]) == {"model"}
    run.rename("new-1", "fox")
    run.regroup(1)
    assert new() == {"fox"}
    with pytest.raises(CdadError, match="your names"):
        run.regroup(0)


def test_refit_learns_a_category_from_two_examples(run):
    run.regroup(1)
    run.move(["yellow/0.png", "yellow/1.png"], to="lemon")
    run.refit()
    lemons = run.assignments().query("category == 'lemon'")
    assert lemons["path"].tolist() == [path for path in PATHS if "yellow" in path]
    assert (lemons["origin"] == "user").sum() == 2


def paths_in(run, category):
    return run.assignments().query("category == @category")["path"].tolist()


def bring_all_back(run):
    return apply_edit(run, edits.bring_back, np.arange(len(PATHS)))


def test_images_come_back_to_a_category_that_was_emptied(run):
    columns = ["cluster", "category", "origin"]
    run.move(["red/0.png"], "blue")
    before = on_disk(run)[columns]
    run.set_aside([*paths_in(run, "new-2"), "red/0.png"])
    assert "new-2" not in opened(run).assignments().names().values()
    run.split("green")
    run.merge(["new-3"], into="green")
    assert bring_all_back(run).action == "Brought 13 images back to 2 categories"
    untouched = before["category"] != "green"
    assert on_disk(run)[columns][untouched].equals(before[untouched])


def test_images_come_back_to_where_their_category_was_merged(run):
    path = paths_in(run, "new-1")[0]
    run.set_aside(path)
    run.merge(["new-1"], into="red")
    bring_all_back(run)
    assert on_disk(run).loc[path, "category"] == "red"


def test_an_empty_new_category_is_not_counted_and_can_be_deleted_or_merged(run):
    for name in ("fox", "owl"):
        run.move(["red/0.png"], name)
    run.move("red/0.png", "red")
    assignments = opened(run).assignments()
    assert count_new(assignments) == 2
    assert overview.summary(assignments).endswith(", 2 new")
    run.merge(["fox"], into="red")
    apply_edit(run, edits.delete, "owl")
    assert {"fox", "owl"}.isdisjoint(opened(run).assignments().names().values())
    with pytest.raises(CdadError, match="Only an empty"):
        apply_edit(run, edits.delete, "new-1")


def test_previews_show_each_kind_in_a_category_and_its_stray():
    kinds = np.array([0] * 30 + [1] * 8 + [2])
    features = np.eye(8)[kinds] + np.random.default_rng(0).normal(0, 0.02, (len(kinds), 8))
    assert kinds[overview.previews(features, np.arange(len(kinds)), 3)].tolist() == [0, 1, 2]
    assert sorted(overview.previews(features, np.array([3, 5]), 4)) == [3, 5]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: run.move(["red/0.png", "nope.png"], "blue"), "no image"),
        (lambda run: run.move([], "blue"), "No images"),
        (lambda run: run.rename("nope", "a"), "no category"),
        (lambda run: run.rename("new-1", " red "), "already a category"),
        (lambda run: run.rename("new-1", " "), "needs a name"),
        (lambda run: run.merge(["red"], "red"), "two different"),
        (lambda run: run.split("red", 13), "cannot be split"),
        (lambda run: run.undo(), "nothing to undo"),
    ],
)
def test_a_refused_edit_changes_nothing(run, edit, message):
    before = on_disk(run)
    with pytest.raises(CdadError, match=message):
        edit(run)
    pd.testing.assert_frame_equal(on_disk(run), before)


def test_editors_at_the_same_time_lose_nothing(run):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: Run.open(run.path).move([path], "fox"), PATHS[:12]))
    assert on_disk(run).query("category == 'fox'").index.tolist() == PATHS[:12]


names = st.sampled_from(["red", "blue", "new-1", "new-2", "new-3", "fox", "owl"])
paths = st.lists(st.sampled_from(PATHS), min_size=1, max_size=20)
any_edit = st.one_of(
    st.tuples(st.just("move"), paths, names),
    st.tuples(st.just("set_aside"), paths),
    st.tuples(st.just("rename"), names, names),
    st.tuples(st.just("merge"), st.lists(names, max_size=3), names),
    st.tuples(st.just("split"), names, st.integers(2, 4)),
    st.tuples(st.just("regroup"), st.integers(0, 5)),
    st.tuples(st.just("refit")),
)


@given(st.lists(any_edit, min_size=3, max_size=10))
def test_any_edits_keep_every_image_once_and_undo_restores_the_start(finished, sequence):
    with tempfile.TemporaryDirectory() as scratch:
        run = Run.open(shutil.copytree(finished.path, scratch, dirs_exist_ok=True))
        history = []
        for name, *arguments in sequence:
            before, saved = on_disk(run), (run.path / "assignments.csv").read_bytes()
            with suppress(CdadError):
                getattr(run, name)(*arguments)
                history.append(saved)
            after = on_disk(run)
            assert after.index.tolist() == PATHS
            assert (
                len(set(zip(after["cluster"], after["category"], strict=True)))
                == after["category"].nunique()
                == after["cluster"].nunique()
            )
            if name in ("refit", "regroup"):
                corrected = before["origin"] == "user"
                assert after["category"][corrected].equals(before["category"][corrected])
        if (on_disk(run)["flag"] == "set-aside").any():
            bring_all_back(run)
            back = opened(run).assignments()
            assert set(back.labels) <= {category.id for category in back.categories}
            assert len(set(back.names().values())) == len(back.categories) + 1
            assert (back.homes < ASIDE).all() and not back.retired
            run.undo()
        for saved in reversed(history):
            run.undo()
            assert (run.path / "assignments.csv").read_bytes() == saved
        assert on_disk(run).equals(on_disk(finished))


@pytest.mark.parametrize("steps", [(1, 2), (3, 2), (0, 1, 2), (4, 3, 1, 2)])
def test_fewer_and_more_undo_each_other(run, steps):
    before = on_disk(run)["category"]
    for count in steps:
        run.regroup(count)
    assert on_disk(run)["category"].equals(before)


def test_fewer_and_more_say_what_they_did_and_spare_named_categories(run):
    def regrouped(count):
        run.regroup(count)
        return run.history()["action"].iloc[-1]

    run.rename("new-1", "fox")
    fox = paths_in(run, "fox")
    assert regrouped(3).endswith("from new-2, as new-1")
    assert regrouped(2) == "Joined new-1 to new-2"
    run.regroup(1)
    run.regroup(5)
    assert paths_in(run, "fox") == fox


@pytest.mark.parametrize("name", ["red", "green", "blue"])
def test_the_part_with_the_labelled_examples_keeps_the_name(run, name):
    run.set_aside([f"{name}/{n}.png" for n in range(5)])
    own = paths_in(run, name)
    run.merge(["new-1"], name)
    run.split(name)
    assert paths_in(run, name) == own


@pytest.mark.parametrize("checked", [False, True])
def test_without_examples_the_name_stays_with_the_images_that_had_it(run, checked):
    run.set_aside(paths_in(run, "new-1")[:5])
    own = paths_in(run, "new-1")
    if checked:
        run.move(own, "fox")
    else:
        run.rename("new-1", "fox")
    run.merge(["new-2"], "fox")
    run.split("fox")
    assert paths_in(run, "fox") == own


def test_the_history_says_which_image_moved_and_from_what(run):
    stray = paths_in(run, "new-1")[0]
    run.move(stray, "fox")
    run.rename("new-1", "owl")
    run.rename("fox", "dog")
    run.set_aside(stray)
    run.undo()
    run.relabel("red/0.png", None)
    run.merge(["red", "green", "blue"], "owl")
    *moves, merge = run.history()["moves"]
    assert moves == [
        f"{stray} from new-1 to fox",
        "",
        "",
        f"{stray} from dog to set-aside",
        f"{stray} from set-aside to dog",
        "red/0.png from red to no label",
    ]
    assert merge.count(" to owl; ") == 24 and merge.endswith("and 12 more")
