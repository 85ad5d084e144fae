"""Floors for accuracy and confidence on photographs and scans that no net was fitted on."""

import io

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


def grainy(image, seed):
    grain = np.random.default_rng(seed).integers(-3, 4, (image.height, image.width, 3))
    return encoded(Image.fromarray((np.asarray(image, int) + grain).clip(0, 255).astype(np.uint8)))


def with_a_burst(folder, labelled, pile):
    frames = {f"red/frame-{n}.png": grainy(blob("red", 999), n) for n in range(25)}
    folders = write(folder / "s", labelled), write(folder / "t", pile | frames)
    return cdad.discover(*folders, folder / "run", {"backbone": "dinov2-small", "train.steps": 0})


def test_a_burst_of_grainy_frames_goes_to_its_class_and_disturbs_no_other(tmp_path):
    labelled, pile = (
        {path: grainy(Image.open(io.BytesIO(data)), [*data]) for path, data in files.items()}
        for files in (source_files(), target_files())
    )
    assert with_a_burst(tmp_path, labelled, pile).evaluate()["named"] == 100


def test_a_burst_that_looks_like_nothing_else_stays_whole_and_disturbs_no_other(tmp_path):
    """Only the frames have grain, which puts them as far from red as from any other colour."""
    table = with_a_burst(tmp_path, source_files(), target_files()).assignments()
    is_frame = table["path"].str.contains("frame")
    assert table["category"][is_frame].nunique() == 1
    colours, categories = (
        table["path"][~is_frame].str.partition("/")[0],
        table["category"][~is_frame],
    )
    assert len(set(zip(colours, categories, strict=True))) == categories.nunique() == 5
    assert (colours == categories)[colours.isin(["red", "green", "blue"])].all()
