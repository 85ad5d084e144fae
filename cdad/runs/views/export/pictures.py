"""An image as it goes into a data set: under its true ending, and converted if that is asked."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass

from PIL import Image

from cdad.intake.decode import decode, turn_of
from cdad.intake.formats import ENDINGS, IMAGE_ENDINGS, check_format

_COMMON = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")  # What torchvision's ImageFolder lists.
_PHOTOS = ("JPEG", "HEIF", "AVIF")
# An ending, with what a download may have left after it, as in .png?w=300 and .jpg:large.
_OLD_ENDING = re.compile(f"({'|'.join(map(re.escape, IMAGE_ENDINGS))})([?:!@&#%].*)?$", re.I)


@dataclass(frozen=True)
class Picture:
    stem: str
    ending: str
    data: bytes

    @property
    def is_common(self) -> bool:
        return check_format(self.data) in _COMMON


def picture(path: str, data: bytes, convert: bool, max_pixels: int) -> Picture:
    if convert and not _opens_as_shown(data):
        data = _converted(data, max_pixels)
    name = path.rpartition("/")[2].rpartition(".parquet#")[2]
    old = _OLD_ENDING.search(name)
    endings = ENDINGS[check_format(data)]
    ending = old[1] if old and old[1].lower() in endings else endings[0]
    return Picture(name[: old.start()] if old else name, ending, data)


def _opens_as_shown(data: bytes) -> bool:
    """In a loader that knows nothing of rotation, transparency or depth."""
    with suppress(Exception):
        image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
        image.load()
        deep = image.format == "PNG" and data[24] == 16
        plain = image.mode in ("RGB", "L", "P", "1") and not (image.has_transparency_data or deep)
        return plain and turn_of(image) is None
    return False


def _converted(data: bytes, max_pixels: int) -> bytes:
    image, buffer = decode(data, max_pixels, side=None), io.BytesIO()
    image.info.clear()
    if check_format(data) in _PHOTOS:
        image.save(buffer, "JPEG", quality=95)
    else:
        image.save(buffer, "PNG")
    return buffer.getvalue()
