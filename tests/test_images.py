"""Each way of storing a picture must decode to what its plain twin does."""

import io

import numpy as np
import pytest
import tifffile
from helpers import blob, encoded
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from cdad.intake.decode import Unreadable, decode, square

PLAIN = blob("red", 0, side=96)
ImageDraw.Draw(PLAIN).rectangle((0, 0, 40, 20), "black")  # So that a rotation shows.
GREY = PLAIN.convert("L")
INK = GREY.point(lambda value: 255 * (value > 20))
LEVELS = np.asarray(GREY)


def rotated(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(PLAIN.transpose(Image.Transpose.ROTATE_90), format, exif=exif.tobytes())


def on_clear_ground(mode):
    clear = Image.new("RGBA", INK.size, (0, 0, 0, 0))
    clear.putalpha(INK.point(lambda value: 255 - value))
    return clear.convert(mode)


def keyed(mode, key):
    """Ground and ink are both nearly black, and only the colour key tells them apart."""
    image = Image.fromarray((np.asarray(INK) // 255).astype(np.uint8)).convert(mode)
    return encoded(image, transparency=key)


def tiff(values):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, photometric="rgb" if values.ndim == 3 else "minisblack")
    return buffer.getvalue()


TWINS = {
    **{
        f"rotated {f}": (lambda f=f: rotated(f), PLAIN)
        for f in ("JPEG", "PNG", "WEBP", "TIFF", "HEIF")
    },
    **{f: (lambda f=f: encoded(PLAIN, f), PLAIN) for f in ("WEBP", "AVIF", "HEIF", "TIFF", "BMP")},
    "cmyk": (lambda: encoded(PLAIN.convert("CMYK"), "JPEG"), PLAIN),
    "palette": (lambda: encoded(PLAIN.quantize()), PLAIN),
    "gif": (
        lambda: encoded(PLAIN, "GIF", save_all=True, append_images=[blob("blue", 0, side=96)]),
        PLAIN,
    ),
    "grey": (lambda: encoded(GREY), GREY),
    "1-bit": (lambda: encoded(INK.convert("1")), INK),
    "16-bit": (lambda: encoded(Image.fromarray(LEVELS.astype(np.uint16) * 257)), GREY),
    "12-in-16": (lambda: encoded(Image.fromarray(LEVELS.astype(np.uint16) * 16)), GREY),
    "16-bit colour": (lambda: tiff(np.asarray(PLAIN).astype(np.uint16) * 257), PLAIN),
    "12-in-16 colour": (lambda: tiff(np.asarray(PLAIN).astype(np.uint16) * 16), PLAIN),
    "32-bit": (lambda: tiff(LEVELS.astype(np.int32) * 100_000), GREY),
    "float to 1": (lambda: tiff(LEVELS.astype(np.float32) / 255), GREY),
    "float to 255": (lambda: tiff(LEVELS.astype(np.float32)), GREY),
    "float signed": (lambda: tiff(LEVELS.astype(np.float32) / 127.5 - 1), GREY),
    "float colour": (lambda: tiff(np.asarray(PLAIN).astype(np.float32) / 255), PLAIN),
    "rgba": (lambda: encoded(on_clear_ground("RGBA")), INK),
    "la": (lambda: encoded(on_clear_ground("LA")), INK),
    "webp alpha": (lambda: encoded(on_clear_ground("RGBA"), "WEBP"), INK),
    "palette alpha": (lambda: encoded(on_clear_ground("RGBA").quantize()), INK),
    "grey key": (lambda: keyed("L", 1), INK),
    "colour key": (lambda: keyed("RGB", (1, 1, 1)), INK),
    "very wide": (lambda: encoded(PLAIN.resize((20_000, 96))), PLAIN),
    "50 megapixels": (
        lambda: encoded(PLAIN.resize((8660, 5774), Image.Resampling.NEAREST), "JPEG"),
        PLAIN,
    ),
    "one pixel": (
        lambda: encoded(Image.new("RGB", (1, 1), "red")),
        Image.new("RGB", (9, 9), "red"),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_decodes_like_its_plain_twin(name):
    make, twin = TWINS[name]
    seen = square(decode(make(), 10**8), 32).astype(int)
    assert np.abs(seen - square(twin.convert("RGB"), 32)).mean() < 6


def test_white_ink_on_a_clear_ground_stays_visible():
    white = Image.new("RGBA", INK.size, "white")
    white.putalpha(on_clear_ground("RGBA").getchannel("A"))
    assert decode(encoded(white), 10**8).convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"just some notes", "not an image"),
        (encoded(PLAIN, "JPEG")[:-400], "cut short"),
        (encoded(PLAIN)[:-200], "cut short"),
        (encoded(Image.new("1", (2000, 2000))), "above the limit"),
    ],
    ids=range(5),
)
def test_unusable_files_get_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(data, 10**6)


@given(
    st.sampled_from(["PNG", "JPEG", "GIF", "TIFF", "BMP"]),
    st.integers(0, 300),
    st.binary(min_size=1, max_size=4),
)
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_picture_or_a_reason(format, place, noise):
    data = encoded(PLAIN, format)
    try:
        assert decode(data[:place] + noise + data[place + len(noise) :], 10**6).mode == "RGB"
    except Unreadable as reason:
        assert str(reason)
