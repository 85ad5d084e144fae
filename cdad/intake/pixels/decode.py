"""Turn any supported image file into the upright, opaque 8-bit sRGB picture that a viewer shows."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import imagecodecs
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from cdad.intake.pixels import salvage
from cdad.intake.pixels.capture import Capture, capture_of
from cdad.intake.pixels.formats import Unreadable, check_format, check_pixels
from cdad.intake.pixels.frames import looks_allowed, telling_frame
from cdad.intake.pixels.levels import Extent, Measured, Stored, as_image
from cdad.intake.pixels.overlays import without_overlays
from cdad.intake.pixels.profiles import changes_colours, profile_of, to_srgb
from cdad.intake.pixels.scales import Scale, black_and_white
from cdad.intake.pixels.tiff import open_bands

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
        if format == "JPEG" and (pixels := salvage.deep_jpeg_pixels(data)):
            check_pixels(pixels, max_pixels)
            return Stored(Measured.of(imagecodecs.jpeg8_decode(data)))
        if format == "PNG" or (format == "JPEG" and isinstance(error, UnidentifiedImageError)):
            with suppress(OSError, SyntaxError, ValueError):
                mended = salvage.without_metadata(data, format, profile=True, exif=True)
                return _with_pillow(mended, format, max_pixels, side, frame)
            mended = salvage.without_metadata(data, format, profile=False, exif=True)
        elif format != "JPEG" or not (mended := salvage.with_end_marker(data)):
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
    values = imagecodecs.png_decode(salvage.without_metadata(data, "PNG", profile=False))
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
