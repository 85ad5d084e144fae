"""Floors for accuracy and confidence on photographs and scans that no net was fitted on."""

import numpy as np
import pytest
from helpers import blob, encoded, source_files, target_files, write
from PIL import Image, ImageOps
from skimage import data
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

import cdad
from cdad.model.scoring import named_right

KNOWN = ("brick", "grass", "hubble_deep_field", "page")
# The pile is uneven, and lacks one of the labelled classes.
SIZES = {"brick": 6, "grass": 32, "page": 10, "gravel": 14, "immunohistochemistry": 20, "coins": 6}


def crops(name, count, seed, style=lambda image: image):
    photograph, rng = Image.fromarray(getattr(data, name)()), np.random.default_rng(seed)
    for number in range(count):
        side = rng.integers(80, 130)
        left, top = rng.integers(np.subtract(photograph.size, side))
        crop = photograph.crop((left, top, left + side, top + side))
        yield f"{name}/{number}.png", encoded(style(crop.convert("RGB")))


def faded(image):
    return ImageOps.colorize(image.convert("L").resize((64, 64)), "#402810", "#f0e0c0")


@pytest.mark.parametrize("times", [1, 3])  # The larger pile is trained on.
def test_an_uneven_pile_of_faded_crops(tmp_path, times):
    labelled = dict(crop for name in KNOWN for crop in crops(name, 5, 0))
    pile = dict(crop for name in SIZES for crop in crops(name, times * SIZES[name], 1, faded))
    folders = write(tmp_path / "s", labelled), write(tmp_path / "t", pile)
    run = cdad.discover(*folders, tmp_path / "run", "default")
    named = run.evaluate()["named"]
    assert named >= 85
    assert 100 * run.quality()["expected"] == pytest.approx(named, abs=15)


def test_scanned_digits_by_their_pixels():
    pixels, truth = load_digits(return_X_y=True)
    labelled = (truth < 5) & (np.arange(len(truth)) < 100)
    pile = ~labelled & (np.arange(len(truth)) % 3 == 0)
    rows = labelled | pile
    model = cdad.CategoryDiscovery().fit(pixels[rows], np.where(labelled, truth, -1)[rows])
    right = named_right(truth[pile], model.predict(pixels[pile]), range(5))
    sure = model.predict_proba(pixels[pile]).max(axis=1)
    assert right.mean() >= 0.75
    assert sure.mean() == pytest.approx(right.mean(), abs=0.1)
    assert roc_auc_score(right, sure) >= 0.75


def test_a_burst_of_grainy_frames_goes_to_its_class_and_disturbs_no_other(tmp_path):
    scene, rng = np.asarray(blob("red", 999), int), np.random.default_rng(0)
    grainy = (scene + rng.integers(-3, 4, (25, *scene.shape))).clip(0, 255).astype(np.uint8)
    frames = {f"red/frame-{n}.png": encoded(Image.fromarray(one)) for n, one in enumerate(grainy)}
    folders = write(tmp_path / "s", source_files()), write(tmp_path / "t", target_files() | frames)
    settings = {"backbone": "dinov2-small", "train.steps": 0}
    assert cdad.discover(*folders, tmp_path / "run", settings).evaluate()["named"] == 100
