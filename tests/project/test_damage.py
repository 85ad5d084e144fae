"""Damage is noticed, changes no result in silence, and is repaired."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import target_files, write
from projects import opened

import cdad
from cdad.pipeline.repair import check
from cdad.project.arrays import load_rows, save_rows
from cdad.project.database import Database
from cdad.project.editor import Editor
from cdad.project.upkeep import sweep


@pytest.fixture(scope="module")
def _edited(finished, tmp_path_factory):
    home = tmp_path_factory.mktemp("edited")
    run = cdad.Run.open(shutil.copytree(finished.path, home / "run"), "Ada")
    run.rename("new-1", "fox")
    cdad.apply(run, write(home / "more", target_files(1, 700)))
    run.move(["red/0.png", "more/blue/0.png"], "fox")
    return run


@pytest.fixture
def edited(_edited, tmp_path):
    return cdad.Run.open(shutil.copytree(_edited.path, tmp_path / "edited"), "Ada")


def state(path):
    run = cdad.Run.open(path)
    return run.assignments().to_csv() + run.history().to_csv()


def flip(file, bit):
    data = bytearray(file.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    file.write_bytes(data)


def cut(file, share=0.5):
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])


def of_the_pile(run, name):
    (file,) = run.path.glob(f"**/{opened(run).target.batches[0].key}/{name}")
    return file


@pytest.mark.parametrize("share", [0, 0.5, 0.99, None])
def test_a_truncated_or_lost_database_is_restored_with_every_answer(cli, edited, share):
    before, file = state(edited.path), edited.path / "project.sqlite"
    file.unlink() if share is None else cut(file, share)
    code, _, errors = cli("counts", edited.path)
    assert code == 2 and "project.sqlite is missing or damaged. `cdad check" in errors
    assert cli("check", edited.path)[:2] == (2, "project.sqlite is missing or damaged.\n")
    code, said, _ = cli("check", edited.path, "--repair")
    assert code == 0 and "restored from a backup whose last change is “Moved 2 images" in said
    assert state(edited.path) == before
    assert cli("check", edited.path)[:2] == (0, "Nothing is damaged.\n")
    edited.undo()
    assert len(list(edited.path.glob("backups/*-000*.sqlite"))) == 3


def test_no_flipped_bit_in_the_database_changes_a_result_or_costs_a_file(edited):
    before, file = state(edited.path), edited.path / "project.sqlite"
    sound, files = file.read_bytes(), set(edited.path.glob("[bm][ao][td]*/**/*"))
    # Most of the file is empty room, where a flip does nothing.
    used, noticed = np.flatnonzero(np.frombuffer(sound, np.uint8)), 0
    rng = np.random.default_rng(0)
    for bit in 8 * rng.choice(used, 120) + rng.integers(8, size=120):
        file.write_bytes(sound)
        flip(file, bit)
        sweep(edited.path)
        if check(edited.path):
            noticed += 1
            with pytest.raises(cdad.CdadError, match="damaged"):
                cdad.Run.open(edited.path)
        else:
            assert state(edited.path) == before, bit
        assert all(each.exists() for each in files), bit
    assert noticed > 60


def test_a_flipped_key_of_the_model_does_not_sweep_the_model_away(edited):
    model, file = opened(edited).model, edited.path / "project.sqlite"
    other = model[:-1] + ("1" if model.endswith("0") else "0")
    file.write_bytes(file.read_bytes().replace(f"model{model}".encode(), f"model{other}".encode()))
    assert Database(file).fact("model") == other
    sweep(edited.path)
    assert [damage.is_mended for damage in check(edited.path, repair=True)] == [True]
    assert not check(edited.path)


def test_damage_under_an_open_run_stops_the_work_and_spares_the_backups(edited):
    file = edited.path / "project.sqlite"
    file.write_bytes(file.read_bytes().replace(b"Renamed new-1", b"Renamed new-7"))
    backups = sorted(edited.path.glob("backups/*"))
    with pytest.raises(cdad.CdadError, match="damaged"):
        for number in range(2):
            edited.confirm(f"blue/{number}.png")
    assert sorted(edited.path.glob("backups/*")) == backups
    flip(backups[-1], 8 * backups[-1].read_bytes().index(b"Renamed"))
    assert "“Added the batch more" in check(edited.path, repair=True)[0].outcome


def test_every_file_is_checked_and_all_but_the_model_itself_is_rebuilt(edited):
    before, rng = opened(edited), np.random.default_rng(0)
    table, pictures = edited.assignments(), before.target.thumbnails(range(65))
    features, traits = before.target.features[:], before.target.traits
    names = before.database.column("SELECT path FROM files")
    names = [name for name in names if not name.endswith((".safetensors", ".npz"))]
    for number, name in enumerate(names):
        file = edited.path / name
        [cut, lambda f: flip(f, rng.integers(8 * f.stat().st_size)), Path.unlink][number % 3](file)
    assert {damage.file for damage in check(edited.path)} == set(names)
    assert all(damage.is_mended for damage in check(edited.path, repair=True))
    after, places = opened(edited), ["umap_x", "umap_y"]
    assert not check(edited.path) and after.target.thumbnails(range(65)) == pictures
    np.testing.assert_allclose(after.target.features[:], features, atol=0.01)
    assert after.target.traits.tobytes() == traits.tobytes()
    now = pd.read_csv(edited.path / "assignments.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(
        now.drop(columns=places), table.drop(columns=places), check_dtype=False
    )
    assert np.isfinite(now[places]).all(axis=None)


def test_a_truncated_map_blocks_neither_an_edit_nor_the_csv(edited, tmp_path):
    cut(of_the_pile(edited, "map.npy"))
    run = cdad.Run.open(edited.path)
    run.rename("fox", "owl")
    table = pd.read_csv(run.export(tmp_path / "all.csv"))
    assert len(table) == 65 and "owl" in set(table["category"]) and table["umap_x"].isna().all()


def test_zeroed_features_move_no_image(edited):
    before, file = state(edited.path), of_the_pile(edited, "features.npy")
    save_rows(file, np.zeros_like(load_rows(file)))
    with pytest.raises(cdad.CdadError, match=r"features\.npy is missing or damaged"):
        cdad.Run.open(edited.path).refit()
    assert state(edited.path) == before


@pytest.mark.parametrize("text", ["", "[]", '{"format": 5}', '{"format": 2}', None])
def test_the_manifest_is_restored(edited, text):
    before, file = state(edited.path), edited.path / "run.json"
    file.unlink() if text is None else file.write_text(text)
    with pytest.raises(cdad.CdadError):
        cdad.Run.open(edited.path)
    assert [damage.file for damage in check(edited.path, repair=True)] == ["run.json"]
    assert state(edited.path) == before


def test_a_lost_model_is_said_to_be_lost_and_training_replaces_it(cli, edited):
    cut(opened(edited).model_folder / "model.safetensors")
    code, said, _ = cli("check", edited.path, "--repair")
    assert code == 2 and "cannot be restored" in said
    edited.retrain({"train.steps": 2})
    assert not check(edited.path)


def test_no_edit_is_refused_while_batches_arrive(run, tmp_path, monkeypatch):
    more, edit = write(tmp_path / "more", target_files(1, 700)), Editor.edit
    arrivals = iter([True, True, False, True, False])

    def overtaken(*arguments):
        if next(arrivals):
            cdad.apply(run.path, more)
        return edit(*arguments)

    monkeypatch.setattr(Editor, "edit", overtaken)
    run.move((path for path in ("red/0.png", "red/1.png")), "fox")
    run.rename("fox", "owl")
    table = run.assignments()
    assert len(table) == 75 and (table["category"] == "owl").sum() == 2
    assert len(run.history()) == 5
