"""A pile that is larger than the model's pool, made so by shrinking the pool."""

import pytest
from helpers import target_files, write
from projects import categories

import cdad
from cdad.common import spill
from cdad.model import graph
from cdad.project import arrays, fitted


@pytest.fixture(autouse=True)
def _small_bounds(monkeypatch):
    for module in (graph, fitted):
        monkeypatch.setattr(module, "MOST_POOLED", 40)
    monkeypatch.setattr(fitted, "_MOST_JUDGED", 8)
    monkeypatch.setattr(fitted, "_PART", 30)
    monkeypatch.setattr(arrays, "_MAPPED_BYTES", 0)


@pytest.fixture
def large(run, tmp_path):
    return cdad.apply(run, write(tmp_path / "more", target_files(20, 700)))


def colours(run):
    return run.assignments()["path"].str.split("/").str[-2].tolist()


def test_images_outside_the_pool_follow_an_answer(large):
    for _ in range(2):
        (path,) = large.questions(1)["path"]
        large.move(path, path.split("/")[-2])
    assert categories(large).tolist() == colours(large)
    assert large.history()["images"].tolist() == [100, 32, 32]


def test_refit_reaches_every_image(large):
    large.regroup(1)
    large.move(["yellow/0.png", "yellow/1.png", "more/yellow/0.png"], "yellow")
    large.refit()
    large.rename("new-1", "purple")
    assert categories(large).tolist() == colours(large)


def test_embeddings_on_disk_give_the_same_run(source, target, tiny, tmp_path, monkeypatch):
    usual = cdad.discover(source, target, tmp_path / "usual", tiny)
    monkeypatch.setattr(spill, "_MOST_BYTES", 0)
    spilled = cdad.discover(source, target, tmp_path / "spilled", tiny)
    assert spilled.assignments().equals(usual.assignments())
