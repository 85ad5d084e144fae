"""The nets can be fitted again, and are fed what they were fitted to."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from clusters import draw
from helpers import COLOURS, blob, encoded, write

from benchmarks import fit
from benchmarks.data_sets import DataSets
from benchmarks.net_inputs import RECORD, summary
from cdad.model import clusters
from cdad.model.discovery import find_categories
from cdad.model.geometry import unit
from cdad.model.graph import SourceClasses
from cdad.model.net import FOLDER, read_nets, shipped
from cdad.model.scoring import named_right


def changed_inputs(nets, folder):
    recorded = pd.read_csv(folder / RECORD, index_col=["net", "input"])
    now = summary(nets)
    assert set(now.index) == set(recorded.index)
    return set(now.index[((now - recorded.loc[now.index]).abs() > 2e-3).any(axis=1)])


def test_every_input_means_what_it_did_when_the_nets_were_fitted():
    """If this fails, undo the change or run `python -m benchmarks.fit`."""
    assert not changed_inputs(shipped(), FOLDER)


def test_a_changed_meaning_is_noticed(monkeypatch):
    monkeypatch.setattr(clusters, "_EVEN", 0.3)
    assert ("merge", "evener") in changed_inputs(shipped(), FOLDER)


def test_the_manifest_gives_no_image_to_two_parts(tmp_path):
    sets = DataSets(tmp_path, tmp_path)
    parts = [sets.counts("steel", part)["crazing"] for part in ("source", "target")]
    assert [len(part) for part in parts] == [20, 40]
    assert [place for part in parts for place in part] == list(range(60))
    assert sets.counts("aerial", "target")["forest"].start == 0  # It is another survey.


def test_one_command_goes_from_the_images_to_nets_that_work(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "in_parallel", lambda work, items: list(map(work, items)))
    backbones = [tiny["backbone"], str(shutil.copytree(tiny["backbone"], tmp_path / "twin"))]
    sets = {}
    for number in range(4):
        ground = (255 - 40 * number,) * 3
        images = {f"{c}/{n}.png": encoded(blob(c, n, ground)) for c in COLOURS for n in range(15)}
        write(tmp_path / "data" / f"set{number}" / "all", images)
        parts = {"source": [4, 4, 4, 0, 0], "target": 10}
        parts = {name: {"folder": "all", "images": count} for name, count in parts.items()}
        sets[f"set{number}"] = {"fold": number // 2, "classes": list(COLOURS), "parts": parts}
    manifest, out = tmp_path / "sets.yaml", tmp_path / "nets"
    manifest.write_text(yaml.safe_dump({"backbones": backbones, "sets": sets}, sort_keys=False))

    fit.main(tmp_path / "data", tmp_path / "work", manifest, out, effort=0.03)
    nets = read_nets(out)
    assert not changed_inputs(nets, out)
    for name, net in vars(nets).items():
        assert set(net.names) == set(getattr(shipped(), name).names)
    (source, labels), (target, truth) = draw([10] * 3, 0), draw([20] * 6, 0, seed=1)
    source, target = (unit(side - target.mean(axis=0)) for side in (source, target))
    found = find_categories(target, SourceClasses.of(source, labels), nets).predict(target)
    assert np.mean(named_right(truth, found.labels, range(3))) > 0.9

    shutil.rmtree(tmp_path / "data" / "set0" / "all" / "red")
    with pytest.raises(SystemExit, match="lacks classes or images"):
        DataSets(tmp_path / "data", tmp_path / "other work", manifest).embed_all()
