"""Archives inside an input, 7z files, and inputs that are added in several parts."""

import io
import os
import tarfile
import zipfile
from collections import Counter

import py7zr
import pytest
from helpers import KNOWN, classes_read, read_inputs, source_files, target_files, write
from hypothesis import given, settings
from hypothesis import strategies as st

import cdad
from cdad import CdadError
from cdad.intake.containers.listing import open_listing
from cdad.intake.inputs import PACKED, Part, open_parts, pack
from cdad.settings import load_config

FILES = source_files(3)
RIGHT = dict.fromkeys(KNOWN, 3)
LIMITS = load_config().limits
KINDS = ("zip", "7z", "tar", "tar.gz")


def packed(files, kind="zip", **options):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    elif kind == "7z":
        quick = {} if options else {"filters": [{"id": py7zr.FILTER_LZMA2, "preset": 0}]}
        with py7zr.SevenZipFile(buffer, "w", **quick, **options) as archive:
            for name, data in files.items():
                archive.writestr(data, name)
    else:
        with tarfile.open(fileobj=buffer, mode=f"w:{kind[4:]}") as archive:
            for name, data in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def of_class(name):
    return {path.split("/")[1]: data for path, data in FILES.items() if path.startswith(name)}


def listed(place, **limits):
    with open_listing(place, LIMITS.model_copy(update=limits)) as listing:
        return {entry.path: entry.read() for entry in listing.entries}, dict(listing.skipped)


@settings(max_examples=15)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=3), st.booleans())
def test_archives_read_as_the_folders_that_they_unpack_to(tmp_path_factory, kinds, wrapped):
    files = right = {"empty.png": b"", **FILES}
    for kind in kinds:
        inside = {"more/" * wrapped + path: data for path, data in files.items()}
        files = {f"more.{kind}": packed(inside, kind), "own.png": FILES["red/0.png"]}
        right = {f"more/{path}": data for path, data in right.items()} | {
            "own.png": files["own.png"]
        }
    folder = write(tmp_path_factory.mktemp("pile"), files)
    assert listed(folder) == (right, {})
    whole = {path.removeprefix("more/"): data for path, data in right.items() if "/" in path}
    assert listed(folder / f"more.{kinds[-1]}") == (whole, {})


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_for_each_class(tmp_path, kind):
    archives = {f"{name}.{kind}": packed(of_class(name), kind) for name in KNOWN}
    assert classes_read(write(tmp_path / "set", archives)) == RIGHT
    assert classes_read(write(tmp_path, {"all.zip": packed(archives)}) / "all.zip") == RIGHT


@pytest.mark.skipif(not os.access("/proc/self/fd", os.R_OK), reason="counts Linux's open files")
def test_many_archives_do_not_each_hold_a_file_open(tmp_path):
    write(
        tmp_path,
        {f"{n}.{kind}": packed({f"{kind}.png": b"x"}, kind) for n in range(9) for kind in KINDS},
    )
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with open_listing(tmp_path, LIMITS) as listing:
        assert len(listing.entries) == 36
        assert len(os.listdir("/proc/self/fd")) <= before + 1  # noqa: PTH208


@pytest.mark.parametrize("folder", ["", "set/", "sorted/by hand "])
def test_an_archive_beside_its_unpacked_files_adds_no_copies(tmp_path, folder):
    files = {folder + path: data for path, data in FILES.items()}
    found, skipped = listed(write(tmp_path, files | {"set.zip": packed(FILES)}))
    assert found == files and "here already" in skipped["set.zip"]


def test_another_file_under_the_same_path_is_kept(tmp_path):
    write(
        tmp_path,
        {"a/1.png": b"1", "a/2.png": b"2", "a.zip": packed({"1.png": b"1", "2.png": b"3"})},
    )
    assert listed(tmp_path)[0] == {"a/1.png": b"1", "a/2.png": b"2", "a/2 (2).png": b"3"}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("x.zip", packed(FILES)[:500], "cut short"),
        ("x.7z", packed(FILES, "7z")[:500], "cut short"),
        ("x.7z", packed(FILES, "7z", password="secret"), "password"),
        ("x.tgz", packed(FILES, "tar.gz")[:500], "cut short"),
        ("x.rar", b"Rar!\x1a\x07\x00", "RAR"),
    ],
    ids=range(5),
)
def test_an_archive_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, data, cause):
    source, _ = read_inputs(write(tmp_path, FILES | {name: data}))
    assert cause in dict(source.skipped)[name] and name in source.warnings[0]
    with pytest.raises(CdadError, match=cause):
        listed(tmp_path / name)


@pytest.mark.parametrize("kind", KINDS)
def test_the_limits_hold_for_all_archives_together(tmp_path, kind):
    inner = packed({f"{n}.png": FILES["red/0.png"].ljust(100_000) for n in range(4)}, kind)
    write(tmp_path, {f"{n}.{kind}": inner for n in range(3)})
    assert len(listed(tmp_path, file_megabytes=0.2, files=12, unpacked_megabytes=1.3)[0]) == 12
    for limit, value in {"files": 11, "unpacked_megabytes": 1.1}.items():
        with pytest.raises(CdadError, match=f"limits.{limit}"):
            listed(tmp_path, **{limit: value})


def test_archives_are_not_followed_for_ever(tmp_path):
    files = FILES
    for _ in range(5):
        files = {"a.zip": packed(files)}
    found, skipped = listed(write(tmp_path, files))
    assert not found and "inside 3 archives" in skipped["a/a/a/a.zip"]


def test_the_refusal_of_a_huge_file_names_the_limit(tmp_path, source):
    slide = write(tmp_path / "a", {"slide.tif": b"II*\0"}) / "slide.tif"
    os.truncate(slide, 2_000_000)
    limit = {"file_megabytes": 1}
    for sides in ((source, slide), (source, slide.parent), (tmp_path, source)):
        with pytest.raises(CdadError, match=r"slide\.tif.*1 MB.*limits\.file_megabytes"):
            read_inputs(*sides, limits=limit)
    small = LIMITS.model_copy(update=limit)
    with (
        pytest.raises(CdadError, match="file_megabytes"),
        open_parts([Part(slide, "a")], small, False),
    ):
        pass


def test_a_run_sorts_and_exports_what_lies_in_archives(tmp_path, source, tiny):
    inside = target_files(2)
    pile = write(tmp_path / "pile", FILES | {"more.7z": packed(inside, "7z")})
    run = cdad.discover(source, pile, tmp_path / "run", tiny)
    assert set(run.assignments()["path"]) == {*FILES, *(f"more/{path}" for path in inside)}
    exported = run.export(tmp_path / "out", "folders").glob("*/*.png")
    assert {file.read_bytes() for file in exported} == {*FILES.values(), *inside.values()}


def classes_of_parts(root, *names):
    """What the preview shows, which must be what the run then reads."""
    parts = [Part(root / name, name) for name in names]
    with open_parts(parts, LIMITS, labelled=True) as joined:
        shown = joined.labelling.labels
    pack(parts, LIMITS, True, root / "source.zip")
    assert read_inputs(root / "source.zip", **PACKED.model_dump())[0].labels == shown
    return Counter(shown.values())


@pytest.mark.parametrize("name", ["x{}.png", "{}.png"], ids=["own names", "the table's names"])
@pytest.mark.parametrize(
    "parts",
    [("set", "red"), ("set/photos", "set/a.csv", "red"), ("set/a.csv", "set/photos", "red.zip")],
)
def test_a_forgotten_class_folder_beside_a_table(tmp_path, parts, name):
    known = [(path.split("/")[0], data) for path, data in FILES.items() if "red" not in path]
    rows = ["file,label", *(f"{n}.png,{label}" for n, (label, _) in enumerate(known))]
    files = {f"set/photos/{n}.png": data for n, (_, data) in enumerate(known)}
    red = {name.format(n): data for n, data in enumerate(of_class("red").values())}
    write(tmp_path, files | {"set/a.csv": "\n".join(rows).encode(), "red.zip": packed(red)})
    write(tmp_path / "red", red)
    assert classes_of_parts(tmp_path, *parts) == RIGHT


def test_a_folder_of_zips_and_folders_of_named_files_as_parts(tmp_path):
    write(tmp_path / "zips", {f"{name}.zip": packed(of_class(name)) for name in KNOWN[:2]})
    write(
        tmp_path / "red",
        {f"{s}_{f}": d + s.encode() for f, d in of_class("red").items() for s in ("dark", "pale")},
    )
    assert classes_of_parts(tmp_path, "zips", "red") == RIGHT | {"red": 6}
    assert classes_of_parts(tmp_path, "red") == {"dark": 3, "pale": 3}
