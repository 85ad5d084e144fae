"""Each way of storing a picture must decode to what its plain twin does."""

import io
import struct
from contextlib import suppress
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from helpers import blob, encoded
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, PngImagePlugin

from cdad.intake.decode import decode, square
from cdad.intake.formats import Unreadable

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


def tiff(values, **options):
    buffer = io.BytesIO()
    usual = {"photometric": "rgb" if values.ndim == 3 else "minisblack"}
    tifffile.imwrite(buffer, values, **usual | options)
    return buffer.getvalue()


def bands(count, dtype=np.uint16, scale=40):
    """Red, green and blue, then bands that show something else."""
    others = np.repeat(60 + LEVELS.T[..., None] // 2, count - 3, axis=2)
    return np.dstack([PLAIN, others]).astype(dtype) * scale


def holed(dtype, filler, declared=True):
    """The black corner was not measured."""
    tags = [(42113, "s", 0, str(filler))] * declared
    return tiff(np.where(LEVELS > 0, LEVELS.astype(float), filler).astype(dtype), extratags=tags)


def odd_exif(format, *fields):
    """Turned, with further fields of (tag, type, count, value) as no library would write them."""
    fields = [(0x0112, 3, 1, 6), *fields]
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(fields))
    exif += b"".join(struct.pack("<HHII", *field) for field in fields) + bytes(4)
    return encoded(PLAIN.transpose(Image.Transpose.ROTATE_90), format, exif=exif)


def wordy_png(**options):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("workflow", "node " * 1_000_000, zip=True)
    return encoded(PLAIN, pnginfo=notes, **options)


def dicom(values, kind="MONOCHROME2", compression=None, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values, kind, 8 * values.itemsize)
    dataset.update(fields)
    if compression:
        dataset.compress(compression)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def packed_dicom(syntax, encode):
    values = LEVELS.astype(np.int16) * 9 - 1000
    dataset = pydicom.dcmread(io.BytesIO(dicom(values)))
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(values.view(np.uint16)))])
    buffer = io.BytesIO()
    dataset.save_as(buffer)
    return buffer.getvalue()


def ct(levels, **options):
    """Soft tissue fills the window. Air and bone lie far outside it."""
    units = np.select([levels == 0, levels == 255], [-1000, 2000], levels - 88.0)
    window = {"WindowCenter": [40, 600], "WindowWidth": [256, 3000]}
    rescale = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}
    return dicom((2 * (units + 1024)).astype(np.uint16), **window, **rescale, **options)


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
    **{
        f"{what} in the EXIF of a {f}": (lambda f=f, field=field: odd_exif(f, field), PLAIN)
        for f in ("JPEG", "PNG", "WEBP")
        for what, field in {
            "text for a number": (0x011B, 2, 3, 0x3639),
            "a number for text": (0x010F, 4, 1, 7),
            "a pointer to nowhere": (0x8769, 4, 1, 99_999),
        }.items()
    },
    **{
        f"junk for the EXIF of a {f}": (lambda f=f: encoded(PLAIN, f, exif=b"Exif\0\0junk"), PLAIN)
        for f in ("JPEG", "PNG", "WEBP")
    },
    "megabytes of text": (wordy_png, PLAIN),
    "megabytes of profile": (lambda: encoded(PLAIN, icc_profile=bytes(3_000_000)), PLAIN),
    "a bad checksum on text": (lambda: wordy_png().replace(b"workflow", b"workflaw"), PLAIN),
    **{
        f"a {name} JPEG without {cut} bytes of its end marker": (
            lambda options=options, cut=cut: encoded(PLAIN, "JPEG", **options)[:-cut],
            PLAIN,
        )
        for name, options in {"plain": {}, "progressive": {"progressive": True}}.items()
        for cut in (1, 2)
    },
    "a trailer for an end marker": (
        lambda: encoded(PLAIN, "JPEG")[:-2] + b"maker\xff\x42notes\xff\xc0",
        PLAIN,
    ),
    "turned and without an end marker": (lambda: rotated("JPEG")[:-2], PLAIN),
    "no data, float": (lambda: holed(np.float32, -3.4028234663852886e38), GREY),
    "no data, signed": (lambda: holed(np.int16, -500), GREY),
    "no data, unsigned": (lambda: holed(np.uint16, 65535), GREY),
    "no data, NaN": (lambda: holed(np.float64, np.nan), GREY),
    "no data, undeclared": (lambda: holed(np.float32, -9999, declared=False), GREY),
    "heights": (lambda: tiff(LEVELS.astype(np.float32) + 3000), GREY),
    "infrared": (lambda: tiff(bands(4, scale=16), extrasamples=["unspecified"]), PLAIN),
    "infrared called alpha": (lambda: tiff(bands(4, np.uint8, 1)), PLAIN),
    "real alpha": (lambda: encoded(on_clear_ground("RGBA"), "TIFF"), INK),
    "two bands": (
        lambda: tiff(np.dstack([LEVELS, LEVELS.T]), photometric="minisblack", planarconfig=1),
        GREY,
    ),
    "ten bands": (
        lambda: tiff(bands(10, scale=4), photometric="minisblack", planarconfig=1),
        PLAIN,
    ),
    "a bare array": (lambda: tiff(bands(6, scale=257), photometric="minisblack"), PLAIN),
    "planar": (lambda: tiff(np.moveaxis(bands(5, np.float32), 2, 0), planarconfig=2), PLAIN),
    "channels as pages": (
        lambda: tiff(np.moveaxis(bands(5, scale=16), 2, 0), photometric=None, imagej=True),
        PLAIN,
    ),
    "pages": (lambda: tiff(np.stack([LEVELS, LEVELS.T]), photometric="minisblack"), GREY),
    "white is 0": (lambda: tiff(255 - LEVELS, photometric="miniswhite"), GREY),
    "white is 0, deep": (
        lambda: tiff((255 - LEVELS).astype(np.uint16) * 257, photometric="miniswhite"),
        GREY,
    ),
    "fax": (lambda: encoded(INK.convert("1"), "TIFF", compression="group4"), INK),
    **{
        f"{mode} TIFF": (lambda mode=mode: encoded(PLAIN.convert(mode), "TIFF"), PLAIN)
        for mode in ("P", "CMYK", "YCbCr")
    },
    **{
        name: (lambda name=name: tiff(bands(3, np.float32), compression=name, tile=(32, 32)), PLAIN)
        for name in ("lzw", "zstd", "packbits")
    },
    "BigTIFF": (lambda: tiff(np.asarray(PLAIN), bigtiff=True, byteorder=">"), PLAIN),
    "DICOM with a window": (lambda: ct(LEVELS), GREY),
    "DICOM that stays inside its window": (
        lambda: ct(LEVELS // 4 + 100),
        Image.fromarray(LEVELS // 4 + 100),
    ),
    "DICOM, white is 0": (lambda: ct(255 - LEVELS, kind="MONOCHROME1"), GREY),
    "DICOM without a window": (lambda: dicom(LEVELS.astype(np.int16) * 9 - 1000), GREY),
    "DICOM in colour": (lambda: dicom(np.asarray(PLAIN), "RGB"), PLAIN),
    "DICOM frames": (lambda: ct(np.stack([LEVELS, LEVELS.T])), GREY),
    "DICOM, compressed": (lambda: ct(LEVELS, compression=pydicom.uid.RLELossless), GREY),
    "DICOM, lossless JPEG": (
        lambda: packed_dicom(
            pydicom.uid.JPEGLosslessSV1,
            partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16),
        ),
        GREY,
    ),
    "DICOM, JPEG-LS": (
        lambda: packed_dicom(pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        GREY,
    ),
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
        (encoded(PLAIN, "JPEG", progressive=True)[:-100], "cut short"),
        (tiff(bands(5), planarconfig=1)[:-200], "cut short"),
        (ct(LEVELS)[:-200], "cut short"),
        (b"\0\0\0\x18ftypmp42" + bytes(99), "not an image"),
        (tiff(np.zeros((2000, 2000), np.uint8)), "above the limit"),
        (encoded(PLAIN)[:-200], "cut short"),
        (encoded(Image.new("1", (2000, 2000))), "above the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_get_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(data, 10**6)


@given(st.integers(3, 600), st.booleans())
def test_a_jpeg_that_is_cut_short_is_skipped_unless_no_pixel_is_lost(cut, progressive):
    data = encoded(PLAIN, "JPEG", progressive=progressive)
    with suppress(Unreadable):
        lost = np.asarray(decode(data[:-cut], 10**6), int) - np.asarray(decode(data, 10**6))
        assert np.abs(lost).mean() < 4


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_can_be_raised_past_that_of_pillow(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Unreadable, match=r"limits\.pixels"):
        decode(encoded(PLAIN, "JPEG"), 2000)
    assert decode(encoded(PLAIN, "JPEG"), 96 * 96).size == (96, 96)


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
