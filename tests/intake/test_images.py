"""Each way of storing a picture must decode to what its plain twin does."""

import io
import re
import struct
from contextlib import suppress
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from helpers import blob, encoded
from hypothesis import given
from hypothesis import strategies as st
from image_files import dicom, tiff
from PIL import Image, ImageDraw, PngImagePlugin

from cdad.intake.pixels.decode import decode, square
from cdad.intake.pixels.formats import Unreadable

PLAIN = blob("red", 0, side=96)
ImageDraw.Draw(PLAIN).rectangle((0, 0, 40, 20), "black")  # So that a rotation shows.
GREY = PLAIN.convert("L")
INK = GREY.point(lambda value: 255 * (value > 20))
LEVELS = np.asarray(GREY)
DEEP, DEEP_COLOUR = LEVELS.astype(np.uint16), np.asarray(PLAIN).astype(np.uint16)
YBR = np.asarray(PLAIN.convert("YCbCr"))
ZYX = {"photometric": "minisblack", "metadata": {"axes": "ZYX"}}
RAMP = np.arange(256) * 257
SRGB = imagecodecs.cms_profile("srgb")
CORNERS = (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046)  # BT.2020's.
TONES = np.linspace(0, 1, 256, dtype=np.float32)
WIDE = imagecodecs.cms_profile(
    "rgb",
    whitepoint=[*CORNERS[:2], 1],
    primaries=[*CORNERS[2:4], 1, *CORNERS[4:6], 1, *CORNERS[6:], 1],
    transferfunction=np.where(TONES < 0.04045, TONES / 12.92, ((TONES + 0.055) / 1.055) ** 2.4),
)
LINEAR_GREY = imagecodecs.cms_profile("gray", whitepoint=[*CORNERS[:2], 1], gamma=1.0)
LINEAR_LEVELS = (255 * (LEVELS / 255) ** 2.2).round().astype(np.uint8)
LOSSLESS_JPEG = partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=16)
CODECS = {
    pydicom.uid.JPEGLosslessSV1: LOSSLESS_JPEG,
    pydicom.uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    pydicom.uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", mct=False),
}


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


def wordy_notes():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("workflow", "node " * 1_000_000, zip=True)
    return notes


def wordy_png():
    return encoded(PLAIN, pnginfo=wordy_notes())


def packed_dicom(syntax, encode, values, kind="MONOCHROME2", **fields):
    dataset = pydicom.dcmread(io.BytesIO(dicom(values, kind, **fields)))
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(values))])
    dataset["PixelData"].VR = "OB"
    buffer = io.BytesIO()
    dataset.save_as(buffer)
    return buffer.getvalue()


def signed_dicom(syntax, encode, bits, stream_bits):
    """In a shorter stream the bits above the sign are zero. In a longer one they repeat it."""
    return packed_dicom(
        syntax,
        lambda values: encode(values.view(np.uint16) & (2**stream_bits - 1)),
        LEVELS.astype(np.int16) * 8 - 1024,
        BitsStored=bits,
        WindowCenter=0,
        WindowWidth=2048,
    )


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def groups(slope, centre=40):
    return item(
        PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-1024)],
        FrameVOILUTSequence=[item(WindowCenter=centre, WindowWidth=256)],
    )


def ratios(top, **fields):
    window = {"WindowCenter": top / 2, "WindowWidth": top, "RescaleSlope": round(top / 4080, 8)}
    return dicom(DEEP * 16, **window, RescaleIntercept=0, **fields)


def deep_png(values):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def in_profile(profile, dtype=np.uint8):
    """The same colours, in another space's numbers."""
    spaces = {"colorspace": "rgb", "outcolorspace": "rgb", "outdtype": dtype}
    return imagecodecs.cms_transform(np.asarray(PLAIN), SRGB, profile, **spaces)


def wide(format, mode="RGB", **options):
    image = Image.fromarray(in_profile(WIDE))
    image = image.quantize() if mode == "P" else image.convert(mode)
    return encoded(image, format, icc_profile=WIDE, **options)


def png_with(values, **chunks):
    notes = PngImagePlugin.PngInfo()
    for name, content in chunks.items():
        notes.add(name.encode(), content)
    return encoded(Image.fromarray(values), pnginfo=notes)


def from_a_camera_in_adobe_rgb():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    image = Image.fromarray(in_profile(imagecodecs.cms_profile("adobergb")))
    return encoded(image, "JPEG", exif=exif.tobytes(), quality=95)


def after_a_blank(format, mode="RGB", ground="black", **options):
    frames = [Image.new("RGB", PLAIN.size, ground).convert(mode)] * 2
    frames.append(PLAIN.quantize() if mode == "P" else PLAIN.convert(mode))
    return encoded(frames[0], format, save_all=True, append_images=frames[1:], **options)


def stack(values, count=7, place=4):
    """The sensor's noise alone, but for one slice."""
    slices = np.random.default_rng(0).integers(0, 6, (count, *values.shape)).astype(values.dtype)
    slices[place] = values
    return slices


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
    **{
        f"DICOM, {bits} signed bits in {stream_bits} of {syntax.name}": (
            partial(signed_dicom, syntax, encode, bits, stream_bits),
            GREY,
        )
        for syntax, encode in CODECS.items()
        for bits, stream_bits in ((16, 16), (12, 16), (12, 12))
    },
    **{
        f"DICOM, {kind} in {values.dtype} of {syntax.name}": (
            partial(packed_dicom, syntax, CODECS[syntax], values, kind),
            PLAIN,
        )
        for syntax in (pydicom.uid.JPEGLSLossless, pydicom.uid.JPEG2000Lossless)
        for kind, levels in (("RGB", np.asarray(PLAIN)), ("YBR_FULL", YBR))
        for values in (levels, levels.astype(np.uint16) * 256)
    },
    **{
        f"DICOM, {kind} in {syntax.name}": (
            partial(packed_dicom, syntax, partial(imagecodecs.jpeg8_encode, **how), values, kind),
            PLAIN,
        )
        for syntax, kind, values, how in (
            (pydicom.uid.JPEGLosslessSV1, "RGB", np.asarray(PLAIN), {"lossless": True}),
            (pydicom.uid.JPEGLosslessSV1, "YBR_FULL", YBR, {"lossless": True}),
            (pydicom.uid.JPEGExtended12Bit, "YBR_FULL", np.asarray(PLAIN), {}),
            (pydicom.uid.JPEGExtended12Bit, "RGB", np.asarray(PLAIN), {}),
            (pydicom.uid.JPEGBaseline8Bit, "YBR_FULL", np.asarray(PLAIN), {}),
        )
    },
    "DICOM, YBR": (lambda: dicom(YBR, "YBR_FULL"), PLAIN),
    "DICOM, inverted for showing": (lambda: ct(255 - LEVELS, PresentationLUTShape="INVERSE"), GREY),
    "DICOM with a table for a window": (
        lambda: dicom(
            DEEP // 2,
            VOILUTSequence=[item(LUTDescriptor=[256, 0, 16], LUTData=RAMP.astype("<u2").tobytes())],
        ),
        Image.fromarray(LEVELS // 2),
    ),
    "DICOM with an empty rescale": (
        lambda: dicom(DEEP * 9, RescaleSlope=None, RescaleIntercept=None),
        GREY,
    ),
    "enhanced DICOM, shared": (
        lambda: dicom(np.stack([DEEP // 4 + 1036] * 2), SharedFunctionalGroupsSequence=[groups(1)]),
        Image.fromarray(LEVELS // 4 + 100),
    ),
    "enhanced DICOM, for the frame that is shown": (
        lambda: dicom(
            np.stack([DEEP * 0, (DEEP // 4 + 1036) * 2]),
            SharedFunctionalGroupsSequence=[groups(3)],
            PerFrameFunctionalGroupsSequence=[groups(1, 900), groups(0.5)],
        ),
        Image.fromarray(LEVELS // 4 + 100),
    ),
    **{f"DICOM, a window of {top}": (partial(ratios, top), GREY) for top in (0.003, 0.8, 1, 2.5)},
    "DICOM, an exact window": (lambda: ratios(0.8, VOILUTFunction="LINEAR_EXACT"), GREY),
    "DICOM, a sigmoid window": (
        lambda: ratios(0.8, VOILUTFunction="SIGMOID"),
        GREY.point(lambda value: 255 / (1 + np.exp(2 - 4 * value / 255))),
    ),
    "DICOM with a profile": (lambda: dicom(in_profile(WIDE), "RGB", ICCProfile=WIDE), PLAIN),
    **{
        f"a wide profile in a {f} of mode {mode}": (partial(wide, f, mode), PLAIN)
        for f, mode in (
            *((f, "RGB") for f in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")),
            *((f, mode) for f in ("PNG", "TIFF") for mode in ("P", "RGBA")),
        )
    },
    "a wide profile in 16 bits": (lambda: tiff(in_profile(WIDE, "u2"), iccprofile=WIDE), PLAIN),
    "a wide profile beside megabytes of text": (lambda: wide("PNG", pnginfo=wordy_notes()), PLAIN),
    "a grey profile": (
        lambda: encoded(Image.fromarray(LINEAR_LEVELS), icc_profile=LINEAR_GREY),
        GREY,
    ),
    "a profile for other bands": (lambda: encoded(PLAIN, icc_profile=LINEAR_GREY), PLAIN),
    "a profile that is cut short": (lambda: encoded(PLAIN, icc_profile=WIDE[:200]), PLAIN),
    "gamma in a PNG": (lambda: png_with(LINEAR_LEVELS, gAMA=struct.pack(">I", 100_000)), GREY),
    "primaries in a PNG": (
        lambda: png_with(
            in_profile(WIDE), cHRM=struct.pack(">8I", *(round(x * 1e5) for x in CORNERS))
        ),
        PLAIN,
    ),
    "coded primaries in a PNG": (
        lambda: png_with(in_profile(WIDE), cICP=bytes([9, 13, 0, 1])),
        PLAIN,
    ),
    "coded primaries in a HEIF": (
        lambda: encoded(Image.fromarray(in_profile(WIDE)), "HEIF", color_primaries=9),
        PLAIN,
    ),
    "sRGB in a PNG's own words": (lambda: png_with(LEVELS, gAMA=struct.pack(">I", 45_455)), GREY),
    "Adobe RGB by its EXIF": (from_a_camera_in_adobe_rgb, PLAIN),
    "deep grey with alpha": (lambda: deep_png(np.dstack([DEEP * 4, DEEP * 0 + 65535])), GREY),
    "deep colour with alpha": (
        lambda: deep_png(np.asarray(on_clear_ground("RGBA")).astype(np.uint16) * 257),
        INK,
    ),
    "a hot pixel": (
        lambda: tiff(np.where(np.eye(96) * (np.arange(96) == 50), 65535, DEEP * 4)),
        GREY,
    ),
    **{
        f"a blank first frame in a {f}": (partial(after_a_blank, f), PLAIN)
        for f in ("GIF", "PNG", "WEBP", "TIFF", "AVIF")
    },
    "a white first page": (lambda: after_a_blank("TIFF", ground="white"), PLAIN),
    "a blank first page with a palette": (lambda: after_a_blank("TIFF", "P"), PLAIN),
    "a dark first slice": (lambda: tiff(stack(DEEP * 16), photometric="minisblack"), GREY),
    "a dark first slice of a volume": (
        lambda: tiff(stack(LEVELS), photometric="minisblack", volumetric=True, tile=(32, 32)),
        GREY,
    ),
    **{
        f"a dark first slice of channels, by {writer}": (
            lambda writer=writer: tiff(
                stack(np.moveaxis(DEEP_COLOUR * 16, 2, 0)),
                photometric="minisblack",
                metadata={"axes": "ZCYX"},
                **{writer: True},
            ),
            PLAIN,
        )
        for writer in ("imagej", "ome")
    },
    "a dark first slice, the only one listed": (
        lambda: tiff(stack(DEEP * 16), imagej=True, truncate=True, **ZYX),
        GREY,
    ),
    "channels, of which one is listed": (
        lambda: tiff(np.moveaxis(DEEP_COLOUR, 2, 0), photometric=None, imagej=True, truncate=True),
        PLAIN,
    ),
    "dark slices that are called channels": (
        lambda: tiff(stack(LEVELS), photometric="minisblack", imagej=True),
        GREY,
    ),
    "12-bit JPEG": (
        lambda: bytes(imagecodecs.jpeg8_encode(DEEP_COLOUR * 16, bitspersample=12)),
        PLAIN,
    ),
    "16-bit lossless JPEG": (lambda: bytes(LOSSLESS_JPEG(DEEP * 257)), GREY),
    "a dark first frame in DICOM": (lambda: ct(stack(LEVELS)), GREY),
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


@pytest.mark.parametrize(
    "name", [name for name in TWINS if re.search("wide pro|primaries|Adobe", name)]
)
def test_a_profile_gives_the_colour_back(name):
    """Its effect is small beside the tolerance above."""
    seen = decode(TWINS[name][0](), 10**8).getpixel((48, 60))
    assert np.abs(np.subtract(seen, PLAIN.getpixel((48, 60)))).max() <= 12


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_inks_have_the_colours_of_their_profile(format):
    """On this press cyan, magenta and yellow leave no mark."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128, 0, 128, 128]) * 8
    matrix = (np.eye(3) * 2**16).astype(">i4").tobytes()
    table = b"mft1\0\0\0\0\4\3\2\0" + matrix + ramp * 4 + corners + ramp * 3
    tags = struct.pack(">I4sII", 1, b"A2B0", 144, len(table))
    header = struct.pack(">I4xI12s12x4s", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    inks = Image.new("CMYK", (16, 16), (255, 0, 90, 128))
    data = encoded(inks, format, icc_profile=header.ljust(128, b"\0") + tags + table)
    assert decode(data, 10**6).getpixel((8, 8)) == pytest.approx((119, 119, 119), abs=3)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    "write", [deep_png, tiff, lambda values: b"P6 256 4 65535\n" + values.astype(">u2").tobytes()]
)
def test_deep_colour_keeps_its_steps(bits, write):
    ramp = np.broadcast_to(np.arange(256)[:, None], (4, 256, 3))
    data = write((ramp * (2**bits - 1) / 255).round().astype(np.uint16))
    assert np.array_equal(decode(data, 10**8), ramp)


def test_a_stack_whose_end_is_lost_shows_its_first_page():
    pages = [Image.fromarray(DEEP * 16)] * 3
    data = encoded(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    assert np.abs(np.asarray(decode(data[:-5000], 10**8), int)[..., 0] - LEVELS).max() <= 1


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
