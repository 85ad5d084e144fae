"""The default preset, with real pretrained weights, on the demo and on other drawings."""

import numpy as np
import pytest
from helpers import DRAWINGS, EMOJI, encoded, write
from PIL import Image
from projects import opened
from scipy.ndimage import gaussian_filter

import cdad
from cdad.cli import main
from cdad.encode.backbones.text import everyday_nouns, unwelcome_names
from cdad.intake.pixels.decode import decode
from cdad.pipeline.words import guiding_words
from cdad.project.opening import open_project
from cdad.project.table import stored_words
from cdad.queries.seeing import model_of
from cdad.research import measures, previews


def test_the_demo_trains_and_gains(tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(tmp_path / "run")])
    run = cdad.Run.open(tmp_path / "run")
    trained = run.evaluate()["named"]
    run.retrain({"train.steps": 0})
    assert trained >= 92 and trained >= run.evaluate()["named"] + 4


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = open_project(
        cdad.discover(EMOJI, DRAWINGS, tmp_path_factory.mktemp("run") / "run").path
    )
    return folder, folder.assignments()


def test_accuracy_without_being_told_the_number(demo):
    result = cdad.Run.open(demo[0].path).evaluate()
    assert result["named"] >= 95
    assert result["categories"] == result["classes"] == 8


def test_suggested_names(demo):
    cards = measures.suggested(
        *demo, np.array([path.split("/")[0] for path in demo[0].target.paths])
    )
    assert "clock" in cards["clock"] and "hand" in cards["hand"]


def test_unwelcome_nouns_are_never_offered(demo):
    offered = set(stored_words(demo[0])[0])
    assert set(everyday_nouns()) - offered == set(unwelcome_names()) != set()


def test_heat_lies_on_its_own_half_and_matters_more_than_plain_grad_cams(demo):
    found = previews.heat_scores(*demo, count=12)
    assert found["own_half"] > 85
    assert found["drop_hottest"] > max(found["drop_plain"], found["drop_random"], 0)


def test_a_hole_is_filled_best_from_the_image_itself_and_then_from_a_similar_one(demo):
    unseen = [decode(file.read_bytes(), 10**6) for file in sorted(EMOJI.rglob("*.webp"))[::4]]
    found = previews.inpainting_scores(demo[0], unseen)
    assert found["psnr_itself"] > 25 and found["beats_different"] >= 80


def test_a_small_pile_is_not_trained_on_and_that_is_said(demo):
    assert not demo[0].course["planned"]
    assert "It did not train" in demo[0].training_facts["reason"]


def test_the_backbone_that_reads_words_leads_and_candidates_guide_it(demo):
    folder = demo[0]
    assert "those of SigLIP-B" in folder.manifest["features"]
    assert folder.manifest["config"]["backbone"] == "auto"
    runner = model_of(folder, "cpu").encoder.primary
    config = folder.config.updated({"words": ["a raised palm", "a timepiece"]})
    vocabulary = guiding_words(runner, ["c01", "RedPanda_2"], config)
    assert len(vocabulary.vectors) == len(everyday_nouns()) + 2
    assert vocabulary.names.any(axis=1).tolist() == [False, True]  # A code has no words.
    before = folder.target.of_model("before")[:]
    shares = vocabulary.probabilities(before, before.mean(axis=0))[:, -2:]
    for column, kind in enumerate(("hand", "clock")):
        inside = np.array([path.startswith(kind) for path in folder.target.paths])
        assert shares[inside, column].mean() > 0.5 > shares[~inside, column].mean()


def test_textures_are_sorted_and_get_no_names(tmp_path):
    def texture(kind, seed):
        noise = np.random.default_rng([kind, seed]).normal(size=(64, 64))
        smooth = gaussian_filter(noise, [(0.6, 0.6), (0.6, 4), (3, 3)][kind])
        return encoded(
            Image.fromarray((128 + 30 * smooth / smooth.std()).clip(0, 255).astype("u1"))
        )

    labelled = {f"{kind}/{n}.png": texture(kind, n) for kind in range(2) for n in range(3)}
    pile = {f"{kind}/{n}.png": texture(kind, n) for kind in range(3) for n in range(3, 9)}
    folders = write(tmp_path / "s", labelled), write(tmp_path / "t", pile)
    run = cdad.discover(*folders, tmp_path / "run", {"train.steps": 0, "train.warmup_steps": 0})
    manifest = opened(run).manifest
    assert "dinov2-small" in f"{manifest['backbone']} {manifest['companion']}"
    assert min(manifest["seconds"].values()) >= 0
    assert run.evaluate()["named"] == 100 and set(run.assignments()["suggested_name"]) == {""}
