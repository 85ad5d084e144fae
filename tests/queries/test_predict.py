import json

import numpy as np
import pandas as pd
import pytest
from films import shots, video
from helpers import blob, encoded, target_files, write, write_zip
from PIL import Image

import cdad

MORE = target_files(4, first=500)


@pytest.fixture(scope="module")
def more(tmp_path_factory):
    return write(tmp_path_factory.mktemp("more") / "more", MORE)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_it_knows_what_was_taught_and_changes_nothing(run, more):
    own = run.assignments().set_index("path")["category"]
    for colour in ("yellow", "purple"):
        run.rename(own[f"{colour}/0.png"], colour)
    before = contents(run.path)
    found = run.predict(more)
    assert list(found) == ["path", "category", "confidence", "flag"]
    assert list(found["path"]) == [f"{more.as_posix()}/{path}" for path in sorted(MORE)]
    assert list(found["category"]) == [path.partition("/")[0] for path in sorted(MORE)]
    assert set(found["flag"]) == {""} and found["confidence"].between(0.5, 1).all()
    assert contents(run.path) == before
    later = cdad.apply(run, more).assignments().query("batch == 'more'")
    assert list(later["category"]) == list(found["category"])


def test_an_answer_does_not_depend_on_its_company_or_its_form(finished, more, tmp_path):
    files = [more / path for path in sorted(MORE)]
    together = finished.predict(more).drop(columns="path")
    burst = [Image.open(files[0]).resize((40 + n, 48)) for n in range(30)]
    for other in (
        pd.concat([finished.predict(file) for file in files], ignore_index=True),
        finished.predict([*map(Image.open, files), *burst])[: len(files)],
        finished.predict(str(write_zip(tmp_path / "more.zip", MORE))),
    ):
        pd.testing.assert_frame_equal(other.drop(columns="path"), together, atol=2e-4)
    assert list(finished.predict([burst[0], Image.open(files[0])])["path"]) == [
        "image 1",
        str(files[0]),
    ]
    assert finished.predict([]).empty


def test_a_file_of_the_project_keeps_its_answer(run, target):
    run.move("red/0.png", "green")
    run.set_aside("red/1.png")
    found = run.predict([target / "red/0.png", target / "red/1.png"])
    assert found.iloc[0, 1:].tolist() == ["green", 1, ""] and found["flag"][1] == "no-fit"


def test_what_belongs_nowhere(finished):
    noise = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    found = finished.predict([Image.new("RGB", (48, 48)), Image.fromarray(noise)])
    assert list(found["flag"]) == ["no-fit"] * 2
    assert set(found["category"]) <= set(finished.assignments()["category"])


def test_a_video_gives_a_row_for_each_frame(finished, tmp_path):
    clip = write(tmp_path, {"a.mp4": video(shots(["red", "blue"]))}) / "a.mp4"
    found = finished.predict(clip)
    assert list(found["path"]) == [f"{clip.as_posix()}#frame={n}" for n in (0, 10)]
    assert list(found["category"]) == ["red", "blue"]


def test_what_cannot_be_read(finished, tmp_path, caplog):
    folder = write(tmp_path / "some", {"a.png": encoded(blob("red", 7)), "b.png": b"junk"})
    assert len(finished.predict(folder)) == 1 and "b.png: not an image" in caplog.text
    for given, cause in (
        (folder / "b.png", r"b\.png gives no image \(not an image"),
        (folder / "c.png", "does not exist"),
        (b"bytes", "not bytes"),
        ([3], "not int"),
    ):
        with pytest.raises(cdad.CdadError, match=cause):
            finished.predict(given)


def test_the_command(cli, finished, more):
    code, out, _ = cli("predict", finished.path, more / "red/0.png", more / "blue", "--json")
    assert code == 0 and [row["category"] for row in json.loads(out)] == ["red", *["blue"] * 4]
    code, out, _ = cli("predict", finished.path, more / "red/0.png")
    assert code == 0 and out.split()[:4] == ["path", "category", "confidence", "flag"]
