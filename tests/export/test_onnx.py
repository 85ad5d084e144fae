import json
import logging
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from clusters import CENTRES, draw
from helpers import COLOURS, ROOT, blob, make_backbone, target_files, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cdad
from cdad.encode.backbones.backbone import load_backbone
from cdad.export.onnx import graph
from cdad.export.onnx.small import LightBackbone
from cdad.model.answers import Answers
from cdad.model.classify import Classifier, with_winner
from cdad.model.clustering import Clusterer
from cdad.model.embeddings import Embeddings, Task
from cdad.model.geometry import unit
from cdad.model.graph import ASIDE, UNASSIGNED, SourceClasses
from cdad.model.metric_learning import trained_space
from cdad.model.vocabulary import Vocabulary

ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["cdad", "torch", "onnx", "pandas"]))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(1, 25), min_size=1, max_size=9),
    classes=st.integers(0, 3),
    taught=st.floats(0, 0.5),
    seed=st.integers(0, 99),
)
def test_the_rule_gives_the_same_on_tensors(sizes, classes, taught, seed):
    rng = np.random.default_rng(seed)
    (pile, labels), (source, known) = draw(sizes, 0, seed), draw([3] * 3, 0, seed + 1)
    origin = draw([9] * 12, 0)[0].mean(axis=0)
    pile, source = unit(pile - origin), unit(source - origin)[: 3 * classes]
    odd = rng.choice([ASIDE, UNASSIGNED, 0], len(labels))
    labels[1:] = np.where(rng.random(len(labels)) < taught / 2, odd, labels)[1:]
    answers = Answers.settled(labels, rng.random(len(labels)) < taught)
    model = Classifier.of(pile, labels, SourceClasses.of(source, known[: 3 * classes]))
    model = replace(model, answers=answers)
    rows = np.concatenate([unit(draw([2] * 12, 0, seed + 2, noise=0.07)[0] - origin), pile[:20]])
    found, tensors = model.predict(rows), torch.from_numpy(rows).split(1)
    shares = np.concatenate([model.probabilities(row, rejecting=True) for row in tensors])
    assert shares == pytest.approx(model.probabilities(rows, rejecting=True), abs=2e-3)
    assert shares.sum(axis=1) == pytest.approx(1, abs=1e-4) and shares.min() >= 0
    assert np.array_equal(shares.argmax(axis=1) == len(model.ids), found.rejected)
    fits = ~found.rejected
    assert np.array_equal(model.ids[shares[fits].argmax(axis=1)], found.labels[fits])
    sure = found.confidence[fits].clip(min=1.001 / shares.shape[1])
    assert shares[fits].max(axis=1) == pytest.approx(sure, abs=2e-3)
    alone = [model.predict(row[None]).confidence[0] for row in rows[:5]]
    assert alone == pytest.approx(found.confidence[:5], abs=1e-4)


def test_the_exported_model_answers_as_predict_does(run, tmp_path):
    run.rename("new-1", "猫 | <b>*")
    run.confirm(run.spot_check(20))
    root = run.export(tmp_path / "model", "onnx")
    assert {file.name for file in root.iterdir()} == {
        "model.onnx",
        "labels.json",
        "README.md",
        "example.py",
    }
    labels = json.loads((root / "labels.json").read_text())
    assert labels == ["blue", "green", "red", "猫 | <b>*", "new-2", "no-fit"]
    more = sorted(write(tmp_path / "more", target_files(3, first=500)).glob("*/*"))
    pictures = [Image.open(f).resize((20 + 31 * n, 300 - 17 * n)) for n, f in enumerate(more)]
    session = onnxruntime.InferenceSession(root / "model.onnx")
    (given_,), (output,) = session.get_inputs(), session.get_outputs()
    assert (given_.name, given_.type, given_.shape) == (
        "image",
        "tensor(uint8)",
        ["height", "width", 3],
    )
    assert (output.name, output.shape) == ("probabilities", [6])
    shares = np.array([session.run(None, {"image": np.asarray(p)})[0] for p in pictures])
    expected = run.predict(pictures)
    assert [labels[n] for n in shares.argmax(axis=1)] == list(expected["category"])
    assert shares.max(axis=1) == pytest.approx(expected["confidence"], abs=0.02)

    example = root / "example.py"
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", ALONE, example, *more], encoding="utf-8"
    )
    assert [line.split("\t")[1] for line in printed.splitlines()] == list(
        run.predict(more)["category"]
    )

    card = (root / "README.md").read_text(encoding="utf-8")
    assert "It was right on **100% (84% to 100%)** of 20 checked images" in card
    assert r"| 猫 \| \<b\>\* | 0 | 12 |" in card and " ms in onnxruntime" in card
    for private in (ROOT, tmp_path.parent, sys.prefix):
        assert not any(str(private).encode() in file.read_bytes() for file in root.iterdir())


@pytest.mark.parametrize("format", ["onnx", "onnx-small"])
def test_the_card_scores_answers_that_the_model_was_not_fitted_on(run, tmp_path, format):
    run.move([f"{colour}/0.png" for colour in ("red", "green")], "blue")
    run.confirm(["blue/1.png", "blue/2.png"])
    card = (run.export(tmp_path / "model", format) / "README.md").read_text(encoding="utf-8")
    assert "**50% (15% to 85%)** of 4 checked" in card and "not drawn at random" in card
    assert "| blue | 8 | 14 | 4 | 100% (34% to 100%) | 50% (15% to 85%) |" in card
    assert "| new-1 | 0 | 12 | 0 | – | – |" in card
    assert "| | blue | green | red |\n|---|---|---|---|\n| blue | 2 | 1 | 1 |\n" in card


def test_a_certain_no_fit_survives_the_exporter(tmp_path):
    class Certain(torch.nn.Module):
        def forward(self, image):
            shares = image.float().sum() / 48 * torch.tensor([[0.0, 0, 1]])
            return with_winner(shares, shares > 0.5, shares[:, 2:])[0]

    graph.save(Certain(), tmp_path / "model.onnx")
    assert graph.run(tmp_path / "model.onnx", [np.ones((4, 4, 3), np.uint8)]).tolist() == [
        [0, 0, 1]
    ]


def test_a_model_takes_no_choice_of_rows(finished, tmp_path):
    with pytest.raises(cdad.CdadError, match="whole project"):
        finished.export(tmp_path / "model", "onnx", only_checked=True)


def test_the_small_model_is_measured_as_it_is_written(finished, tmp_path, caplog):
    with zipfile.ZipFile(finished.export(tmp_path / "small.zip", "onnx-small")) as archive:
        session = onnxruntime.InferenceSession(archive.read("model.onnx"))
        labels, card = json.loads(archive.read("labels.json")), archive.read("README.md").decode()
    said = "agrees with the project on 6 of 6 images that were held back"
    assert said in card and said in caplog.text and "It has not been measured" in card
    pictures = [blob(colour, 700 + n, (225, 225, 225)) for colour in COLOURS for n in range(2)]
    pictures.append(Image.new("RGB", (48, 48), (0, 40, 90)))
    shares = [session.run(None, {"image": np.asarray(picture)})[0] for picture in pictures]
    expected = [*finished.predict(pictures[:-1])["category"], "no-fit"]
    assert [labels[each.argmax()] for each in shares] == expected and shares[-1][-1] > 0.99


def test_merged_tokens_survive_the_exporter_and_eight_bits_shrink_the_file(tmp_path):
    make_backbone(tmp_path / "pooled", "vit_base_patch16_siglip_224", depth=4)
    backbone, file = load_backbone(str(tmp_path / "pooled")), tmp_path / "model.onnx"
    images = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
    light = LightBackbone(backbone)
    with torch.no_grad():
        expected = np.array([light(image) for image in torch.from_numpy(images)])
    graph.save(light, file)
    assert graph.run(file, images) == pytest.approx(expected, abs=0.01)
    size, handlers = weights_in(file), [*logging.root.handlers]
    graph.to_eight_bits(file)
    assert weights_in(file) < size and logging.root.handlers == handlers
    between_images = np.linalg.norm(expected[::-1] - expected)
    assert np.linalg.norm(graph.run(file, images) - expected) < between_images / 4


def weights_in(file):
    return sum(len(weight.raw_data) for weight in onnx.load(file).graph.initializer)


def test_a_trained_space_with_words_and_an_auxiliary_backbone_survives_the_exporter(tmp_path):
    def embeddings(rows):
        return Embeddings(unit(rows), unit(rows), rows[:, :64], rows[:, 6:])

    (source, labels), (target, _) = draw([8] * 3, 0), draw([12] * 6, 1)
    words = Vocabulary(unit(CENTRES[:20]) / 4, np.zeros(20))
    task = Task(embeddings(source), labels, embeddings(target))
    untrained = Clusterer(words).cluster(task).space
    space = trained_space(task, untrained, np.eye(source.shape[1], dtype=np.float32))
    found = Clusterer(words).cluster(task, space)
    assert len(untrained.transforms) == 8

    class Traced(torch.nn.Module):
        def forward(self, row):
            features = space.of_batch(embeddings(row), "target")
            return found.classifier.probabilities(features, rejecting=True)[0]

    rows = np.concatenate([draw([1] * 8, 1, seed=3)[0], target[:2]])
    graph.traced(Traced(), torch.zeros(1, rows.shape[1]), {}).save(tmp_path / "model.onnx")
    features = found.space.features(embeddings(rows), "target")
    expected = found.classifier.probabilities(features, rejecting=True)
    assert graph.run(tmp_path / "model.onnx", rows[:, None]) == pytest.approx(expected, abs=2e-3)
