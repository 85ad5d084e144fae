"""The default preset, with real pretrained weights, on the bundled demo."""

import numpy as np
import pytest
from helpers import blob, encoded

import cdad
from cdad.bench import measures
from cdad.cli import main
from cdad.intake.entries import Entry
from cdad.nets.text import everyday_nouns, unwelcome_names
from cdad.runs.folder import WORDS, RunFolder
from cdad.runs.history import History


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "run"
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(out)])
    folder = RunFolder(out)
    return folder, History(folder).current()


def test_accuracy_without_being_told_the_number(demo):
    result = cdad.Run.open(demo[0].path).evaluate()
    assert result["named"] >= 95
    assert result["categories"] == result["classes"] == 8


def test_suggested_names(demo):
    cards = measures.suggested(*demo, np.array([path.split("/")[0] for path in demo[0].paths]))
    assert "clock" in cards["clock"] and "hand" in cards["hand"]


def test_unwelcome_nouns_are_never_offered(demo):
    offered = set(demo[0].array(WORDS, "words"))
    assert set(everyday_nouns()) - offered == set(unwelcome_names()) != set()


def test_blanking_grad_cams_hottest_fifth_hurts_more_than_a_random_fifth(demo):
    drops = measures.grad_cam_drops(*demo, count=12)
    assert drops["drop_hottest"] > max(drops["drop_random"], 0)


def test_the_decoder_beats_the_mean_colour_on_unseen_images(demo):
    pictures = [encoded(blob(colour, 0, side=224)) for colour in ("red", "green", "blue", "purple")]
    psnr = measures.inpainting_psnr(demo[0], [Entry("", 1, lambda p=p: p) for p in pictures])
    assert psnr["psnr_itself"] > psnr["psnr_mean_colour"]
