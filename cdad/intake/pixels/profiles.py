"""Bring colours into sRGB, which the backbones were trained on and the thumbnails are shown in."""

import re
from contextlib import suppress
from functools import lru_cache

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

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
