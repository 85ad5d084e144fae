import errno
import gc
import json
import os
import subprocess
import sys
import threading
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, write
from projects import opened

import cdad
from cdad.common import atomic
from cdad.common.progress import STAGES
from cdad.encode.cache import CacheWriter, TokenCache
from cdad.encode.runner import Runner
from cdad.jobs.job import Job
from cdad.jobs.worker import main as work
from cdad.queries.maps import positions
from cdad.settings import load_config

# Imports once, then forks a worker for each job and lets it be killed when it reaches its stage.
KILLED_WORKERS = """
import os, signal, sys
from pathlib import Path
import cdad.pipeline.model
from cdad.jobs import worker

report = worker.StatusWriter.__call__
for stage, job in zip(sys.argv[1::2], sys.argv[2::2]):
    def fatal(self, update):
        report(self, update)
        has_no_steps = update.total <= 1 or stage == "probe"  # Without an auxiliary backbone.
        if update.stage == stage and (update.done or has_no_steps):
            os.kill(os.getpid(), signal.SIGKILL)
    worker.StatusWriter.__call__ = fatal
    if not os.fork():
        worker.main(worker.Job(Path(job)))
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL, stage
"""


def fill_the_disk(monkeypatch, name):
    writing = atomic.writing

    def full(path, **options):
        if name in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        return writing(path, **options)

    monkeypatch.setattr(atomic, "writing", full)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_job_killed_at_each_stage_says_so_and_then_gives_the_same_result(
    finished, source, target, tiny, home
):
    places = {
        side: {"name": path.name, "path": str(path)}
        for side, path in (("source", source), ("target", target))
    }
    request = places | {"owner": "local", "name": "a", "config": load_config(tiny).model_dump()}
    jobs = {stage: Job.create(home / "runs", request, {}) for stage in STAGES}
    arguments = [part for stage, job in jobs.items() for part in (stage, job.path)]
    subprocess.run(
        [sys.executable, "-c", KILLED_WORKERS, *arguments], cwd=ROOT, check=True, timeout=400
    )
    for stage, job in jobs.items():
        status = job.status()
        assert (status["state"], status["stage"]) == ("failed", stage)
        assert "stopped before it finished" in status["message"]
        job.set_status(state="queued")
        work(job)
        pd.testing.assert_frame_equal(
            cdad.Run.open(job.run_path).assignments(), finished.assignments()
        )


def test_only_damaged_cache_entries_are_computed_again(
    finished, source, target, tiny, tmp_path, home, monkeypatch
):
    cdad.discover(source, target, tmp_path / "cold", tiny)
    cut, flipped, empty = sorted(home.rglob("*.npz"))[:3]
    cut.write_bytes(cut.read_bytes()[:500])
    flipped.write_bytes(flipped.read_bytes()[:400] + b"\x01\x02\x03" + flipped.read_bytes()[403:])
    empty.write_bytes(b"")
    computed, compute = [], Runner.compute
    monkeypatch.setattr(
        Runner, "compute", lambda self, x, _: computed.append(len(x)) or compute(self, x)
    )
    again = cdad.discover(source, target, tmp_path / "warm", tiny)
    assert sum(computed) == 3
    pd.testing.assert_frame_equal(again.assignments(), finished.assignments())


def test_threads_that_interrupt_each_other_can_read_the_cache(home):
    cache, tokens = TokenCache("net", 1), np.arange(6, dtype=np.float16).reshape(1, 2, 3)
    cache.put(["a"], tokens)
    thresholds = gc.get_threshold()

    def interrupt(*_):
        if sys._getframe(1).f_code.co_name == "parse":
            time.sleep(1e-4)

    def read(depth):
        return read(depth - 1) if depth else cache.get("a")

    gc.callbacks.append(interrupt)
    gc.set_threshold(1, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(read, [0, 1, 2, 3] * 50))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(interrupt)
    assert (np.stack(found) == tokens).all()


def test_the_cache_evicts_the_oldest_and_can_be_cleared(cli, home):
    tokens, room_for_three = np.zeros((1, 5000), np.float16), 3.3e-5
    first = TokenCache("net", room_for_three)
    for age, key in enumerate("abc"):
        first.put([key], tokens)
        os.utime(next(home.rglob(f"{key}.npz")), (age, age))
    second = TokenCache("net", room_for_three)
    assert second.reserve("a")
    second.put(["d"], tokens)
    assert sorted(file.stem for file in home.rglob("*.npz")) == ["a", "c", "d"]
    assert cli("cache", "--clear")[0] == 0
    assert not list(home.rglob("*.npz"))


def test_out_is_not_overwritten_unasked(run, source, target, tiny, tmp_path):
    run.rename("new-1", "fox")
    with pytest.raises(cdad.CdadError, match="already holds a run"):
        cdad.discover(source, target, run.path, tiny)
    with pytest.raises(cdad.CdadError, match="holds other files"):
        cdad.discover(
            source, target, write(tmp_path / "mine", {"run.json": b"{}"}), tiny, overwrite=True
        )
    with pytest.raises(cdad.CdadError, match="inside an input"):
        cdad.discover(source, target, target / "run", tiny)
    assert "fox" in set(run.assignments()["category"])
    (run.path / "notes.txt").write_text("mine")
    assert "fox" not in set(
        cdad.discover(source, target, run.path, tiny, overwrite=True).assignments()["category"]
    )
    assert (run.path / "notes.txt").read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_run_whole(run, source, target, tiny, monkeypatch):
    run.rename("new-1", "fox")
    before = run.assignments()
    fill_the_disk(monkeypatch, "features")
    with pytest.raises(cdad.CdadError, match="disk is full"):
        cdad.discover(source, target, run.path, tiny, overwrite=True)
    pd.testing.assert_frame_equal(cdad.Run.open(run.path).assignments(), before)


def test_no_room_for_the_csv_refuses_an_edit_whole(run, monkeypatch):
    before = run.assignments()
    with monkeypatch.context() as patch, pytest.raises(cdad.CdadError, match="disk is full"):
        fill_the_disk(patch, "assignments.csv")
        run.rename("new-1", "fox")
    pd.testing.assert_frame_equal(cdad.Run.open(run.path).assignments(), before)
    assert "fox" not in (run.path / "assignments.csv").read_text()


def test_dying_between_an_edit_and_its_csv_is_mended_on_opening(run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(atomic, "_patiently", lambda *_: sys.exit())
        patch.setattr(atomic, "read_json", lambda path: json.loads(path.read_bytes()))
        run.rename("new-1", "fox")
    cdad.Run.open(run.path)
    assert "fox" in (run.path / "assignments.csv").read_text()


def test_a_newer_or_damaged_run_is_refused_clearly(run):
    for file in run.path.glob("models/*/*/map.npy"):
        file.write_bytes(b"PK")
    with pytest.raises(cdad.CdadError, match=r"map\.npy is missing or damaged"):
        positions(opened(run), "umap", "after")
    (run.path / "project.sqlite").write_bytes(b"SQLite format 3" + bytes(999))
    with pytest.raises(cdad.CdadError, match=r"project\.sqlite is missing or damaged"):
        cdad.Run.open(run.path)
    (run.path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(cdad.CdadError, match=r"format version 99.*Upgrade"):
        cdad.Run.open(run.path)


@pytest.mark.parametrize(("patient", "written"), [(True, 6), (False, 3)])
def test_a_slow_disk_holds_up_a_cpu_but_not_a_gpu(home, patient, written):
    disk = threading.Event()
    with CacheWriter(TokenCache("net", 1), patient) as writer:
        if patient:
            threading.Timer(0.05, disk.set).start()
        for key in "abcdef":
            writer.put([key], lambda: disk.wait() and np.zeros((1, 4)))
        disk.set()
    assert len(list(home.rglob("*.npz"))) == written


KILLED_WRITER = """
import os, pathlib, sys
from cdad.common import atomic
with atomic.writing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"half")
    os._exit(9)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there a draft is left alone for a minute")
def test_the_draft_of_a_killed_write_is_swept_and_a_live_one_is_not(run):
    def kill(path):
        subprocess.run([sys.executable, "-c", KILLED_WRITER, path], cwd=ROOT)
        assert len(list(path.parent.glob(".*.tmp"))) == 1

    kill(run.path / "assignments.csv")
    cdad.Run.open(run.path)
    assert not list(run.path.rglob("*.tmp"))
    folder = write(run.path / "other", {".mine.tmp.txt": b""})
    kill(folder / "a")
    with atomic.writing(folder / "b") as file:
        atomic.write_bytes(folder / "c", b"")
        file.write(b"whole")
    assert sorted(file.name for file in folder.iterdir()) == [".mine.tmp.txt", "b", "c"]
    assert (folder / "b").read_bytes() == b"whole"


def test_files_that_a_scanner_holds_for_a_moment_are_waited_for(
    run, source, target, tiny, tmp_path, monkeypatch, caplog
):
    refusals = Counter()

    def held_twice(real):
        def call(*paths, **options):
            refusals[path := str(paths[-1])] += 1
            if path.startswith(str(tmp_path)) and refusals[path] % 3:
                raise PermissionError(errno.EACCES, "Access is denied", path)
            return real(*paths, **options)

        return call

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, held_twice(getattr(os, name)))
    run = cdad.discover(source, target, run.path, tiny, overwrite=True)
    run.rename("new-1", "fox")
    assert "fox" in (run.path / "assignments.csv").read_text() and "is open" not in caplog.text
    for dest in (tmp_path / "new", tmp_path / "new.zip", write(tmp_path / "empty", {})):
        run.export(dest, "folders")
    assert len(list(tmp_path.glob("*/fox/*"))) == 24 and zipfile.is_zipfile(tmp_path / "new.zip")
    run.retrain()
    monkeypatch.setattr(os, "unlink", held_twice(os.unlink))
    run.undo()
    run.undo()
    assert "fox" not in (run.path / "assignments.csv").read_text()


def test_a_file_that_stays_held_is_waited_for_only_once(tmp_path, monkeypatch):
    def refuse(old, new):
        raise PermissionError(errno.EACCES, "Access is denied", str(old))

    path, pauses = write(tmp_path, {"a": b"old"}) / "a", []
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        patch.setattr(atomic.time, "sleep", pauses.append)
        for _ in range(2):
            with pytest.raises(PermissionError):
                atomic.write_bytes(path, b"new")
    assert pauses == list(atomic._PAUSES)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    atomic.write_bytes(path, b"new")
    assert path.read_bytes() == b"new"
