"""Where exports go, and where their originals come from."""

import csv
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import PureWindowsPath

import pandas as pd
import pytest
from browsing import button, download, said
from helpers import ROOT, target_files, write_zip
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import cdad
from cdad.export.destination import Names, _unlimited
from cdad.export.formats import FORMATS
from cdad.jobs.job import Job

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


def test_odd_names_stay_inside_the_class_folders(odd, originals, tmp_path):
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(odd.export(tmp_path / "out", "folders"))
    assert sorted(Counter(dataset.targets).values()) == [11, 12, 12, 12, 12]
    assert len({name.casefold() for name in dataset.classes}) == 5
    exported = {file.read_bytes() for file in (tmp_path / "out").glob("*/*")}
    assert exported == set(originals.values()) - {originals["blue/0.png"]}
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with zipfile.ZipFile(odd.export(tmp_path / "out.zip", "folders")) as archive:
        assert {archive.read(name) for name in archive.namelist() if "/" in name} == exported
        assert {info.external_attr >> 16 & 0o777 for info in archive.infolist()} == {0o644}


def test_the_report_in_chromium(odd, tmp_path, new_page):
    page, fetched = new_page(), []
    page.on("request", lambda request: fetched.append(request.url))
    url = odd.export(tmp_path, "report").as_uri()
    page.goto(url)
    assert set(page.locator("h2").all_inner_texts()) == set(ODD_NAMES.values())
    assert page.locator("circle").count() == 60
    assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") == 40
    assert fetched == [url]


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_never_overwrites(cli, finished, tmp_path, format):
    assert cli("export", finished.path, tmp_path / "out", "--format", format)[0] == 0
    code, _, errors = cli("export", finished.path, tmp_path / "out", "--format", format)
    assert code == 2 and "never overwrites" in errors


def test_a_data_set_is_not_written_into_the_target(finished, target):
    with pytest.raises(cdad.CdadError, match="inside the target"):
        finished.export(target / "sorted", "folders")


@pytest.fixture
def moved(tmp_path):
    return tmp_path / "moved"


@pytest.fixture
def moved_from(source, target, tiny, moved, tmp_path):
    """A run whose pile has been moved."""
    pile = shutil.copytree(target, tmp_path / "pile")
    run = cdad.discover(source, pile, tmp_path / "run", tiny)
    pile.rename(moved)
    return run


def test_all_the_missing_are_listed_and_can_be_left_out(cli, moved_from, moved, tmp_path):
    (moved / "red/1.png").unlink()
    (moved / "blue/2.png").write_bytes(b"edited")
    (moved / "green/3.png").rename(moved / "renamed")
    command = [
        "export",
        moved_from.path,
        tmp_path / "out",
        "--format",
        "folders",
        "--images",
        moved,
    ]
    code, _, errors = cli(*command)
    assert code == 2 and errors.endswith("--skip-missing.\n  blue/2.png\n  red/1.png\n")
    assert not (tmp_path / "out").exists()
    code, _, errors = cli(*command, "--skip-missing")
    assert code == 0 and "2 image(s) are missing" in errors
    assert (
        len(list(tmp_path.glob("out/*/*")))
        == len(pd.read_csv(tmp_path / "out/assignments.csv"))
        == 58
    )


def test_originals_are_found_in_a_renamed_zip(moved_from, tmp_path):
    files = {f"pile/{path}": data for path, data in target_files().items()}
    archive = write_zip(tmp_path / "pile (1).zip", files)
    assert (
        len(list(moved_from.export(tmp_path / "out", "folders", images=archive).glob("*/*"))) == 60
    )


KILLED_EXPORT = """
import os, pathlib, sys, cdad
name, calls = sys.argv[3], [None] * 2
real = getattr(pathlib.Path, name)
setattr(pathlib.Path, name, lambda *a: real(*a) if calls and not calls.pop() else os._exit(9))
cdad.Run.open(sys.argv[1]).export(sys.argv[2], "folders")
"""


@pytest.mark.parametrize("during", ["write_bytes", "replace"])
def test_a_killed_export_does_not_block_the_next(finished, tmp_path, during):
    command = [sys.executable, "-c", KILLED_EXPORT, finished.path, tmp_path, during]
    assert subprocess.run(command, cwd=ROOT).returncode == 9 and any(tmp_path.iterdir())
    finished.export(tmp_path, "folders")
    assert (len(list(tmp_path.iterdir())), len(list(tmp_path.glob("*/*")))) == (6, 60)


def test_the_report_suggests_no_names_for_a_category_that_has_one(run, tmp_path, monkeypatch):
    words = {3: ["walrus"], 4: ["teapot"]}
    monkeypatch.setattr("cdad.queries.overview.suggestions", lambda *_: words)
    run.rename("new-1", "fox")
    text = run.export(tmp_path, "report").read_text(encoding="utf-8")
    assert "walrus" not in text and "teapot" in text


def test_the_page_asks_where_the_originals_are(server, new_page, moved_from, moved):
    job = Job.create(
        server.home / "runs", {"owner": "local", "name": "a"}, {"run": moved_from.path}
    )
    (moved / "red/1.png").unlink()
    page = new_page()
    page.goto(f"{server.url}#run={job.id}&step=export")
    page.locator("[data-format=folders]").click()
    expect(page.locator("dialog")).to_contain_text("None of the original images")
    page.get_by_label("Where the images are now").fill(str(moved))
    button(page, "Look there").click()
    expect(page.locator(".missing")).to_have_text("red/1.png")
    with zipfile.ZipFile(download(page, button(page, "Go on without them")).path()) as archive:
        assert len(archive.namelist()) == 59 + 1
    said(page, "1 image(s) are missing, and were left out")
    page.get_by_label("Images to export").select_option("checked")
    page.locator("[data-format=csv]").click()
    said(page, "No image has been checked yet")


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


@given(st.text("a猫 .", max_size=300), st.text("b犬", max_size=300))
def test_an_exported_path_leaves_room_for_its_place_on_windows(category, stem):
    home = Names().folder(category)
    names = Names(within=home)
    assert all(len(f"{home}/{names.file(stem, '.jpeg')}") <= 160 for _ in range(12))


@pytest.mark.parametrize(
    ("path", "spelled"),
    [
        (r"C:\data\..\sorted", r"\\?\C:\sorted"),
        (r"\\nas\lab\sorted", r"\\?\UNC\nas\lab\sorted"),
        (r"\\?\C:\sorted", r"\\?\C:\sorted"),
    ],
)
def test_on_windows_an_export_is_written_past_the_limit_on_paths(path, spelled):
    assert str(_unlimited(PureWindowsPath(path)) / "a/b.png") == spelled + r"\a\b.png"
