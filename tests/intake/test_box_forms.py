"""The forms that detectors and labelling tools write, and which picture their boxes are in."""

import csv
import io
import json
import math

import pandas as pd
import pytest
from films import SIZE, as_coco, as_megadetector, scene, scenes, shares, video
from helpers import encoded, source_files, write
from hypothesis import given
from hypothesis import strategies as st

from cdad.common.errors import CdadError, Unclear
from cdad.intake.boxes import yolo
from cdad.intake.inputs import PACKED, Part, open_inputs, pack
from cdad.settings import load_config
from cdad.ui.preview import preview

SCENES = scenes(count=4)
BOXES = {f"{stem}.png": boxes for stem, (_, boxes) in SCENES.items()}
ROWS = [(file, name, *box) for file, boxes in BOXES.items() for name, box in boxes]
PICTURES = {f"{stem}.png": encoded(picture) for stem, (picture, _) in SCENES.items()}
WIDTH, HEIGHT = SIZE


@pytest.fixture
def read(tmp_path):
    """Files that are not bytes are saved as JSON."""

    def read(files, side="target", folder="set", **options):
        files = {p: d if isinstance(d, bytes) else json.dumps(d).encode() for p, d in files.items()}
        place, config = write(tmp_path / folder, files), load_config({"input": options})
        pile = write(tmp_path / "pile", source_files(1))
        with open_inputs(*((place, pile) if side == "source" else (None, place)), config) as both:
            return both[side == "target"]

    return read


def rows_of(listing):
    return [
        (file, box.name, *(round(value, 1) for value in box.within(SIZE, None)))
        for file, boxes in sorted(listing.boxes.items())
        for box in boxes
    ]


def as_csv(header, rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows([header.split(), *rows])
    return text.getvalue().encode()


def corners(x, y, width, height):
    return [x, y, x + width, y + height]


def labelme():
    def shape(name, x, y, side, _):
        kind, points = {
            "blue": ("rectangle", [[x + side, y + side], [x, y]]),
            "green": ("polygon", [[x, y + 5], [x + side, y], [x + 9, y + side]]),
            "red": ("circle", [[x + side / 2, y + side / 2], [x, y + side / 2]]),
        }[name]
        return {"label": name, "shape_type": kind, "points": points}

    return {
        file.replace(".png", ".json"): {
            "shapes": [shape(name, *box) for name, box in boxes],
            **{"imagePath": "..\\old.png", "imageWidth": WIDTH, "imageHeight": HEIGHT},
        }
        for file, boxes in BOXES.items()
    }


def region(name, box):
    """Drawn from its top right corner, and turned."""
    x, y, width, height = box
    x, y, width, height = (100 * share for share in shares((x + width, y, height, width)))
    place = {"x": x, "y": y, "width": width, "height": height, "rotation": 90}
    return place | {"rectanglelabels": [name], "original_width": WIDTH, "original_height": HEIGHT}


def label_studio():
    def answer(boxes):
        return {"result": [{"value": region(*each)} for each in boxes]}

    tasks = [
        {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{file}"},
            "annotations": [answer(boxes[:1]), answer(boxes), {"was_cancelled": True}],
        }
        for file, boxes in BOXES.items()
    ]
    return {"project-3.json": tasks}


def label_studio_min():
    tasks = [{"image": f, "label": [region(*b) for b in boxes]} for f, boxes in BOXES.items()]
    return {"min.json": tasks}


def label_studio_csv():
    rows = [(7, f, json.dumps([region(*b) for b in boxes])) for f, boxes in BOXES.items()]
    return {"project.csv": as_csv("annotation_id image label", rows)}


def cvat():
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}" rotation="180"/>'
    images = "".join(
        f'<image name="{file}" width="{WIDTH}" height="{HEIGHT}"><tag label="day"/>'
        + "".join(box.format(name, *corners(*place)) for name, place in boxes)
        + "</image>"
        for file, boxes in BOXES.items()
    )
    return {"annotations.xml": f"<annotations><meta/>{images}</annotations>".encode()}


def via_region(name, box):
    shape = dict(zip(("x", "y", "width", "height"), box, strict=True), name="rect")
    return {"shape_attributes": shape, "region_attributes": {"note": "x", "type": name}}


def via():
    images = {
        f"{file}123": {"filename": file, "regions": [via_region(*each) for each in boxes]}
        for file, boxes in BOXES.items()
    }
    return {"via.json": {"_via_img_metadata": images}}


def via_csv():
    rows = [(f, *map(json.dumps, via_region(name, box).values())) for f, name, *box in ROWS]
    return {"via.csv": as_csv("filename region_shape_attributes region_attributes", rows)}


def create_ml():
    def mark(name, box):
        x, y, width, height = box
        place = {"x": x + width / 2, "y": y + height / 2, "width": width, "height": height}
        return {"label": name, "coordinates": place}

    images = [{"image": f, "annotations": [mark(*b) for b in boxes]} for f, boxes in BOXES.items()]
    return {"_annotations.json": images}


def table(header, cells, name="boxes.csv", **options):
    return lambda: {name: as_csv(header, [cells(*row) for row in ROWS], **options)}


def frame():
    rows = [(file, name, *corners(*box)) for file, name, *box in ROWS]
    return pd.DataFrame(rows, columns=["Image", "Species", "X1", "Y1", "X2", "Y2"])


def each_its_own_table():
    return {
        file.replace(".png", ".csv"): as_csv("x y w h class", [(*b, name) for name, b in boxes])
        for file, boxes in BOXES.items()
    }


DRAWN = [
    *(labelme, label_studio, label_studio_min, label_studio_csv, cvat, via, via_csv, create_ml),
    table("image_path xmin ymin xmax ymax label", lambda f, n, *b: (f, *corners(*b), n)),
    table(
        "filename width height class xmin ymin xmax ymax",
        lambda f, n, *b: (f, 400, 240, n, *(2 * value for value in corners(*b))),
    ),
    table(
        "label_name bbox_x bbox_y bbox_width bbox_height image_name width height",
        lambda f, n, *b: (n, *b, f, *SIZE),
    ),
    table(
        "ImageID LabelName Confidence XMin XMax YMin YMax",
        lambda f, n, *b: (f[:-4], n, 1, *(shares(corners(*b))[k] for k in (0, 2, 1, 3))),
    ),
    table(
        "file class_id class_name x_center y_center w h",
        lambda f, n, x, y, w, h: (f, len(n), n, f"{x + w // 2},0", y + h / 2, w, h),
        delimiter=";",
    ),
    table("image_id bbox label", lambda f, n, *b: (f, b, n), "train.txt", delimiter="\t"),
    table("file x y w h label", lambda f, n, *b: (f, *shares(b), n)),
    table("image_id bbox label", lambda f, n, *b: (f, corners(*b), n)),
    lambda: {"boxes.parquet": frame().to_parquet()},
    lambda: {"boxes.json": frame().to_json(orient="records").encode()},
    lambda: {"boxes.csv": ("Boxes of 2024\n\n" + frame().to_csv()).encode("utf-16")},
    each_its_own_table,
]


@pytest.mark.parametrize("form", DRAWN)
def test_drawn_boxes_are_the_examples_and_the_items(read, form):
    for side in ("source", "target"):
        listing = read(PICTURES | form(), side)
        assert rows_of(listing) == ROWS and not listing.skipped and not listing.warnings
        assert {entry.path for entry in listing.entries} == set(PICTURES)
    source = read(PICTURES | form(), "source")
    assert [name for file in PICTURES for name in source.labels_of(file)] == [r[1] for r in ROWS]


def pytorch_wildlife():
    images = [
        {
            "img_id": f"./set/{file}",
            "bbox": [corners(*box) for _, box in boxes],
            "det_category": [len(name) for name, _ in boxes],
            "det_confidence": [0.9] * 3,
        }
        for file, boxes in BOXES.items()
    ]
    names = {len(name): name for name in ("red", "blue", "green")}
    return {"results.json": {"annotations": images, "det_categories": names}}


def species_net():
    faint = {"category": "1", "label": "animal", "conf": 0.02, "bbox": [0, 0, 0.5, 0.5]}
    images = [
        {
            "filepath": f"D:\\survey\\{file}",
            "detections": [faint | {"label": n, "conf": 0.9, "bbox": shares(b)} for n, b in boxes]
            + [faint],
        }
        for file, boxes in BOXES.items()
    ]
    return {"out.json": {"predictions": [*images, {"filepath": "x.png", "failures": ["DETECTOR"]}]}}


def megadetector_command():
    def mark(name, box):
        return {"category": name, "confidence": 0.9, "bbox": corners(*box)}

    return {
        "md.json": [{"file": f, "detections": [mark(*b) for b in bs]} for f, bs in BOXES.items()]
    }


def coco(change=lambda mark: mark):
    document = json.loads(as_coco(SCENES)["labels.json"])
    return document | {"annotations": list(map(change, document["annotations"]))}


def scored_coco():
    document = coco(lambda mark: mark | {"score": 0.9})
    document["annotations"].append(document["annotations"][0] | {"score": 0.01})
    return {"found.json": document}


@pytest.mark.parametrize(
    "form",
    [
        *(pytorch_wildlife, species_net, megadetector_command, scored_coco),
        table("file left top width height name conf", lambda f, n, *b: (f, *b, n, 90)),
    ],
)
def test_a_detectors_boxes_have_scores_and_are_no_labels(read, form):
    pile = read(PICTURES | form())
    assert rows_of(pile) == ROWS and not pile.skipped and not pile.warnings
    assert {box.score for boxes in pile.boxes.values() for box in boxes} == {0.9}
    with pytest.raises(CdadError, match="no class labels"):
        read(PICTURES | form(), "source")


def test_camera_trap_coco_may_have_shares_or_no_box(read):
    document = coco(lambda m: {"bbox_relative": shares(m.pop("bbox"))} | m)
    document["categories"].append({"id": 0, "name": "empty"})
    document["images"] += [{"id": 8, "file_name": "8.png"}, {"id": 9, "file_name": "9.png"}]
    document["annotations"] += [
        {"image_id": 8, "category_id": 7},
        {"image_id": 9, "category_id": 0},
    ]
    pile = read(
        PICTURES | dict.fromkeys(["8.png", "9.png"], PICTURES["0.png"]) | {"c.json": document}
    )
    assert rows_of(pile) == ROWS and pile.skipped == [("9.png", "it has no box")]
    assert "8.png" in [entry.path for entry in pile.entries]


@pytest.mark.parametrize(("detector", "count"), [("md_v4.1.0.pb", 1), ("md_v5a.0.0.pt", 2)])
def test_each_megadetector_has_its_own_threshold(read, detector, count):
    marks = [
        {"category": kind, "conf": score, "bbox": [0, 0, 0.5, 0.5]}
        for kind, score in (("1", 0.9), ("1", 0.5), ("1", -0.9), ("-1", 0.9))
    ]
    document = {"info": {"detector": detector}, "detection_categories": {"1": "animal"}}
    document["images"] = [{"file": "0.png", "detections": marks}]
    pile = read(PICTURES | {"md.json": document})
    assert len(pile.boxes["0.png"]) == count and not pile.skipped


@pytest.mark.parametrize(("part", "key"), [("images", "file_name"), ("categories", "name")])
def test_coco_ids_that_repeat_stop_the_run(read, part, key):
    document = coco()
    document[part].append(document[part][0] | {key: "other"})
    with pytest.raises(CdadError, match=r"both\.json cannot be used: its ids repeat.*and other"):
        read(PICTURES | {"both.json": document})


def cameras(*folders):
    """The first has other boxes, in one picture more."""
    images = []
    for folder, own in zip(folders, (scenes(count=5, first=20), SCENES), strict=False):
        listed = json.loads(as_megadetector(own)["md.json"])["images"]
        images += [image | {"file": f"{folder}\\{n}.png"} for n, image in enumerate(listed)]
    return {"md.json": {"images": images}}


@pytest.mark.parametrize(
    ("north", "south", "here", "folder"),
    [
        ("north", "south", "south/", "set"),
        ("D:\\north\\DCIM\\100MEDIA", "D:\\south\\DCIM\\100MEDIA", "south/DCIM/100MEDIA/", "set"),
        ("/mnt/all/north", "/mnt/all/south", "copied/south/", "set"),
        ("north", "south", "", "south"),
    ],
)
def test_a_picture_never_gets_another_cameras_boxes(read, north, south, here, folder):
    files = {here + file: data for file, data in (PICTURES | {"4.png": PICTURES["0.png"]}).items()}
    pile = read(files | cameras(north, south), folder=folder)
    assert [row[2:] for row in rows_of(pile)] == [row[2:] for row in ROWS]
    assert "The boxes of 5 image(s) are not used" in pile.warnings[0]


def test_where_the_camera_is_not_plain_no_boxes_are_taken(read):
    with pytest.raises(CdadError, match=r"0\.png could be those of north.0\.png or south.0\.png"):
        read(PICTURES | cameras("north", "south"))
    south = {f"south/{file}": data for file, data in PICTURES.items()}
    assert not read(south | cameras("north"), folder="other").boxes


def test_a_label_file_stays_with_its_own_camera(read):
    files = {f"south/images/{file}": data for file, data in PICTURES.items()}
    files |= {f"north/labels/{n}.txt": b"0 .2 .2 .1 .1" for n in range(2)}
    pile = read(files | {"south/labels/0.txt": b"0 .5 .5 .5 .5"})
    assert rows_of(pile) == [("south/images/0.png", "0", 50, 30, 100, 60)]


_SHARE = st.floats(0.1, 0.4)


@given(
    st.lists(st.tuples(_SHARE, _SHARE, _SHARE, _SHARE), min_size=3, max_size=3),
    st.sampled_from(["box", "outline", "turned", "keypoints", "visible keypoints"]),
    st.booleans(),
    st.booleans(),
)
def test_what_ends_a_yolo_row_never_moves_its_box(boxes, kind, has_score, has_track):
    def row(number, x, y, width, height):
        ring = [
            (x + width * (1 + math.cos(turn)) / 2, y + height * (1 + math.sin(turn)) / 2)
            for turn in (step * math.pi / 4 for step in range(8))
        ]
        box = [x + width / 2, y + height / 2, width, height]
        values = {
            "box": box,
            "outline": [value for point in ring + ring[:number] for value in point],
            "turned": [value for point in ring[::2] for value in point],
            "keypoints": [*box, *(value for point in ring[1::2] for value in point)],
            "visible keypoints": [*box, *(v for point in ring[1:6] for v in (*point, 0.97))],
        }[kind]
        values += [0.75] if has_score else []
        return " ".join(f"{v:g}" for v in (0, *values, *([number + 1] if has_track else [])))

    text = "\n".join(row(number, *box) for number, box in enumerate(boxes))
    marked = yolo.read({None: text}, yolo.ClassNames(), yolo.layout_of([text]))
    assert [box.place for box in marked.boxes] == [pytest.approx(box, abs=1e-3) for box in boxes]
    assert {box.score for box in marked.boxes} == {0.75 if has_score else None}


def test_a_yolo_set_may_state_its_keypoints_and_no_names(read):
    files = {"data.yaml": b"nc: 1\nnames:\nkpt_shape: [1, 2]\n", "0.txt": b"0 .5 .5 .5 .5 .9 .9 .8"}
    (box,) = read(PICTURES | files).boxes["0.png"]
    assert (box.place, box.score) == ((0.25, 0.25, 0.5, 0.5), 0.8)


@pytest.mark.parametrize(
    "labels",
    [
        {"labels/reef_1_10.txt": b"0 .5 .5 .2 .2 .8", "labels/reef_1_1.txt": b"0 .5 .5 .5 .5 .8"},
        {"b.csv": b"file,frame,x,y,w,h\nreef_1.mp4,0,50,30,100,60\nreef_1.mp4,9,80,48,40,24"},
        {
            "a.xml": b"<annotations><meta><source>reef_1.mp4</source></meta><track label='a'>"
            b"<box frame='0' xtl='50' ytl='30' xbr='150' ybr='90'/>"
            b"<box frame='9' xtl='80' ytl='48' xbr='120' ybr='72'/>"
            b"<box frame='10' outside='1'/></track></annotations>"
        },
    ],
)
def test_the_boxes_of_a_video_are_in_their_frames(read, labels):
    pile = read({"reef_1.mp4": video([scene([], 0)[0]] * 10)} | labels)
    assert [(box.frame, box.within(SIZE, None)) for box in pile.boxes["reef_1.mp4"]] == [
        (0, (50, 30, 100, 60)),
        (9, (80, 48, 40, 24)),
    ]
    assert len(pile.entries) == 1 and not pile.skipped


@pytest.mark.parametrize(
    "files",
    [
        {"0.png.json": {"objects": [{"points": {"exterior": [[1, 2], [30, 40]]}}]}},
        {"0.json": {"predictions": [{"x": 20, "y": 20, "width": 9, "height": 9, "class": "a"}]}},
        {"bdd.json": [{"name": "1.png", "labels": [{"box2d": {"x1": 1, "y1": 2}}]}]},
        {"results.json": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]},
        {"metadata.jsonl": b'{"file_name": "0.png", "objects": {"bbox": [[1, 2, 30, 40]]}}'},
        {"m.parquet": pd.DataFrame({"f": ["0.png"], "o": [{"bbox": [1, 2, 3, 4]}]}).to_parquet()},
        {"dlib.xml": b'<dataset><image file="0.png"><box top="1" left="2"/></image></dataset>'},
        {"kitti/0.txt": b"Car 0.0 0 -1.5 10 20 90 80 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n"},
        {"dota/0.txt": b"10 10 40 10 40 30 10 30 ship 0\n"},
        {"boxes.csv": b"0.png,10,20,90,80,fox\n0.png,12,20,90,80,fox\n"},
        {"boxes.csv": b"file,bbox\n0.png,10 20 90 80\n"},
        {"boxes.csv": b"frame,xmin,ymin,xmax,ymax\n77,10,20,90,80\n"},
        {"train.txt": b"0.png 10,20,90,80,0 15,25,95,85,1\n"},
        {"bounding_boxes.txt": b"1 60.0 27.0 325.0 304.0\n"},
        {"gt/gt.txt": b"1,1,10,20,30,40,1,1,1\n"},
    ],
)
def test_other_files_of_boxes_stop_the_run(read, files):
    with pytest.raises(CdadError, match=rf"{next(iter(files))} cannot be used: .*boxes=none"):
        read(PICTURES | files)
    assert not read(PICTURES | files, boxes="none").boxes


@pytest.mark.parametrize(
    "files",
    [
        {"cut.csv": as_csv("file x y width height", [(file, 900, 700, 60, 60) for file in BOXES])},
        {"cut.csv": as_csv("file x y width height", [(file, 3, 5, *SIZE) for file in BOXES])},
        {"map.csv": as_csv("file xmin ymin xmax ymax", [(f, -71, 42, -70, 43) for f in BOXES])},
        {"one-hot.csv": b"0.png,0,1,0,0\n1.png,1,0,0,0\n"},
        {"0.json": {"type": "Feature", "bbox": [10, 50, 11, 51]}},
        {"config.json": {"bbox": [1, 2, 3, 4]}, "0.txt": b"1.0 0.0 0.0 0.5\n"},
    ],
)
def test_where_a_picture_was_cut_from_is_no_box(read, files):
    pile = read(PICTURES | files)
    assert not pile.boxes and bool(pile.columns) == next(iter(files)).endswith(".csv")


def test_a_bare_x_is_the_centre_if_the_box_fits_only_so(read):
    pile = read(PICTURES | {"b.csv": b"file,x,y,w,h\n0.png,180,60,40,20\n0.png,50,50,20,20"})
    assert [row[2:] for row in rows_of(pile)] == [(160, 50, 40, 20), (40, 40, 20, 20)]


def test_a_table_of_boxes_in_a_code_page_is_asked_about(read):
    files = PICTURES | {"b.csv": "file,x1,y1,x2,y2,label\n0.png,1,2,30,40,grün".encode("cp1252")}
    with pytest.raises(Unclear, match="not UTF-8"):
        read(files)
    assert rows_of(read(files, text_encoding="cp1252")) == [("0.png", "grün", 1, 2, 29, 38)]


def test_a_table_of_boxes_keeps_its_metadata_and_its_empty_pictures(read):
    rows = [(f, *box, n, f"S{f[0]}") for n, (f, _, *box) in enumerate(ROWS[3:])]
    boxes = as_csv("file x y w h number station", [("0.png", "", "", "", "", "", "S0"), *rows])
    pile = read(PICTURES | {"boxes.csv": boxes})
    assert pile.columns["station"] == {file: f"S{file[0]}" for file in PICTURES}
    assert pile.skipped == [("0.png", "it has no box")] and "number" not in pile.columns


def test_a_table_of_boxes_is_given_as_labels_or_added_apart(read, tmp_path):
    given = write(tmp_path, {"boxes.csv": frame().to_csv().encode()}) / "boxes.csv"
    assert rows_of(read(PICTURES, "source", labels=str(given))) == ROWS
    renamed = {"b.csv": frame().rename(columns={"Species": "Art"}).to_csv().encode()}
    assert rows_of(read(PICTURES | renamed, "source", "other", label_column="art")) == ROWS
    parts, limits = [Part(tmp_path / "set", "set"), Part(given, given.name)], load_config().limits
    assert [c["count"] for c in preview(parts, True, limits)["classes"]] == [4, 4, 4]
    pack(parts, limits, True, tmp_path / "source.zip")
    with open_inputs(
        tmp_path / "source.zip", tmp_path / "pile", load_config(), None, PACKED
    ) as both:
        assert rows_of(both[0]) == ROWS and both[0].labels_of("0.png") == ["blue", "green", "red"]
