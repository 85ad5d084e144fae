import json
from collections import Counter

import numpy as np
import pytest
from films import SIZE, as_coco, as_megadetector, as_voc, as_yolo, scene, scenes
from helpers import KNOWN, encoded, source_files, write, write_zip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from cdad.common.errors import CdadError
from cdad.intake.inputs import PACKED, Part, open_inputs, pack
from cdad.intake.pixels.box import Box, cropped
from cdad.intake.scan import Scanner
from cdad.settings import load_config
from cdad.ui.preview import preview

SCENES = scenes()
TRUTH = {(stem, box): name for stem, (_, boxes) in SCENES.items() for name, box in boxes}


@pytest.fixture
def read(tmp_path):
    def read(files, side="target", limits=None, **options):
        place = write(tmp_path / "set", files) if isinstance(files, dict) else files
        config = load_config({"input": options, "limits": limits or {}})
        pile = write(tmp_path / "pile", source_files(1))
        with open_inputs(*((place, pile) if side == "source" else (None, place)), config) as both:
            return getattr(Scanner(tmp_path / "scratch", bool), side)(both[side == "target"])

    return read


def places(side):
    return [(p.file.rpartition("/")[2].partition(".")[0], p.cut.box) for p in side.pictures]


@pytest.mark.parametrize("form", [as_yolo, as_coco, as_voc])
@pytest.mark.parametrize("zipped", [False, True])
def test_each_box_of_a_detection_set_is_an_example(read, tmp_path, form, zipped):
    files = form(SCENES)
    side = read(write_zip(tmp_path / "set.zip", files) if zipped else files, "source")
    assert dict(zip(places(side), side.labels, strict=True)) == TRUTH
    assert not side.skipped and not side.warnings
    for picture, (stem, box) in zip(side.pictures, places(side), strict=True):
        shown = picture.pixels(48).transpose(1, 2, 0)
        assert np.array_equal(shown, cropped(SCENES[stem][0], box))


@pytest.mark.parametrize("form", [as_yolo, as_coco, as_voc, as_megadetector])
def test_each_box_of_a_pile_is_an_item(read, form):
    side = read(form(SCENES))
    assert sorted(places(side)) == sorted(TRUTH) and not side.skipped
    assert Counter(p.path.rpartition("#")[2] for p in side.pictures) == {
        f"box={n}": 6 for n in range(3)
    }
    assert [p.cut for p in read(form(SCENES), boxes="none").pictures] == [None] * 6


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", "\t").replace(".", ",").encode(),
    ],
)
def test_yolo_as_people_save_it(read, saved):
    files = as_yolo(SCENES)
    files |= {path: saved(data.decode()) for path, data in files.items() if path.endswith(".txt")}
    del files["data.yaml"]
    side = read(files | {"labels/classes.txt": b"blue\r\ngreen\r\nred\r\n"}, "source")
    assert dict(zip(places(side), side.labels, strict=True)) == TRUTH


def test_outlines_and_names_that_yaml_would_change(read):
    files = {"a.png": encoded(SCENES["0"][0]), "data.yaml": b"names:\n  0: no\n  1: 007\n"}
    side = read(files | {"a.txt": b"0 .1 .1 .5 .2 .3 .6\n1 .5 .5 .1 .1"}, "source")
    assert dict(zip(side.labels, places(side), strict=True))["no"] == ("a", (20, 12, 80, 60))
    assert sorted(side.labels) == ["007", "no"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0 0.2", "without width or height"),
        ("0 1.4 0.5 0.1 0.2", "outside its picture"),
        ("0 100 60 40 40", "in pixels"),
        ("9 0.5 0.5 0.1 0.2", "not in the list of classes"),
        ("0 0.5 0.5", "cannot be read"),
        ("0 nan 0.5 0.1 0.2", "cannot be read"),
        ("fox 0.5 0.5 0.1 0.2", "cannot be read"),
    ],
)
def test_a_bad_box_is_named_and_loses_nothing_else(read, line, cause):
    files = as_yolo(SCENES)
    files["labels/train/1.txt"] += f"\n{line}".encode()
    side = read(files, "source")
    assert dict(zip(places(side), side.labels, strict=True)) == TRUTH
    ((path, reason),) = side.skipped
    assert path == "images/train/1.png#box=3" and cause in reason and cause in side.warnings[0]


def test_what_coco_says_of_other_pictures(read):
    files = as_coco(SCENES)
    document = json.loads(files["labels.json"])
    files["data/0.png"] = encoded(SCENES["0"][0].resize((100, 60)))
    files["data/1.png"] = encoded(SCENES["1"][0].resize((100, 100)))
    del files["data/2.png"]
    document["annotations"][-1]["bbox"] = [190, -5, 30, 25]
    side = read(
        files | {"labels.json": json.dumps(document).encode(), "x.png": files["data/3.png"]}
    )
    boxes = {p.path: p.cut and p.cut.box for p in side.pictures}
    assert boxes["data/0.png#box=0"] == (2.5, 5, 24, 24) and boxes["x.png"] is None
    assert boxes["data/5.png#box=2"] == (190, 0, 10, 20)
    assert [path for path, why in side.skipped if "200 × 120 pixels" in why] == [
        f"data/1.png#box={n}" for n in range(3)
    ]
    assert "2.png" in side.warnings[0]


@given(st.integers(1, 8), st.booleans(), st.integers(0, 100), st.integers(0, 60))
def test_a_box_finds_its_object_however_the_photo_is_turned(orientation, as_stored, x, y):
    stored = Image.new("L", SIZE)
    stored.paste(255, (x, y, x + 30, y + 20))
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    drawn_on = stored if as_stored and orientation > 4 else upright
    left, top, right, bottom = drawn_on.getbbox()
    box = Box(0, (left, top, right - left, bottom - top), drawn_on.size)
    found = cropped(upright, box.within(upright.size, orientation))
    assert sorted(found.size) == [20, 30] and found.getextrema() == (255, 255)


def test_a_detectors_file_elsewhere_and_its_empty_pictures(read, tmp_path):
    files = as_megadetector(SCENES | {"9": scene([], 0)})
    given = write(tmp_path / "out", {"md.json": files.pop("md.json")}) / "md.json"
    side = read(files, boxes=str(given))
    assert sorted(places(side)) == sorted(TRUTH)
    assert side.skipped == [("site/9.png", "it has no box with a score of 0.2 or more")]
    given.write_bytes(given.read_bytes()[:-40])
    with pytest.raises(CdadError, match=r"md\.json cannot be used: it is damaged or cut short"):
        read(files, boxes=str(given))
    inside = read(files | {"md.json": given.read_bytes()})
    assert len(inside.pictures) == 7 and "cut short" in inside.warnings[0]


def test_boxes_without_classes_take_their_folders(read):
    files = {}
    for colour in KNOWN:
        files |= {
            f"{colour}/{path}": data for path, data in as_megadetector(scenes([colour], 2)).items()
        }
    assert Counter(read(files, "source").labels) == dict.fromkeys(KNOWN, 6)


def test_captions_and_other_documents_are_no_boxes(read):
    files = source_files(2)
    files |= {path.replace(".png", ".txt"): b"2 blobs, 1 of them round" for path in files}
    side = read(files | {"notes.json": b'{"bbox": 3}', "a.xml": b"<x><annotation/></x>"}, "source")
    assert [p.cut for p in side.pictures] == [None] * 6


def test_boxes_count_towards_the_limit(read):
    with pytest.raises(CdadError, match=r"more than 15 boxes and frames.*limits\.files"):
        read(as_coco(SCENES), limits={"files": 15})


@pytest.mark.parametrize("form", [as_yolo, as_coco, as_voc])
def test_images_and_boxes_that_are_added_apart(read, tmp_path, form):
    root, limits = write(tmp_path / "apart", form(SCENES)), load_config().limits
    parts = [Part(place, place.name) for place in sorted(root.iterdir())]
    shown = preview(parts, True, limits)
    assert {c["name"]: c["count"] for c in shown["classes"]} == dict.fromkeys(KNOWN, 6)
    assert preview(parts, False, limits)["count"] == 18 and not shown["warnings"]
    pack(parts, limits, True, tmp_path / "source.zip")
    side = read(tmp_path / "source.zip", "source", **PACKED.model_dump())
    assert dict(zip(places(side), side.labels, strict=True)) == TRUTH
