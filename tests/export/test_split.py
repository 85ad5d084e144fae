"""Splits, and the labelled images in a data set."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from films import as_megadetector, as_yolo, scenes
from helpers import COLOURS, encoded, target_files, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import CocoDetection, ImageFolder

import cdad
from cdad.export.split import stratified

USUAL = np.array([0.8, 0.1, 0.1])


@given(st.lists(st.integers(3, 90), min_size=1, max_size=6), st.integers(0, 99))
def test_each_label_is_split_by_the_shares_and_the_checked_are_held_out_first(sizes, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    checked, rows = np.random.default_rng(seed).random(len(labels)) < 0.3, np.arange(len(labels))
    parts = stratified(labels, rows, checked, rows < 0, USUAL, seed)
    assert np.array_equal(parts, stratified(labels, rows, checked, rows < 0, USUAL, seed))
    for label, size in enumerate(sizes):
        own, held = labels == label, max(np.round(0.1 * size), 1)
        assert np.bincount(parts[own]).tolist() == [size - 2 * held, held, held]
        assert np.sum(checked & own & (parts > 0)) == min(2 * held, np.sum(checked & own))


@given(st.integers(0, 999), st.integers(8, 40))
def test_a_group_stays_whole_and_every_label_trains(seed, count):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(4, size=120), rng.permutation(120) % count
    parts = stratified(labels, groups, labels == 0, groups == 0, USUAL, seed)
    assert pd.Series(parts).groupby(groups).nunique().max() == 1 and set(parts) == {0, 1, 2}
    assert set(labels[parts == 0]) == set(labels) and not parts[groups == 0].any()


def test_one_video_cannot_be_split():
    frames = np.zeros(50, int)
    with pytest.raises(cdad.CdadError, match="Too few separate images are left for val"):
        stratified(np.arange(50) % 2, frames, frames > 0, frames > 0, USUAL, 0)


def test_class_folders_with_the_source_train_a_classifier_as_they_are(run, tmp_path, cli):
    checked = [f"{colour}/{n}.png" for colour in COLOURS for n in (4, 7)]
    run.confirm(checked)
    table = "file,Split,depth\nred/0.png,mine,1.10\nred/1.png,,2\n"
    run.add_metadata(write(tmp_path, {"table.csv": table.encode()}) / "table.csv")
    flags = "--format", "folders", "--split", "80,10,10", "--with-source"
    out = tmp_path / "out"
    assert cli("export", run.path, out, *flags)[0] == 0
    parts = [ImageFolder(out / name) for name in ("train", "val", "test")]
    assert [len(part) for part in parts] == [50 + 24, 5, 5]
    assert parts[0].classes == parts[1].classes == parts[2].classes
    table = pd.read_csv(out / "assignments.csv", dtype=str, keep_default_na=False)
    assert sorted(table.query("split != 'train'")["path"]) == sorted(checked)
    assert set(table.query("origin == 'labelled'")["category"]) == {"blue", "green", "red"}
    assert set(table["Split-2"]) == {"", "mine"} and set(table["depth"]) == {"", "1.10", "2"}


def test_imagefolder_and_the_tables_have_the_same_parts(run, tmp_path, monkeypatch, caplog):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    run.group(["red", "blue"], "bold")
    run.set_aside("green/0.png")
    how = {"split": (0.5, 0.25, 0.25), "with_source": True, "level": "group"}
    out = run.export(tmp_path / "out", "imagefolder", **how)
    assert "30 of the 30 held-out images are unchecked" in caplog.text
    loaded = datasets.load_dataset("imagefolder", data_dir=str(out), cache_dir=f"{out}-cache")
    table = pd.read_parquet(run.export(tmp_path / "table.parquet", "parquet", **how))
    for name, part in {"train": "train", "validation": "val", "test": "test"}.items():
        assert sorted(loaded[name]["path"]) == sorted(table["path"][table["split"] == part])
        assert set(loaded[name]["label"]) == {"bold", "green", "new-1", "new-2"}
    assert len(table) == 84 and table.query("split == ''")["path"].tolist() == ["green/0.png"]
    tasks = run.export(tmp_path / "tasks", "label-studio", **how) / "tasks.json"
    assert {task["data"]["split"] for task in json.loads(tasks.read_text())} == {
        "train",
        "val",
        "test",
    }


def test_a_resized_copy_is_in_the_same_part(source, tiny, tmp_path):
    files = target_files(6)
    pile = write(tmp_path / "pile", files)
    write(pile, {f"copy/{p}": encoded(Image.open(pile / p).resize((60, 60))) for p in files})
    run = cdad.discover(source, pile, tmp_path / "run", tiny)
    parts = pd.read_csv(run.export(tmp_path / "t.csv", split=(60, 20, 20)), index_col="path")[
        "split"
    ]
    copies = run.findings().query("kind == 'duplicate' and side == 'target'")
    copies = copies[copies["other"].isin(parts.index)]
    assert len(copies) > 20 and parts[copies["path"]].tolist() == parts[copies["other"]].tolist()


def test_detection_sets_keep_a_files_boxes_together(tiny, tmp_path):
    pile = write(tmp_path / "pile", as_megadetector(scenes(list(COLOURS), 20, first=100)))
    source = write(tmp_path / "set", as_yolo(scenes(count=8)))
    run, how = cdad.discover(source, pile, tmp_path / "run", tiny), {"split": (0.8, 0.2)}
    yolo = run.export(tmp_path / "yolo", "yolo", with_source=True, **how)
    settings = yaml.safe_load((yolo / "data.yaml").read_text())
    counts = {}
    for part in ("train", "val"):
        stems = {file.stem for file in (yolo / settings[part]).iterdir()}
        labels = list((yolo / "labels" / part).iterdir())
        assert stems == {file.stem for file in labels}
        assert {len(file.read_text().splitlines()) for file in labels} == {3}
        counts[part] = len(stems)
    assert sum(counts.values()) == 20 + 8 and 3 <= counts["val"] <= 4 and "test" not in settings
    coco = run.export(tmp_path / "coco", "coco", **how)
    parts = [CocoDetection(coco / p / "images", coco / p / "annotations.json") for p in counts]
    assert {len(boxes) for part in parts for _, boxes in part} == {3}
    assert parts[0].coco.cats == parts[1].coco.cats and sum(map(len, parts)) == 20


@pytest.mark.parametrize("split", [(0.8, 0.1), (0, 50, 50), (1.2, -0.2), "80,20", 0.8, (1,)])
def test_a_split_that_makes_no_sense_is_refused(finished, tmp_path, split):
    with pytest.raises(cdad.CdadError, match="add up to 1 or to 100"):
        finished.export(tmp_path / "out", "folders", split=split)
    assert not list(tmp_path.iterdir())
