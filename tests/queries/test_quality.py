"""What a run says about itself, without the target's true classes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import KNOWN, blob, encoded, source_files, target_files, write
from PIL import Image
from projects import apply_edit, opened, verdict

import cdad


@pytest.fixture
def warnings_of(tiny, tmp_path):
    def sort(labelled, pile):
        folders = (write(tmp_path / name, files) for name, files in (("s", labelled), ("t", pile)))
        return " ".join(cdad.discover(*folders, tmp_path / "run", tiny).quality()["warnings"])

    return sort


def test_an_easy_run_expects_to_be_right_and_warns_of_nothing(finished):
    quality = verdict(finished)
    assert quality == {
        "expected": pytest.approx(finished.assignments()["confidence"].mean(), abs=1e-4),
        "warnings": [],
    }
    assert quality["expected"] > 0.85


def test_the_command_line_says_it(cli, source, tiny, tmp_path):
    pile = write(tmp_path / "t", {f"{n}.png": encoded(blob("red", 50 + n)) for n in range(30)})
    flags = [part for key, value in tiny.items() for part in ("--set", f"{key}={value}")]
    said = cli("discover", source, pile, "--out", tmp_path / "run", *flags)[1]
    assert "likely to be right" in said and "The features are those of" in said
    assert "Warning: Nearly all of the pile fell into one category, red." in said


def test_a_sorting_that_the_labelled_images_disagree_with_says_so_until_it_is_worked_on(run):
    ids = {name: id_ for id_, name in opened(run).assignments().names().items()}

    def confused(now):
        return replace(now, labels=np.where(now.labels == ids["green"], ids["red"], now.labels))

    apply_edit(run, confused)
    assert "many images under red look more like green" in run.quality()["warnings"][0]
    run.merge(["new-1"], "blue")
    assert "disagree" not in " ".join(run.quality()["warnings"])


def test_classes_that_cannot_be_told_apart(warnings_of):
    labelled = {f"{'abc'[n % 3]}/{n}.png": encoded(blob("red", n)) for n in range(30)}
    assert "cannot tell the labelled classes apart" in warnings_of(labelled, target_files())


def test_a_pile_like_none_of_the_labelled_images(warnings_of):
    rng = np.random.default_rng(0)
    noise = (Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)) for _ in range(40))
    pile = {f"{n}.png": encoded(image.resize((48, 48))) for n, image in enumerate(noise)}
    assert "looks like none of the labelled images" in warnings_of(source_files(), pile)


def test_a_mislabelled_image_is_named(warnings_of):
    labelled = source_files() | {"blue/odd.png": encoded(blob("red", 40))}
    said = warnings_of(labelled, target_files())
    assert "mislabelled: blue/odd.png looks like red." in said


def test_categories_that_follow_the_background(source, tiny, tmp_path):
    grounds = {"day": (255, 255, 255), "night": (20, 20, 20)}
    pile = {
        f"{time}/{colour}{n}.png": encoded(blob(colour, 50 + n, ground))
        for time, ground in grounds.items()
        for colour in KNOWN
        for n in range(6)
    }
    run = cdad.discover(source, write(tmp_path / "t", pile), tmp_path / "run", tiny)
    for time in grounds:
        run.move([path for path in pile if path.startswith(time)], time)
    assert any("follow the" in w and "background" in w for w in run.quality()["warnings"])
    for colour in KNOWN:
        run.move([path for path in pile if colour in path], colour)
    assert verdict(run) == {"expected": 1, "warnings": []}


def test_it_reads_no_folder_name(finished, source, tiny, tmp_path):
    flat = {f"{n}.png": data for n, data in enumerate(target_files().values())}
    run = cdad.discover(source, write(tmp_path / "t", flat), tmp_path / "run", tiny)
    shutil.rmtree(tmp_path / "t")
    assert verdict(run) == verdict(finished)


def test_confidence_follows_a_merge_that_makes_no_sense(run):
    def sure(colour):
        return run.assignments().set_index("path").filter(like=colour, axis=0)["confidence"].mean()

    before, name = sure("purple"), run.assignments().set_index("path")["category"]["purple/0.png"]
    run.rename(name, "plum")
    assert sure("purple") == before > 0.8
    run.merge(["plum"], into="green")
    assert sure("purple") < 0.5 and sure("red") > 0.8
