"""Each export gives back what the run shows: to its real reader, and to cdad as a source."""

import json
import re
import shutil
import subprocess
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import free_port
from helpers import blob, encoded, read_inputs, target_files, write
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import cdad

AWKWARD = ["001", "01", "1.10", "NA", "null", "+18 people", "'=x", "2024-01-15", "True", "a/b"]
AWKWARD += ["train", "test", "Test", "no-fit", "#recycle", ".x", 'a,"b"', "<&>", "猫", "$x", "a;b"]
NAMES = st.lists(
    st.sampled_from(AWKWARD)
    | st.text(
        st.characters(categories=["Lo", "P", "S"], max_codepoint=0x2FF), min_size=1, max_size=9
    ),
    min_size=5,
    max_size=5,
    unique=True,
)
FACTS = ["path", "category", "confidence", "flag", "checked"]


def over_awkward_names(test):
    test = example(names=["001", "01", "1.10", "2", "3"])(test)
    test = example(names=["NA", "+18 people", "train", "test", "no-fit"])(test)
    test = example(names=["$5 bill", "cat", "'=x", "a/b", "#recycle"])(test)
    return settings(max_examples=4)(given(names=NAMES)(test))


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """Named as downloads are, with one category that is all HEIC."""
    endings = [".jfif", "", ".png?w=300", ".JPG", "[1] é%20.png"]
    files = {}
    for n, (path, data) in enumerate(target_files(5, first=300).items()):
        colour = path.split("/")[0]
        heic = encoded(blob(colour, 300 + n, (225, 225, 225)), "HEIF")
        files[f"{n // 5}/00{n % 5}{endings[n % 5]}"] = heic if colour == "green" else data
    return write(tmp_path_factory.mktemp("batch"), files)


@pytest.fixture(scope="module")
def batch(finished, pile, tmp_path_factory):
    """With images that are flagged no-fit, checked and set aside."""
    folder = tmp_path_factory.mktemp("runs")
    parent = cdad.Run.open(shutil.copytree(finished.path, folder / "parent"))
    parent.set_aside(parent.assignments().query("path.str.startswith('purple')")["path"])
    run = cdad.apply(parent, pile, folder / "batch")
    run.move("0/000.jfif", to="blue")
    run.move("0/001", to="by hand")
    run.set_aside("0/003.JPG")
    assert set(run.assignments()["flag"]) == {"", "no-fit", "set-aside"}
    return run


@pytest.fixture
def renamed(batch, tmp_path_factory):
    def rename(names):
        folder = tmp_path_factory.mktemp("export")
        run = cdad.Run.open(shutil.copytree(batch.path, folder / "run"))
        table = run.assignments().query("flag != 'set-aside'")
        for old, new in zip(table["category"].unique(), names, strict=False):
            run.rename(old, new)
        return run, run.assignments().query("flag != 'set-aside'"), folder / "out"

    return rename


def labelled(table):
    """As a data set labels them."""
    apart = "no-fit-2" if "no-fit" in set(table["category"]) else "no-fit"
    return table.assign(category=table["category"].mask(table["flag"] == "no-fit", apart))


def rows(table):
    return sorted(table[FACTS].itertuples(index=False, name=None))


@over_awkward_names
def test_imagefolder_in_datasets(renamed, monkeypatch, names):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    run, shown, out = renamed(names)
    run.export(out, "imagefolder", convert=True)
    loaded = datasets.load_dataset("imagefolder", data_dir=str(out), cache_dir=f"{out}-cache")
    assert list(loaded) == ["train"]
    assert {image.size for image in loaded["train"]["image"]} == {(48, 48)}
    plain = pd.read_parquet(out / "train/metadata.parquet")
    assert len([file for file in out.rglob("*") if file.is_file()]) == len(shown) + 1
    assert all((out / "train" / name).is_file() for name in plain["file_name"])
    for table in (loaded["train"].to_pandas(), plain):
        assert rows(table.rename(columns={"label": "category"})) == rows(labelled(shown))


@over_awkward_names
def test_class_folders_in_torchvision(renamed, names):
    from torchvision.datasets import ImageFolder

    run, shown, out = renamed(names)
    dataset = ImageFolder(run.export(out, "folders", convert=True))
    assert [image.size for image, _ in dataset] == [(48, 48)] * len(shown)
    table = pd.read_csv(out / "assignments.csv", keep_default_na=False).set_index("file_name")
    shown = shown.set_index("path")
    pairs = set()
    for file, number in dataset.samples:
        row = shown.loc[table.loc[file.removeprefix(f"{out}/"), "path"]]
        pairs.add((number, None if row["flag"] else row["category"]))
    assert len(pairs) == len(dataset.classes) == len({name for _, name in pairs})


@over_awkward_names
def test_label_studio_accepts_the_tasks(renamed, pile, names):
    from label_studio_sdk.label_interface import LabelInterface

    run, shown, out = renamed(names)
    run.export(out, "label-studio")
    interface = LabelInterface((out / "labeling_config.xml").read_text(encoding="utf-8"))
    interface.validate()
    shown_choices = ElementTree.parse(out / "labeling_config.xml").iter("Choice")
    assert not any(re.search(r"\$\w", choice.get("value")) for choice in shown_choices)
    found = []
    for task in json.loads((out / "tasks.json").read_text()):
        data, (prediction,) = task["data"], task["predictions"]
        assert interface.validate_prediction(prediction)
        assert len(task["annotations"]) == data["checked"]
        place = unquote(data["image"].removeprefix("/data/local-files/?d="))
        assert (out / place).read_bytes() == (pile / data["path"]).read_bytes()
        found.append(data | {"category": prediction["result"][0]["value"]["choices"][0]})
    assert rows(pd.DataFrame(found)) == rows(labelled(shown))


@over_awkward_names
def test_parquet_in_pandas(renamed, names):
    run, _, out = renamed(names)
    table = pd.read_parquet(run.export(out.with_suffix(".parquet"), "parquet"))
    expected = run.assignments()
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False)
    vectors = np.stack(table["embedding"])
    nearest = (vectors @ vectors.T - 2 * np.eye(len(table))).argmax(axis=1)
    colours = table["path"].str[0].to_numpy()
    assert np.mean(colours[nearest] == colours) > 0.9


@pytest.fixture(scope="module")
def fiftyone(tmp_path_factory):
    """With a database of its own, on loopback."""
    if not find_spec("fiftyone") or not shutil.which("mongod"):
        pytest.skip("needs mongod on PATH, and `make test-readers`")
    folder, port = tmp_path_factory.mktemp("mongodb"), free_port()
    command = ["mongod", "--dbpath", folder, "--port", str(port), "--bind_ip", "127.0.0.1"]
    with (
        subprocess.Popen([*command, "--nounixsocket"], stdout=subprocess.DEVNULL) as database,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("FIFTYONE_DATABASE_URI", f"mongodb://127.0.0.1:{port}")
        patch.setenv("FIFTYONE_DO_NOT_TRACK", "true")
        try:
            yield import_module("fiftyone")
        finally:
            database.terminate()


def test_yolo_in_its_real_reader(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    data = pytest.importorskip("ultralytics.data", reason="needs `make test-readers`")
    monkeypatch.setattr(data.utils, "check_font", lambda *_: None)  # It would download one.
    root = finished.export(tmp_path / "yolo", "yolo", split=(0.6, 0.2, 0.2))
    described, found = data.utils.check_det_dataset(root / "data.yaml", autodownload=False), []
    for part in ("train", "val", "test"):
        labels = data.YOLODataset(described[part], data=described, augment=False).labels
        found += [(part, described["names"][int(label["cls"].item())]) for label in labels]
        assert all(label["bboxes"].tolist() == [[0.5, 0.5, 1, 1]] for label in labels)
    table = pd.read_csv(root / "assignments.csv")
    assert sorted(found) == sorted(zip(table["split"], table["category"], strict=True))


@over_awkward_names
def test_fiftyone_in_its_real_reader(renamed, fiftyone, names):
    run, shown, out = renamed(names)
    dataset = fiftyone.Dataset.from_dir(
        str(run.export(out, "fiftyone")), dataset_type=fiftyone.types.FiftyOneDataset
    )
    fields = ["path", "category.label", "category.confidence", "flag", "checked"]
    assert sorted(zip(*dataset.values(fields), strict=True)) == rows(labelled(shown))
    points = dataset.load_brain_results("cdad_map").points
    assert points.tolist() == shown[["umap_x", "umap_y"]].values.tolist()


@over_awkward_names
def test_every_export_can_be_handed_back_as_a_source(renamed, pile, names):
    run, shown, out = renamed(names)
    shown = shown.query("flag == ''")
    right = dict(zip(shown["path"], shown["category"], strict=True))
    by_content = {(pile / path).read_bytes(): name for path, name in right.items()}
    for format in ("folders", "imagefolder", "label-studio", "fiftyone"):
        place = run.export(out / format, format)
        labels = read_inputs(place)[0].labels
        assert {(place / path).read_bytes(): name for path, name in labels.items()} == by_content
        assert read_inputs(run.export(out / f"{format}.zip", format))[0].labels == labels
    for format in ("csv", "parquet"):
        assert read_inputs(pile, labels=run.export(out, format))[0].labels == right
    assert list(read_inputs(out / "assignments.parquet")[0].labels.values()) == [*right.values()]


def test_class_folders_that_were_corrected_by_hand_are_read_as_they_lie(batch, tmp_path):
    out = batch.export(tmp_path / "out", "folders")
    (out / "no-fit").rename(out / "plum")
    moved = next(out.glob("green/*")).rename(out / "red" / "moved.heic")
    labels = read_inputs(out)[0].labels
    assert labels[moved.relative_to(out).as_posix()] == "red"
    assert {name for path, name in labels.items() if path.startswith("plum/")} == {"plum"}


def test_files_get_their_true_endings_and_stay_as_they_are(batch, pile, tmp_path, caplog):
    files = list(batch.export(tmp_path / "out", "folders").glob("*/*"))
    assert {(f.suffix, Image.open(f).format) for f in files} == {(".png", "PNG"), (".heic", "HEIF")}
    assert {f.read_bytes() for f in files} < {f.read_bytes() for f in pile.glob("*/*")}
    assert "5 image(s) are HEIC" in caplog.text


@pytest.mark.parametrize("format", ["csv", "parquet", "folders", "label-studio", "report"])
def test_only_checked_or_confident_rows(batch, tmp_path, format):
    def exported(name, **choice):
        place = batch.export(tmp_path / name, format, **choice)
        if format == "report":
            return place.read_text(encoding="utf-8").count("<circle")
        if place.is_dir():
            return len(list(place.glob("*/*")))
        return len((pd.read_csv if format == "csv" else pd.read_parquet)(place))

    table = batch.assignments().query("flag == ''")
    least = table["confidence"].median()
    assert exported("checked", only_checked=True) == 2
    assert exported("fitting", min_confidence=0) == len(table) < 24
    assert exported("sure", min_confidence=least) == (table["confidence"] >= least).sum()
    with pytest.raises(cdad.CdadError, match="between 0 and 1"):
        exported("percent", min_confidence=90)
