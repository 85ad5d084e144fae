"""Programs that follow a release's docs keep working, and what a release stored opens whole.

It holds what the user docs show. A name goes only together with its upgrade step in CHANGELOG.md.
"""

import inspect
import json

import numpy as np
import pandas as pd
import pytest
import typer.main
from helpers import KNOWN, set_flags, target_files, write
from stored_runs import FORMATS, unpack

import cdad
from cdad.cli import app
from cdad.settings import load_config

CALLS = {
    "discover": "source target out config clusters seed * backbone device overwrite labels "
    "zip_encoding metadata",
    "apply": "run target out * batch device overwrite zip_encoding discover metadata",
    "Run.open": "path reviewer",
    "Run.move": "self paths to",
    "Run.set_aside": "self paths",
    "Run.rename": "self old new",
    "Run.merge": "self categories into",
    "Run.split": "self category parts",
    "Run.regroup": "self new_categories",
    "Run.export": "self dest format * images only_checked min_confidence convert skip_missing "
    "level",
    "Run.confirm": "self paths",
    "Run.questions": "self n",
    "Run.spot_check": "self n * spread",
    "Run.quality": "self goal * level",
    "Run.counts": "self by * level",
    "Run.predict": "self images * device",
    "Run.search": "self query n",
    "Run.add_metadata": "self file * batch encoding",
    "Run.group": "self categories under",
    "Run.relabel": "self paths to",
    "Run.add_labelled": "self source * batch labels device",
    "Run.remove_batch": "self name",
    **{f"Run.{name}": "self" for name in ("history", "findings")},
    "Run.retrain": "self config * device",
    **{f"Run.{name}": "self" for name in ("assignments", "refit", "undo", "show", "evaluate")},
    "CategoryDiscovery": "n_categories random_state",
    "CategoryDiscovery.fit": "self X y",
    "CategoryDiscovery.fit_predict": "self X y",
    "CategoryDiscovery.predict": "self X",
    "CategoryDiscovery.predict_proba": "self X",
}
SORTING = "--out --config --set --backbone --clusters --seed --device --words --overwrite"
FLAGS = {
    "serve": "--host --port --config --set",
    "demo": SORTING,
    "discover": f"{SORTING} --labels --zip-encoding --metadata",
    "apply": "--out --device --overwrite --discover --zip-encoding --batch --metadata",
    "predict": "--json --csv --device",
    "findings": "--csv",
    "search": "--image -n --csv",
    "counts": "--by --level --csv",
    "quality": "--level --csv",
    "metadata": "--batch --encoding",
    "group": "--under",
    "retrain": "--config --set --device",
    "check-gpu": "--images --config --set --device",
    "export": "--format --images --only-checked --min-confidence --convert --skip-missing --level",
    "evaluate": "--json",
    "cache": "--clear",
    "bench": "--known --pairs --limit --classes --split --json --seeds --method --give-k --study "
    "--plot --config --set --backbone --seed --device",
}
SETTINGS = {
    "": "backbone clusters seed device precision exact words",
    "input": "labels labels_from file_column label_column zip_encoding text_encoding boxes "
    "frames no_label spellings class_depth",
    "train": "objective warmup_steps steps epoch_steps batch_size source_share optimiser "
    "learning_rate head_learning_rate tail_blocks adapter_rank max_images "
    "view_share max_views changes token_share centre_domains whiten guard",
    "losses": "temperature alignment alignment_kind alignment_direction source_contrast "
    "source_temperature target_contrast mining negatives profile_over self_training "
    "inpainting hinge hinge_margin masked_cells dbscan_radius",
    "cluster": "method estimate pin_threshold use_vocabulary subjects",
    "limits": "pixels file_megabytes files total_megabytes unpacked_megabytes nesting classes "
    "queued_jobs jobs_per_visitor keep_hours cache_gigabytes frames video_minutes",
}
COLUMNS = "path cluster category kind confidence suggested_name origin umap_x umap_y flag checked"
EXPORTS = {
    "csv": "",
    "parquet": "",
    "report": "",
    "folders": "assignments.csv red/0.png",
    "imagefolder": "train",
    "label-studio": "tasks.json labeling_config.xml images",
    "fiftyone": "data",
    "coco": "",
    "yolo": "data.yaml",
}


@pytest.mark.parametrize("name", CALLS)
def test_arguments_keep_their_names_and_places(name):
    function = cdad
    for part in name.split("."):
        function = getattr(function, part)
    positional, _, keywords = (part.split() for part in CALLS[name].partition("*"))
    signature = inspect.signature(function)
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional, **dict.fromkeys(keywords))


@pytest.mark.parametrize("command", FLAGS)
def test_flags_stay(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(FLAGS[command].split()) <= {flag for each in parameters for flag in each.opts}


@pytest.mark.parametrize("preset", ["default", "thorough", "quick", "paper"])
def test_presets_and_settings_stay(preset):
    settings = load_config(preset).model_dump()
    for section, names in SETTINGS.items():
        assert set(names.split()) <= set(settings[section] if section else settings)


def test_the_clusterings_settings_stay():
    for method in ("graph", "semi_supervised", "kmeans"):
        given = {
            "method": method,
            "estimate": "elbow",
            "pin_threshold": 0.8,
            "use_vocabulary": False,
        }
        assert load_config({"cluster": given}).cluster.model_dump().items() >= given.items()


def test_the_first_references_example(run, tmp_path):
    run.rename("new-1", "fox")
    run.move(["red/0.png"], to="fox")
    run.refit()
    table = run.assignments()
    assert list(table)[:11] == COLUMNS.split()
    assert (table["category"] == "fox").sum() == 13
    later = cdad.apply(run, write(tmp_path / "next", target_files(2, 300)), out=tmp_path / "run-2")
    assert set(later.assignments()["category"]) == set(table["category"])
    assert later.evaluate().keys() >= {"all", "old", "new", "named", "images", "confusion"}


def test_the_second_references_example(run, tmp_path):
    questions = run.questions(20)
    assert {"path", "category", "second", "third", "confidence"} <= set(questions)
    for path in questions["path"]:
        run.move(path, to=path.split("/")[0])
    for path in run.spot_check(60):
        run.move(path, to=path.split("/")[0])
    assert run.quality().keys() >= {"expected", "warnings", "low", "high", "checks_needed"}
    assert run.evaluate().keys() >= {"set_aside", "classes", "categories"}
    batch = write(tmp_path / "next", target_files(2, 300))
    table = cdad.apply(run, batch, out=tmp_path / "run-2", discover=True).assignments()
    assert table["category"].tolist() == [path.split("/")[0] for path in table["path"]]


def test_the_third_references_example(run, tmp_path):
    run = cdad.Run.open(run.path, reviewer="lab-2")
    for path in run.spot_check(20, spread=True):
        run.confirm(path)
    measured = "category images precision precision_low recall recall_high confused_with"
    assert set(measured.split()) <= set(run.quality()["categories"])
    counts = run.counts(by="subfolder")
    assert {"subfolder", "category", "count", "estimate", "low", "high"} <= set(counts)
    assert counts["count"].sum() == 60 and "note" in counts.attrs
    week = write(tmp_path / "next-week", target_files(1, 300))
    run = cdad.apply(run, week, batch="week-2", discover=True)
    run.group(["red", "blue"], "bold")
    (tmp_path / "table.csv").write_text("file,station\nred/0.png,north\n")
    run.add_metadata(tmp_path / "table.csv", batch="pile")
    table = run.assignments().set_index("path")
    assert list(table)[10:13] == ["batch", "checked_by", "group"]
    assert table.loc["red/0.png", ["group", "station"]].tolist() == ["bold", "north"]
    assert table.loc["week-2/red/0.png", "batch"] == "week-2"
    assert set(table["checked_by"]) == {"", "lab-2"} and run.reviewer == "lab-2"
    assert {"time", "reviewer", "action", "images"} <= set(run.history())
    assert {"side", "path", "kind", "score", "other", "reason"} <= set(run.findings())
    assert {"path", "category", "confidence", "flag"} <= set(run.predict(week))
    assert {"path", "score"} <= set(run.search(week / "red" / "0.png", 3))
    assert "by_name" in run.evaluate()
    run.remove_batch("week-2")
    assert len(run.assignments()) == 60


def test_the_estimators_example():
    truth = np.tile(np.arange(4), 30)
    X = np.eye(16)[truth] + np.random.default_rng(0).normal(0, 0.03, (120, 16))
    y = np.where((truth < 3) & (np.arange(120) < 40), truth, -1)
    model = cdad.CategoryDiscovery(n_categories=None, random_state=0).fit(X, y)
    assert model.labels_.tolist() == model.predict(X).tolist() == truth.tolist()
    assert model.classes_.tolist() == [0, 1, 2, 3] and model.predict_proba(X).shape == (120, 4)


def test_the_commands_and_what_they_write(cli, source, target, tiny, tmp_path):
    out = tmp_path / "run"
    assert cli("discover", source, target, "--out", out, *set_flags(tiny))[0] == 0
    table = pd.read_csv(out / "assignments.csv")
    assert list(table)[:11] == COLUMNS.split()
    assert set(table["category"]) == {*KNOWN, "new-1", "new-2"}
    assert list(pd.read_csv(out / "skipped.csv"))[:3] == ["side", "path", "reason"]
    assert json.loads(cli("evaluate", out, "--json")[1])["images"] == 60
    for format, names in EXPORTS.items():
        assert cli("export", out, tmp_path / format, "--format", format)[0] == 0
        assert all((tmp_path / format / name).exists() for name in ["", *names.split()])
    assert {"embedding", "image", *COLUMNS.split()} <= set(pd.read_parquet(tmp_path / "parquet"))
    assert cli("discover", source, target, "--out", out)[0] == 2


@pytest.fixture(params=[(n, run) for n in FORMATS for run in ("first", "batch")], ids=str)
def kept(request, tiny, tmp_path):
    version, name = request.param
    return unpack(version, tmp_path / "home", tiny["backbone"])[name]


def assert_shows(run, table):
    pd.testing.assert_frame_equal(run.assignments()[list(table)], table, check_dtype=False)


def test_a_stored_run_has_its_whole_history(kept):
    run = cdad.Run.open(kept.path)
    assert {end: run.quality()[end] for end in kept.interval} == pytest.approx(kept.interval)
    if kept.history:
        assert run.history()[["reviewer", "action"]].to_numpy().tolist() == kept.history
    for table, reviewer in zip(kept.tables[:-1], kept.reviewers, strict=True):
        assert_shows(run, table)
        cdad.Run.open(kept.path, reviewer).undo()
    assert_shows(run, kept.tables[-1])
    assert {name: run.evaluate()[name] for name in kept.score} == kept.score
    with pytest.raises(cdad.CdadError, match="nothing to undo"):
        run.undo()


def test_a_stored_model_sees_and_sorts_new_images_as_it_did(kept, tmp_path):
    batch = write(tmp_path / "batch", target_files(1, first=900))
    later = cdad.apply(kept.path, batch, tmp_path / "later")
    assert later.assignments().set_index("path")["category"].to_dict() == kept.next
    seen = pd.read_parquet(later.export(tmp_path / "later.parquet", "parquet"))
    then = [kept.embeddings[path] for path in seen["path"]]
    np.testing.assert_allclose(np.stack(seen["embedding"]), then, atol=0.004)


def test_work_on_a_stored_run_goes_on_and_can_be_undone(kept, tmp_path):
    run = cdad.Run.open(kept.path)
    assert "lemon" in run.export(tmp_path / "report.html", "report").read_text(encoding="utf-8")
    copies = list(run.export(tmp_path / "sorted", "folders").glob("*/*.png"))
    assert len(copies) == (kept.tables[0]["flag"] != "set-aside").sum()
    run.confirm(run.questions(1)["path"])
    run.retrain()
    run.refit()
    table = run.assignments()
    assert set(table["category"][table["path"].str.startswith("yellow/")]) == {"lemon"}
    for _ in range(3):
        run.undo()
    assert_shows(run, kept.tables[0])
