"""Counts, cards, reports and exports give one number for one thing."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import blob, encoded, target_files, write
from PIL import Image
from projects import apply_edit, opened

import cdad
from cdad.export.formats import Choices, export
from cdad.project.edits import corrections as edits
from cdad.queries import overview

BLANKS = {f"junk/{n}.png": encoded(Image.new("L", (48, 48), 100 + 9 * n)) for n in range(8)}


@pytest.fixture(scope="module")
def _dirty(source, tiny, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("dirty"), target_files()
    pile = write(folder / "pile", files | BLANKS | {"red/again.png": files["red/0.png"]})
    return cdad.discover(source, pile, folder / "run", tiny)


@pytest.fixture
def dirty(_dirty, tmp_path):
    """Twelve of each of five colours, eight blank images, and one file a second time."""
    return cdad.Run.open(shutil.copytree(_dirty.path, tmp_path / "dirty"))


def numbers(run, column="count"):
    return run.counts().set_index("category")[column].to_dict()


def report_of(run, file, **choices):
    project = opened(run)
    export(project, project.assignments(), file, "report", None, Choices(**choices))
    return file.read_text("utf-8")


def counts_in(report):
    table = report.partition("<table>")[2].partition("</table>")[0]
    return {name: int(n) for name, n in re.findall(r'"row">(.*?)</th>\s*<td>(\d+)', table)}


def test_every_place_gives_the_same_counts(dirty, tmp_path):
    colours = dict.fromkeys(("blue", "green", "red", "new-1", "new-2"), 12)
    wanted, project = colours | {"no-fit": 8}, opened(dirty)
    assert numbers(dirty) == wanted
    assert "1 image(s) are copies" in dirty.counts().attrs["note"]
    assert {c.name: c.count for c in overview.cards(project, project.assignments(), 0)} == colours
    assert "     12  red" in overview.outcome(project, project.assignments())
    assert dirty.quality()["categories"].set_index("category")["images"].to_dict() == colours
    report = report_of(dirty, tmp_path / "report.html")
    assert counts_in(report) == wanted and report.count(", 12 images.") == 5

    def labels(format, read):
        return Counter(read(dirty.export(tmp_path / format, format)))

    def loaded(file):
        return json.loads(file.read_text())

    def in_coco(root):
        whole = loaded(root / "annotations.json")
        return [whole["categories"][a["category_id"] - 1]["name"] for a in whole["annotations"]]

    readers = {
        "folders": lambda root: [file.parent.name for file in root.glob("*/*")],
        "imagefolder": lambda root: pd.read_parquet(root / "train/metadata.parquet")["label"],
        "label-studio": lambda root: [
            task["predictions"][0]["result"][0]["value"]["choices"][0]
            for task in loaded(root / "tasks.json")
        ],
        "fiftyone": lambda root: [
            each["category"]["label"] for each in loaded(root / "samples.json")["samples"]
        ],
        "coco": in_coco,
    }
    for format, read in readers.items():
        assert labels(format, read) == wanted, format


def test_a_category_may_be_called_no_fit(dirty):
    dirty.rename("new-1", "no-fit")
    assert numbers(dirty).items() >= {("no-fit", 12), ("no-fit-2", 8)}
    assert dirty.counts("group")["count"].sum() == 68


def test_junk_that_a_spot_check_missed_or_met_moves_no_estimate(dirty):
    for path in (drawn := dirty.spot_check(20, spread=True)):
        dirty.set_aside(path) if path in BLANKS else dirty.confirm(path)
    left = len(BLANKS.keys() - drawn)
    assert 0 < left < 8
    assert numbers(dirty, "estimate") == pytest.approx(numbers(dirty), abs=0.05)
    assert numbers(dirty)["no-fit"] == left


def test_a_report_of_one_batch_has_its_own_figures(dirty, tmp_path):
    more = {f"{n}.png": encoded(blob("red", 700 + n, (225, 225, 225))) for n in range(3)}
    cdad.apply(dirty, write(tmp_path / "more", more | {"old.png": target_files()["blue/0.png"]}))
    report = report_of(dirty, tmp_path / "report.html", batch="more")
    assert counts_in(report) == {"red": 3, "blue": 0, "green": 0}
    assert "<p>4 images" in report and "1 known class found, 0 new" in report
    assert "not counted: 1 in more." in report and "Junk: " not in report
    assert "not counted: 1 in pile, 1 in more." in dirty.counts("batch").attrs["note"]


@pytest.mark.parametrize("was_drawn", [False, True])
def test_an_image_that_is_brought_back_keeps_the_corrections(run, was_drawn):
    run.merge(["green"], "red")
    if not was_drawn:
        run.set_aside("blue/0.png")
    for number, path in enumerate(run.spot_check(40)):
        if was_drawn and not number:
            run.set_aside(path)
        else:
            run.move(path, "green") if "green" in path else run.confirm(path)
    before = run.counts().set_index("category")
    apply_edit(run, lambda now: edits.bring_back(now, np.flatnonzero(now.labels < 0)))
    after = run.counts().set_index("category")
    assert (after - before)["estimate"].abs().max(skipna=False) < 3 and after.notna().all(axis=None)
    assert run.quality()["categories"]["precision"].notna().all()


def test_a_report_marks_the_cells_that_no_check_has_reached(run, tmp_path):
    run.confirm(run.spot_check(20))
    cdad.apply(run, write(tmp_path / "more", target_files(2, 600)))
    assert report_of(run, tmp_path / "report.html").count("<small>unchecked</small>") >= 5
    whole = run.counts().set_index("category")
    assert (whole["estimate"] == 14).all() and (whole["high"] >= 22).all()


def test_a_group_does_not_take_in_a_category_of_its_name(run, tmp_path):
    run.group(["blue", "green"], under="red")
    found = run.counts(level="group").set_index("category")["count"]
    assert found["red"] == 24 and found["red (ungrouped)"] == 12
    assert len(list(run.export(tmp_path / "out", "folders", level="group").glob("red/*"))) == 24
