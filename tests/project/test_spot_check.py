"""Sign-off: the sample, and whether its interval tells the truth."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import apply_edit, opened

from cdad import CdadError, Run
from cdad.project import claims
from cdad.project.assignments import Category, Placed, unedited
from cdad.project.editor import Editor
from cdad.project.edits import corrections as edits
from cdad.project.edits import spot_check

CATEGORIES = tuple(Category(id_, name, True) for id_, name in enumerate("abc"))


def test_the_interval_rests_on_the_answers_up_to_the_first_gap(run, tmp_path):
    run.confirm("red/0.png")
    paths = run.spot_check(20)
    assert len(set(paths)) == 20 and "red/0.png" not in paths
    assert run.spot_check(20) == paths
    run.confirm(paths[1:])
    assert "low" not in run.quality()
    run.move(paths[0], "other")
    quality = Run.open(run.path).quality()
    assert 0.7 < quality["low"] <= quality["expected"] <= quality["high"] <= 1
    assert quality["checks_needed"] > run.quality(goal=0.7)["checks_needed"] == 0
    assert f"{quality['low']:.1%}" in run.export(tmp_path / "r.html", "report").read_text("utf-8")

    more = run.spot_check(quality["checks_needed"])
    assert not set(more) & set(paths) and run.quality()["low"] == quality["low"]
    run.confirm(more)
    assert run.quality()["low"] >= 0.95
    run.confirm(run.spot_check(1000))
    assert run.spot_check(5) == [] and run.quality()["low"] == 1
    with pytest.raises(CdadError, match="such as"):
        run.quality(goal=95)


def colour(path):
    return path.split("/")[0]


def bounds(run):
    return run.quality()["low"], run.quality()["high"]


def test_naming_is_no_error(run, tmp_path):
    paths = run.spot_check(40)
    confirming = Run.open(shutil.copytree(run.path, tmp_path / "confirming"))
    confirming.confirm(paths)
    for path in paths:
        run.move(path, colour(path))
    table = run.assignments()
    assert table["category"].equals(table["path"].map(colour)) and table["checked"].sum() == 40
    assert bounds(run) == bounds(confirming) and bounds(run)[0] > 0.9


def test_a_category_that_was_confirmed_before_is_named_too(run):
    run.confirm("yellow/0.png")
    run.move([path for path in run.spot_check(50) if colour(path) == "yellow"], "lemon")
    assert (run.assignments()["category"] == "lemon").sum() == 12


def test_a_stray_that_is_answered_first_does_not_keep_the_name(run):
    run.merge(["new-1"], "new-2")
    paths = run.spot_check(55)
    stray, *others = (path for path in paths if colour(path) == "purple")
    for path in [stray, *(path for path in paths if colour(path) == "yellow")]:
        run.move(path, colour(path))
    table = run.assignments()
    assert table.query("category == 'purple'")["path"].tolist() == [stray]
    assert (table["category"] == "yellow").sum() == 23
    run.rename("yellow", "lemon")  # A name given by hand is not outvoted.
    run.move(others, "purple")
    assert (run.assignments()["category"] == "purple").sum() == 1 + len(others)


def test_a_merge_does_not_widen_the_interval(run):
    run.split("red", 2)
    run.confirm(run.spot_check(20))
    before = bounds(run)
    run.merge(["new-3"], "red")
    assert bounds(run) == before
    run.merge(["new-1", "new-2"], "other")
    assert bounds(run) == before
    run.spot_check(5)
    assert bounds(run) == before


def named_truly(assignments, truth):
    for row in spot_check.waiting(assignments):
        rows = np.array([row])
        assignments = spot_check.answered(
            assignments, edits.move(assignments, rows, f"kind {truth[row]}"), rows
        )
    return assignments


def nameless(labels):
    ids = np.unique(labels).tolist()
    return unedited(tuple(Category(id_, f"new-{id_ + 1}", False) for id_ in ids), labels)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_whatever_names_change_hands_each_answer_stands(images):
    labels, truth = np.array(images).T
    drawn = spot_check.draw(nameless(labels), 15, np.random.default_rng(0))
    assignments = named_truly(drawn, truth)
    names, rows = assignments.names(), spot_check.waiting(drawn)
    assert [names[assignments.labels[row]] for row in rows] == [
        f"kind {truth[row]}" for row in rows
    ]
    assert np.array_equal(np.delete(assignments.labels, rows), np.delete(labels, rows))
    assert len(set(names.values())) == len(names)


@pytest.mark.parametrize(("kinds", "accuracy"), [(3, 0.9), (25, 0.8), (60, 0.7)])
def test_with_naming_it_covers_the_truth(kinds, accuracy):
    rng, covered = np.random.default_rng(0), 0
    truth = rng.integers(kinds, size=600)
    labels = np.where(rng.random(600) < accuracy, truth, rng.integers(kinds, size=600))
    for _ in range(40):
        assignments = named_truly(spot_check.draw(nameless(labels), 50, rng), truth)
        meant = {c.id: int(c.name[5:]) if c.named else c.id for c in assignments.categories}
        found = spot_check.interval(assignments, goal=0.01)
        right = np.mean([meant[label] for label in assignments.labels] == truth)
        covered += found.low <= right <= found.high
    assert covered >= 38


def answered(assignments, truth):
    rows = spot_check.waiting(assignments)
    for label in np.unique(truth[rows]):
        assignments = edits.move(assignments, rows[truth[rows] == label], "abc"[label])
    return assignments


@pytest.mark.parametrize("accuracy", [0.6, 0.9, 0.98])
@pytest.mark.parametrize("refit", ["none", "mends", "breaks"])
def test_it_covers_the_truth_95_times_in_100(accuracy, refit):
    rng, covered, widths = np.random.default_rng(0), 0, []
    truth = rng.integers(3, size=500)
    start = unedited(CATEGORIES, (truth + (rng.random(500) > accuracy)) % 3)
    for _ in range(100):
        assignments = answered(spot_check.draw(start, 80, rng), truth)
        free, right = assignments.placed == Placed.BY_MODEL, assignments.labels == truth
        moving = (
            free & (right == (refit == "breaks")) & (rng.random(500) < 0.05 * (refit != "none"))
        )
        assignments = replace(
            assignments, labels=np.where(moving, (truth + right) % 3, assignments.labels)
        )
        found = spot_check.interval(assignments, goal=0.01)
        covered += found.low <= np.mean(assignments.labels == truth) <= found.high
        widths.append(found.high - found.low)
    assert covered >= 94 and np.mean(widths) < 0.3


def test_after_a_refit_a_new_sample_begins():
    rng, truth = np.random.default_rng(0), np.zeros(400, int)
    assignments = answered(
        spot_check.draw(unedited(CATEGORIES, np.arange(400) % 2), 30, rng), truth
    )
    assignments = replace(assignments, labels=truth)
    assert spot_check.interval(assignments, 0.95).low < 0.5
    found = spot_check.interval(answered(spot_check.draw(assignments, 80, rng), truth), 0.95)
    assert (found.checked, found.wrong, found.checks_needed) == (80, 0, 0)


def test_a_merge_mends_the_errors_that_asked_for_it():
    drawn = spot_check.draw(unedited(CATEGORIES, np.arange(400) % 2), 80, np.random.default_rng(0))
    assignments = answered(drawn, np.zeros(400, int))
    assert spot_check.interval(assignments, 0.95).high < 0.8
    found = spot_check.interval(edits.merge(assignments, ["b"], "a"), 0.95)
    assert (found.checked, found.wrong, found.checks_needed) == (80, 0, 0)


def test_a_spot_check_can_stop_at_any_point(run):
    run.confirm(run.spot_check(10))
    before = run.quality()["low"]
    run.confirm(run.spot_check(40)[:8])
    assert run.quality()["low"] > before
    assignments = opened(run).assignments()
    assert spot_check.interval(assignments, 0.95).checked == 18
    assert spot_check.interval(spot_check.at_last_request(assignments), 0.95).checked == 10


def test_a_drawn_image_that_is_brought_back_is_asked_next_and_the_sample_stays(run):
    first, *others = paths = run.spot_check(20)
    run.set_aside(first)
    run.confirm(others[:10])
    apply_edit(run, edits.bring_back, np.arange(60))
    assert len(spot_check.finished_sample(opened(run).assignments())) == 10
    assert run.spot_check(1) == [first, *paths[11:]]


def test_two_reviewers_get_different_images_and_either_can_stop(run):
    run.spot_check(20)
    project = opened(run)
    slow, quick = (Editor(project, name) for name in ("slow", "quick"))
    held, answered = claims.ask_drawn(slow, 4), []
    for _ in range(6):
        rows = claims.ask_drawn(quick, 4)
        assert len(rows) == 4 and not set(rows) & set(held)
        quick.edit(lambda now, rows=rows: edits.confirm(now, rows[:1]))
        answered.append(rows[0])
    assert claims.ask_drawn(slow, 4).tolist() == held.tolist()
    in_sight = claims.ask_drawn(quick, 4)[0]
    claims.ask_drawn(slow, 0)
    assert claims.ask_drawn(quick, 4)[0] == in_sight
    quick.edit(lambda now: spot_check.stop(now, claims.handed_out(project)))
    assert spot_check.finished_sample(project.assignments()).tolist() == answered
    assert len(spot_check.waiting(project.assignments())) == 14
