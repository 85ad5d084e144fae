"""Questions, answers and refit."""

from dataclasses import replace

import numpy as np
import pytest
from clusters import draw
from helpers import COLOURS, target_files, write
from projects import apply_edit, categories, last_entry, opened

import cdad
from cdad.model.classify import Classifier
from cdad.model.geometry import unit
from cdad.model.graph import SourceClasses
from cdad.project.edits import corrections as edits
from cdad.project.edits import teaching as operations

PATHS = sorted(target_files())


def answer(run, count):
    for path in run.questions(count)["path"]:
        run.move(path, path.split("/")[0])


def test_questions_are_unchecked_images_and_change_nothing(run):
    run.confirm(PATHS[:20])
    run.set_aside(PATHS[20])
    before, asked = run.assignments(), run.questions(1000)
    assert sorted(asked["path"]) == PATHS[21:]
    assert asked["category"].tolist() == categories(run)[asked["path"]].tolist()
    assert (asked["second"] != asked["category"]).all()
    assert run.questions(3).equals(asked[:3]) and run.assignments().equals(before)
    run.confirm(PATHS[21:])
    assert run.questions(5).empty and "path" in run.questions(0)
    with pytest.raises(cdad.CdadError, match="whole number"):
        run.questions(-1)


def test_one_answer_names_a_category_and_one_undo_takes_it_back(run):
    before = categories(run)
    answer(run, 2)
    assert categories(run).tolist() == [path.split("/")[0] for path in PATHS]
    assert (run.assignments()["origin"] == "user").sum() == 2
    assert last_entry(run).action.endswith("and 11 more followed")
    run.undo()
    run.undo()
    assert categories(run).equals(before)


def test_answers_split_what_was_joined(run):
    run.regroup(1)
    for _ in range(6):
        answer(run, 1)
    assert categories(run).tolist() == [path.split("/")[0] for path in PATHS]


def test_after_a_skipped_question_an_answer_is_for_its_image_alone(run):
    before = categories(run)
    asked = run.questions(60)
    lead, *_, stray = asked.query("category == 'new-1'")["path"]
    run.move(stray, "odd")
    assert (categories(run) != before).sum() == 1
    run.confirm(asked.query("category == 'red'")["path"][:1])
    assert (categories(run) != before).sum() == 1
    run.move(lead, "lemon")
    assert categories(run)[stray] == "odd" and "new-1" not in set(categories(run))
    assert (categories(run) == "lemon").sum() >= 9


def answer_leaving_out(run, count, name):
    """As the page does, which shows a question with its companions."""
    project = opened(run)
    (question,) = operations.questions(project, project.assignments(), 1)
    rows, left_out = np.split(np.array([question.row, *question.companions]), [-count])
    apply_edit(
        run,
        lambda now: operations.answered(
            now, edits.move(now, rows, name), project, rows, left_out=left_out.tolist()
        ),
    )
    return sorted(project.target.paths_of(left_out))


def test_images_left_out_of_an_answer_stay_and_are_asked_about_next(run):
    before = categories(run)
    left_out = answer_leaving_out(run, 2, "fox")
    assert (categories(run) == "fox").sum() == 10
    run.refit()
    assert categories(run)[left_out].equals(before[left_out])
    assert (run.assignments().set_index("path")["confidence"][left_out] < 0.7).all()
    assert sorted(run.questions(5)["path"][:2]) == left_out
    run.move(left_out[0], "fox")
    assert categories(run)[left_out].tolist() == ["fox", before[left_out[1]]]


def test_a_move_that_answers_no_question_moves_nothing_else(run):
    before = categories(run)
    run.move("yellow/0.png", "lemon")
    assert (categories(run) != before).sum() == 1


def test_confirmed_images_stay_whatever_happens(run):
    run.move(["red/0.png"], "blue")
    run.confirm(["yellow/0.png", "purple/0.png"])
    kept = categories(run)[["red/0.png", "yellow/0.png", "purple/0.png"]]
    run.move([f"yellow/{n}.png" for n in range(1, 9)], "lemon")
    run.refit()
    answer(run, 10)
    run.regroup(6)
    assert categories(run)[kept.index].equals(kept)
    assert (run.assignments().set_index("path")["confidence"][kept.index] == 1).all()


@pytest.mark.parametrize("corrected", [1, 11])
def test_refit_never_empties_a_named_category(run, corrected):
    run.rename(categories(run)["yellow/0.png"], "house")
    run.move([f"yellow/{n}.png" for n in range(corrected)], "barn")
    run.refit()
    assert (categories(run) == "house").sum() > (12 - corrected) / 2


def test_refit_says_what_it_moved_and_a_second_moves_nothing(run):
    run.regroup(1)
    run.move(["yellow/0.png", "yellow/1.png"], "lemon")
    run.refit()
    project, entry = opened(run), last_entry(run)
    assert entry.action == "Refit, which moved 10 images to lemon"
    moved = project.target.find(project.log.change(entry).moved)[0]
    assert [path[:6] for path in project.target.paths_of(moved)] == ["yellow"] * 10
    run.refit()
    assert last_entry(run).moved == 0


def noisy_sorting():
    """Look-alike classes, of which the first two were taken for one."""
    (labelled, labels), (pile, truth) = (
        draw([30] * n, 0, n, noise=0.17, kinship=0.5) for n in (4, 8)
    )
    features, examples = (unit(rows - pile.mean(axis=0)) for rows in (pile, labelled))
    centres = unit(np.stack([features[truth == c][:5].mean(axis=0) for c in range(8)]))
    found = (features @ centres.T).argmax(axis=1)
    return Classifier.of(features, found * (found > 1), SourceClasses.of(examples, labels)), truth


def spread(start, truth, rows):
    checked = np.isin(np.arange(len(truth)), rows)
    answers = replace(start.answers, checked=checked)
    now = replace(start, labels=np.where(checked, truth, start.labels), answers=answers)
    return now.labels, now.settled(np.flatnonzero(~checked)).place(np.arange(len(truth))).labels


def test_a_fully_corrected_sorting_stays_right():
    start, truth = noisy_sorting()
    assert np.mean(spread(start, truth, np.flatnonzero(start.labels != truth))[1] == truth) > 0.99


def test_corrections_mend_far_more_than_they_break():
    start, truth = noisy_sorting()
    before, after = spread(start, truth, np.flatnonzero(start.labels != truth)[::5])
    mended, broken = (
        np.sum((a != truth) & (b == truth)) for a, b in [(before, after), (after, before)]
    )
    assert mended >= 10 and mended >= 5 * broken


def test_without_labelled_images_the_first_answers_become_the_labels(cli, target, tiny, tmp_path):
    run = cdad.discover(None, target, tmp_path / "run", tiny)
    assert set(run.assignments()["kind"]) == {"new"} and run.evaluate()["all"] == 100
    assert run.quality()["warnings"] == []
    answer(run, 5)
    assert set(categories(run)) == set(COLOURS)
    assert run.export(tmp_path / "report.html", "report").is_file()
    later = cdad.apply(run, write(tmp_path / "more", target_files(2, 700)), tmp_path / "later")
    assert categories(later).tolist() == [path.split("/")[0] for path in categories(later).index]

    flags = ["--backbone", tiny["backbone"], "--out", tmp_path / "cli"]
    assert "5 categories found" in cli("discover", target, *flags)[1]
    assert "need labelled images" in cli("discover", target, *flags, "--config", "paper")[2]
    assert "Give one folder" in cli("discover", target, target, target, *flags)[2]


def name_a_typical_image(run, category, name):
    run.move(run.questions(60).query("category == @category")["path"].iloc[0], name)


@pytest.mark.parametrize("kept", ["new-1", "new-2"])
def test_a_merged_category_takes_its_name_as_a_whole(run, kept):
    run.merge(["new-1", "new-2"], kept)
    before = categories(run)
    name_a_typical_image(run, kept, "fox")
    assert categories(run).equals(before.replace(kept, "fox"))
    assert last_entry(run).action.endswith("and 23 more followed")
    run.refit()
    assert categories(run).equals(before.replace(kept, "fox"))


@pytest.mark.parametrize("part", ["new-1", "new-2"])
def test_each_part_of_a_split_follows_its_answer(run, part):
    run.regroup(1)
    run.split("new-1")
    before = categories(run)
    name_a_typical_image(run, part, "fox")
    assert categories(run).equals(before.replace(part, "fox"))


def test_answers_take_a_kind_out_of_a_class_that_it_was_merged_into(run):
    run.merge(["new-1", "new-2"], "red")
    for _ in range(8):
        answer(run, 1)
    assert categories(run).tolist() == [path.split("/")[0] for path in PATHS]


def test_confirming_an_image_does_not_undo_a_merge(run):
    run.merge(["new-1"], "red")
    before = categories(run)
    run.confirm(run.questions(10)["path"])
    assert categories(run).equals(before)
