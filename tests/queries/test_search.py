"""Finding images by words and by a picture. The run's tiny backbone knows no words."""

from pathlib import Path

import pytest
from helpers import blob, encoded, target_files, write
from PIL import Image

import cdad
from cdad import CdadError
from cdad.encode.encoder import Encoder


def colours(found):
    return {path.split("/")[-2] for path in found["path"]}


def test_by_a_picture_of_either_style(run, target, tmp_path, cli):
    assert colours(run.search(blob("purple", 7, (225, 225, 225)), n=10)) == {"purple"}
    assert colours(run.search(blob("green", 7).convert("RGBA"), n=10)) == {"green"}
    found = run.search(target / "red" / "3.png", n=100)
    assert list(found) == ["path", "score"] and found["score"].is_monotonic_decreasing
    assert len(found) == 60 and found["path"][0] == "red/3.png"
    run.set_aside("red/3.png")
    printed = cli("search", run.path, "--image", target / "red" / "3.png", "-n", 3)[1]
    assert printed.count("red/") == 3 and "red/3.png" not in printed


def test_by_words_whichever_backbone_sorted(run, tmp_path, monkeypatch, cli):
    assert colours(run.search("a yellow circle", n=8)) == {"yellow"}
    cdad.apply(run, write(tmp_path / "more", target_files(1, 400)))
    read, embed = [], Encoder.embed

    def counting(encoder, pictures):
        read.extend(pictures)
        return embed(encoder, pictures)

    monkeypatch.setattr(Encoder, "embed", counting)
    found = cdad.Run.open(run.path).search("a green circle", n=13)
    assert colours(found) == {"green"} and "more/green/0.png" in set(found["path"])
    assert cli("search", run.path, "a blue circle", "-n", 5)[1].count("blue/") == 5
    assert len(read) == 5


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("  ", "some words"),
        ("x" * 999, "at most 500"),
        (Path("nowhere.png"), "nowhere"),
        (3, "int"),
    ],
)
def test_a_bad_query_says_why(finished, query, cause):
    with pytest.raises(CdadError, match=cause):
        finished.search(query)


def test_a_file_that_is_no_picture_says_why(finished, tmp_path):
    write(tmp_path, {"cut.png": encoded(Image.effect_noise((64, 64), 50))[:200]})
    with pytest.raises(CdadError, match=r"cut\.png cannot be searched by: damaged"):
        finished.search(tmp_path / "cut.png")
