import os
import stat
import tarfile
import tracemalloc
import unicodedata
import zipfile

import pytest
from helpers import blob, encoded, source_files, write, write_zip

from cdad import CdadError
from cdad.intake.containers.listing import open_listing
from cdad.intake.scan import Scanner
from cdad.settings import load_config

IMAGE = encoded(blob("red", 0))


@pytest.fixture
def scan(tmp_path):
    def read(place, side="source", encoding=None, **limits):
        with open_listing(place, load_config({"limits": limits}).limits, None, encoding) as listing:
            return getattr(Scanner(tmp_path / "scratch", bool), side)(listing)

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


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("été 猫", "utf-8"),
        *((name, "cp437") for name in ("grün", "Öl", "été", "Straße", "piña à 5°", "SÜD", "pää")),
    ],
)
def test_zip_names_in_utf8_or_the_standard_code_page(tmp_path, scan, name, encoding):
    archive = unflagged_zip(tmp_path / "a.zip", f"{name}.png".encode(encoding))
    assert paths(scan(archive, "target")) == [f"{name}.png"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp932") for name in ("猫", "犬", "ネコ", "写真")),
        *((name, "cp866") for name in ("кошка", "ДОМ", "еж")),
        *((name, "cp1252") for name in ("grün", "plátano", "été")),
        ("狗", "gbk"),
        ("고양이", "cp949"),
        ("cão", "cp850"),
        ("søt", "cp850"),
        ("żółw", "cp852"),
    ],
)
def test_zip_names_in_another_encoding_are_never_garbled(tmp_path, scan, name, encoding):
    archive = unflagged_zip(tmp_path / "a.zip", f"{name}.png".encode(encoding))
    with pytest.raises(CdadError, match="--zip-encoding"):
        scan(archive, "target")
    assert paths(scan(archive, "target", encoding)) == [f"{name}.png"]


def write_tar(path, folder, compression="gz"):
    with tarfile.open(path, f"w:{compression}") as archive:
        archive.add(folder, "./set")
    return path


@pytest.mark.parametrize(
    ("name", "compression"), [("tar", ""), ("tar.gz", "gz"), ("tgz", "gz"), ("tar.xz", "xz")]
)
def test_a_tar_file_is_read_as_its_folder(tmp_path, scan, name, compression):
    extra = {"grün/1.png": IMAGE, "red/notes.txt": b"x" * 999, "red/._0.png": b"x"}
    folder = write(tmp_path / "set", source_files() | extra)
    os.link(folder / "red/1.png", folder / "red/same.png")
    archive = write_tar(tmp_path / f"set.{name}", folder, compression)
    packed, plain = scan(archive), scan(folder)
    assert (content(packed), paths(packed)) == (content(plain), paths(plain))
    for limit, value in {"files": 5, "unpacked_megabytes": 0.001}.items():
        with pytest.raises(CdadError, match=f"limits.{limit}"):
            scan(archive, **{limit: value})
    whole = archive.read_bytes()
    for size in (len(whole) // 2, len(whole) // 2048 * 512):
        archive.write_bytes(whole[:size])
        with pytest.raises(CdadError, match="cut short"):
            scan(archive)


def test_a_link_in_a_tar_file_is_not_followed(tmp_path, scan):
    write(tmp_path, {"other.png": IMAGE, "set/a.png": IMAGE})
    (tmp_path / "set/b.png").symlink_to(tmp_path / "other.png")
    side = scan(write_tar(tmp_path / "set.tgz", tmp_path / "set"), "target")
    assert side.skipped == [("b.png", "a link inside an archive")]


def test_a_large_file_of_another_kind_is_passed_over_by_its_first_bytes(tmp_path, scan):
    pile = write(tmp_path / "pile", {"a.png": IMAGE, "clip.jpg": b"%PDF-1.7"})
    os.truncate(pile / "clip.jpg", 100_000_000)
    tracemalloc.start()
    skipped = scan(pile, "target").skipped
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert skipped == [("clip.jpg", "not an image in a supported format")] and peak < 20_000_000


def test_running_out_of_memory_is_not_blamed_on_the_file(tmp_path, scan, monkeypatch):
    monkeypatch.setattr("cdad.intake.pixels.decode._flatten", lambda _: bytearray(2**62))
    with pytest.raises(CdadError, match=r"memory ran out while reading a\.png"):
        scan(write(tmp_path / "pile", {"a.png": IMAGE}), "target")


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
    reason = "larger than 1 MB, which is the limit (limits.file_megabytes)"
    assert scan(bomb, "target", file_megabytes=1).skipped == [("a.png", reason)]
    monkeypatch.delattr(zipfile, "ZipExtFile")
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
def test_links_are_followed_without_looping_and_pipes_are_not_read(tmp_path, scan):
    write(tmp_path, {"store/b.png": IMAGE, "pile/a.png": IMAGE})
    for name, leads_to in {
        "pile/file.png": "../store/b.png",
        "pile/folder": "../store",
        "pile/self": ".",
        "pile/up": "..",
        "pile/broken.png": "gone.png",
        "store/back": "../pile",
    }.items():
        (tmp_path / name).symlink_to(leads_to)
    os.mkfifo(tmp_path / "pile/pipe.png")
    side = scan(tmp_path / "pile", "target")
    assert paths(side) == ["a.png", "file.png", "folder/b.png"]
    assert list(dict(side.skipped)) == ["broken.png", "folder/back", "pipe.png", "self", "up"]
