"""No work is lost, and no run is crossed with another."""

import errno
import hashlib
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import target_files, write
from projects import amend_manifest, opened

import cdad
from cdad.common import atomic
from cdad.encode.backbones import weights
from cdad.project.editor import Editor
from cdad.project.edits import corrections as edits
from cdad.queries.maps import positions


def saved_csv(run):
    return (run.path / "assignments.csv").read_text(encoding="utf-8")


def lock_the_csv(patch):
    """As Excel does on Windows: it can be neither replaced nor removed."""

    def guarded(real):
        def call(*paths, **options):
            if str(paths[-1]).endswith("copy" + os.sep + "assignments.csv"):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return real(*paths, **options)

        return call

    patch.setattr(atomic, "_PAUSES", (0, 0))
    for name in ("replace", "rename", "unlink"):
        patch.setattr(Path, name, guarded(getattr(Path, name)))


def test_a_run_that_is_kept_across_an_overwrite_edits_the_new_one(run, source, tiny, tmp_path):
    run.move("red/0.png", to="before")
    held = Editor(opened(run))
    other = write(tmp_path / "other", target_files(4, first=700))
    fresh = cdad.discover(source, other, run.path, tiny, overwrite=True)
    run.move("red/0.png", to="after")
    assert fresh.assignments().query("origin == 'user'")["path"].tolist() == ["red/0.png"]
    pd.testing.assert_frame_equal(run.assignments(), fresh.assignments())
    with pytest.raises(cdad.CdadError, match="no image with the path"):
        run.move("red/11.png", to="after")
    with pytest.raises(cdad.CdadError, match="just been replaced"):
        held.edit(lambda assignments: edits.rename(assignments, "red", "crossed"))


def test_work_goes_on_while_the_csv_is_open_in_excel(run, monkeypatch, caplog, tmp_path):
    with monkeypatch.context() as patch:
        lock_the_csv(patch)
        run.rename("new-1", "fox")
        run.rename("new-2", "owl")
        run.undo()
        assert "assignments.csv is open in another program" in caplog.text
        again = cdad.Run.open(run.path)
        assert {"fox", "new-2"} <= set(again.assignments()["category"])
        assert "fox" in again.export(tmp_path / "out.csv").read_text() and "fox" not in saved_csv(
            run
        )
    assert "fox" in saved_csv(cdad.Run.open(run.path))


def test_a_run_is_replaced_while_its_csv_is_open(run, source, tiny, tmp_path, monkeypatch):
    other = write(tmp_path / "other", target_files(4))
    with monkeypatch.context() as patch:
        lock_the_csv(patch)
        assert len(cdad.discover(source, other, run.path, tiny, overwrite=True).assignments()) == 20
    assert len(saved_csv(cdad.Run.open(run.path)).splitlines()) == 1 + 20


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_reading_never_needs_to_write(run, tmp_path, monkeypatch, code):
    before, real = run.assignments(), Path.open

    def refusing(path, mode="r", *arguments, **options):
        if "w" in mode and path.is_relative_to(run.path):
            raise OSError(code, os.strerror(code), str(path))
        return real(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", refusing)
    with pytest.raises(cdad.CdadError, match=r"disk is full|assignments\.csv"):
        run.rename("new-1", "fox")
    again = cdad.Run.open(run.path)
    pd.testing.assert_frame_equal(again.assignments(), before)
    assert len(list(again.export(tmp_path / "out", "folders").glob("*/*"))) == 60
    assert positions(opened(run), "tsne", "after")[1].places.shape == (60, 2)


def test_apply_refuses_other_weights(run, tiny, target, tmp_path):
    manifest = atomic.read_json(run.path / "run.json")
    own = (Path(tiny["backbone"]) / "model.safetensors").read_bytes()
    assert manifest["weights_sha256"] == hashlib.sha256(own).hexdigest()
    other = shutil.copytree(tiny["backbone"], tmp_path / "other")
    (other / "model.safetensors").write_bytes(own[:-4] + bytes(4))
    amend_manifest(run, backbone=str(other))
    with pytest.raises(cdad.CdadError, match="not the ones that this run was made with"):
        cdad.apply(run, target, tmp_path / "batch")
    (other / "model.safetensors").write_bytes(own)
    assert len(cdad.apply(run, target, tmp_path / "batch").assignments()) == 60


@pytest.mark.parametrize("name", weights.ALIASES)
def test_a_named_backbone_is_fetched_at_a_fixed_revision(name, monkeypatch):
    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(weights, "hf_hub_download", lambda *_, revision: revision)
    assert len(bytes.fromhex(weights.fetch(name, weights.CONFIG).name)) == 20
