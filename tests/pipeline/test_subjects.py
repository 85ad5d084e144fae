"""Labelled crops, and a pile in which some subjects are small."""

import numpy as np
import pytest
from helpers import KNOWN, blob, encoded, write
from PIL import Image

import cdad
from cdad.project.opening import open_project
from cdad.queries.inspection import surroundings

GREY = (225, 225, 225)


def scene(colour, seed):
    """A patch in one corner, on a ground of any colour."""
    ground = np.random.default_rng(seed).integers(90, 170, 3)
    picture = Image.new("RGB", (96, 96), tuple(ground.tolist()))
    picture.paste(blob(colour, seed, GREY), (48 * (seed % 2), 48))
    return encoded(picture)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    crops = {
        f"{c}/{n}.png": encoded(blob(c, n, GREY).resize((42, 80 + n)))
        for c in KNOWN
        for n in range(8)
    }
    pile = {f"{c}/{n}.png": encoded(blob(c, 100 + n, GREY)) for c in KNOWN for n in range(14)}
    pile |= {f"{c}/scene.png": scene(c, n) for n, c in enumerate(KNOWN)}
    more = {f"{c}/later.png": scene(c, 11 + n) for n, c in enumerate(KNOWN)}
    return [
        write(root / name, files)
        for name, files in (("crops", crops), ("pile", pile), ("more", more))
    ]


def looked_at(run):
    project = open_project(run.path)
    shown = {path: surroundings(project, row) for row, path in enumerate(project.target.paths)}
    return {path: scene["box"] for path, scene in shown.items() if scene}


def test_it_finds_the_subject_and_shows_where(folders, tiny, tmp_path):
    crops, pile, more = folders
    run = cdad.discover(crops, pile, tmp_path / "run", tiny)
    boxes = looked_at(run)
    assert run.evaluate()["named"] == 100
    assert [boxes[f"{c}/scene.png"] for c in KNOWN] == [[x, 0.5, 0.5, 0.5] for x in (0, 0.5, 0)]
    assert list(run.predict(more)["category"]) == list(KNOWN)
    cdad.apply(run, more)
    left, top, width, height = looked_at(run)["more/blue/later.png"]
    assert left <= 0.75 <= left + width and top <= 0.75 <= top + height
    run.retrain()
    assert run.evaluate()["named"] == 100
    assert not looked_at(
        cdad.discover(crops, pile, tmp_path / "whole", tiny | {"cluster.subjects": "never"})
    )


def test_whole_labelled_photos_cost_no_search(folders, source, tiny, tmp_path):
    assert not looked_at(cdad.discover(source, folders[1], tmp_path / "run", tiny))
