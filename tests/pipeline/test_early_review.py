"""A long run's sample can be worked on while the run goes on, and none of that work is lost."""

import shutil

import pytest
from helpers import COLOURS, source_files, target_files, write

import cdad
from cdad.common.errors import Cancelled, Replaced
from cdad.pipeline.discover import run_discovery
from cdad.project.editor import Editor
from cdad.project.edits import corrections
from cdad.project.opening import open_project
from cdad.settings import load_config


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    root = tmp_path_factory.mktemp("long")
    return write(root / "s", source_files(30)), write(root / "t", target_files(100))


@pytest.fixture
def sort(sides, tiny, tmp_path, home):
    """`meanwhile` is called once with the sample's run, while the other images are embedded."""
    config = load_config(tiny | {"train.max_images": 150})

    def sort(meanwhile=lambda _: None, source=sides[0], target=sides[1]):
        waiting = [meanwhile]

        def report(update):
            if update.stage == "embed" and waiting:
                waiting.pop()(cdad.Run.open(tmp_path / "early"))

        run_discovery(source, target, tmp_path / "run", config, report, early=tmp_path / "early")
        return cdad.Run.open(tmp_path / "run")

    sort.config = config
    return sort


def category_of(run, colour):
    table = run.assignments()
    (category,) = set(table["category"][table["path"].str.startswith(colour) & ~table["checked"]])
    return category


def test_a_sample_that_was_only_looked_at_changes_nothing(sort, sides, tmp_path):
    seen = []
    run = sort(lambda early: seen.append((len(early.assignments()), early.evaluate()["named"])))
    assert seen == [(102, 100)]
    run_discovery(*sides, tmp_path / "plain", sort.config)
    assert run.assignments().equals(cdad.Run.open(tmp_path / "plain").assignments())
    assert run.history().equals(run.history().iloc[:1])


def test_names_merges_and_answers_count_for_all_images_and_can_be_undone(sort):
    answered = []

    def work(early):
        early = cdad.Run.open(early.path, reviewer="lab-2")
        early.rename(category_of(early, "yellow"), "lemon")
        early.merge(["green"], into="blue")
        early.delete_category("green")
        answered.extend(early.assignments().query("category == 'red'")["path"][:2])
        early.confirm(answered[0])
        early.set_aside(answered[1])

    run = sort(work)
    table = run.assignments().set_index("path")
    assert len(table) == 500
    assert [category_of(run, colour) for colour in ("yellow", "green")] == ["lemon", "blue"]
    assert table.loc[answered[0], ["category", "checked_by"]].tolist() == ["red", "lab-2"]
    assert table.loc[answered[1], "flag"] == "set-aside"
    assignments = open_project(run.path).assignments()
    assert (assignments.source == assignments.find("blue").id).sum() == 60
    run.undo()
    assert run.evaluate()["named"] == 100 and not run.assignments()["checked"].any()


def test_a_category_that_the_sample_lacks_is_still_found(sort, tmp_path, monkeypatch):
    files = target_files(100)
    monkeypatch.setitem(COLOURS, "black", (20, 20, 20))
    files |= {path: data for path, data in target_files(12).items() if path.startswith("black")}
    in_sample = []

    def work(early):
        in_sample.append(early.assignments()["path"].str.startswith("black").sum())
        early.rename(category_of(early, "yellow"), "lemon")

    run = sort(work, target=write(tmp_path / "pile", files))
    assert in_sample[0] < 3
    assert (run.assignments()["category"] == category_of(run, "black")).sum() == 12


def test_an_edit_that_comes_too_late_is_refused(sort):
    editors = []
    sort(lambda early: editors.append(Editor(open_project(early.path))))
    with pytest.raises(Replaced):
        editors[0].edit(lambda now: corrections.rename(now, "new-1", "late"))


def test_work_outlasts_a_run_that_stopped(sort, sides, tmp_path):
    def work_and_stop(early):
        early.rename(category_of(early, "yellow"), "lemon")
        raise Cancelled

    with pytest.raises(Cancelled):
        sort(work_and_stop)
    other = shutil.copytree(sides[0], tmp_path / "other")
    (other / "red").rename(other / "crimson")
    with pytest.raises(cdad.CdadError, match="classes have changed"):
        sort(source=other)
    assert category_of(sort(), "yellow") == "lemon"
