"""An image as it goes into a data set: under its true ending, untagged or converted as asked."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files

from PIL import Image

from cdad.export.tags import untagged
from cdad.intake.pixels.decode import Shown, show
from cdad.intake.pixels.formats import ENDINGS, IMAGE_ENDINGS, Unreadable, check_format, format_of
from cdad.intake.pixels.scales import Scale

_COMMON = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")  # What torchvision's ImageFolder lists.
_PHOTOS = ("JPEG", "HEIF", "AVIF")
_SMALL_PIXELS = 256 * 256
_GLANCE = 32  # A side at which a JPEG is decoded quickly.
# An ending, with what a download may have left after it, as in .png?w=300 and .jpg:large.
_OLD_ENDING = re.compile(f"({'|'.join(map(re.escape, IMAGE_ENDINGS))})([?:!@&#%].*)?$", re.I)


@dataclass(frozen=True)
class Converter:
    """Makes files of one run's images. Neither kind has any tag but those that show it."""

    max_pixels: int
    scales: Sequence[Scale]

    def plain(self, data: bytes) -> bytes:
        """A JPEG or PNG that any loader shows as the page does."""
        shown = self._glance(data)
        kept = _opens_as_shown(data, shown) and self._untagged(data, shown)
        return kept or self._encoded(data, shown)

    def publishable(self, data: bytes) -> tuple[bytes, bool]:
        """With its pixels as stored if its format allows, and whether it had to be converted."""
        if untagged(data, None, self.max_pixels) == data:
            return data, False
        shown = self._glance(data)
        kept = self._untagged(data, shown)
        return kept or self._encoded(data, shown), not kept

    def _glance(self, data: bytes) -> Shown:
        return show(data, self.max_pixels, _GLANCE, self.scales)

    def _untagged(self, data: bytes, shown: Shown) -> bytes | None:
        """None if it would look different, because a tag said how to show it."""
        bare = untagged(data, shown.orientation, self.max_pixels)
        with suppress(Unreadable):
            if bare == data or (bare and _is_same(self._glance(bare).image, shown.image)):
                return bare
        return None

    def _encoded(self, data: bytes, shown: Shown) -> bytes:
        format = check_format(data)
        image = (
            show(data, self.max_pixels, None, self.scales) if format == "JPEG" else shown
        ).image
        return _saved(image, format in _PHOTOS)


def file_of_cut(original: bytes, shown: Shown) -> bytes:
    """What is from a photo or a video becomes a JPEG, unless it is too small to bear that."""
    is_large = shown.image.width * shown.image.height > _SMALL_PIXELS
    return _saved(shown.image, is_large and format_of(original) in (*_PHOTOS, None))


def _saved(image: Image.Image, is_photo: bool) -> bytes:
    buffer = io.BytesIO()
    image.info.clear()
    if is_photo:
        image.save(buffer, "JPEG", quality=95)
    else:
        image.save(buffer, "PNG")
    return buffer.getvalue()


def example_program(scales: Sequence[Scale]) -> str:
    """The exported model's `example.py`, for a project whose deep images have those `scales`."""
    ends = {
        (scale.kind.numbers, scale.kind.is_grey): [
            *((0, top) for top in scale.lower_tops),
            (scale.black, scale.white),
        ]
        for scale in reversed(scales)  # The first of a kind counts.
        if scale.kind.modality is None
    }
    text = files("cdad.export").joinpath("onnx", "example.py.txt").read_text()
    return text.replace("SCALES = {}", f"SCALES = {ends!r}")


def is_common(data: bytes) -> bool:
    return check_format(data) in _COMMON


def stem_and_ending(path: str, data: bytes, part: str = "") -> tuple[str, str]:
    """`part` is what follows the file's name in the path of a frame or a box."""
    name = path.rpartition("/")[2].rpartition(".parquet#")[2]
    old = _OLD_ENDING.search(name)
    endings = ENDINGS[check_format(data)]
    ending = old[1] if old and old[1].lower() in endings else endings[0]
    return (name[: old.start()] if old else name) + re.sub("[#&]", "_", part).replace(
        "=", ""
    ), ending


def _opens_as_shown(data: bytes, shown: Shown) -> bool:
    """In a loader that knows nothing of rotation, transparency, depth or profiles."""
    with suppress(Exception):
        image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
        opaque = image.mode in ("RGB", "L", "P", "1") and not image.has_transparency_data
        return opaque and shown.is_plain and shown.orientation is None
    return False


def _is_same(one: Image.Image, other: Image.Image) -> bool:
    return one.size == other.size and one.tobytes() == other.tobytes()
