"""The TIFFs of cameras, microscopes and satellites: any depth, and any number of bands."""

import io
import logging

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from cdad.intake.formats import check_pixels
from cdad.intake.levels import between, measured, to_bytes

logging.getLogger("tifffile").setLevel(logging.ERROR)  # It remarks on every odd tag.

_NO_DATA, _ORIENTATION = 42113, 274
_MOST_BANDS_LAST = 32
_BANDED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)


def open_bands(data: bytes, max_pixels: int) -> Image.Image | None:
    """The first three bands, or the first. None for palettes and inks, which Pillow knows best."""
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        if page.photometric not in _BANDED:
            return None
        stored = _first_picture(tiff)
        check_pixels(max(page.imagewidth * page.imagelength, stored.size // 4), max_pixels)
        values = _bands_last(stored.asarray(), stored.axes)
        no_data, orientation = page.tags.valueof(_NO_DATA), page.tags.valueof(_ORIENTATION)
    shown = values[..., : 3 if values.shape[-1] > 2 else 1]
    pixels = _levels(shown, page.bitspersample, no_data)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    image = Image.fromarray(pixels.squeeze(-1) if pixels.shape[-1] == 1 else pixels)
    if (alpha := _alpha(values, page)) is not None:
        image.putalpha(Image.fromarray(alpha))
    image.getexif()[_ORIENTATION] = orientation
    return image


def _first_picture(tiff: tifffile.TiffFile) -> tifffile.TiffPage | tifffile.TiffPageSeries:
    """A page, unless the bands were spread over pages: by ImageJ, or from a bare array."""
    page = tiff.pages.first
    if tiff.is_imagej or tiff.is_ome or tiff.is_shaped:
        series = tiff.series[0]
        bands_last = series.axes == "QYX" and page.imagewidth <= _MOST_BANDS_LAST
        if series.axes == "CYX" or (bands_last and page.imagewidth < min(series.shape[:2])):
            return series
    return page


def _bands_last(values: np.ndarray, axes: str) -> np.ndarray:
    if axes[0] in "SC":
        values = np.moveaxis(values, 0, -1)
    return np.atleast_3d(values[0] if "Z" in axes else values)


def _levels(values: np.ndarray, bits: int, no_data: str | None) -> np.ndarray:
    if values.dtype == np.uint8 and bits == 8:
        return values
    if values.dtype.kind in "bu" and bits < 8:
        return between(values, 0, 2**bits - 1, True)
    real = measured(values)
    if no_data is not None:
        real &= values != _number(no_data)
    return to_bytes(values, real)


def _number(text: str) -> float:
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return np.nan


def _alpha(values: np.ndarray, page: tifffile.TiffPage) -> np.ndarray | None:
    """Writers call any fourth band alpha. A real one is mostly clear or opaque."""
    if values.shape[-1] not in (2, 4) or EXTRASAMPLE.UNSPECIFIED in page.extrasamples[-1:]:
        return None
    band = _levels(values[..., -1], page.bitspersample, None)
    return band if band.any() and np.mean((band == 0) | (band == 255)) > 0.5 else None
