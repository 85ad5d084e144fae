import os
import stat
import unicodedata
import zipfile

import pytest
from helpers import blob, encoded, source_files, write, write_zip

from cdad import CdadError
from cdad.config import load_config
from cdad.intake.listing import open_listing
from cdad.intake.scan import Scanner

IMAGE = encoded(blob("red", 0))


@pytest.fixture
def scan(tmp_path):
    def read(place, side="source", **limits):
        with open_listing(place, load_config({"limits": limits}).limits) as listing:
            return getattr(Scanner(tmp_path / "thumbnails", tmp_path / "scratch", bool), side)(
                listing
            )

    return read


def content(side):
    return [picture.digest for picture in side.pictures], side.labels, side.skipped, side.warnings


def paths(side):
    return sorted(picture.path for picture in side.pictures)


CLUTTER = ("__MACOSX/red/._0.png", "red/._0.png", ".DS_Store", "red/Thumbs.db", ".cache/x/1.png")
ARRANGEMENTS = {
    "wrapped": lambda files: {f"export/images/{name}": data for name, data in files.items()},
    "nested": lambda files: {
        name.replace("/", "/2024/june/"): data for name, data in files.items()
    },
    "cluttered": lambda files: files | dict.fromkeys(CLUTTER, IMAGE),
    "odd endings": lambda files: {
        name.replace(".png", ".JPG"): data for name, data in files.items()
    },
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_folders_and_zips_give_the_same_however_arranged(tmp_path, source, scan, arrange):
    files = arrange(source_files())
    folder = scan(write(tmp_path / "set", files))
    assert content(folder) == content(scan(source))
    windows = {"set\\" + name.replace("/", "\\"): data for name, data in files.items()}
    for members in (files, windows):
        zipped = scan(write_zip(tmp_path / "set.zip", members))
        assert (content(zipped), paths(zipped)) == (content(folder), paths(folder))


def test_names_in_any_script_and_either_composition(tmp_path, scan):
    names = ["café", unicodedata.normalize("NFD", "café"), "猫", 'a, "b" c']
    side = scan(
        write_zip(
            tmp_path / "a.zip",
            {f"{name}/{n}.png": encoded(blob("red", n)) for n, name in enumerate(names)},
        )
    )
    assert sorted(side.labels) == ['a, "b" c', "café", "café", "猫"]


def unflagged_zip(path, name):
    stand_in = "x" * len(name)
    path.write_bytes(
        write_zip(path, {stand_in: IMAGE}).read_bytes().replace(stand_in.encode(), name)
    )
    return path


def test_zip_names_are_utf8_flagged_or_not(tmp_path, scan):
    assert paths(scan(unflagged_zip(tmp_path / "a.zip", "été.png".encode()), "target")) == [
        "été.png"
    ]
    with pytest.raises(CdadError, match=r"not in UTF-8.*Unzip it"):
        scan(unflagged_zip(tmp_path / "b.zip", "été.png".encode("cp850")), "target")


def test_warnings(tmp_path, scan):
    files = source_files() | {
        "stray.png": IMAGE,
        "Red/1.png": encoded(blob("red", 50)),
        "blue/x.png": IMAGE,
    }
    side = scan(write_zip(tmp_path / "a.zip", files))
    for expected in (
        "1 loose file",
        "Red and red differ only in case",
        "missed: Red (1)",
        "blue/x.png = red/0.png",
    ):
        assert any(expected in warning for warning in side.warnings)
    assert side.skipped == [("stray.png", "not inside a class folder")]


@pytest.mark.parametrize(
    ("limit", "value"),
    [("files", 5), ("total_megabytes", 0.001), ("nesting", 2), ("classes", 2)],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_input_past_a_limit_is_refused(tmp_path, scan, limit, value, zipped):
    files = ARRANGEMENTS["nested"](source_files())
    place = write_zip(tmp_path / "a.zip", files) if zipped else write(tmp_path / "a", files)
    with pytest.raises(CdadError, match=f"limits.{limit}"):
        scan(place, **{limit: value})


def test_a_zip_bomb_is_refused_unread(tmp_path, scan, monkeypatch):
    bomb = write_zip(tmp_path / "a.zip", {"a.png": bytes(20_000_000), "b.png": IMAGE})
    assert scan(bomb, "target", file_megabytes=1).skipped == [("a.png", "larger than 1 MB")]
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(CdadError, match="unpacked_megabytes"):
        scan(bomb, unpacked_megabytes=10)


def test_archive_entries_stay_inside(tmp_path, scan):
    link = zipfile.ZipInfo("link.png")
    link.external_attr = stat.S_IFLNK << 16
    outside = ["../up.png", "/root.png", "C:\\drive.png", "a/../../up.png", link]
    side = scan(
        write_zip(tmp_path / "a.zip", dict.fromkeys(["fine.png", *outside], IMAGE)), "target"
    )
    assert (paths(side), len(side.skipped)) == (["fine.png"], 5)


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_stay_inside_and_pipes_are_not_read(tmp_path, scan):
    write(tmp_path, {"private/secret.png": IMAGE, "pile/a.png": IMAGE})
    pile = tmp_path / "pile"
    for name, leads_to in {
        "own.png": "a.png",
        "out.png": "../private/secret.png",
        "dir": "../private",
        "loop": ".",
    }.items():
        (pile / name).symlink_to(leads_to)
    os.mkfifo(pile / "pipe.png")
    side = scan(pile, "target")
    assert paths(side) == ["a.png", "own.png"]
    assert [path for path, _ in side.skipped] == ["dir", "loop", "out.png", "pipe.png"]
