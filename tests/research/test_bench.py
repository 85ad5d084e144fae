import json
import pickle
import shutil
from itertools import permutations

import numpy as np
import pytest
from helpers import COLOURS, KNOWN, blob, encoded, set_flags, write

from cdad import CdadError
from cdad.intake.pixels.decode import decode
from cdad.research import runner
from cdad.research.protocol import SCENARIOS, Protocol, open_dataset
from cdad.research.studies import STUDIES, variants
from cdad.settings import load_config


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    grounds = {"Real World": (255, 255, 255), "Art": (225, 225, 225)}
    files = {
        f"{domain}/{colour}/{n}.png": encoded(blob(colour, n, ground))
        for domain, ground in grounds.items()
        for colour in COLOURS
        for n in range(12)
    }
    return write(tmp_path_factory.mktemp("bench"), files)


def tasks_of(root, known, **options):
    with open_dataset(root) as domains:
        return Protocol(root, known, **options).tasks(domains)


def sizes(domain):
    return {name: len(images) for name, images in domain.items()}


def test_bench_runs_all_pairs_and_resumes(cli, data, tiny, tmp_path, monkeypatch):
    command = ["bench", data, "--known", 3, "--json", tmp_path / "r.json", *set_flags(tiny)]
    assert cli(*command, "--pairs", "Real World:Art")[0] == 0
    ran, run_task = [], runner.run_task
    monkeypatch.setattr(
        runner,
        "run_task",
        lambda task, *rest: ran.append(task.source_name) or run_task(task, *rest),
    )
    code, said, _ = cli(*command)
    assert (code, ran) == (0, ["Art"])
    assert "Real World → Art" in said and "| default | no | 100.0" in said
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [(r["named"], r["k"], r["true_k"]) for r in results] == [(100, 5, 5)] * 2


def test_the_training_study_compares_a_trained_tail_with_none(cli, data, tiny, tmp_path):
    flags = ["--known", 3, "--pairs", "Art:Real World", "--json", tmp_path / "r.json"]
    settings = set_flags(tiny | {"train.learning_rate": 0.001})
    assert cli("bench", data, "--study", "training", *flags, *settings)[0] == 0
    trained, untrained = json.loads((tmp_path / "r.json").read_text())["results"]
    assert (trained["training"]["kept"], untrained["training"]["kept"]) == (12, 0)
    assert abs(trained["expected"] - untrained["expected"]) > 0.01


def test_every_method_runs_and_a_study_is_plotted(cli, data, tiny, tmp_path):
    command = ["bench", data, "--known", 3, "--pairs", "Art:Real World", *set_flags(tiny)]
    code, said, _ = cli(
        *command,
        "--method",
        "paper,thorough,kmeans,gcd,simgcd",
        "--give-k",
        "--json",
        tmp_path / "r.json",
    )
    assert code == 0 and said.count("| yes |") == 5
    assert all(r["all"] > 50 for r in json.loads((tmp_path / "r.json").read_text())["results"])
    plot = tmp_path / "plots" / "masks.png"
    assert cli(*command, "--study", "masks", "--plot", plot)[0] == 0
    assert decode(plot.read_bytes(), 10**7).width == 1000
    assert cli(*command, "--plot", tmp_path / "plot.txt")[:2] == (2, "")
    assert (
        "Asked 3" in cli(*command, "--study", "teach", "--plot", plot, "--json", tmp_path / "t")[1]
    )
    (taught,) = json.loads((tmp_path / "t").read_text())["results"]
    assert (taught["asked_0"], taught["asked_1"]) == (60, 100)
    assert decode(plot.read_bytes(), 10**7).width == 500
    assert "Mended" in cli(*command, "--study", "refit")[1]


@pytest.mark.parametrize("study", STUDIES)
def test_a_studys_rows_differ_and_share_the_backbone(study):
    for method in ("default", "paper"):
        rows = variants(load_config(), {}, [method], study, give_k=False)
        assert {row.config.backbone for row in rows} == {
            "auto" if method == "default" else "dino-base"
        }
        assert method == "paper" or len({(row.config, row.scenario) for row in rows}) == len(rows)


@pytest.mark.parametrize("own", [{"train.steps": 510}, {"train.warmup_steps": 410}])
def test_competitors_get_the_budget_that_the_user_sets(own):
    rows = variants(load_config(own), own, ["default", "gcd", "simgcd", "kmeans"], None, True)
    budgets = [row.config.train for row in rows]
    assert [b.warmup_steps + b.step_count for b in budgets] == [510, 510, 510, 0]
    assert [b.warmup_steps for b in budgets[1:]] == [0, 0, 0]


@pytest.mark.parametrize("preset", ["paper", "thorough"])
def test_a_presets_row_is_that_preset(preset):
    assert variants(load_config("quick", backbone="auto"), {}, [preset], None, False)[
        0
    ].config == load_config(preset)
    assert variants(load_config(backbone="x"), {}, [preset], None, False)[0].config.backbone == "x"


def test_a_ready_task_needs_no_other_flag(cli, source, target, tiny, data, tmp_path):
    for name, folder in (("source", source), ("target", target), ("more", target)):
        shutil.copytree(folder, tmp_path / name)
    (task,) = tasks_of(tmp_path, None)
    assert (sizes(task.source), len(task.target)) == (dict.fromkeys(KNOWN, 8), 5)
    assert list(tasks_of(tmp_path, 2)[0].source) == ["blue", "green"]
    assert "| default | no | 100.0" in cli("bench", tmp_path, *set_flags(tiny))[1]
    assert "--known" in cli("bench", data)[2]


def test_scenarios(data):
    (task,) = tasks_of(data, 3, pairs="Art:Real World")
    made = {name: scenario(task) for name, scenario in SCENARIOS.items()}
    assert len(made["a third of the known absent"].target) == 4
    assert made["nothing new"].target.keys() == task.source.keys()
    assert sorted(sizes(made["10:1 long tail"].target).values()) == [1, 2, 4, 7, 12]
    assert set(sizes(made["five labelled a class"].source).values()) == {5}
    assert len({entry.read() for entry in made["bursts"].target["red"]}) == 32
    assert sorted(made["folders named c01"].source) == ["c01", "c02", "c03"]
    assert (len(made["60% new"].source), len(made["60% new"].target)) == (2, 5)
    assert len(made["two labelled classes"].source) == 2
    assert set(sizes(made["a pile of 60"].target).values()) == {10}
    mixed = made["two styles mixed"]
    assert not set(mixed.source["blue"]) & set(mixed.target["blue"])


def test_one_domain_labels_half_of_each_known_class(tmp_path):
    # As ImageNet's train folder is laid out.
    files = {f"n0{c}/{n}.JPEG": b"x" for c in range(6) for n in range(4)}
    (task,) = tasks_of(write(tmp_path, files), 2, classes=4)
    assert list(sizes(task.source).values()) == [2, 2]
    assert list(sizes(task.target).values()) == [2, 2, 4, 4]
    assert not {e for found in task.source.values() for e in found} & {
        e for found in task.target.values() for e in found
    }


@pytest.mark.parametrize(
    ("pattern", "domains", "extras"),
    [
        ("{d}/{c}/0000{n}.jpg", "Art,Clipart,Product,Real World", "ImageInfo.csv imagelist.txt"),
        ("{d}/{c}/{d}_001_00000{n}.jpg", "clipart,quickdraw,real", "real_train.txt real.zip"),
        ("{d}/images/{c}/frame_000{n}.jpg", "amazon,dslr,webcam", "README"),
    ],
    ids=["Office-Home", "DomainNet", "Office-31"],
)
def test_domains_as_distributed(tmp_path, pattern, domains, extras):
    domains, classes = domains.split(","), ["Alarm_Clock", "The_Eiffel_Tower", "axe", "t-shirt"]
    names = [pattern.format(d=d, c=c, n=n) for d in domains for c in classes for n in range(3)]
    tasks = tasks_of(write(tmp_path, dict.fromkeys(names + extras.split(), b"x")), 2)
    assert [(t.source_name, t.target_name) for t in tasks] == list(permutations(domains, 2))
    for task in tasks:
        assert sizes(task.source) == dict.fromkeys(classes[:2], 3)
        assert sizes(task.target) == dict.fromkeys(classes, 3)


LABELS = [0, 1, 2] * 2
PIXELS = np.repeat([[200, 100, 0]] * 6, 1024, axis=1).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data_batch_1.bin", np.c_[LABELS, PIXELS].astype(np.uint8).tobytes()),
        ("train.bin", np.c_[[9] * 6, LABELS, PIXELS].astype(np.uint8).tobytes()),
        ("data_batch_1", pickle.dumps({"labels": LABELS, "data": PIXELS}, protocol=2)),
        ("train", pickle.dumps({"fine_labels": LABELS, "data": PIXELS}, protocol=2)),
    ],
    ids=["10 binary", "100 binary", "10 python", "100 python"],
)
def test_cifar_as_distributed(tmp_path, name, content):
    (task,) = tasks_of(write(tmp_path, {name: content}), 2)
    assert sizes(task.target) == {"class_00": 1, "class_01": 1, "class_02": 2}
    assert decode(task.source["class_00"][0].read(), 10**4).getpixel((5, 5)) == (200, 100, 0)


def test_a_cifar_pickle_cannot_run_code(tmp_path):
    with pytest.raises(CdadError, match="not a CIFAR batch"):
        tasks_of(write(tmp_path, {"train": pickle.dumps(print)}), 2)
