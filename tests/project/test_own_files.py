"""cdad removes only the files that its records list, and a command that reads changes nothing."""

import errno
import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import set_flags, source_files, target_files, write
from hypothesis import example, given, settings
from hypothesis import strategies as st
from projects import opened
from stored_runs import FORMATS, unpack

import cdad
from cdad.common import atomic, npy
from cdad.encode.cache import TokenCache
from cdad.pipeline.repair import check
from cdad.project import folder
from cdad.project.arrays import save_rows
from cdad.project.opening import new_run

# Those of every format, as files in folders and as plain files.
FOLDERS = (
    "batches/week-2 batches/0123abcd models/my-export models/0123456789abcdef backups revisions "
    "thumbnails trainings trainings/000001 derived .work .unfinished .migrating .replacing"
)
FILES = (
    "words.json model.safetensors learned.npz losses.json training.json images.json maps.npz "
    "embeddings.npz models/best.onnx batches/notes.txt revisions/monday.csv backups/mine.sqlite"
)


def plant(run):
    """A user's files, also inside each folder that cdad has made. Returns them with their text."""
    folders = [run / name for name in FOLDERS.split()]
    folders += [path for path in run.rglob("*") if path.is_dir() and path not in folders]
    places = [*(run / name for name in FILES.split()), *(each / "mine.jpg" for each in folders)]
    planted = {place: f"mine, at {place}" for place in places if not place.exists()}
    for place, text in planted.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(text)
    return planted


def lost(planted):
    return [
        place for place, text in planted.items() if not place.exists() or place.read_text() != text
    ]


def contents(run):
    return {path: path.is_file() and path.read_bytes() for path in run.rglob("*")}


def own_files(run, planted):
    files = {path for path in run.rglob("*") if path.is_file() and path.suffix != ".lock"}
    return {path.relative_to(run).as_posix() for path in files - planted.keys()}


def recorded(run):
    names = folder.Database(run / folder.DATABASE).column("SELECT path FROM files")
    backups = [f"backups/{file.name}" for file in folder.backups_of(run, folder.identity(run))]
    return {*names, *backups, "project.sqlite", "assignments.csv", "skipped.csv"}


@pytest.fixture(scope="module")
def changes(tmp_path_factory, tiny):
    inputs = tmp_path_factory.mktemp("inputs")
    more, pile = (
        write(inputs / "more", target_files(1, 700)),
        write(inputs / "pile", target_files(2)),
    )
    labelled, quick = write(inputs / "labelled", source_files(2)), tiny | {"train.steps": 2}
    (table := inputs / "table.csv").write_text("file,station\nred/0.png,north\n")
    return {
        "apply": lambda run: cdad.apply(run, more),
        "bad apply": lambda run: cdad.apply(run, inputs / "nowhere"),
        "add labelled": lambda run: run.add_labelled(labelled / "red"),
        "remove": lambda run: run.remove_batch("more"),
        "retrain": lambda run: run.retrain({"train.steps": 2}),
        "undo": lambda run: run.undo(),
        "metadata": lambda run: run.add_metadata(table),
        "group": lambda run: run.group("red", "warm"),
        "overwrite": lambda run: cdad.discover(labelled, pile, run.path, quick, overwrite=True),
    }


STEPS = ["apply", "bad apply", "add labelled", "remove", "retrain", "undo", "metadata", "group"]
STEPS += ["overwrite"]


@settings(max_examples=3)
@given(steps=st.lists(st.sampled_from(STEPS), min_size=2, max_size=4))
@example(steps=STEPS)
@example(steps=["apply", "undo"])
def test_no_change_takes_a_users_file_or_leaves_one_of_its_own(
    steps, changes, finished, tmp_path_factory
):
    run = cdad.Run.open(shutil.copytree(finished.path, tmp_path_factory.mktemp("own") / "run"))
    planted = {}
    for step in steps:
        planted |= plant(run.path)
        with suppress(cdad.CdadError):  # Such as with nothing to undo.
            changes[step](run)
        assert not lost(planted), step
        assert own_files(run.path, planted) == recorded(run.path), step


def test_a_command_that_reads_changes_nothing(cli, run, target, tmp_path):
    more, picture = write(tmp_path / "more", target_files(1, 700)), target / "red" / "0.png"
    cdad.apply(run, more)
    plant(run.path)
    before = contents(run.path)
    commands = [
        *([name] for name in ("counts", "quality", "findings", "evaluate", "group", "check")),
        ["check", "--repair"],
        ["predict", picture],
        ["search", "--image", picture],
        ["apply", more, "--out", tmp_path / "apart"],
        *(["export", tmp_path / f, "--format", f] for f in ("csv", "parquet", "folders", "report")),
    ]
    for name, *arguments in commands:
        assert cli(name, run.path, *arguments)[0] == 0, name
        assert contents(run.path) == before, name


def test_images_inside_the_runs_folder_can_be_its_next_batch(cli, run):
    week = write(run.path / "batches" / "week-2", target_files(1, 700))
    assert cli("apply", run.path, week)[0] == 0
    run.remove_batch("week-2")
    assert len(list(week.glob("*/*.png"))) == 5


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.parametrize("step", ["open", "overwrite"])
def test_a_stored_run_gives_up_its_own_files_alone(version, step, tiny, tmp_path, cli):
    path = unpack(version, tmp_path, tiny["backbone"])["first"].path
    planted = plant(path)
    if step == "overwrite":
        pile = write(tmp_path / "pile", target_files(1))
        assert cli("discover", pile, "--out", path, "--overwrite", *set_flags(tiny))[0] == 0
    assert len(cdad.Run.open(path).counts()) and not lost(planted)
    assert own_files(path, planted) == recorded(path)


def test_a_users_file_that_is_in_the_way_gets_another_name(tiny, tmp_path):
    path = unpack(2, tmp_path, tiny["backbone"])["first"].path
    write(path, {"project.sqlite": b"mine", "models": b"mine too"})
    assert len(cdad.Run.open(path).assignments()) == 40
    assert [file.read_bytes() for file in sorted(path.glob("*-yours-*"))] == [b"mine too", b"mine"]


def test_a_record_that_leads_out_of_the_folder_removes_nothing(run, tmp_path):
    outside = write(tmp_path, {"mine.txt": b""}) / "mine.txt"
    folder.discard(run.path, ["../mine.txt", str(outside)])
    cdad.Run.open(run.path)
    assert outside.exists()


def test_format_3s_suggested_names_are_kept(tiny, tmp_path):
    path = unpack(3, tmp_path, tiny["backbone"])["first"].path
    (path / "words.json").write_text(json.dumps(["plum"]))
    for batch in path.glob("batches/*"):
        count = len(npy.load(batch / "content.npy"))
        save_rows(batch / "words.npy", np.zeros((count, 1), int))
        save_rows(batch / "word shares.npy", np.ones((count, 1)))
    assert "plum" in set(cdad.Run.open(path).assignments()["suggested_name"])
    assert not (path / "words.json").exists()


def test_files_that_windows_keeps_mapped_do_not_stop_an_overwrite(run, changes, monkeypatch):
    old, unlink = set(run.path.rglob("features.npy")), Path.unlink

    def refusing(path, **options):
        if path in old:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", refusing)
        assert len(changes["overwrite"](run).assignments()) == 10
    assert all(file.exists() for file in old)
    cdad.Run.open(run.path)
    assert own_files(run.path, {}) == recorded(run.path) and not any(map(Path.exists, old))


def test_ctrl_c_at_any_step_of_an_overwrite_leaves_the_old_run_or_the_new(
    run, changes, tmp_path, monkeypatch
):
    run.rename("new-1", "fox")
    new = changes["overwrite"](cdad.Run.open(shutil.copytree(run.path, tmp_path / "new"))).path
    sizes, left = [], 0

    def interrupted(real):
        def call(*arguments, **options):
            nonlocal left
            if (left := left - 1) == 0:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        return call

    for name in ("rename", "remove", "remove_file"):
        monkeypatch.setattr(atomic, name, interrupted(getattr(atomic, name)))
    while left <= 0:
        out, left = shutil.copytree(run.path, tmp_path / str(len(sizes))), len(sizes) + 1
        with suppress(KeyboardInterrupt), new_run(out, overwrite=True, inputs=[]) as draft:
            shutil.copytree(new, draft, dirs_exist_ok=True)
        steps_left, left = left, 0
        sizes.append(len(cdad.Run.open(out).assignments()))
        assert not check(out) and own_files(out, {}) == recorded(out)
        left = steps_left
    assert sizes == sorted(sizes, reverse=True) and set(sizes) == {60, 10} and len(sizes) > 20


def test_clearing_the_cache_and_removing_a_batch_take_their_own_tokens(cli, run, home, tmp_path):
    mine = write(home / "cache", {f"{name}/a/mine.txt": b"" for name in ("tokens", "training")})
    cdad.apply(run, write(tmp_path / "kept", target_files(1, 700)))
    kept = set(home.rglob("*.npz"))
    cdad.apply(run, write(tmp_path / "gone", target_files(1, 800)))
    run.remove_batch("gone")
    assert set(home.rglob("*.npz")) == kept and len(kept) == 5
    assert cli("cache", "--clear")[0] == 0
    assert [file.name for file in mine.rglob("*.*") if file.is_file()].count("mine.txt") == 2
    assert not list(home.rglob("*.npz"))


def test_what_queries_keep_counts_against_the_caches_cap_and_is_cleared(cli, run, home):
    project = opened(run)
    project.config = project.config.updated({"limits.cache_gigabytes": 0.0025})
    for name in ("first", "second", "first", "third"):
        project.cached(project.model, name, 0, lambda: np.zeros(1_000_000, np.uint8))
        time.sleep(0.02)  # A file's time is coarse.
    assert sorted(file.name for file in home.rglob("*-0.npy")) == ["first-0.npy", "third-0.npy"]
    assert cli("cache")[1].startswith("2 MB")
    assert cli("cache", "--clear")[1].startswith("0 MB") and not list(home.rglob("*-0.npy"))


def test_work_without_a_cache_evicts_nothing_of_the_others(home):
    tokens = np.zeros((1, 4))
    TokenCache("kept", 1).put(["seen"], tokens)
    TokenCache("none", 0).put(["passing"], tokens)
    assert [file.stem for file in home.rglob("*.npz")] == ["seen"]
