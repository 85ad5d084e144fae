"""Turn any supported image file into the upright, opaque 8-bit RGB picture that a viewer shows."""

import io
import warnings
from contextlib import suppress

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from cdad.intake import salvage
from cdad.intake.formats import Unreadable, check_format, check_pixels
from cdad.intake.levels import to_bytes
from cdad.intake.tiff import open_bands

pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # We have our own limit.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # Remarks on junk EXIF.

THUMBNAIL_SIDE = 224
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(data: bytes, max_pixels: int, side: int | None = THUMBNAIL_SIDE) -> Image.Image:
    """`side` is the size it will be used at; a large JPEG is decoded not far above it."""
    format = check_format(data)
    try:
        image = _load(data, format, max_pixels, side)
        turn = turn_of(image)
        image = _from_deep_grey(image) if image.mode.startswith(("I", "F")) else _flatten(image)
        if format == "PNG" and data[24] == 16 and data[25] != 0:
            image = _rescale_high_bytes(image)
        return image if turn is None else image.transpose(turn)
    except (Unreadable, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise Unreadable(f"damaged or cut short: its {format} header cannot be read") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(f"above the limit of {max_pixels:,} pixels (limits.pixels)") from error
    except Exception as error:  # Decoders raise all kinds of things on damaged files.
        raise Unreadable(f"damaged or cut short: {' '.join(str(error).split())}") from error


def turn_of(image: Image.Image) -> Image.Transpose | None:
    """What makes the image upright. Nothing else in its EXIF is touched, so it may be junk."""
    with suppress(Exception):
        return _TO_UPRIGHT.get(int(image.getexif()[ExifTags.Base.Orientation]))
    return None


def square(image: Image.Image, side: int) -> np.ndarray:
    """The network's input, [3, side, side] bytes. Squashed, so that nothing is cropped away."""
    resized = image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.ascontiguousarray(np.asarray(resized).transpose(2, 0, 1))


def thumbnail(image: Image.Image, side: int = THUMBNAIL_SIDE) -> bytes:
    small = image.copy()
    small.thumbnail((side, side))
    small.info.clear()
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


def _load(data: bytes, format: str, max_pixels: int, side: int | None) -> Image.Image:
    if format == "DICOM":
        from cdad.intake.dicom import open_dicom  # pydicom takes a third of a second to import.

        return open_dicom(data, max_pixels)
    if format == "TIFF" and (image := open_bands(data, max_pixels)):
        return image
    try:
        return _with_pillow(data, format, max_pixels, side)
    except (OSError, SyntaxError, ValueError) as error:
        if format == "PNG" or (format == "JPEG" and isinstance(error, UnidentifiedImageError)):
            mended = salvage.without_metadata(data, format)
        elif format != "JPEG" or not (mended := salvage.with_end_marker(data)):
            raise
        return _with_pillow(mended, format, max_pixels, side)


def _with_pillow(data: bytes, format: str, max_pixels: int, side: int | None) -> Image.Image:
    # Pillow refuses twice its own limit. That is the whole program's, so it is raised no further.
    if Image.MAX_IMAGE_PIXELS and max_pixels > 2 * Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max_pixels // 2 + 1
    image = Image.open(io.BytesIO(data), formats=[format])
    check_pixels(image.width * image.height, max_pixels)
    if side:
        image.draft(None, (side * 3 // 2, side * 3 // 2))
    image.load()
    return image


def _from_deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    grey = to_bytes(values)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey).convert("RGB")


def _rescale_high_bytes(image: Image.Image) -> Image.Image:
    """Pillow keeps the top byte of 16-bit colour, which is nearly black for 10 to 14-bit data."""
    brightest = int(np.asarray(image).max())
    full = next(top for top in (3, 15, 63, 255) if brightest <= top)
    return image.point(lambda value: min(255, value * 255 // full))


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
