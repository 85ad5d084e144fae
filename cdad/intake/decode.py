"""Turn any supported image file into the upright, opaque 8-bit RGB picture that a viewer shows."""

import io
import warnings

import numpy as np
import pillow_heif
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # We have our own limit.

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
THUMBNAIL_SIDE = 224


class Unreadable(Exception):
    """The message is the reason given in skipped.csv."""


def decode(data: bytes, max_pixels: int, side: int = THUMBNAIL_SIDE) -> Image.Image:
    """`side` is the size it will be used at; a large JPEG is decoded not far above it."""
    if not data:
        raise Unreadable("the file is empty")
    try:
        image = _open(data, max_pixels)
        image.draft(None, (side * 3 // 2, side * 3 // 2))
        sixteen_bit = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return _from_deep_grey(image)
        image = _flatten(image)
        return _rescale_high_bytes(image) if sixteen_bit else image
    except Unreadable:
        raise
    except UnidentifiedImageError as error:
        raise Unreadable("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise Unreadable("too many pixels to open safely") from error
    except Exception as error:  # Decoders raise all kinds of things on damaged files.
        raise Unreadable(f"damaged or cut short: {error}") from error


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


def _open(data: bytes, max_pixels: int) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        if not data.startswith(_TIFF_SIGNATURES):
            raise
        return _open_float_tiff(data, max_pixels)
    _check_size(image.width * image.height, max_pixels)
    return image


def _open_float_tiff(data: bytes, max_pixels: int) -> Image.Image:
    """Pillow has no mode for colour or 64-bit floats."""
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        _check_size(max(page.imagewidth * page.imagelength, page.size // 4), max_pixels)
        values = page.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else values
    return Image.fromarray(_to_bytes(values))


def _check_size(pixels: int, max_pixels: int) -> None:
    if pixels > max_pixels:
        raise Unreadable(f"{pixels:,} pixels, above the limit of {max_pixels:,} (limits.pixels)")


def _from_deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    grey = _to_bytes(values)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey).convert("RGB")


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale by the range that the values really use, which a container's depth does not tell."""
    scaled = values.astype(np.float32)
    finite = np.isfinite(scaled)
    low, high = scaled.min(initial=0, where=finite), scaled.max(initial=0, where=finite)
    if values.dtype.kind == "f":
        high = 1 if 0.25 < high <= 1 else high
    else:
        high = next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if high < 2**bits), high)
    np.nan_to_num(scaled, copy=False, posinf=high, neginf=low)
    scaled -= low
    scaled *= 255 / ((high - low) or 1)
    return scaled.round().astype(np.uint8)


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
