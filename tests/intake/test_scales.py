"""Deep images are scaled alike, wherever they are decoded."""

import io
import shutil
from contextlib import ExitStack

import imagecodecs
import numpy as np
import pytest
from helpers import blob, encoded, write
from hypothesis import given
from hypothesis import strategies as st
from image_files import dicom, tiff
from PIL import Image
from projects import amend_manifest, opened

import cdad
from cdad.intake.containers.listing import open_listing
from cdad.intake.pixels.decode import show
from cdad.intake.pixels.levels import Extent, Kind, black_and_white, continued_scales, shared_scales
from cdad.intake.scan import Scanner, digest_of, shown_digest
from cdad.pipeline.recall import recall
from cdad.settings import load_config

PEAKS = {"dim": 900, "medium": 3600, "bright": 14_400}
GREY = Kind("uint16", is_grey=True)


def disc(peak, seed):
    inside = np.asarray(blob("red", seed))[..., 1] < 200
    return np.where(inside, peak + seed, peak // 20).astype(np.uint16)


def png(values):
    return encoded(Image.fromarray(values))


def discs(first, names=PEAKS, file=png):
    return {f"{c}/{n}": file(disc(PEAKS[c], first + n)) for c in names for n in range(6)}


def middle(data):
    return Image.open(io.BytesIO(data)).convert("L").getpixel((24, 24))


def on_the_page(run):
    folder = opened(run)
    return {
        path: middle(folder.target.thumbnail(row)) for row, path in enumerate(folder.target.paths)
    }


def extents(*peaks):
    return [Extent(GREY, 0, peak) for peak in peaks]


def whites(*inputs):
    found = zip(inputs, shared_scales(*(extents(*peaks) for peaks in inputs)), strict=True)
    return [[black_and_white(e, scales)[1] for e in extents(*peaks)] for peaks, scales in found]


@pytest.fixture(scope="module")
def deep(tiny, tmp_path_factory):
    """The brightest class is in the pile alone."""
    folder = tmp_path_factory.mktemp("deep")
    source = write(folder / "labelled", discs(0, ["dim", "medium"]))
    return cdad.discover(source, write(folder / "pile", discs(50)), folder / "run", tiny)


def test_brightness_stays_a_cue(deep):
    for path, level in on_the_page(deep).items():
        assert level == pytest.approx(255 * PEAKS[path.split("/")[0]] / 16_383, abs=3)


def test_later_batches_retraining_and_converting_keep_the_scale(deep, tmp_path):
    plain = write(tmp_path / "plain", {"a.png": encoded(blob("red", 0))})
    between = cdad.apply(deep, plain, tmp_path / "second")
    batch = cdad.apply(between, write(tmp_path / "dim", discs(80, ["dim"])), tmp_path / "third")
    shown = on_the_page(batch)
    assert all(level == pytest.approx(15, abs=2) for level in shown.values())
    files = batch.export(tmp_path / "out", "folders", convert=True).glob("*/*")
    assert [middle(file.read_bytes()) for file in files] == pytest.approx([15] * 6, abs=1)
    folder = opened(batch)
    for items in (folder.source, folder.target):
        with ExitStack() as stack:
            pictures = recall(folder, items.batches[0], folder.config, stack, tmp_path, bool)
            for row, picture in enumerate(pictures):
                level = middle(items.thumbnail(row))
                assert picture.path and picture.pixels(48)[0, 24, 24] == pytest.approx(level, abs=2)


def test_a_batch_in_place_keeps_the_scale(deep, tmp_path):
    run = shutil.copytree(deep.path, tmp_path / "run")
    shown = on_the_page(cdad.apply(run, write(tmp_path / "more", discs(80, ["dim"]))))
    assert [shown[f"more/dim/{n}"] for n in range(6)] == pytest.approx([15] * 6, abs=2)


def test_the_batches_of_a_run_without_shared_scales_stretch_each_image(deep, tmp_path):
    old = cdad.Run.open(shutil.copytree(deep.path, tmp_path / "old"))
    amend_manifest(old, shared_scales=False)
    batch = cdad.apply(old, write(tmp_path / "next", discs(80)), tmp_path / "batch")
    assert min(on_the_page(batch).values()) > 220


@pytest.mark.parametrize(
    "file",
    [
        tiff,
        dicom,
        lambda values: tiff(values.astype(np.float32) / 20_000),
        lambda values: tiff(values.astype(np.int16) - 50),
        lambda values: bytes(imagecodecs.png_encode(np.dstack([values] * 3))),
    ],
    ids=["TIFF", "DICOM", "float", "signed", "colour"],
)
def test_each_kind_of_deep_file_is_scaled_alike(file, tmp_path):
    scanner = Scanner(tmp_path / "scratch", bool)
    place = write(tmp_path / "pile", discs(0, file=file))
    with open_listing(place, load_config().limits) as listing:
        side = scanner.target(listing)
        alone = {picture.digest for picture in side.pictures if "dim" in picture.path}
        scanner.scale_alike(side)
        level = {picture.path: int(picture.pixels(48)[0, 24, 24]) for picture in side.pictures}
    assert 10 < level["dim/0"] < level["medium/0"] / 3 < level["bright/0"] / 9
    assert not alone & {picture.digest for picture in side.pictures}, "their tokens are stale"


def test_only_a_plain_image_has_its_tokens_under_its_files_digest():
    def is_own(data):
        return shown_digest(digest_of(data), show(data, 10**6)) == digest_of(data)

    image, black = blob("red", 0), Image.new("RGB", (48, 48))
    srgb, adobe = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
    for format in ("JPEG", "PNG", "WEBP", "TIFF"):
        assert is_own(encoded(image, format)) and is_own(encoded(image, format, icc_profile=srgb))
        assert not is_own(encoded(image, format, icc_profile=adobe))
    for format in ("GIF", "TIFF"):
        assert is_own(encoded(image, format, save_all=True, append_images=[black]))
        assert not is_own(encoded(black, format, save_all=True, append_images=[image]))
    assert not is_own(png(disc(900, 0)))


def test_images_that_reach_the_top_of_a_depth_have_that_depth():
    assert whites([1023, 800, 4095, 3000, 65_535]) == [[1023, 1023, 4095, 4095, 65_535]]
    assert whites([1023, *range(900, 910), 15_000]) == [[16_383] * 12]


def test_one_glaring_image_does_not_blacken_the_others():
    assert whites([*range(900, 940), 60_000]) == [[1023] * 40 + [60_000]]


def test_inputs_share_a_scale_unless_they_are_of_different_instruments():
    assert whites([900, 15_000], [910]) == [[16_383] * 2, [16_383]]
    assert whites([60_000, 64_000], [3000, 4000]) == [[65_535] * 2, [4095] * 2]
    (earlier,) = shared_scales(extents(60_000, 64_000))
    assert continued_scales(extents(20_000), earlier) == earlier
    assert continued_scales(extents(3000), earlier)[0].white == 4095


@given(st.lists(st.integers(0, 65_535), min_size=1, max_size=50), st.randoms())
def test_the_order_of_files_does_not_matter_and_none_is_blown_out(peaks, random):
    shuffled = random.sample(peaks, len(peaks))
    assert shared_scales(extents(*peaks)) == shared_scales(extents(*shuffled))
    assert all(white >= peak for white, peak in zip(whites(peaks)[0], peaks, strict=True))
