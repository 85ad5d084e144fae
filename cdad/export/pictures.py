"""An image as it goes into a data set: converted as asked, and without revealing tags."""

import io
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files

import tifffile
from PIL import ExifTags, Image, IptcImagePlugin

from cdad.intake.pixels import tiff
from cdad.intake.pixels.decode import Shown, show
from cdad.intake.pixels.formats import (
    ENDINGS,
    IMAGE_ENDINGS,
    JPEG_END,
    Unreadable,
    check_format,
    format_of,
    without_metadata,
)
from cdad.intake.pixels.levels import Scale

# As XMP names them, and ImageMagick in a PNG's text.
_PRIVATE_TEXT = re.compile(
    r"Gps(Dest)?L(at|ong)itude|photoshop:(City|State|Country)|Iptc4xmp\w+:Location|dcm:Patient",
    re.IGNORECASE,
)
_GPS_PLACE = {
    ExifTags.GPS[name] for name in ("GPSLatitude", "GPSDestLatitude", "GPSAreaInformation")
}
_IPTC_PLACE = {(2, number) for number in (90, 92, 95, 101)}
_TIFF_PLACE = {33922, 34264, 50844}  # GeoTIFF's tie points and matrix, and a satellite's model.
_PATIENT = ("PatientName", "PatientID", "OtherPatientNames", "PatientAddress", "InstitutionAddress")
# How a TIFF's pixels are laid out and shown. Any other tag can hold anything.
_TIFF_LAYOUT = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 282, 283, 284, 292, 293),
    *(296, 297, 317, 318, 319, 320, 322, 323, 324, 325, 338, 339, 347, 530, 531, 532, 34675, 42113),
}
_PNG_HEADER = 33
_WEBP_PICTURE = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP")
_WEBP_HAS_EXIF, _WEBP_HAS_XMP = 8, 4
_ITEM_OF_TAGS = re.compile(rb"infe.{8,10}(Exif|mime|uri )", re.DOTALL)
# Whatever may be a tag, in the formats that are not taken apart here.
_ANY_TAG = {
    "HEIF": _ITEM_OF_TAGS,
    "AVIF": _ITEM_OF_TAGS,
    "GIF": re.compile(rb"\0\x21\xfe|\x21\xff\x0b(?!NETSCAPE)"),
    "PPM": re.compile(rb"\AP.[\s\d]*#"),
    "BMP": re.compile(rb"\ABM.{68}KNIL", re.DOTALL),  # The path of a linked profile.
}
_COMMON = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "PPM")  # What torchvision's ImageFolder lists.
_PHOTOS = ("JPEG", "HEIF", "AVIF")
_SMALL_PIXELS = 256 * 256
_GLANCE = 32  # A side at which a JPEG is decoded quickly.
# An ending, with what a download may have left after it, as in .png?w=300 and .jpg:large.
_OLD_ENDING = re.compile(f"({'|'.join(map(re.escape, IMAGE_ENDINGS))})([?:!@&#%].*)?$", re.I)


def holds_place_or_patient(data: bytes) -> bool:
    """In the tags that are meant for those. Free text is not searched."""
    format = check_format(data)
    if format == "DICOM":
        from cdad.intake.pixels.dicom import read_dicom

        return any(map(read_dicom(data).get, _PATIENT))
    if format == "PNG" and without_metadata(data, format, profile=True) == data:
        return False  # Pillow would decode it to find that out.
    with suppress(Exception):  # Tags may be junk.
        return any(_tiff_signs(data) if format == "TIFF" else _signs(data, format))
    return False


def untagged(data: bytes, orientation: int | None, max_pixels: int) -> bytes | None:
    """The same picture in the same format, with only what shows it. None if that cannot be had."""
    format, exif = check_format(data), Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    turn = exif.tobytes() if orientation else b""
    if format == "JPEG":
        bare = without_metadata(data, format, profile=True)
        at = 4 + int.from_bytes(bare[4:6]) if bare[3] == 0xE0 else 2  # JFIF's must come first.
        segment = b"\xff\xe1" + (2 + len(turn)).to_bytes(2) + turn if turn else b""
        return bare[:at] + segment + bare[at:] if bare.endswith(JPEG_END) else None
    if format == "PNG":
        bare, body = without_metadata(data, format, profile=True), b"eXIf" + turn[6:]
        chunk = (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4) if turn else b""
        return bare[:_PNG_HEADER] + chunk + bare[_PNG_HEADER:]
    if format == "WEBP":
        return None if turn else _untagged_webp(data)
    if format == "TIFF":
        with suppress(Exception):  # There is no end to the kinds of TIFF.
            return _untagged_tiff(data, max_pixels)
    if format == "GIF" and "comment" in Image.open(io.BytesIO(data), formats=[format]).info:
        return None
    return data if format in _ANY_TAG and not _ANY_TAG[format].search(data) else None


def _signs(data: bytes, format: str) -> Iterator[object]:
    image = Image.open(io.BytesIO(data), formats=[format])
    exif = image.getexif()  # For a PNG, this also reads the text behind the pixels.
    yield _PRIVATE_TEXT.search(f"{list(image.info)} {image.info.get('xmp')}")
    yield _GPS_PLACE & set(exif.get_ifd(ExifTags.IFD.GPSInfo))
    yield _IPTC_PLACE & set(IptcImagePlugin.getiptcinfo(image) or ())


def _tiff_signs(data: bytes) -> Iterator[object]:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        tags = file.pages.first.tags
        yield _TIFF_PLACE & set(tags.keys())
        yield _PRIVATE_TEXT.search(f"{tags.valueof('GPSTag')} {tags.valueof('XMP')}")
    yield from _signs(data, "TIFF")


def _untagged_webp(data: bytes) -> bytes:
    start, end, chunks = 12, 8 + int.from_bytes(data[4:8], "little"), bytearray()
    while start + 8 <= min(end, len(data)):
        name, size = struct.unpack_from("<4sI", data, start)
        chunk = data[start : start + 8 + size + size % 2]
        chunks += chunk if name in _WEBP_PICTURE else b""
        start += len(chunk)
    if chunks.startswith(b"VP8X"):
        chunks[8] &= ~(_WEBP_HAS_EXIF | _WEBP_HAS_XMP)
    return b"RIFF" + (4 + len(chunks)).to_bytes(4, "little") + b"WEBP" + chunks


def _untagged_tiff(data: bytes, max_pixels: int) -> bytes | None:
    """Written anew, with every value of its stack."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        if all(set(page.tags.keys()) <= _TIFF_LAYOUT for page in file.pages):
            return data
        page, series = file.pages.first, file.series[0]
        if page.photometric not in tiff.BANDED or series.size > 4 * max_pixels:
            return None
        kept = [page.tags.get(code) for code in (tiff.ORIENTATION, tiff.NO_DATA)]
        tifffile.imwrite(
            buffer := io.BytesIO(),
            series.asarray(),
            photometric=page.photometric,
            planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
            extrasamples=page.extrasamples,
            iccprofile=page.iccprofile,
            compression="zlib",
            metadata={"axes": series.axes},
            extratags=[(tag.code, tag.dtype, tag.count, tag.value, False) for tag in kept if tag],
        )
    return buffer.getvalue()


@dataclass(frozen=True)
class Converter:
    """Makes files of one run's images. Neither kind has any tag but those that show it."""

    max_pixels: int
    scales: Sequence[Scale]

    def plain(self, data: bytes) -> bytes:
        """A JPEG or PNG that any loader shows as the page does."""
        shown = self._preview(data)
        kept = _opens_as_shown(data, shown) and self._untagged(data, shown)
        return kept or self._encoded(data, shown)

    def publishable(self, data: bytes) -> tuple[bytes, bool]:
        """With its pixels as stored if its format allows, and whether it had to be converted."""
        if untagged(data, None, self.max_pixels) == data:
            return data, False
        shown = self._preview(data)
        kept = self._untagged(data, shown)
        return kept or self._encoded(data, shown), not kept

    def _preview(self, data: bytes) -> Shown:
        return show(data, self.max_pixels, _GLANCE, self.scales)

    def _untagged(self, data: bytes, shown: Shown) -> bytes | None:
        """None if it would look different, because a tag said how to show it."""
        bare = untagged(data, shown.orientation, self.max_pixels)
        with suppress(Unreadable):
            if bare == data or (bare and _is_same(self._preview(bare).image, shown.image)):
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
