"""What becomes of the folders that earlier releases wrote. `promises/` checks their contents."""

import errno
import json
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from helpers import target_files, write
from projects import categories, opened
from stored_runs import FORMATS, unpack

import cdad
from cdad.jobs.job import Job
from cdad.jobs.queue import JobQueue
from cdad.jobs.worker import main as work
from cdad.project.editor import Editor
from cdad.project.edits import corrections
from cdad.project.log import packed
from cdad.settings import load_config


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("version", FORMATS)
def test_a_read_only_folder_opens_and_stays_as_it_is(version, tiny, tmp_path, home, monkeypatch):
    stored = unpack(version, tmp_path / "share", tiny["backbone"])["first"]
    before, real = files_of(stored.path), os.open

    def refusing(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and str(path).startswith(str(stored.path)):
            raise OSError(errno.EROFS, "Read-only file system", str(path))
        return real(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", refusing)
    run = cdad.Run.open(stored.path)
    assert run.assignments()["category"].equals(stored.tables[0]["category"])
    assert len(run.questions(2)) == 2 and run.export(tmp_path / "out", "folders").exists()
    batch = write(tmp_path / "batch", target_files(1, first=900))
    assert categories(cdad.apply(run, batch, tmp_path / "later")).to_dict() == stored.next
    for change in (run.undo, run.retrain, lambda: cdad.apply(run, batch)):
        with pytest.raises(cdad.CdadError, match="can only be read"):
            change()
    assert files_of(stored.path) == before


def test_a_damaged_run_is_left_as_it_was(tiny, tmp_path):
    stored = unpack(2, tmp_path, tiny["backbone"])["first"]
    (stored.path / "revisions" / "000005.npz").write_bytes(b"PK")
    before = files_of(stored.path)
    with pytest.raises(cdad.CdadError, match=r"000005\.npz is missing or damaged"):
        cdad.Run.open(stored.path)
    assert {p: data for p, data in files_of(stored.path).items() if data} == {
        p: data for p, data in before.items() if data
    }


@pytest.mark.parametrize("version", FORMATS)
def test_set_aside_images_come_back_and_an_old_run_can_be_replaced(version, tiny, tmp_path):
    runs = unpack(version, tmp_path / "home", tiny["backbone"])
    run = cdad.Run.open(runs["first"].path)
    aside = run.assignments().query("flag == 'set-aside'")["path"].tolist()
    project = opened(run)
    Editor(project).edit(lambda now: corrections.bring_back(now, np.arange(40)))
    assert aside and categories(run)[aside].tolist() == [path.split("/")[0] for path in aside]
    pile = write(tmp_path / "pile", target_files(3))
    fresh = cdad.discover(None, pile, runs["batch"].path, tiny, overwrite=True)
    assert len(fresh.assignments()) == 15 and not (fresh.path / "revisions").exists()


@pytest.fixture
def chain(tiny, home):
    runs = unpack(2, home, tiny["backbone"])
    return runs["first"], runs["batch"], JobQueue(home / "runs", load_config().limits)


def test_a_chain_becomes_one_project(chain, tmp_path):
    first, batch, queue = chain
    for _ in range(2):
        queue.tick()
    run = cdad.Run.open(first.path)
    table = run.assignments()
    assert [job.kind for job in queue.jobs()] == ["batch", "run"] and not batch.path.exists()
    for stored, name in ((first, "pile"), (batch, "next week")):
        own, then = table[table["batch"] == name], stored.tables[0]
        assert own["path"].str.removeprefix("next week/").tolist() == then["path"].tolist()
        for column in ("category", "confidence", "origin", "flag", "checked"):
            assert own[column].tolist() == then[column].tolist()
    assert len(run.history()) == len(first.tables) + len(batch.tables) - 1
    copies = list(run.export(tmp_path / "all", "folders").glob("*/*.png"))
    assert len(copies) == (table["flag"] != "set-aside").sum()
    later = cdad.apply(run, write(tmp_path / "next", target_files(1, first=900)), tmp_path / "run")
    assert categories(later).to_dict() == batch.next
    for _ in batch.tables:
        run.undo()
    then = first.tables[0]
    pd.testing.assert_frame_equal(run.assignments()[list(then)], then, check_dtype=False)
    queue.tick()
    assert [job.kind for job in queue.jobs()] == ["run"], "the batch's upload goes with it"


def test_a_chain_whose_first_run_went_on_by_itself(chain, tmp_path):
    """Its new category takes an id that the batch has used too, and its model is another."""
    first, batch, queue = chain
    run = cdad.Run.open(first.path)
    run.move("blue/3.png", "late")
    run.rename("lemon", "citrus")
    run.retrain()
    queue.migrate()
    table = run.assignments().query("batch == 'next week'")
    assert (
        table["category"].tolist()
        == batch.tables[0]["category"].replace("lemon", "citrus").tolist()
    )
    run.refit()
    assert categories(run)[["blue/3.png", "yellow/3.png"]].tolist() == ["late", "citrus"]
    run = cdad.apply(run, write(tmp_path / "next", target_files(1, first=900)))
    assert categories(run)["next/yellow/0.png"] == "citrus"


def test_a_batch_whose_first_run_is_gone_stays_a_project(chain):
    first, batch, queue = chain
    shutil.rmtree(first.path.parent)
    queue.tick()
    assert [job.kind for job in queue.jobs()] == ["run"]
    assert cdad.Run.open(batch.path).assignments()["category"].equals(batch.tables[0]["category"])


def test_an_unfinished_batch_joins_the_project_when_it_is_run_again(chain):
    first, batch, queue = chain
    shutil.rmtree(batch.path)
    shutil.copytree(first.path, batch.path.with_name("parent"))
    queue.migrate()
    job = Job(batch.path.parent)
    assert job.status()["state"] == "failed" and not (job.path / "parent").exists()
    for _ in range(2):
        job.set_status(state="queued")
        work(job)
    sizes = cdad.Run.open(first.path).assignments()["batch"].value_counts()
    assert sizes.to_dict() == {"pile": 40, "next week": 10}


def test_originals_that_had_moved_are_still_found(chain, tmp_path):
    first, _, queue = chain
    file, moved = first.path.with_name("job.json"), tmp_path / "moved.zip"
    shutil.move(first.path.parent / "target" / "0" / "images.zip", moved)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"originals": str(moved)}))
    queue.migrate()
    assert cdad.Run.open(first.path).export(tmp_path / "all", "folders").exists()


def test_format_3s_rejected_images_stay_rejected(tiny, tmp_path):
    path = unpack(3, tmp_path, tiny["backbone"])["first"].path
    with closing(sqlite3.connect(path / "project.sqlite")) as old, old:
        query = "SELECT min(id) FROM items JOIN batches ON batch = key WHERE role = 'target'"
        cells = {"gaps": np.array(old.execute(query).fetchone(), np.uint32)}
        cells |= {"before": np.array([False]), "after": np.array([True])}
        arrays = {f"unfit.{name}": array for name, array in cells.items()}
        arrays |= {"facts": np.frombuffer(b"{}", np.uint8), "moved": np.zeros(0, int)}
        entry = "NULL, 0, 0, 'edit', '', 0, 0, NULL, NULL, ?"
        old.execute(f"INSERT INTO log VALUES ({entry})", (packed(arrays),))
    assert opened(cdad.Run.open(path)).assignments().rejected[0]
