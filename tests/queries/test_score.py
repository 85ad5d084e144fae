"""The score, against counts by hand. The run has 12 images of each of five colours, all right."""

import pytest
from helpers import target_files, write
from projects import opened, verdict

import cdad


def with_subfolders(run, rename):
    project = opened(run)
    for n, (id_, path) in enumerate(zip(project.target.ids, project.target.paths, strict=True)):
        project.database.write("UPDATE items SET file = ? WHERE id = ?", rename(n, path), int(id_))
    return type(run).open(run.path)


def category_of(run, colour):
    return run.assignments().set_index("path").loc[f"{colour}/0.png", "category"]


def swap(run, one, other):
    for old, new in ((one, "spare"), (other, one), ("spare", other)):
        run.rename(old, new)


@pytest.mark.parametrize(
    "rename",
    [
        lambda n, path: path.title(),
        lambda n, path: f"set/{('train', 'test')[n % 2]}/{path}",
        lambda n, path: f"val/{path.upper()}" if n % 3 else f"Training/{path}",
    ],
)
def test_case_and_splits_do_not_count(run, rename):
    score = with_subfolders(run, rename).evaluate()
    assert [score[key] for key in ("all", "old", "new", "named", "classes")] == [100] * 4 + [5]


def test_swapping_the_names_of_known_classes(run):
    swap(run, "red", "blue")
    assert (run.evaluate()["all"], run.evaluate()["named"]) == (100, 60)


def test_the_names_given_to_new_categories_count(run):
    run.rename(category_of(run, "yellow"), "Yellow")
    run.rename(category_of(run, "purple"), "purple")
    assert run.evaluate()["named"] == 100
    swap(run, "Yellow", "purple")
    assert run.evaluate()["named"] == 60
    run.rename("Yellow", "plum")  # Cannot be purple, which another category claims to be.
    assert run.evaluate()["named"] == 60


def test_a_name_that_is_no_subfolder_changes_nothing(run):
    run.rename("red", "crimson")
    run.rename(category_of(run, "yellow"), "lemon")
    assert run.evaluate()["named"] == 100


def test_a_known_class_can_be_renamed_to_fit_its_subfolder(run):
    run = with_subfolders(run, lambda n, path: path.replace("red", "dark_red"))
    assert run.evaluate()["named"] == 80
    run.rename("red", "Dark red")
    assert run.evaluate()["named"] == 100


def test_images_set_aside_are_left_out_and_counted(run, cli):
    run.set_aside([f"{colour}/{n}.png" for colour in ("red", "yellow") for n in range(5)])
    run.move("blue/0.png", to="green")
    score = run.evaluate()
    assert [score[key] for key in ("images", "set_aside", "categories")] == [50, 10, 5]
    assert (score["all"], score["named"]) == pytest.approx((98, 98))
    assert "10 more are set aside" in cli("evaluate", run.path)[1]
    run.set_aside(run.assignments()["path"])
    assert (run.evaluate()["named"], run.evaluate()["set_aside"]) == (None, 60)


def test_by_name_counts_only_the_names_that_were_given(run):
    assert (run.evaluate()["named"], run.evaluate()["by_name"]) == (100, 60)
    run.rename(category_of(run, "yellow"), "Yellow")
    run.rename(category_of(run, "purple"), "plum")
    assert run.evaluate()["by_name"] == 80


def test_with_everything_set_aside_there_is_no_figure(run, tmp_path):
    run.set_aside(run.assignments()["path"])
    assert verdict(run) == {"expected": None, "warnings": []}
    assert run.evaluate()["by_name"] is None
    assert "likely to be right" not in run.export(tmp_path / "r.html", "report").read_text("utf-8")


@pytest.mark.parametrize("labelled", [True, False])
def test_a_pile_of_three_has_no_figure_until_it_is_checked(cli, source, tiny, tmp_path, labelled):
    paths = ["red/0.png", "yellow/0.png", "purple/0.png"]
    pile = write(tmp_path / "pile", {path: target_files()[path] for path in paths})
    folders = [source, pile] if labelled else [pile]
    said = cli("discover", *folders, "--backbone", tiny["backbone"], "--out", tmp_path / "run")[1]
    assert "too few images to say" in said
    run = cdad.Run.open(tmp_path / "run")
    assert verdict(run) == {"expected": None, "warnings": []}
    run.confirm(paths)
    assert run.quality()["expected"] == 1
