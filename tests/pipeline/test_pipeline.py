import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, blob, encoded, set_flags, source_files, target_files, write, write_zip
from projects import opened

import cdad
from cdad.cli.options import read_words
from cdad.encode.hardware import choose_hardware
from cdad.pipeline.model import Model
from cdad.settings import load_config

COLUMNS = "path cluster category kind confidence suggested_name origin umap_x umap_y flag checked"


def test_the_colours_are_sorted_and_the_csv_says_so(finished):
    table = pd.read_csv(finished.path / "assignments.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(table, finished.assignments(), check_dtype=False)
    assert list(table) == [*COLUMNS.split(), "batch", "checked_by", "group", "subfolder"]
    assert sorted(table["path"]) == sorted(target_files())
    assert set(table.query("kind == 'new'")["category"]) == {"new-1", "new-2"}
    assert table["confidence"].between(0, 1).all()
    assert finished.evaluate()["named"] == 100
    suffixes = {path.suffix for path in finished.path.rglob("*.*")}
    assert suffixes <= {".json", ".csv", ".npy", ".npz", ".safetensors", ".sqlite", ".lock"}


def test_names_and_bad_files_change_nothing(finished, source, tiny, tmp_path):
    renamed = {f"{999 - n}.jpg": data for n, (_, data) in enumerate(sorted(target_files().items()))}
    bad = {"0-empty.png": b"", "950-notes.txt": b"hello", "960-cut.png": renamed["999.jpg"][:80]}
    run = cdad.discover(
        source, write_zip(tmp_path / "t.zip", renamed | bad), tmp_path / "run", tiny
    )
    ours = run.assignments()[::-1].reset_index(drop=True).drop(columns=["path", "batch"])
    pd.testing.assert_frame_equal(ours, finished.assignments()[list(ours)])
    skipped = pd.read_csv(run.path / "skipped.csv")
    assert list(skipped) == ["side", "path", "reason"]
    assert skipped["path"].tolist() == sorted(bad)


def test_duplicates_each_get_a_row_and_new_1_does_not_collide(tiny, tmp_path):
    source = write(
        tmp_path / "s", {k.replace("red", "new-1"): v for k, v in source_files().items()}
    )
    files = target_files()
    target = write(tmp_path / "t", files | {"copies/0.png": files["yellow/0.png"]})
    table = cdad.discover(source, target, tmp_path / "run", tiny).assignments().set_index("path")
    assert table.loc["red/0.png", ["category", "kind"]].tolist() == ["new-1", "known"]
    assert table.loc[["yellow/0.png", "copies/0.png"], "category"].tolist() == ["new-2"] * 2
    assert table.loc["purple/0.png", "category"] == "new-3"


@pytest.mark.parametrize(
    "colours",
    [["red"], ["red", "green", "blue"], ["green"] * 20],
    ids=["one", "three", "identical"],
)
def test_tiny_targets(source, tiny, tmp_path, colours):
    target = write(
        tmp_path / "t", {f"{n:02}.png": encoded(blob(c, 77)) for n, c in enumerate(colours)}
    )
    table = cdad.discover(source, target, tmp_path / "run", tiny).assignments()
    assert table["category"].tolist() == colours
    assert table[["umap_x", "umap_y"]].notna().all(axis=None)
    with pytest.raises(cdad.CdadError, match="5 categories were asked for"):
        cdad.discover(source, target, tmp_path / "other", tiny, clusters=5)


def test_a_job_larger_than_its_sample_and_its_cache(source, target, tiny, tmp_path, home):
    small = {"train.max_images": 40, "limits.cache_gigabytes": 2e-5}
    assert cdad.discover(source, target, tmp_path / "run", tiny | small).evaluate()["named"] == 100
    assert 0 < sum(f.stat().st_size for f in home.rglob("*.npz")) <= 20_000


def test_the_paper_preset_runs_from_the_command_line(cli, source, target, tiny, tmp_path):
    out = tmp_path / "run"
    code, said, _ = cli(
        "discover", source, target, "--out", out, "--config", "paper", *set_flags(tiny), "--seed", 3
    )
    assert code == 0 and "known class" in said
    manifest = json.loads((out / "run.json").read_text())
    assert (manifest["seed"], manifest["config"]["cluster"]["estimate"]) == (3, "brent")
    assert json.loads(cli("evaluate", out, "--json")[1])["images"] == 60
    assert "Named" in cli("evaluate", out)[1]


IMAGE = encoded(blob("red", 0))


@pytest.mark.parametrize(
    ("labelled", "pile", "flags", "message"),
    [
        ({"a.png": IMAGE}, None, [], "no class folders"),
        ({"dog/a.png": IMAGE}, None, [], "only one class"),
        ({"dog/a.png": IMAGE, "cat/a.txt": b"x"}, None, [], "only one class"),
        (None, {}, [], "no images"),
        (None, {"a.txt": b"x"}, [], "no readable images"),
        (None, None, ["--set", "train.stepz=1"], "no setting called train.stepz"),
        (None, None, ["--set", "train.steps"], "KEY=VALUE"),
        (None, None, ["--clusters", "61"], "only 60 different"),
        (None, None, ["--clusters", "0"], "clusters cannot be 0"),
        (None, None, ["--set", "cluster.method=classifier"], "needs train.objective=simgcd"),
        (None, None, ["--config", "fastest"], "neither a preset"),
    ],
)
def test_unusable_input_gets_one_message_before_torch_loads(
    source, target, tmp_path, labelled, pile, flags, message
):
    source = source if labelled is None else write(tmp_path / "s", labelled)
    target = target if pile is None else write(tmp_path / "t", pile)
    assert message in refusal("discover", source, target, "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_a_batch_or_a_retraining_is_refused_before_torch_loads(run, tmp_path):
    pile = write(tmp_path / "t", {"a.txt": b"x"})
    assert "no readable images" in refusal("apply", run.path, pile, "--out", tmp_path / "next")
    assert "does not hold a finished run" in refusal("retrain", pile)
    assert "no setting called x" in refusal("retrain", run.path, "--set", "x=1")


def refusal(*arguments):
    script = (
        "import sys, cdad.cli\ntry: cdad.cli.main()\nfinally: assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 2, ended.stderr
    return ended.stderr.splitlines()[-1]


def test_a_config_file_saved_on_windows(tmp_path):
    (tmp_path / "a.yaml").write_bytes(
        "train:\r\n  learning_rate: 1e-4\r\nwords: [café]\r\n".encode("utf-8-sig")
    )
    config = load_config(tmp_path / "a.yaml")
    assert (config.train.learning_rate, config.words) == (0.0001, ("café",))
    assert config.losses == load_config().losses


@pytest.mark.parametrize(
    "typed",
    ["red panda\ncafé\n", '\ufeff"red panda";"café"\r\n;\r\n', " red\xa0 panda ,\tcafé,"],
)
def test_candidate_names_as_they_are_saved(tmp_path, typed):
    (tmp_path / "words.txt").write_bytes(typed.encode())
    assert read_words(tmp_path / "words.txt") == ["red panda", "café"]


def test_a_run_opens_moved_and_without_its_images(source, tiny, tmp_path):
    target = write(tmp_path / "t", target_files())
    before = cdad.discover(source, target, tmp_path / "run", tiny).assignments()
    target.rename(tmp_path / "elsewhere")
    run = cdad.Run.open(shutil.move(tmp_path / "run", tmp_path / "moved"))
    pd.testing.assert_frame_equal(run.assignments(), before)
    assert run.export(tmp_path / "r.html", "report").is_file()
    with pytest.raises(cdad.CdadError, match="--images"):
        run.export(tmp_path / "out", "folders")
    assert (
        len(
            list(run.export(tmp_path / "out", "folders", images=tmp_path / "elsewhere").glob("*/*"))
        )
        == 60
    )


def test_apply_uses_names_and_corrections_and_flags_strangers(run, tmp_path):
    table = run.assignments().set_index("path")
    run.rename(table.loc["yellow/0.png", "category"], "lemon")
    run.set_aside(table.filter(like="purple", axis=0).index)
    run.move("red/0.png", to="blue")
    batch = target_files(3, first=500) | {"again.png": target_files()["red/0.png"]}
    applied = cdad.apply(run, write(tmp_path / "batch", batch), tmp_path / "second")
    shutil.rmtree(run.path)
    table = applied.assignments().set_index("path")
    assert table.loc[["yellow/1.png", "green/1.png", "again.png"], "category"].tolist() == [
        "lemon",
        "green",
        "blue",
    ]
    assert set(table.filter(like="purple", axis=0)["flag"]) == {"no-fit"}
    assert (table["flag"] == "").sum() >= 11
    third = cdad.apply(
        applied, write(tmp_path / "one", {"a.png": batch["yellow/0.png"]}), tmp_path / "third"
    )
    assert third.assignments()["category"].tolist() == ["lemon"]


def test_help_and_opening_a_run_do_not_load_torch(finished):
    script = "import sys, cdad.cli; cdad.Run.open(sys.argv[1]); exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, finished.path], cwd=ROOT, check=True)


def test_the_trained_tail_is_the_one_that_embeds_and_is_stored(finished):
    folder = opened(finished)
    encoder = Model.load(folder, choose_hardware("cpu")).encoder
    stored, untrained = (
        encoder.trained.state_dict(),
        encoder.primary.backbone.trainable.state_dict(),
    )
    assert not any(
        stored[name].equal(untrained[name]) for name in ("block.mlp.fc1.weight", "norm.bias")
    )
    before, after = (folder.target.of_model(when)[:] for when in ("before", "after"))
    assert (before != after).mean() > 0.5


def test_the_public_surface():
    assert cdad.__all__ == ["CategoryDiscovery", "CdadError", "Run", "apply", "discover"]
    methods = (
        "add_classes add_labelled add_metadata assignments compare confirm counts delete_category "
        "evaluate explain export findings group history merge move open path predict quality "
        "questions refit regroup relabel remove_batch rename retrain reviewer search set_aside "
        "show split spot_check undo"
    )
    assert [name for name in dir(cdad.Run) if not name.startswith("_")] == methods.split()
