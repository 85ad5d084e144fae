"""Killed processes, a full disk and editors at once: what was acknowledged is there, once."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, target_files, write
from stored_runs import FORMATS, unpack

import cdad
from cdad.project.folder import FORMAT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")
PATHS = sorted(target_files())

# Each try is a fork, which dies after so many lines of the store's code, or has only so many bytes.
HARNESS = """
import json, os, random, resource, signal, sys, shutil, cdad, cdad.pipeline.model
from pathlib import Path

def tried(work, lines=None, room=None):
    'Returns whether it was acknowledged, and the lines that it took.'
    reading, writing = os.pipe()
    if not os.fork():
        done = 0
        def trace(frame, event, _):
            nonlocal done
            if not any(part in frame.f_code.co_filename for part in ("cdad/project", "atomic.py")):
                return None
            if (done := done + 1) == lines:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
        if room is not None:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        sys.settrace(trace)
        try:
            work()
            os.write(writing, str(done).encode())
        except cdad.CdadError as error:
            if "disk is full" not in str(error):
                os.write(writing, str(error).encode())
        except BaseException as error:
            os.write(writing, repr(error).encode())
        os._exit(0)
    os.close(writing)
    said = os.read(reading, 999)
    os.close(reading), os.wait()
    return int(said or 0)

run, other = Path(sys.argv[1]), sys.argv[2]
random.seed(0)
"""
EDITS = """
def edit(number):
    return lambda: cdad.Run.open(run, f"try-{number}").move(other, f"name-{number}")
lines = tried(edit(0))
tries = [{"lines": random.randrange(lines // 2, lines)} for _ in range(25)]
tries += [{"lines": lines - 10 * back} for back in range(15)]
tries += [{"room": room} for room in (0, 3000, 9000, 30_000, 70_000, 10**7)]
print(json.dumps([0] + [n for n, how in enumerate(tries, 1) if tried(edit(n), **how)]))
"""
BATCHES = """
def add(number):
    return lambda: cdad.apply(run, other, batch=f"try-{number}")
tried(add(0))
lines = tried(add(1))
tries = [{"lines": random.randrange(lines)} for _ in range(8)]
tries += [{"lines": lines - back} for back in range(100, 2500, 300)]
tries += [{"room": room} for room in (0, 3000, 30_000, 10**7)]
print(json.dumps([0, 1] + [n for n, how in enumerate(tries, 2) if tried(add(n), **how)]))
"""
MIGRATIONS = """
def migrate(number):
    copy = shutil.copytree(run, Path(other) / str(number))
    return lambda: cdad.Run.open(copy)
lines = tried(migrate(0))
tries = [{"lines": random.randrange(lines)} for _ in range(6)]
tries += [{"lines": lines - back} for back in range(0, 4000, 250)]
tries += [{"room": room} for room in (0, 3000, 100_000)]
print(json.dumps([n for n, how in enumerate(tries, 1) if tried(migrate(n), **how)]))
"""


def acknowledged(script, *arguments):
    command = [sys.executable, "-c", HARNESS + script, *arguments]
    done = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, timeout=600)
    return json.loads(done.stdout)


def is_whole(run):
    stored = pd.read_csv(run.path / "assignments.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(stored, run.assignments(), check_dtype=False)
    return True


def test_edits(run):
    tries = acknowledged(EDITS, run.path, "red/0.png")
    run = cdad.Run.open(run.path)
    made = [int(name[4:]) for name in run.history()["reviewer"]]
    assert set(tries) <= set(made) and made == sorted(set(made)) and is_whole(run)
    assert len(tries) < len(made) < 47, "some died after their commit, and some before it"
    assert [n for n in made if n > 40] == [n for n in tries if n > 40] and 41 not in made
    assert run.assignments().set_index("path")["category"]["red/0.png"] == f"name-{made[-1]}"


def test_batches(run, tmp_path):
    tries = acknowledged(BATCHES, run.path, write(tmp_path / "more", target_files(1, 700)))
    run = cdad.apply(run.path, tmp_path / "more", batch="last")
    sizes = run.assignments()["batch"].value_counts().drop("pile")
    assert {f"try-{number}" for number in tries} <= set(sizes.index) and set(sizes) == {5}
    assert len(tries) < len(sizes) < 22 and len(run.history()) == len(sizes) and is_whole(run)
    assert len(list(run.path.glob("batches/*"))) == len(sizes) + 2, "nothing is left over"
    assert len(pd.read_parquet(run.export(tmp_path / "all", "parquet"))) == 60 + sizes.sum()


@pytest.mark.parametrize("version", FORMATS)
def test_migrations(version, tiny, tmp_path):
    stored = unpack(version, tmp_path / "home", tiny["backbone"])["first"]
    acknowledged(MIGRATIONS, stored.path, tmp_path / "tries")
    copies = list((tmp_path / "tries").iterdir())
    formats = {json.loads((copy / "run.json").read_text())["format"] for copy in copies}
    assert formats == {version, FORMAT}
    for run in map(cdad.Run.open, copies):
        table = stored.tables[0]
        pd.testing.assert_frame_equal(run.assignments()[list(table)], table, check_dtype=False)
        assert len(run.history()) == len(stored.tables) - 1 and is_whole(run)
        assert not {"revisions", "thumbnails", ".migrating"} & {f.name for f in run.path.iterdir()}
        shutil.rmtree(run.path)


EDITOR = """
import sys, cdad
run = cdad.Run.open(sys.argv[1], sys.argv[2])
print(flush=True), input()
for path in sys.argv[3:]:
    run.move(path, run.reviewer)
run.undo()
"""


def test_four_processes_at_once(run):
    own = {f"lab-{number}": PATHS[number::4] for number in range(4)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    editors = [
        subprocess.Popen([sys.executable, "-c", EDITOR, run.path, name, *paths], **pipes)
        for name, paths in own.items()
    ]
    for editor in editors:
        editor.stdout.readline()
    for editor in editors:
        editor.stdin.write(b"\n")
        editor.stdin.close()
    assert [editor.wait(300) for editor in editors] == [0] * 4
    table = pd.read_csv(run.path / "assignments.csv")
    checked = table[table["checked"]].groupby(["category", "checked_by"])["path"].agg(list)
    assert checked.to_dict() == {(name, name): paths[:-1] for name, paths in own.items()}
    assert run.history()["reviewer"].value_counts().to_dict() == dict.fromkeys(own, 16)
