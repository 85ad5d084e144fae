"""The TIFFs of cameras, microscopes and satellites: any depth, and any number of bands."""

import io
import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from cdad.intake.pixels.formats import Unreadable, check_pixels
from cdad.intake.pixels.frames import telling_frame
from cdad.intake.pixels.levels import (
    Measured,
    Stored,
    as_image,
    between,
    black_and_white,
    real_values,
)

logging.getLogger("tifffile").setLevel(logging.ERROR)  # It remarks on every odd tag.

NO_DATA, ORIENTATION = 42113, 274
BANDED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_MOST_BANDS_LAST = 32

Frames = tuple[int, Callable[[int], np.ndarray]]  # How many, and each as [height, width, bands].


def open_bands(data: bytes, max_pixels: int, frame: int | None) -> Stored | None:
    """The first three bands, or the first. None for palettes and inks, which Pillow knows best."""
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        if page.photometric not in BANDED:
            return None
        series = _series(tiff, max_pixels)
        stack = series[1] if series else _pages(tiff, max_pixels)
        if frame is None:
            index, values = telling_frame(*series[0] if series else stack)
        elif series or "Z" in page.axes:
            index, values = frame, stack[1](frame)
        else:  # The pages of a scan differ in size and kind.
            if (page := _own_page(tiff, frame, max_pixels)).photometric not in BANDED:
                return None
            index, values = frame, np.atleast_3d(_bands_last(page))
        no_data, orientation = page.tags.valueof(NO_DATA), page.tags.valueof(ORIENTATION)
        profile = page.iccprofile if isinstance(page.iccprofile, bytes) else None
    shown, alpha = values[..., : 3 if values.shape[-1] > 2 else 1], _alpha(values, page)
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    if (levels := _declared(shown, page)) is not None:
        image = as_image(255 - levels if is_inverted else levels, alpha)
        return Stored(image, profile, orientation, index == 0 and not series, frames=stack[0])
    real = real_values(shown)
    if no_data is not None:
        real &= shown != _number(no_data)
    return Stored(Measured(shown, real, is_inverted, alpha), profile, orientation, frames=stack[0])


def _series(tiff: tifffile.TiffFile, max_pixels: int) -> tuple[Frames, Frames] | None:
    """Where a page is not a frame: in the files of microscopes, and from a bare array.

    Returns the frames that may stand for the file, and those that it consists of.
    """
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return None
    page, series = tiff.pages.first, tiff.series[0]
    if series.axes == "QYX" and page.imagewidth < min(_MOST_BANDS_LAST + 1, *series.shape[:2]):
        check_pixels(series.size // 4, max_pixels)
        whole: Frames = 1, lambda _: series.asarray()
        return whole, whole
    if page.axes != "YX" or not series.axes.endswith("YX"):
        return None
    axes, shape = series.axes[:-2], series.shape[:-2]
    if math.prod(shape) > tiff.filehandle.size:  # More frames than bytes.
        return None
    numbers = np.arange(math.prod(shape)).reshape(shape)
    if "C" in axes and shape[axes.index("C")] >= 3:
        channels = np.moveaxis(numbers, axes.index("C"), -1).reshape(-1, shape[axes.index("C")])
        # Writers call the slices of a bare stack channels too, so the further ones may stand in.
        frames = channels[:, :3].tolist() + channels[0, 3:, None].tolist()
        stack = (channels[:, :3] if len(channels) > 1 else channels.T).tolist()
    elif series.is_truncated and series.size // 4 <= max_pixels:
        frames = stack = numbers.reshape(-1, 1).tolist()
    else:
        return None
    if series.is_truncated:  # Only its first page is listed.
        check_pixels(max(page.size, series.size // 4), max_pixels)
        planes = series.asarray().reshape(-1, *page.shape)
    else:
        check_pixels(page.size, max_pixels)

    def read(keys: list[int]) -> np.ndarray:
        return np.dstack(
            planes[keys] if series.is_truncated else [series.asarray(key=k) for k in keys]
        )

    return (len(frames), lambda n: read(frames[n])), (len(stack), lambda n: read(stack[n]))


def _pages(tiff: tifffile.TiffFile, max_pixels: int) -> Frames:
    first = tiff.pages.first
    check_pixels(max(first.imagewidth * first.imagelength, first.size // 4), max_pixels)
    if "Z" in first.axes:
        volume = _bands_last(first)
        return len(volume), lambda n: np.atleast_3d(volume[n])
    count = len(tiff.pages)
    is_a_pyramid = count > 1 and all(_is_extra(tiff.pages.get(n)) for n in (1, count - 1))
    return 1 if is_a_pyramid else count, partial(_page_like, first, tiff)


def _is_extra(page: tifffile.TiffPage) -> bool:
    return page.is_reduced or page.is_mask


def _own_page(tiff: tifffile.TiffFile, number: int, max_pixels: int) -> tifffile.TiffPage:
    if _is_extra(page := tiff.pages.get(number)):
        raise Unreadable("a preview or a mask, and no page")
    check_pixels(max(page.imagewidth * page.imagelength, page.size // 4), max_pixels)
    return page


def _page_like(first: tifffile.TiffPage, tiff: tifffile.TiffFile, number: int) -> np.ndarray:
    page = tiff.pages.get(number)
    if (page.shape, page.dtype, page.photometric) != (first.shape, first.dtype, first.photometric):
        raise LookupError("a preview, a mask or a slide's label, and no frame of the stack")
    return np.atleast_3d(_bands_last(page))


def _bands_last(page: tifffile.TiffPage) -> np.ndarray:
    values = page.asarray()
    return np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values


def _declared(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray | None:
    """Up to 8 bits, a file's depth says what is white."""
    if values.dtype not in (np.uint8, bool):
        return None
    bits = page.bitspersample
    return between(values, 0, 2**bits - 1) if isinstance(bits, int) and bits < 8 else values


def _number(text: str) -> float:
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return np.nan


def _alpha(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray | None:
    """Writers call any fourth band alpha. A real one is mostly clear or opaque."""
    if values.shape[-1] not in (2, 4) or EXTRASAMPLE.UNSPECIFIED in page.extrasamples[-1:]:
        return None
    if (band := _declared(values[..., -1], page)) is None:
        deep = Measured.of(values[..., -1])
        band = deep.levels(*black_and_white(deep.extent(), ()))[..., 0]
    return band if band.any() and np.mean((band == 0) | (band == 255)) > 0.5 else None
