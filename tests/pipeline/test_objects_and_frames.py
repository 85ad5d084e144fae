"""Boxes and frames, from the folders to the tables and the exports."""

import json
import shutil

import numpy as np
import pytest
import yaml
from films import as_coco, as_megadetector, as_yolo, scenes, shots, stack, video
from helpers import COLOURS, KNOWN, blob, encoded, write
from PIL import Image
from torchvision.datasets import CocoDetection

import cdad
from cdad.intake.pixels.box import cropped
from cdad.project.opening import open_project
from cdad.queries.inspection import surroundings

PILE = scenes(list(COLOURS), 20, first=100)
PLACE = ["box_x", "box_y", "box_width", "box_height"]


@pytest.fixture(scope="module")
def _boxed(tmp_path_factory, tiny):
    root = tmp_path_factory.mktemp("boxed")
    stations = "file,station\n" + "".join(f"{stem}.png,s{int(stem) % 2}\n" for stem in PILE)
    pile = write(root / "pile", as_megadetector(PILE) | {"stations.csv": stations.encode()})
    return cdad.discover(write(root / "set", as_yolo(scenes(count=8))), pile, root / "run", tiny)


@pytest.fixture
def boxed(_boxed, tmp_path):
    return cdad.Run.open(shutil.copytree(_boxed.path, tmp_path / "run"))


@pytest.fixture(scope="module")
def filmed(tmp_path_factory, source, tiny):
    root, colours = tmp_path_factory.mktemp("filmed"), list(COLOURS)
    files = {f"clips/{n}.mp4": video(shots(colours * 2, seed=20 * n)) for n in range(1, 4)}
    files["pages.tif"] = stack([blob(c, 9, (225, 225, 225)) for c in colours])
    files["photo.png"] = encoded(blob("red", 77, (225, 225, 225)))
    return cdad.discover(
        source, write(root / "pile", files), root / "run", tiny | {"input.frames": "changes"}
    )


def true_colours(table):
    truth = {(f"site/{stem}.png", *box): c for stem, (_, boxes) in PILE.items() for c, box in boxes}
    return [truth[tuple(row)] for row in table[["file", *PLACE]].to_numpy().tolist()]


def test_each_box_is_sorted_and_counted(boxed):
    table = boxed.assignments()
    pairs = set(zip(true_colours(table), table["category"], strict=True))
    assert len(table) == 60 and len(pairs) == 5 and pairs >= {(c, c) for c in KNOWN}
    first = table.iloc[0]
    assert first[["path", "box_name", "box_score", "station"]].tolist() == [
        "site/100.png#box=0",
        "animal",
        0.9,
        "s0",
    ]
    assert list(boxed.counts()["count"]) == [12] * 5
    assert set(boxed.counts(by="file").groupby("file")["count"].sum()) == {3}
    boxed.move(first["path"], "fox")
    assert list(boxed.assignments().query("category == 'fox'")["path"]) == [first["path"]]


def test_later_tables_and_batches_and_training(boxed, tmp_path):
    boxed.add_metadata(write(tmp_path, {"t.csv": b"file,depth\n101.png,7\n102.png,9\n"}) / "t.csv")
    assert list(boxed.assignments()["depth"].dropna()) == [7] * 3 + [9] * 3
    cdad.apply(boxed, write(tmp_path / "week", as_coco(scenes(count=2, first=300))))
    later = boxed.assignments().query("batch == 'week'")
    assert list(later["category"]) == list(later["box_name"])
    assert set(later["file"]) == {"week/data/300.png", "week/data/301.png"}
    boxed.confirm(later["path"])
    before = boxed.assignments()["category"]
    boxed.retrain()
    assert boxed.assignments()["category"].equals(before)


def test_the_picture_around_a_box_is_kept(boxed):
    project = open_project(boxed.path)
    shown = surroundings(project, project.target.paths.index("site/100.png#box=1"))
    assert shown["box"] == pytest.approx([71 / 200, 10 / 120, 48 / 200, 48 / 120])
    assert shown["picture"].startswith("data:image/jpeg")


def test_coco_is_read_back_exactly(boxed, tmp_path):
    boxed.set_aside("site/100.png#box=1")
    table = boxed.assignments().query("flag == ''")
    root = boxed.export(tmp_path / "coco", "coco")
    read = CocoDetection(root / "images", root / "annotations.json")
    found = {}
    for picture, marks in read:
        for mark in marks:
            stem = mark["attributes"]["file"][5:-4]
            assert picture.tobytes() == PILE[stem][0].tobytes()
            found[mark["attributes"]["path"]] = [
                read.coco.cats[mark["category_id"]]["name"],
                *mark["bbox"],
            ]
    assert len(read) == 20
    assert found == dict(
        zip(table["path"], table[["category", *PLACE]].to_numpy().tolist(), strict=True)
    )


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_a_detection_export_is_a_pile_again(boxed, tmp_path, format):
    for old, new in (("red", "007"), ("green", "no"), ("blue", "a: b #c")):
        boxed.rename(old, new)
    root = boxed.export(tmp_path / "set.zip", format)
    again = cdad.apply(boxed, root, tmp_path / "again").assignments()
    own = boxed.assignments()
    assert list(again["box_name"]) == list(own["category"])
    assert np.array_equal(again[PLACE], own[PLACE])


def test_yolo_has_what_its_reader_needs(boxed, tmp_path, caplog):
    boxed.confirm("site/100.png#box=1")
    root = boxed.export(tmp_path / "yolo", "yolo", only_checked=True)
    settings = yaml.safe_load((root / "data.yaml").read_text())
    assert (root / settings["train"] / "100.png").is_file() and settings["nc"] == 5
    number, *shares = (root / "labels/train/100.txt").read_text().split()
    assert settings["names"][int(number)] == "green"
    assert list(map(float, shares)) == pytest.approx([95 / 200, 34 / 120, 48 / 200, 48 / 120])
    assert "takes those for background" in caplog.text


def test_other_data_sets_hold_each_box_as_an_image(boxed, tmp_path):
    root = boxed.export(tmp_path / "folders", "folders")
    picture, boxes = PILE["100"]
    assert (
        Image.open(root / "green/100_box1.png").tobytes() == cropped(picture, boxes[1][1]).tobytes()
    )
    assert len(list(root.glob("*/*.png"))) == 60


def test_tables_say_which_frame(filmed):
    table = filmed.assignments().set_index("path")
    assert len(table) == 36
    row = table.loc["clips/2.mp4#frame=20"]
    assert row[["category", "file", "frame", "seconds", "subfolder"]].tolist() == [
        "blue",
        "clips/2.mp4",
        20,
        2,
        "clips",
    ]
    assert table.loc["pages.tif#frame=1", "category"] == "green"
    assert table.loc["photo.png", "file"] == "photo.png" and table["frame"].isna().sum() == 1
    counts = filmed.counts(by="file").groupby("file")["count"].sum()
    assert counts.to_dict() == {f"clips/{n}.mp4": 10 for n in (1, 2, 3)} | {
        "pages.tif": 5,
        "photo.png": 1,
    }


@pytest.mark.parametrize("format", ["folders", "imagefolder", "coco"])
def test_data_sets_hold_each_frame_as_an_image(filmed, tmp_path, format):
    root = filmed.export(tmp_path / "set", format)
    assert len(list(root.glob("*/*.png"))) == 36
    for name, colour in (("2_frame20", "blue"), ("pages_frame1", "green")):
        picture = Image.open(next(root.glob(f"*/{name}.png")))
        centre = picture.getpixel((picture.width // 2, picture.height // 2))
        assert centre == pytest.approx(COLOURS[colour], abs=45)
    if format == "coco":
        marks = json.loads((root / "annotations.json").read_text())["annotations"]
        assert {tuple(mark["bbox"]) for mark in marks} == {(0, 0, 64, 64), (0, 0, 48, 48)}


def test_near_identical_frames_count_once_in_the_sorting(finished, source, target, tiny, tmp_path):
    pile = write(shutil.copytree(target, tmp_path / "pile"), {"a.mp4": video(shots(["red"], 120))})
    table = cdad.discover(
        source, pile, tmp_path / "run", tiny | {"input.frames": "all"}
    ).assignments()
    assert list(table.query("file == 'a.mp4'")["category"]) == ["red"] * 120
    assert table["category"].nunique() == finished.assignments()["category"].nunique()
