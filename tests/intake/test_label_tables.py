"""Labels in tables, as sites publish them and as people save them."""

import csv
import io
import json
from collections import Counter

import openpyxl
import pandas as pd
import pytest
from helpers import KNOWN, classes_read, read_inputs, set_flags, source_files, write, write_zip
from hypothesis import given
from hypothesis import strategies as st

import cdad
from cdad import CdadError
from cdad.common.errors import Unclear

ROWS = [(f"IMG_{n:03}.png", path.split("/")[0]) for n, path in enumerate(source_files(4))]
IMAGES = dict(zip((file for file, _ in ROWS), source_files(4).values(), strict=True))
RIGHT = dict.fromkeys(KNOWN, 4)


def under(folder, images=IMAGES):
    return {f"{folder}/{name}": data for name, data in images.items()}


def text(header, line="{file},{label}", rows=ROWS, end="\n"):
    fields = [
        {"file": f, "stem": f[:-4], "label": name, "id": KNOWN.index(name)} for f, name in rows
    ]
    lines = [line.format(n=n, odd=n % 2, **row) for n, row in enumerate(fields)]
    return end.join([header, *lines, ""]).encode()


def one_hot(rows):
    lines = [", ".join([file, *(str(int(c == label)) for c in KNOWN), "0"]) for file, label in rows]
    return "\n".join(["filename, blue, green, red, Unlabeled", *lines]).encode()


OTHERS = {name: data + b"\0" for name, data in IMAGES.items()}
SAVED = {
    "plain": text("file,label"),
    "semicolons and a mark": text("\ufeffFile;Label", "{file};{label}", end="\r\n"),
    "tabs": text("FILE NAME\tCLASS", "{file}\t{label}"),
    "quoted and padded": text('"image" , "category"', ' "{file}", "{label} "'),
    "titles": text("sep=;\nSurvey, spring 2024;\nBy;Ana\n;\nphoto;class", "{file};{label}"),
    "empty rows and columns": text(",,,\n,file,label,", ",{file},{label},\n,,,\n"),
    "no header": text(""),
    "no header, spaces": text("", "{file} {label}"),
    "label first": text("label,path", "{label},./{file}"),
    "other headings": text("Datei,Tierart"),
    "without endings": text("id,breed", "{stem},{label}"),
    "other endings": text("id,breed", "{stem}.JPG,{label}"),
    "an index": text(",filename,width,label", "{n},{file},48,{label}"),
    "numbers and names": text("file,class_id,class_name", "{file},{id},{label}"),
    "a split column": text("file,colour,split", "{file},{label},s{odd}"),
    "paths of another machine": text("path,label", "C:\\Users\\me\\{file},{label}"),
    "rows twice": text("file,label") + text("file,label"),
    "one-hot": one_hot(ROWS),
    "one-hot with totals": one_hot(ROWS).replace(b", 1", b", 1.00") + b"\n,4,4,4,0",
    "invisible letters": text("file,label", "{file},{label}\u200b\xa0"),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("images", [IMAGES, under("images")], ids=["beside", "below"])
def test_a_table_however_it_was_saved(tmp_path, name, images):
    source, _ = read_inputs(write(tmp_path, images | {"labels.csv": SAVED[name]}))
    assert {path.rpartition("/")[2]: label for path, label in source.labels.items()} == dict(ROWS)
    assert not source.warnings and not source.skipped


FRAME = pd.DataFrame(ROWS, columns=["file_name", "label"])
SITES = {
    "Kaggle": under("train")
    | under("test", OTHERS)
    | {
        "train.csv": text("image_id,site,label", "{stem},{odd},{label}"),
        "test.csv": text("image_id,site", "{stem},{odd}"),
        "sample_submission.csv": text("image_id,label", "{stem},red"),
    },
    "in pieces": under("images_part_1", dict(list(IMAGES.items())[::2]))
    | under("images_part_2", dict(list(IMAGES.items())[1::2]))
    | {"meta/data.csv": text("image,dx")},
    "Roboflow": under("train", dict(list(IMAGES.items())[:9]))
    | under("valid", dict(list(IMAGES.items())[9:]))
    | {"train/_classes.csv": one_hot(ROWS[:9]), "valid/_classes.csv": one_hot(ROWS[9:])},
    "JSON lines": under("train")
    | {"train/metadata.jsonl": FRAME.to_json(orient="records", lines=True).encode()},
    "Parquet": under("train") | {"train/metadata.parquet": FRAME.to_parquet()},
    "a mapping": IMAGES | {"labels.json": json.dumps(dict(ROWS)).encode()},
}


@pytest.mark.parametrize("name", SITES)
def test_the_tables_of_sites(tmp_path, name):
    assert classes_read(write(tmp_path / "set", SITES[name])) == RIGHT
    source, _ = read_inputs(write_zip(tmp_path / "set.zip", SITES[name]))
    assert not any(path.startswith("test/") for path in source.labels)
    assert "The labels are from" in source.notes[0]


@given(
    st.lists(
        st.sampled_from(["007", "7", "NA", "1.10", "null", "True", "-1", "a,b", 'a "b"', "x;y"])
        | st.text(
            st.characters(categories=["Lu", "Lo", "Nd", "P"], max_codepoint=0x24F), min_size=1
        ),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    st.sampled_from(",;\t|"),
)
def test_labels_stay_the_text_that_they_are(tmp_path_factory, names, separator):
    rows = [(file, names[KNOWN.index(label)]) for file, label in ROWS]
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows([("file", "label"), *rows])
    place = write(tmp_path_factory.mktemp("set"), IMAGES | {"a.csv": saved.getvalue().encode()})
    assert read_inputs(place, no_label="none", spellings="apart")[0].labels == dict(rows)


def test_numbered_files_are_not_mistaken_for_the_index_or_the_labels(tmp_path):
    images = {f"{11 - n}.png": data for n, data in enumerate(IMAGES.values())}
    lines = [f"{n},{11 - n},{n // 4}" for n in range(12)]
    write(tmp_path, images | {"train.csv": "\n".join([",id,target", *lines]).encode()})
    assert read_inputs(tmp_path)[0].labels == {f"{11 - n}.png": str(n // 4) for n in range(12)}


def test_it_asks_which_column_has_the_labels(tmp_path):
    write(tmp_path, IMAGES | {"a.csv": text("file,Colour,camera", "{file},{label},cam{odd}")})
    with pytest.raises(
        CdadError, match=r"which column of a.csv.*label_column=NAME: Colour.*camera"
    ):
        classes_read(tmp_path)
    assert classes_read(tmp_path, label_column="colour") == RIGHT
    assert classes_read(tmp_path, label_column="camera") == {"cam0": 6, "cam1": 6}


def test_it_asks_which_column_has_the_files(tmp_path):
    masks = {f"m{name}": data for name, data in OTHERS.items()}
    write(tmp_path, IMAGES | masks | {"a.csv": text("left,right,label", "{file},m{file},{label}")})
    with pytest.raises(CdadError, match="file_column=NAME: left, right"):
        classes_read(tmp_path)
    assert set(read_inputs(tmp_path, file_column="right")[0].labels) == set(masks)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.csv": text("file,label", "{file},{label}é").decode().encode("cp1252")}, "CSV UTF-8"),
        ({"a.csv": text("file,label", "{file},{label}, dark")}, "more cells than the header"),
        ({"a.csv": text("file,label").replace(b",red", b',"red', 1)}, "quotation mark"),
        ({"a.csv": text("file,caption", "{file},picture {n}")}, "which column"),
        (
            {"a.csv": text("file,label"), "b.csv": text("file,label", "{file},{odd}")},
            "several labels",
        ),
        ({"a.jsonl": b'{"file": "IMG_000.png"}\n{"file"'}, "not valid JSON at line 2"),
        ({"a.parquet": b"PAR1 and no more"}, "damaged Parquet"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(CdadError, match=cause):
        classes_read(write(tmp_path, IMAGES | files))


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    write(tmp_path, under("x") | under("y", OTHERS) | {"a.csv": text("file,label")})
    with pytest.raises(CdadError, match=r"IMG_000.png in a.csv could be [xy]/IMG_000.png or"):
        classes_read(tmp_path, labels=tmp_path / "a.csv")


def test_rows_and_images_that_do_not_pair_up_are_reported(tmp_path):
    rows = [("lost.png", "red"), *ROWS[1:], (ROWS[1][0], "red")]
    source, _ = read_inputs(write(tmp_path, IMAGES | {"a.csv": text("file,label", rows=rows)}))
    assert dict(source.skipped) == {
        "IMG_000.png": "has no label in a.csv",
        "IMG_001.png": "has several labels: blue, red",
    }
    assert "1 row(s) of a.csv name no image here, such as lost.png" in source.warnings[0]


FOLDERS = {f"{label}/{file}": IMAGES[file] for file, label in ROWS}


@pytest.mark.parametrize(
    "table",
    [
        text("file,photographer", "{file},p{odd}"),
        text("file,label", "{label}/{file},{id}"),
        text("file,label", "{file},red"),
        text("file,width,height", "{file},{odd}0,{id}0"),
        text("file,use", "{file},{label}")
        .replace(b"red", b"test")
        .replace(b"green", b"val")
        .replace(b"blue", b"train"),
        b"id,label\n0,blue\n1,green\n2,red",
        b"day,rain\n1,3\n2,0",
    ],
    ids=range(7),
)
def test_class_folders_stay_the_classes_beside_a_table(tmp_path, table):
    source, _ = read_inputs(write(tmp_path, FOLDERS | {"info.csv": table}))
    assert Counter(source.labels.values()) == RIGHT
    assert "info.csv is not used, since" in source.notes[-1]


def test_a_column_of_counts_does_not_name_numbered_files(tmp_path):
    table = b"day,rain\n0,3\n1,0\n2,0\n3,0"
    assert classes_read(write(tmp_path, source_files(4) | {"weather.csv": table})) == RIGHT


def test_text_that_is_no_table_of_labels_is_left_alone(tmp_path):
    files = {
        "README.txt": "Für IMG_000.png siehe unten.\nEins\nZwei".encode("cp1252"),
        "labels.json": json.dumps(KNOWN).encode(),
        "metadata.json": b'{"title": "Discs", "version": 2}',
        "~$labels.xlsx": b"open in Excel",
        "images.txt": text("", "{n} {label}/{file}"),
    } | {f"{label}/{file}.json": b'{"a.png": "b.png"}' for file, label in ROWS}
    assert classes_read(write(tmp_path, FOLDERS | files)) == RIGHT


def workbook(*sheets, merge=None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cells in merge or []:
        sheet.merge_cells(cells)
    book.save(saved)
    return saved.getvalue()


def studio(line):
    return text(
        "annotation_id,annotator,id,image,lead_time,Tier", "{n},1,1{n}," + line + ",2.{n},{label}"
    )


TASKS = [
    {
        "data": {"photo": f"/data/upload/3/0a1b2c3d-{file}"},
        "annotations": [{"result": [{"value": {"text": "ok"}}, {"value": {"choices": [label]}}]}],
    }
    for file, label in ROWS
]
COCO = {
    "images": [{"id": n, "file_name": file} for n, (file, _) in enumerate(ROWS)],
    "annotations": [{"image_id": n, "category_id": n // 4} for n in range(12)],
    "categories": [{"id": n, "name": name} for n, name in enumerate(KNOWN)],
}
BY_CAMERA = {
    "a.xlsx": workbook([["Survey"], [], ["file", "label"], *ROWS]),
    "sheets.xlsx": workbook(
        [["Read me"]], [["file", "label"], *ROWS[:5]], [["file", "label"], *ROWS[5:]]
    ),
    "merged.xlsx": workbook([["file", "label"], *ROWS], merge=["B2:B5", "B6:B9", "B10:B13"]),
    "unicode.txt": text("Datei\tTier", "{file}\t{label}").decode().encode("utf-16"),
    "text.xls": text("file\tlabel", "{file}\t{label}"),
    "headings.csv": text("Datei,Tierart"),
    "uploads.csv": studio("/data/upload/3/dec8f1a{odd}-{file}"),
    "local.csv": studio("/data/local-files/?d=my%20photos/{file}"),
    "addresses.csv": text("url,label", "https://example.org/x/{file}?size={n},{label}"),
    "choices.csv": text("image,choice", '{file},"{{""choices"":[""{label}""]}}"'),
    "project-3-at-2025.json": json.dumps(TASKS).encode(),
    "lines.json": FRAME.to_json(orient="records", lines=True).replace("\n", "\r").encode(),
    "list.jsonl": FRAME.to_json(orient="records", indent=1).encode(),
    "traps.json": json.dumps(COCO).encode(),
    "by_class.json": json.dumps({c: [f for f, name in ROWS if name == c] for c in KNOWN}).encode(),
    "train.csv.zip": None,
}


def by_camera(names=("camera1", "camera2")):
    return {f"{names[n % 2]}/{file}": data for n, (file, data) in enumerate(IMAGES.items())}


@pytest.mark.parametrize("name", BY_CAMERA)
def test_a_table_of_any_kind_counts_for_more_than_camera_folders(tmp_path, name):
    write(tmp_path, by_camera() | {name: BY_CAMERA[name] or b""})
    if not BY_CAMERA[name]:
        write_zip(tmp_path / name, {"train.csv": text("file,label")})
    source, _ = read_inputs(tmp_path)
    assert {path.rpartition("/")[2]: label for path, label in source.labels.items()} == dict(ROWS)
    assert not source.warnings


def test_a_column_of_any_name_beside_folders_of_any_name_is_a_question(tmp_path):
    write(tmp_path, by_camera(("north", "south")) | {"a.csv": text("Datei,Tierart")})
    with pytest.raises(Unclear, match="give different classes"):
        classes_read(tmp_path)
    assert classes_read(tmp_path, labels_from="table") == RIGHT


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("my shot ({}).png", "/data/upload/1/00ff00ff-my_shot_{}.png"),
        ("my shot {}.png", "s3://bucket/my%20shot%20{}.png"),
        ("00ff00ff-shot{}.png", "shot{}.png"),
        ("00{}.png", "{}"),
        ("{}.png", "{}.0"),
    ],
)
def test_names_that_a_tool_has_changed(tmp_path, name, cell):
    images = {name.format(n + 1): data for n, data in enumerate(IMAGES.values())}
    rows = [f"{cell.format(n + 1)},{label}" for n, (_, label) in enumerate(ROWS)]
    write(tmp_path, images | {"a.csv": "\n".join(["image,label", *rows]).encode()})
    assert read_inputs(tmp_path)[0].labels == {f: ROWS[n][1] for n, f in enumerate(images)}


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("folder,file,Tier", "site{s}/camera{c},{f}.png,{label}"),
        ("File,RelativePath,Species", "{f}.png,D:\\traps\\site{s}\\camera{c}\\,{label}"),
        ("Ort,Kamera,Datei,Tier", "site{s},camera{c},{f}.png,{label}"),
        ("site,camera,image,label", "site{s},{c},{f},{label}"),
    ],
)
def test_folder_and_file_in_columns_of_their_own(tmp_path, header, line):
    rows = [{"s": n % 2, "c": n // 2 % 2 + 1, "f": f"shot{n // 4}"} for n in range(12)]
    rows = [row | {"label": KNOWN[n % 3]} for n, row in enumerate(rows)]
    right = {"site{s}/camera{c}/{f}.png".format(**row): row["label"] for row in rows}
    absent = {"s": 7, "c": 1, "f": "shot0", "label": "red"}
    table = "\n".join([header, *(line.format(**row) for row in [*rows, absent])]).encode()
    write(tmp_path, dict(zip(right, IMAGES.values(), strict=True)) | {"a.csv": table})
    source, _ = read_inputs(tmp_path)
    assert source.labels == right and "1 row(s) of a.csv name no image" in source.warnings[0]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("grün", "cp1252"), ("żółw", "cp1250"), ("猫", "cp932"), ("кот", "cp1251")],
)
def test_a_table_in_a_code_page_is_asked_about_and_never_garbled(tmp_path, name, encoding):
    table = text("file,label").decode().replace("green", name)
    write(tmp_path, by_camera() | {"a.csv": table.encode(encoding), "b.csv": table.encode()})
    with pytest.raises(Unclear, match=r"a\.csv is not UTF-8") as asked:
        classes_read(tmp_path)
    assert name in asked.value.options[encoding]
    assert classes_read(tmp_path, text_encoding=encoding) == {"blue": 4, name: 4, "red": 4}


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("a.csv", text("file,label", "x{file},{label}"), "name none of them"),
        ("a.csv", text("Nr,Tier", "x{n},{label}"), "name none of them"),
        ("list.txt", text("", "x{file} {label}"), "name none of them"),
        ("a.csv", text("file,label", "{file},{label}, dark"), "more cells than the header"),
        ("a.csv", b"\0\1\2", "not text"),
        ("labels.csv", b"", "no rows"),
        ("a.xlsx", BY_CAMERA["a.xlsx"][:900], "cannot be read as a workbook"),
        ("a.numbers", b"PK", "Save it as CSV"),
        ("labels.json", b"[{", "not valid JSON"),
    ],
    ids=range(9),
)
def test_a_table_that_cannot_be_used_stops_the_run(tmp_path, name, table, cause):
    write(tmp_path, by_camera(("north", "south")) | {name: table})
    with pytest.raises(CdadError, match=f"{name}.*{cause}"):
        classes_read(tmp_path)
    assert classes_read(tmp_path, labels_from="folders") == {"north": 6, "south": 6}


@pytest.mark.parametrize(
    "table", [text("file,label", "{file},"), text("file", "{file}"), b""], ids=range(3)
)
def test_a_table_without_labels_does_not_leave_cameras_as_the_classes(tmp_path, table):
    with pytest.raises(Unclear, match=r"a\.csv is not used, since.*Or are the folders"):
        classes_read(write(tmp_path, by_camera() | {"a.csv": table}))


def labelled_as(folder, *names):
    rows = [f"{file};{names[n % len(names)]}" for n, file in enumerate(IMAGES)]
    return write(folder, IMAGES | {"a.csv": "\n".join(["file;label", *rows]).encode()})


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        *((("a", "b", mark), "a b") for mark in ("-1", "-1.0", "?", "Unknown", "#N/A", "nan", "-")),
        (("0", "1", "2", "-1", "NA"), "0 1 2"),
        (("-2", "-1", "0"), "-1 -2 0"),
        (("1", "1.0", "2,00", "2", "3.0"), "1 2 3"),
        (("007", "008"), "007 008"),
    ],
)
def test_marks_and_spellings_that_are_plain(tmp_path, names, classes):
    source, pile = read_inputs(labelled_as(tmp_path, *names), tmp_path)
    assert sorted(set(source.labels.values())) == classes.split()
    assert {*source.labels, *(entry.path for entry in pile.entries)} >= set(IMAGES)


@pytest.mark.parametrize(
    ("names", "setting", "answers"),
    [
        (("EU", "AS", "NA", "?"), "no_label", {"all": "AS EU", "plain": "AS EU NA"}),
        (("-1", "0", "1"), "no_label", {"all": "0 1", "plain": "-1 0 1"}),
        (("7", "007", "8"), "spellings", {"joined": "7 8", "apart": "007 7 8"}),
        (("1.1", "1.10", "2"), "spellings", {"joined": "1.1 2", "apart": "1.1 1.10 2"}),
    ],
)
def test_marks_and_spellings_that_are_a_question(tmp_path, names, setting, answers):
    with pytest.raises(Unclear) as asked:
        classes_read(labelled_as(tmp_path, *names))
    assert (asked.value.setting, list(asked.value.options)) == (setting, list(answers))
    for answer, classes in answers.items():
        assert sorted(classes_read(tmp_path, **{setting: answer})) == classes.split()


def test_a_table_that_cuts_across_the_folders_is_a_question(tmp_path):
    write(tmp_path, FOLDERS | {"info.csv": text("file,label", "{file},size{odd}")})
    with pytest.raises(CdadError, match="give different classes"):
        classes_read(tmp_path)
    assert classes_read(tmp_path, labels_from="folders") == RIGHT
    assert classes_read(tmp_path, labels_from="table") == {"size0": 6, "size1": 6}


def test_a_table_from_elsewhere(tmp_path):
    write(tmp_path, under("set") | {"mine.txt": text("file,label"), "other.csv": b"a,b\n1,2"})
    assert classes_read(tmp_path / "set", labels=tmp_path / "mine.txt") == RIGHT
    with pytest.raises(CdadError, match=r"gets a label from other.csv.*such as IMG_000.png"):
        classes_read(tmp_path / "set", labels=tmp_path / "other.csv")
    with pytest.raises(CdadError, match="Give the images as the source"):
        classes_read(tmp_path / "other.csv")
    pd.concat([FRAME] * 100).to_parquet(tmp_path / "long.parquet")
    with pytest.raises(CdadError, match="too many rows"):
        classes_read(tmp_path / "set", labels=tmp_path / "long.parquet", limits={"files": 20})
    with pytest.raises(CdadError, match="does not exist"):
        classes_read(tmp_path / "set", labels=tmp_path / "none.csv")


@pytest.mark.parametrize(
    "files",
    [
        IMAGES | under("more", OTHERS) | {"a.csv": text("file,label")},
        IMAGES | under("more", OTHERS) | {"a.csv": text("file,label") + text("", "more/{file},")},
        FOLDERS | OTHERS,
        FOLDERS | under("Unlabelled", OTHERS),
        under("train", FOLDERS) | under("test", OTHERS),
    ],
    ids=range(5),
)
def test_one_folder_partly_labelled(tmp_path, files):
    source, pile = read_inputs(write(tmp_path, files), tmp_path)
    assert sorted(files[entry.path] for entry in source.entries) == sorted(IMAGES.values())
    assert sorted(files[entry.path] for entry in pile.entries) == sorted(OTHERS.values())
    assert not source.skipped and not source.warnings


def test_a_partly_labelled_folder_from_the_command_line_and_python(cli, tiny, tmp_path):
    write(tmp_path, under("set", IMAGES | under("more", OTHERS)) | {"a.csv": text("file,label")})
    folder, table = tmp_path / "set", tmp_path / "a.csv"
    flags = ["--out", tmp_path / "one", "--labels", table, *set_flags(tiny)]
    code, _, told = cli("discover", folder, folder, *flags)
    assert code == 0 and 'The labels are from the column "label" of a.csv' in told
    found = cdad.discover(None, folder, tmp_path / "two", tiny, labels=table).assignments()
    assert found[["path", "category"]].values.tolist() == [[f"more/{f}", name] for f, name in ROWS]
    pd.testing.assert_frame_equal(cdad.Run.open(tmp_path / "one").assignments(), found)


def test_a_folder_that_is_all_labelled_is_all_sorted(tmp_path):
    assert len(read_inputs(write(tmp_path, FOLDERS), tmp_path)[1].entries) == len(FOLDERS)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Written by the library that writes the Hub's."""
    import datasets

    folder = tmp_path_factory.mktemp("hub") / "data"
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=KNOWN))
    parts = {"train-00000-of-00002": ROWS[:5], "train-00001-of-00002": ROWS[5:]}
    for name, rows in (parts | {"test-00000-of-00001": ROWS[:3]}).items():
        columns = {
            "image": [{"bytes": IMAGES[file], "path": file} for file, _ in rows],
            "label": [KNOWN.index(label) if name in parts else -1 for _, label in rows],
        }
        dataset = datasets.Dataset.from_dict(columns, features)
        dataset.to_parquet(folder / f"{name}.parquet", batch_size=2)
    return folder.parent


def test_shards_with_the_images_inside(shards, tmp_path):
    zipped = write_zip(tmp_path / "a.zip", {f.name: f.read_bytes() for f in shards.glob("*/*")})
    for place in (shards, zipped):
        source, pile = read_inputs(place, place)
        found = {entry.read(): source.labels[entry.path] for entry in source.entries}
        assert found == {IMAGES[file]: label for file, label in ROWS}
        assert [entry.read() for entry in pile.entries] == list(IMAGES.values())[:3]
    _, pile = read_inputs(shards, shards / "data" / "test-00000-of-00001.parquet")
    assert pile.entries[2].path == "test-00000-of-00001.parquet#000002-IMG_002.png"


def test_shards_are_held_to_the_limits_and_to_being_whole(shards, tmp_path):
    with pytest.raises(CdadError, match=r"limits\.files"):
        read_inputs(shards, limits={"files": 10})
    assert classes_read(shards, limits={"file_megabytes": 0.0009}) == RIGHT
    with pytest.raises(CdadError, match="git lfs pull"):
        read_inputs(write(tmp_path, {"train-00000-of-00001.parquet": b"version https://git-lfs"}))
