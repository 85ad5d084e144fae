"""Each export, read back by the tool that it is for."""

import csv
import json
import zipfile
from collections import Counter
from urllib.parse import unquote

import pandas as pd
import pytest
from helpers import target_files, write_zip
from hypothesis import given
from hypothesis import strategies as st

import cdad
from cdad.runs.export.names import Names

ODD_PATHS = ["=1+1.png", '@x/été, "vu".png', "a/same.png", "b/same.png", "c/SAME.png", "con.png"]
ODD_NAMES = {
    "red": "=HYPERLINK(1)",
    "green": "../up",
    "blue": "<b>&été",
    "new-1": "test",
    "new-2": "Test",
}


@pytest.fixture(scope="module")
def originals():
    files = target_files()
    return {
        ODD_PATHS[n] if n < len(ODD_PATHS) else path: data
        for n, (path, data) in enumerate(files.items())
    }


@pytest.fixture(scope="module")
def odd(source, tiny, originals, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    run = cdad.discover(source, write_zip(folder / "pile.zip", originals), folder / "run", tiny)
    for old, new in ODD_NAMES.items():
        run.rename(old, new)
    run.set_aside("blue/0.png")
    return run


def test_csv_has_accents_and_no_live_formula(odd, tmp_path):
    file = odd.export(tmp_path / "out.csv")
    assert file.read_bytes() == (odd.path / "assignments.csv").read_bytes()
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    with file.open(encoding="utf-8-sig", newline="") as text:
        assert not any(
            cell.startswith(tuple("=+-@")) for row in csv.reader(text) for cell in (row[0], row[2])
        )
    table = pd.read_csv(file).set_index("path")
    assert table.loc['./@x/été, "vu".png', "category"] == "'=HYPERLINK(1)"
    odd.move("./=1+1.png", "=HYPERLINK(1)")
    odd.undo()


def test_class_folders_in_torchvision(odd, originals, tmp_path):
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(odd.export(tmp_path / "out", "folders"))
    assert sorted(Counter(dataset.targets).values()) == [11, 12, 12, 12, 12]
    assert len({name.casefold() for name in dataset.classes}) == 5
    exported = {file.read_bytes() for file in (tmp_path / "out").glob("*/*")}
    assert exported == set(originals.values()) - {originals["blue/0.png"]}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with zipfile.ZipFile(odd.export(tmp_path / "out.zip", "folders")) as archive:
        assert {archive.read(name) for name in archive.namelist()} == exported


def test_imagefolder_in_datasets(odd, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = odd.export(tmp_path / "out", "imagefolder")
    loaded = datasets.load_dataset(
        "imagefolder", data_dir=str(folder), cache_dir=str(tmp_path / "cache")
    )
    assert list(loaded) == ["train"]
    assert Counter(loaded["train"]["label"])["<b>&été"] == 11
    assert len(loaded["train"]) == 59
    assert loaded["train"][0]["image"].size == (48, 48)


def test_label_studio_accepts_the_tasks(odd, originals, tmp_path):
    from label_studio_sdk.label_interface import LabelInterface

    folder = odd.export(tmp_path / "out", "label-studio")
    interface = LabelInterface((folder / "labeling_config.xml").read_text(encoding="utf-8"))
    interface.validate()
    tasks = json.loads((folder / "tasks.json").read_text())
    assert len(tasks) == 59
    for task in tasks:
        assert interface.validate_prediction(task["predictions"][0])
        place = unquote(task["data"]["image"].removeprefix("/data/local-files/?d="))
        assert (folder / place).read_bytes() == originals[task["data"]["path"]]


def test_the_report_in_chromium(odd, tmp_path, new_page):
    page, fetched = new_page(), []
    page.on("request", lambda request: fetched.append(request.url))
    url = odd.export(tmp_path, "report").as_uri()
    page.goto(url)
    assert set(page.locator("h2").all_inner_texts()) == set(ODD_NAMES.values())
    assert page.locator("circle").count() == 60
    assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") == 40
    assert fetched == [url]


@pytest.mark.parametrize("format", ["csv", "folders", "imagefolder", "label-studio", "report"])
def test_an_export_never_overwrites(cli, finished, tmp_path, format):
    assert cli("export", finished.path, tmp_path / "out", "--format", format)[0] == 0
    code, _, errors = cli("export", finished.path, tmp_path / "out", "--format", format)
    assert code == 2 and "never overwrites" in errors


def test_a_data_set_is_not_written_into_the_target(finished, target):
    with pytest.raises(cdad.CdadError, match="inside the target"):
        finished.export(target / "sorted", "folders")


@given(
    st.lists(
        st.text(max_size=300) | st.sampled_from(["a", "A", "a (2)", "..", "a.", "NUL"]), max_size=12
    )
)
def test_exported_names_are_distinct_and_stay_in_their_folder(wanted):
    given_out = list(map(Names().folder, wanted))
    assert len({name.casefold() for name in given_out}) == len(wanted)
    for name in given_out:
        assert 0 < len(name.encode()) < 255
        assert not set(name) & set('/\\:*?"<>|\0') and not name.startswith(".") and name != "NUL"
