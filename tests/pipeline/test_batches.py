"""One project that grows batch by batch."""

import itertools

import pytest
from helpers import target_files, write

import cdad


def colours(*names, count=6, first=500):
    files = target_files(count, first).items()
    return {path: data for path, data in files if path.split("/")[0] in names}


@pytest.fixture
def next_batch(tmp_path):
    numbers = itertools.count()

    def apply(run, files, **options):
        folder = write(tmp_path / f"batch-{(number := next(numbers))}", files)
        later = cdad.apply(run, folder, tmp_path / f"run-{number}", **options)
        return later, later.assignments().set_index("path")

    return apply


def test_what_fits_nothing_becomes_a_new_category(cli, without_purple, next_batch, tmp_path):
    run = without_purple
    run.rename("new-1", "lemon")
    files = colours("red", "yellow", "purple")
    assert set(next_batch(run, files)[1].filter(like="purple", axis=0)["flag"]) == {"no-fit"}
    later, table = next_batch(run, files, discover=True)
    assert table["category"].tolist() == ["new-1"] * 6 + ["red"] * 6 + ["lemon"] * 6
    assert set(table.filter(like="purple", axis=0)["flag"]) == {""}
    assert set(next_batch(later, colours("purple", first=800))[1]["category"]) == {"new-1"}
    said = cli("apply", run.path, tmp_path / "batch-0", "--out", tmp_path / "cli", "--discover")[1]
    assert "6  new-1" in said


@pytest.mark.parametrize("discover", [False, True])
def test_merges_moves_and_absent_categories_last_down_the_chain(run, next_batch, discover):
    nameless = run.assignments().set_index("path")["category"]["yellow/0.png"]
    run.merge(["green"], into="blue")
    run.move("red/0.png", "odd")
    run.set_aside("red/1.png")
    for first in (500, 600):
        run, _ = next_batch(run, colours("red", first=first), discover=discover)
        run.confirm("red/0.png")
    again = {f"again/{n}.png": target_files()[f"red/{n}.png"] for n in range(3)}
    _, table = next_batch(run, colours("green", "yellow") | again, discover=discover)
    expected = ["odd", "set-aside", "red"] + ["blue"] * 6 + [nameless] * 6
    assert table["category"].tolist() == expected
    assert table["origin"].tolist()[:4] == ["user", "user", "model", "model"]


def test_a_merge_in_a_later_batch_takes_the_earlier_examples_along(run, next_batch):
    second, table = next_batch(run, colours("yellow", "red"))
    second.merge([table["category"]["yellow/0.png"], "green"], into="citrus")
    assert set(next_batch(second, colours("green", "yellow", first=900))[1]["category"]) == {
        "citrus"
    }


def test_refit_on_a_small_batch_goes_by_the_inherited_examples(run, next_batch):
    later, before = next_batch(run, colours("red", "green", "blue", count=3))
    later.move("red/0.png", "blue")
    later.refit()
    assert later.assignments()["category"].tolist() == [
        *before["category"][:6],
        "blue",
        "red",
        "red",
    ]


@pytest.fixture
def without_purple(source, tiny, tmp_path):
    pile = write(tmp_path / "t", colours("red", "green", "blue", "yellow", count=12, first=100))
    return cdad.discover(source, pile, tmp_path / "first", tiny)


def test_unplaced_images_add_up_to_a_category_over_batches(without_purple, next_batch):
    run, flags = without_purple, []
    for first in (500, 600, 700):
        files = colours("red", first=first) | colours("purple", count=1, first=first)
        run, table = next_batch(run, files, discover=True)
        flags.append(table["flag"]["purple/0.png"])
    assert flags == ["no-fit", "no-fit", ""]
    assert table["category"].tolist() == ["new-2"] + ["red"] * 6


@pytest.mark.parametrize("discover", [False, True])
def test_what_is_like_set_aside_images_fits_no_category(run, next_batch, discover):
    run.set_aside(list(colours("purple", count=12)))
    _, table = next_batch(run, colours("purple", "red"), discover=discover)
    assert table["flag"].tolist() == ["no-fit"] * 6 + [""] * 6
    assert table.filter(like="purple", axis=0)["confidence"].max() < 0.5
