"""Mending a source's labels, and adding labelled images later."""

import pandas as pd
import pytest
from helpers import blob, encoded, source_files, target_files, write
from projects import apply_edit, categories, opened

import cdad
from cdad.project.edits.arrivals import merges_to_offer
from cdad.project.edits.corrections import delete


def flat(colour, count=6):
    return {f"{n}.png": encoded(blob(colour, 40 + n)) for n in range(count)}


def test_a_wrong_label_is_mended_and_the_teaching_stays(target, tiny, tmp_path):
    labelled = source_files() | {"blue/odd.png": encoded(blob("red", 50))}
    run = cdad.discover(write(tmp_path / "source", labelled), target, tmp_path / "run", tiny)
    run.rename(categories(run)["yellow/0.png"], "lemon")
    run.move("red/0.png", "green")
    before = run.assignments()
    assert any("blue/odd.png looks like red" in said for said in run.quality()["warnings"])
    for to in ("red", None):
        run.relabel("blue/odd.png", to)
        assert not any("mislabelled" in said for said in run.quality()["warnings"])
        assert run.assignments()[["category", "checked"]].equals(before[["category", "checked"]])
    run.retrain()
    run.relabel(["blue/odd.png"], "red")
    assert categories(run).tolist() == before["category"].tolist()
    for _ in range(4):
        run.undo()
    pd.testing.assert_frame_equal(run.assignments(), before)
    with pytest.raises(cdad.CdadError, match="no labelled image with the path 'yellow/0"):
        run.relabel("yellow/0.png", "red")


def test_a_class_can_lose_all_its_labels(run, tmp_path):
    before = categories(run)
    run.relabel([f"blue/{n}.png" for n in range(8)], None)
    run.refit()
    run.retrain()
    assert categories(run).equals(before) and run.evaluate()["named"] == 100
    later = cdad.apply(run, write(tmp_path / "more", target_files(1, 700)), tmp_path / "later")
    assert categories(later)["blue/0.png"] == "blue"


def test_a_further_class_gives_its_name_to_the_group_that_was_found(run, tmp_path):
    run.confirm("red/0.png")
    before = run.assignments()
    run.add_labelled(write(tmp_path / "yellow", flat("yellow")))
    table = run.assignments()
    yellow = table["path"].str.startswith("yellow/")
    assert set(zip(table["category"][yellow], table["kind"][yellow], strict=True)) == {
        ("yellow", "known")
    }
    assert table["category"][~yellow].equals(before["category"][~yellow])
    assert "yellow/0.png" in opened(run).source.paths and table["checked"].sum() == 1
    assert run.history()["action"][1] == "Added 6 labelled images as yellow, and 12 images followed"
    run.undo()
    pd.testing.assert_frame_equal(run.assignments(), before)


def test_a_pile_without_labels_gets_them_later(source, target, tiny, tmp_path):
    run = cdad.discover(None, target, tmp_path / "run", tiny)
    run.add_labelled(source)
    named = run.assignments().query("kind == 'known'")
    assert named["category"].tolist() == ["blue"] * 12 + ["green"] * 12 + ["red"] * 12
    run.retrain()
    run.remove_batch("labelled")
    assert run.assignments()["category"][named.index].equals(named["category"])


def test_images_without_labels_are_refused(run, tmp_path):
    with pytest.raises(cdad.CdadError, match="no readable images with a label"):
        run.add_labelled(write(tmp_path / "fox", {"notes.png": b"no image"}))
    assert run.history().empty


def names(run):
    return sorted(category.name for category in opened(run).assignments().categories)


def test_labelled_images_join_their_class_whatever_its_case(run, tmp_path):
    before = names(run)
    run.add_labelled(write(tmp_path / "Red", flat("red")))
    run.relabel("red/0.png", "RED")
    assert names(run) == before and len(opened(run).assignments().classes) == 3


def offered(run):
    assignments = opened(run).assignments()
    return [
        [*map(assignments.names().get, ids)] for ids in merges_to_offer(assignments, opened(run))
    ]


def test_a_category_that_was_worked_on_is_offered_to_a_later_class(run, tmp_path):
    found = categories(run)["yellow/0.png"]
    run.confirm("yellow/0.png")
    assert offered(run) == []
    run.add_labelled(write(tmp_path / "yellow", flat("yellow")))
    assert offered(run) == [[found, "yellow"]]
    run.merge([found], "yellow")
    assert offered(run) == [] and (categories(run) == "yellow").sum() == 12


@pytest.mark.parametrize("way", ["relabelled", "merged", "removed"])
def test_an_empty_class_can_be_deleted(run, tmp_path, way):
    at_first, table = names(run), categories(run)
    run.confirm(table.index)
    if way == "removed":
        run.add_labelled(write(tmp_path / "rde", flat("red")))
        run.remove_batch("rde")
    else:
        run.relabel("red/0.png", "rde")
    if way == "merged":
        run.merge(["rde"], "red")
    assert "rde" in set(run.counts()["category"])
    apply_edit(run, delete, "rde")
    assert names(run) == at_first and "rde" not in set(run.counts()["category"])
    assert (opened(run).assignments().source >= 0).sum() == (23 if way == "relabelled" else 24)
    run.undo()
    assert "rde" in names(run)


def test_a_project_goes_on_without_one_of_its_first_classes(run, tmp_path):
    run.set_aside([f"blue/{n}.png" for n in range(12)])
    apply_edit(run, delete, "blue")
    run.refit()
    run.retrain()
    cdad.apply(run, write(tmp_path / "more", {"a.png": encoded(blob("red", 700))}))
    assert categories(run)["more/a.png"] == "red" and "blue" not in names(run)
    assert run.evaluate()["images"] and run.export(tmp_path / "r.html", "report").is_file()
