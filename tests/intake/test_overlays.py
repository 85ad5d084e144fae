"""Marks that are burnt in do not reach the network, and a picture's own content does."""

import io

import numpy as np
import pytest
from films import video
from helpers import encoded, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont

from cdad.intake.inputs import open_pile
from cdad.intake.pixels.overlays import without_overlays
from cdad.intake.scan import Scanner
from cdad.settings import load_config

FONT, TIME = ImageFont.load_default(14), "2024-05-11 12:30:45"


def ground(seed=0, size=(400, 300)):
    """Middling tones, with a red subject."""
    tones = np.random.default_rng(seed).integers(80, 150, (15, 20, 3), np.uint8)
    picture = Image.fromarray(tones).resize(size, Image.Resampling.BICUBIC)
    ImageDraw.Draw(picture).ellipse((150, 100, 250, 200), (140, 70, 70))
    return picture


def strips(draw, ink, paper):
    for top in (0, 278):
        draw.rectangle((0, top, 400, top + 21), paper)
        draw.text((8, top + 3), f"CAM 7    {TIME}", ink, FONT)


def stamp(draw, ink, paper):
    draw.text((250, 275), TIME, ink, FONT)


def stamp_on_a_plate(draw, ink, paper):
    draw.rectangle((6, 6, 150, 32), paper)
    draw.text((12, 11), TIME, ink, FONT)


def bar(draw, ink, paper):
    draw.rectangle((300, 283, 380, 286), ink)
    draw.text((318, 263), "50 um", ink, FONT)


def bar_with_ticks(draw, ink, paper):
    draw.line([(20, 276), (20, 281), (100, 281), (100, 276)], ink)
    draw.text((108, 272), "1 mm", ink, FONT)


def has_ink(pixels):
    return pixels.max() > 190 or pixels.max(axis=-1).min() < 45


@pytest.mark.parametrize("mark", [strips, stamp, stamp_on_a_plate, bar, bar_with_ticks])
@pytest.mark.parametrize("colours", [("white", "black"), ("black", "white"), ("yellow", "black")])
@pytest.mark.parametrize("scale", [1, 4])
def test_a_mark_is_painted_over_and_the_rest_is_kept(mark, colours, scale):
    mark(ImageDraw.Draw(picture := ground()), *colours)
    picture = picture.resize((400 * scale, 300 * scale), Image.Resampling.NEAREST)
    before = np.asarray(picture := Image.open(io.BytesIO(encoded(picture, "JPEG", quality=90))))
    after = np.asarray(without_overlays(picture))
    assert has_ink(before) and not has_ink(after)
    middle = slice(50 * scale, 250 * scale)
    assert (after[middle] == before[middle]).all()


@given(st.integers(30, 120), st.integers(30, 120))
def test_a_small_specimen_keeps_all_but_the_bar_under_it(width, height):
    plain = Image.new("RGB", (max(width, 70), height + 31), "white")
    ImageDraw.Draw(plain).ellipse((8, 5, width - 8, height - 5), (40, 40, 40))
    draw = ImageDraw.Draw(marked := plain.copy())
    draw.rectangle((6, height + 22, 52, height + 24), "black")
    draw.text((12, height + 6), "2 mm", "black", ImageFont.load_default(11))
    assert without_overlays(marked).tobytes() == plain.tobytes()


def card(draw):
    draw.rectangle((30, 20, 194, 204), outline="black")
    draw.text((6, 4), "10", "black", ImageFont.load_default(26))


CONTENT = {
    "a card": card,
    "a word mark": lambda d: d.text((6, 190), "Northwind", "black", ImageFont.load_default(30)),
    "a sign": lambda d: d.text((40, 100), "No parking at any time", "black", FONT),
    "a letter with a flat foot": lambda d: d.line([(20, 20), (20, 205), (110, 205)], "black", 6),
    "a stroke of a pen": lambda d: d.line([(10, 205), (50, 203), (100, 206)], "black", 2),
    "a horizon": lambda d: d.line([(0, 200), (224, 200)], "black", 2),
    "a plain border": lambda d: d.rectangle((0, 200, 224, 224), "black"),
}


@pytest.mark.parametrize("case", CONTENT)
def test_a_pictures_own_content_is_left_alone(case):
    CONTENT[case](ImageDraw.Draw(picture := Image.new("RGB", (224, 224), "white")))
    assert without_overlays(picture) is picture


@settings(max_examples=60)
@given(st.integers(1, 700), st.integers(1, 700), st.integers(0, 999))
def test_any_shape_is_kept_wherever_the_marks_fall(width, height, seed):
    picture, rng = ground(seed, (width, height)), np.random.default_rng(seed)
    draw = ImageDraw.Draw(picture)
    for x, y in rng.integers(-5, 25, (3, 2)).tolist():
        draw.text((x, y), TIME, "white", FONT)
        draw.rectangle((width - 50 - x, height - y, width - x, height - y + 2), "black")
    assert without_overlays(picture).size == (width, height)


def test_the_network_is_spared_the_mark_and_the_thumbnail_keeps_it(tmp_path):
    strips(ImageDraw.Draw(picture := ground()), "white", "black")
    files = {
        "small.jpg": encoded(picture, "JPEG"),
        "large.bmp": encoded(picture.resize((800, 600), Image.Resampling.NEAREST), "BMP"),
        "clip.mp4": video([picture], codec="libx264"),
    }
    with open_pile(write(tmp_path / "pile", files), load_config(), None) as listing:
        side = Scanner(tmp_path / "scratch", bool).target(listing)
        assert len(side.pictures) == 3
        for each in side.pictures:
            shown = Image.open(io.BytesIO(side.thumbnails.get(each.file_digest)))
            assert has_ink(np.asarray(shown))
            assert not has_ink(each.pixels(224).transpose(1, 2, 0))
