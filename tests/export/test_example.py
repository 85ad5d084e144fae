"""The exported model's example reads a file as the page does."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import blob, encoded
from PIL import Image

from cdad.export.pictures import example_program
from cdad.intake.pixels.decode import show
from cdad.intake.pixels.levels import shared_scales

PICTURE = blob("red", 0).resize((40, 30))
COLOUR, GREY = np.asarray(PICTURE, np.uint16), np.asarray(PICTURE.convert("L"), np.uint16)
ALPHA = np.tri(30, 40, dtype=np.uint8) * 255


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def turned(orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(PICTURE, format, exif=exif)


def clear(picture, format="PNG"):
    picture = picture.copy()
    picture.putalpha(Image.fromarray(ALPHA))
    return encoded(picture, format)


def with_a_hot_pixel(values):
    values[3, 3] = 65535
    return values


FILES = {
    "grey of 16 bits": imagecodecs.png_encode(GREY * 257),
    "grey of 12 bits": imagecodecs.png_encode(with_a_hot_pixel(GREY * 16)),
    "colour of 16 bits": imagecodecs.png_encode(COLOUR * 257),
    "colour of 12 bits": imagecodecs.png_encode(COLOUR * 16),
    "deep and transparent": imagecodecs.png_encode(
        np.dstack([COLOUR * 16, ALPHA * np.uint16(257)])
    ),
    "a deep TIFF": tiff(COLOUR * 16),
    "a compressed one": tiff(COLOUR * 16, compression="zlib"),
    "a big-endian one": tiff(GREY * 4, byteorder=">"),
    "floats": tiff(GREY / np.float32(255)),
    "transparent": clear(PICTURE),
    "transparent grey": clear(PICTURE.convert("L")),
    "white ink": clear(Image.new("RGB", (40, 30), "white")),
    "a transparent palette": encoded(PICTURE.quantize(4), "GIF", transparency=0),
    "a profile": encoded(PICTURE, "PNG", icc_profile=imagecodecs.cms_profile("adobergb")),
    "a damaged profile": encoded(PICTURE, "PNG", icc_profile=b"junk"),
    "junk for EXIF": encoded(PICTURE, "JPEG", exif=b"Exif\0\0junk"),
    **{f"{f} turned by {n}": turned(n, f) for n in range(2, 9) for f in ("JPEG", "TIFF")},
}


def difference(data, scales, tmp_path):
    (file := tmp_path / "image").write_bytes(data)
    exec(example_program(scales), program := {"__name__": "example"})
    found, expected = program["read"](file), np.asarray(show(data, 10**6, None, scales).image)
    assert (found.shape, found.dtype) == (expected.shape, np.uint8)
    return np.abs(found.astype(int) - expected).max()


@pytest.mark.parametrize("case", FILES)
def test_it_gives_the_pages_picture(case, tmp_path):
    assert difference(FILES[case], (), tmp_path) <= 2


@pytest.mark.parametrize("values", [[GREY * 2, GREY * 16], [GREY + 30_000, GREY + 30_100]])
def test_it_scales_deep_images_as_the_project_does(values, tmp_path):
    pile = [imagecodecs.png_encode(each) for each in values]
    (scales,) = shared_scales([show(data, 10**6).extent for data in pile])
    assert all(difference(data, scales, tmp_path) <= 1 for data in pile)
