"""The default preset, with real pretrained weights, on the bundled demo."""

import io

import numpy as np
import pytest
import torch
from helpers import encoded, write
from PIL import Image
from projects import opened
from scipy.ndimage import gaussian_filter

import cdad
from cdad.cli import main
from cdad.encode.backbones.text import everyday_nouns, unwelcome_names
from cdad.intake.pixels.decode import square
from cdad.pipeline.words import guiding_words
from cdad.project.opening import open_project
from cdad.project.table import stored_words
from cdad.queries.explanations import busiest_hole, fill_hole
from cdad.queries.inspection import decoder_of
from cdad.queries.seeing import model_of
from cdad.research import measures


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "run"
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(out)])
    folder = open_project(out)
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


def test_blanking_grad_cams_hottest_fifth_hurts_more_than_a_random_fifth(demo):
    drops = measures.grad_cam_drops(*demo, count=12)
    assert drops["drop_hottest"] > max(drops["drop_random"], 0)


def test_a_similar_companion_helps_the_decoder(demo):
    folder, decoder = demo[0], decoder_of(demo[0], "cpu")
    after = torch.from_numpy(folder.source.embeddings[:])
    leads = []
    for row in range(0, len(after), 8):
        image = Image.open(io.BytesIO(folder.source.thumbnail(row)))
        pixels, ranked = torch.from_numpy(square(image, 224)), (after @ after[row]).argsort()
        hole = busiest_hole(pixels, 3)
        similar, different = fill_hole(decoder, pixels, hole, after[ranked[[-2, 0]]])
        leads.append(similar.psnr - different.psnr)
    assert np.mean(leads) > 1


def test_it_is_sure_enough_not_to_train_and_says_so(demo):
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
