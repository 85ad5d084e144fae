"""Programs that were written against a release keep working. Only ever add to this file."""

import inspect

import pytest
import typer.main
from helpers import target_files, write

import cdad
from cdad.cli import app
from cdad.config import load_config

CALLS = {
    "discover": "source target out config clusters seed * backbone device overwrite",
    "apply": "run target out * device overwrite",
    "Run.open": "path",
    "Run.move": "self paths to",
    "Run.set_aside": "self paths",
    "Run.rename": "self old new",
    "Run.merge": "self categories into",
    "Run.split": "self category parts",
    "Run.regroup": "self new_categories",
    "Run.export": "self dest format * images",
}
SORTING = "--out --config --set --backbone --clusters --seed --device --words --overwrite"
FLAGS = {
    "serve": "--host --port --config --set",
    "demo": SORTING,
    "discover": SORTING,
    "apply": "--out --device --overwrite",
    "export": "--format --images",
    "evaluate": "--json",
    "cache": "--clear",
    "bench": "--known --pairs --limit --classes --split --json --seeds --method --give-k --study "
    "--plot --config --set --backbone --seed --device",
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
    columns = "path cluster category kind confidence suggested_name origin umap_x umap_y flag"
    assert list(table)[:10] == columns.split()
    assert (table["category"] == "fox").sum() == 13
    later = cdad.apply(run, write(tmp_path / "next", target_files(2, 300)), out=tmp_path / "run-2")
    assert set(later.assignments()["category"]) == set(table["category"])
    assert later.evaluate().keys() >= {"all", "old", "new", "named", "images", "confusion"}
