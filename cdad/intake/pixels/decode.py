"""Turn any supported image file into the upright, opaque 8-bit sRGB picture that a viewer shows."""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from cdad.intake.pixels.capture import Capture, capture_of
from cdad.intake.pixels.formats import (
    Unreadable,
    check_format,
    check_pixels,
    deep_jpeg_pixels,
    with_end_marker,
    without_metadata,
)
from cdad.intake.pixels.frames import looks_allowed, telling_frame
from cdad.intake.pixels.levels import Extent, Measured, Scale, Stored, as_image, black_and_white
from cdad.intake.pixels.overlays import without_overlays
from cdad.intake.pixels.tiff import open_bands

_SRGB = imagecodecs.cms_profile("srgb")
_SPACES = {1: "gray", 3: "rgb", 4: "cmyk"}
_UNNOTICED = 3  # In levels. The many profiles that are called sRGB differ by less.
# As x and y of white, red, green and blue.
_SRGB_CORNERS = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_USUAL_GAMMA = 1 / 2.2
# BT.2020 and Display P3, by their numbers in ITU-T H.273.
_CODED_CORNERS = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_CODE = re.compile(rb"colrnclx\0(.)|\0\0\0\x04cICP(.)", re.DOTALL)
_HEADER_BYTES = 4096
pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # We have our own limit.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Remarks on junk EXIF.

THUMBNAIL_SIDE = 224
_FULL_SIZE = (-1, -1)  # A key of `info` that no file can set, for a picture decoded smaller.
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The further pictures in a JPEG or a HEIC file are previews, depths and gain maps.
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")


def profile_of(image: Image.Image, data: bytes) -> bytes | None:
    """Its ICC profile, or one that says what its format says in another way."""
    if isinstance(embedded := image.info.get("icc_profile"), bytes) and embedded:
        return embedded
    is_grey = Image.getmodebase(image.mode) == "L"
    coded = image.format in ("AVIF", "HEIF", "PNG") and _CODE.search(data[:_HEADER_BYTES])
    if coded:
        return coded_profile(ord(coded[1] or coded[2]), is_grey)
    with suppress(Exception):  # These are tags, and may be junk.
        if image.info.keys() & {"gamma", "chromaticity"} and "srgb" not in image.info:
            gamma = image.info.get("gamma")
            corners = tuple(image.info.get("chromaticity", _SRGB_CORNERS))
            # Many writers say sRGB in these words.
            said = (gamma or _USUAL_GAMMA, *corners)
            if not np.allclose(said, (_USUAL_GAMMA, *_SRGB_CORNERS), rtol=0, atol=0.01):
                return _made(corners, gamma and 1 / gamma, is_grey)
        # A camera that is set to Adobe RGB says so here alone.
        elif (
            image.getexif().get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
            == "R03"
        ):
            return imagecodecs.cms_profile("adobergb")
    return None


def coded_profile(primaries: int, is_grey: bool = False) -> bytes | None:
    """For primaries by their number in ITU-T H.273, if they are far from sRGB's."""
    corners = _CODED_CORNERS.get(primaries)
    return _made(corners, None, is_grey) if corners else None


@lru_cache(maxsize=16)
def changes_colours(profile: bytes | None, bands: int) -> bool:
    """Not if it is sRGB, nor if it is damaged or for other bands: viewers pass over those too."""
    if not profile:
        return False
    probe = np.random.default_rng(0).integers(0, 256, (32, 32, bands), dtype=np.uint8)
    try:
        shown = to_srgb(probe, profile)
    except (imagecodecs.CmsError, ValueError):
        return False
    return bands == 4 or int(np.abs(shown.astype(int) - probe).max()) > _UNNOTICED


def to_srgb(levels: np.ndarray, profile: bytes) -> np.ndarray:
    """From [height, width, bands] in 8 or 16 bits, to RGB bytes."""
    bands = levels.shape[-1]
    return imagecodecs.cms_transform(
        np.ascontiguousarray(levels[..., 0] if bands == 1 else levels),
        profile,
        _SRGB,
        colorspace=_SPACES[bands],
        outcolorspace="rgb",
        outdtype=np.uint8,
        intent=imagecodecs.CMS.INTENT.PERCEPTUAL,
    )


@lru_cache(maxsize=16)
def _made(corners: tuple[float, ...], gamma: float | None, is_grey: bool) -> bytes:
    """Without a gamma, it has sRGB's curve."""
    white, *primaries = ([x, y, 1.0] for x, y in zip(corners[::2], corners[1::2], strict=True))
    ramp = np.linspace(0, 1, 1024, dtype=np.float32)
    srgb = np.where(ramp <= 0.04045, ramp / 12.92, ((ramp + 0.055) / 1.055) ** 2.4)
    return imagecodecs.cms_profile(
        "gray" if is_grey else "rgb",
        whitepoint=white,
        primaries=[number for primary in primaries for number in primary],
        transferfunction=None if gamma else srgb,
        gamma=gamma,
    )


@dataclass(frozen=True)
class Shown:
    image: Image.Image
    extent: Extent | None  # Of a deep image.
    orientation: int | None  # EXIF's, if the image was turned.
    is_plain: bool  # Whether it is the file's first frame, with its levels and colours as stored.
    capture: Capture
    frames: int = 1  # How many its file has.
    unstretched: tuple[int, int] | None = None  # Its size as decoded, if it has another now.

    def stretched(self, size: tuple[int, int]) -> "Shown":
        image = self.image.resize(size, Image.Resampling.BICUBIC)
        return replace(self, image=image, is_plain=False, unstretched=self.image.size)


def decode(
    data: bytes, max_pixels: int, side: int | None = THUMBNAIL_SIDE, scales: Sequence[Scale] = ()
) -> Image.Image:
    return show(data, max_pixels, side, scales).image


def show(
    data: bytes,
    max_pixels: int,
    side: int | None = THUMBNAIL_SIDE,
    scales: Sequence[Scale] = (),
    frame: int | None = None,
) -> Shown:
    """`side` is the size it will be used at; a large JPEG is decoded not far above it.

    A deep image with none of the `scales` is scaled by its own values. Without a `frame`, it is
    the one that stands for the file.
    """
    format = check_format(data)
    try:
        return shown_from(_load(data, format, max_pixels, side, frame), scales)
    except (Unreadable, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise Unreadable(f"damaged or cut short: its {format} header cannot be read") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(f"above the limit of {max_pixels:,} pixels (limits.pixels)") from error
    except Exception as error:  # Decoders raise all kinds of things on damaged files.
        raise Unreadable(f"damaged or cut short: {' '.join(str(error).split())}") from error


def square(image: Image.Image, side: int) -> np.ndarray:
    """The network's input, [3, side, side] bytes, without any marks that were burnt in."""
    return squashed(without_overlays(image), side)


def squashed(image: Image.Image, side: int) -> np.ndarray:
    """[3, side, side] bytes. Nothing is cropped away."""
    resized = image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.ascontiguousarray(np.asarray(resized).transpose(2, 0, 1))


def thumbnail(image: Image.Image, side: int = THUMBNAIL_SIDE) -> bytes:
    """A JPEG whose comment is the original's size, such as `4000x3000`."""
    small, (width, height) = image.copy(), image.info.get(_FULL_SIZE, image.size)
    small.thumbnail((side, side))
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=85, comment=f"{width}x{height}")
    return buffer.getvalue()


def original_size(small: Image.Image) -> tuple[int, int]:
    """Of a thumbnail's original. An older thumbnail does not say, and stands for it."""
    width, height = small.info["comment"].split(b"x") if "comment" in small.info else small.size
    return int(width), int(height)


def shown_from(stored: Stored, scales: Sequence[Scale]) -> Shown:
    """Apply what a file says about showing its picture: levels, colours, transparency, rotation."""
    content, profile, extent = stored.content, stored.profile, None
    if isinstance(content, Measured):
        extent = content.extent()
        ends = black_and_white(extent, scales)
        if profile and changes_colours(profile, content.values.shape[-1]):
            levels = to_srgb(content.levels(*ends, np.uint16), profile)
        else:
            levels = content.levels(*ends)
        image = as_image(levels, content.alpha)
    else:
        image = _in_srgb(content, profile)
    is_plain = stored.is_plain and image is content
    orientation = next((number for number in _TO_UPRIGHT if number == stored.orientation), None)
    image = _flatten(image)
    image = image.transpose(_TO_UPRIGHT[orientation]) if orientation else image
    return Shown(image, extent, orientation, is_plain, stored.capture, stored.frames)


def _load(data: bytes, format: str, max_pixels: int, side: int | None, frame: int | None) -> Stored:
    if format == "DICOM":
        from cdad.intake.pixels.dicom import (
            open_dicom,  # pydicom takes a third of a second to import.
        )

        return open_dicom(data, max_pixels, frame)
    if format == "TIFF" and (stored := open_bands(data, max_pixels, frame)):
        return stored
    try:
        return _with_pillow(data, format, max_pixels, side, frame)
    except (OSError, SyntaxError, ValueError) as error:
        if format == "JPEG" and (pixels := deep_jpeg_pixels(data)):
            check_pixels(pixels, max_pixels)
            return Stored(Measured.of(imagecodecs.jpeg8_decode(data)))
        if format == "PNG" or (format == "JPEG" and isinstance(error, UnidentifiedImageError)):
            with suppress(OSError, SyntaxError, ValueError):
                mended = without_metadata(data, format, profile=True, exif=True)
                return _with_pillow(mended, format, max_pixels, side, frame)
            mended = without_metadata(data, format, profile=False, exif=True)
        elif format != "JPEG" or not (mended := with_end_marker(data)):
            raise
        return _with_pillow(mended, format, max_pixels, side, frame)


def _with_pillow(
    data: bytes, format: str, max_pixels: int, side: int | None, frame: int | None
) -> Stored:
    # Pillow refuses twice its own limit. That is the whole program's, so it is raised no further.
    if Image.MAX_IMAGE_PIXELS and max_pixels > 2 * Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max_pixels // 2 + 1
    image = Image.open(io.BytesIO(data), formats=[format])
    if frame:
        image.seek(frame)
    check_pixels(image.width * image.height, max_pixels)
    size = image.size
    if side:
        image.draft(None, (side * 3 // 2, side * 3 // 2))
    if image.size != size:
        image.info[_FULL_SIZE] = size
    deep = _deep_colour(image, data)
    if deep is None:
        image.load()
    profile, orientation = profile_of(image, data), None
    with suppress(Exception):  # Nothing else in its EXIF is touched, so it may be junk.
        orientation = int(image.getexif()[ExifTags.Base.Orientation])
    capture = capture_of(image)
    if deep := deep or _deep_grey(image):
        return Stored(deep, profile, orientation, capture=capture)
    count = _frame_count(data, image) if frame is None and format in _ANIMATED else 1
    if count > 1 and (frame := _telling_frame(data, image, max_pixels)):
        image.seek(frame)
    return Stored(image, profile, orientation, not frame, capture, count)


def _frame_count(data: bytes, first: Image.Image) -> int:
    with suppress(Exception):  # A damaged end leaves the first frame whole.
        if getattr(first, "is_animated", False):
            return getattr(
                Image.open(io.BytesIO(data), formats=[first.format or ""]), "n_frames", 1
            )
    return 1


def _telling_frame(data: bytes, first: Image.Image, max_pixels: int) -> int:
    """Among the first few, since an animation can only be played from its start."""
    film = Image.open(io.BytesIO(data), formats=[first.format or ""])

    def read(index: int) -> np.ndarray:
        film.seek(index)
        check_pixels(film.width * film.height, max_pixels)
        return np.asarray(_flatten(film))

    return telling_frame(looks_allowed(first.width * first.height), read)[0]


def _deep_colour(image: ImageFile.ImageFile, data: bytes) -> Measured | None:
    """Pillow keeps the top byte of these, which leaves 10 bits four levels."""
    if image.format == "PPM" and image.tile[0][::3] == ("ppm", ("RGB", 2**16 - 1)):
        stored = np.frombuffer(data, ">u2", image.width * image.height * 3, image.tile[0].offset)
        return Measured.of(stored.astype(np.uint16).reshape(image.height, image.width, 3))
    if image.format != "PNG" or data[24] != 16 or data[25] == 0:
        return None
    values = imagecodecs.png_decode(without_metadata(data, "PNG", profile=False))
    if values.shape[-1] == 3:
        return Measured.of(values)
    alpha = Measured.of(values[..., -1])
    top = black_and_white(alpha.extent(), ())[1]
    return Measured.of(values[..., :-1], alpha.levels(0, top)[..., 0])


def _deep_grey(image: Image.Image) -> Measured | None:
    if not image.mode.startswith(("I", "F")):
        return None
    values = np.asarray(image, np.float32 if image.mode == "F" else np.uint16)
    if "transparency" not in image.info:
        return Measured.of(values)
    opaque = values != image.info["transparency"]
    return Measured(values[..., None], opaque[..., None], alpha=opaque * np.uint8(255))


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """The same object, if nothing is to be done."""
    mode = image.mode if image.mode == "CMYK" else Image.getmodebase(image.mode).replace("P", "RGB")
    if not (profile and changes_colours(profile, len(mode))):
        return image
    clear = image.convert("RGBA") if image.has_transparency_data else None
    colours = to_srgb(np.atleast_3d(np.asarray((clear or image).convert(mode))), profile)
    shown = as_image(colours, None if clear is None else np.asarray(clear.getchannel("A")))
    if _FULL_SIZE in image.info:
        shown.info[_FULL_SIZE] = image.info[_FULL_SIZE]
    return shown


def _flatten(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    sample = np.asarray(image.resize((128, 128), Image.Resampling.NEAREST))
    ink = sample[sample[..., 3] > 127, :3]
    white_ink = 0 < len(ink) < 0.98 * 128 * 128 and np.mean(ink.min(axis=1) > 230) > 0.98
    ground = Image.new("RGB", image.size, "black" if white_ink else "white")
    ground.paste(image, mask=image)
    return ground
