"""The TIFFs of cameras, microscopes and satellites: any depth, and any number of bands."""

import io
import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from cdad.intake.pixels.formats import check_pixels
from cdad.intake.pixels.frames import telling_frame
from cdad.intake.pixels.levels import Measured, Stored, as_image, between, real_values
from cdad.intake.pixels.scales import black_and_white

logging.getLogger("tifffile").setLevel(logging.ERROR)  # It remarks on every odd tag.

NO_DATA, ORIENTATION = 42113, 274
BANDED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_MOST_BANDS_LAST = 32

Frames = tuple[int, Callable[[int], np.ndarray]]  # How many, and each as [height, width, bands].


def open_bands(data: bytes, max_pixels: int) -> Stored | None:
    """The first three bands, or the first. None for palettes and inks, which Pillow knows best."""
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        if page.photometric not in BANDED:
            return None
        series = _series(tiff, max_pixels)
        index, values = telling_frame(*series or _pages(tiff, max_pixels))
        no_data, orientation = page.tags.valueof(NO_DATA), page.tags.valueof(ORIENTATION)
        profile = page.iccprofile if isinstance(page.iccprofile, bytes) else None
    shown, alpha = values[..., : 3 if values.shape[-1] > 2 else 1], _alpha(values, page)
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    if (levels := _declared(shown, page)) is not None:
        image = as_image(255 - levels if is_inverted else levels, alpha)
        return Stored(image, profile, orientation, index == 0 and not series)
    real = real_values(shown)
    if no_data is not None:
        real &= shown != _number(no_data)
    return Stored(Measured(shown, real, is_inverted, alpha), profile, orientation)


def _series(tiff: tifffile.TiffFile, max_pixels: int) -> Frames | None:
    """Where a page is not a frame: in the files of microscopes, and from a bare array."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return None
    page, series = tiff.pages.first, tiff.series[0]
    if series.axes == "QYX" and page.imagewidth < min(_MOST_BANDS_LAST + 1, *series.shape[:2]):
        check_pixels(series.size // 4, max_pixels)
        return 1, lambda _: series.asarray()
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
    elif series.is_truncated and series.size // 4 <= max_pixels:
        frames = numbers.reshape(-1, 1).tolist()
    else:
        return None
    if series.is_truncated:  # Only its first page is listed.
        check_pixels(max(page.size, series.size // 4), max_pixels)
        planes = series.asarray().reshape(-1, *page.shape)
        return len(frames), lambda n: np.dstack(planes[frames[n]])
    check_pixels(page.size, max_pixels)
    return len(frames), lambda n: np.dstack([series.asarray(key=key) for key in frames[n]])


def _pages(tiff: tifffile.TiffFile, max_pixels: int) -> Frames:
    first = tiff.pages.first
    check_pixels(max(first.imagewidth * first.imagelength, first.size // 4), max_pixels)
    if "Z" in first.axes:
        volume = _bands_last(first)
        return len(volume), lambda n: np.atleast_3d(volume[n])
    return len(tiff.pages), partial(_page_like, first, tiff)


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
