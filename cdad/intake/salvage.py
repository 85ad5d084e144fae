"""JPEGs and PNGs whose pixels are whole, though what surrounds them is not."""

import io
import re
from collections.abc import Iterator

from PIL import Image

_END, _SCAN = b"\xff\xd9", 0xDA
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_BETWEEN_SCANS = (_SCAN, 0xC4, 0xDB, 0xDD)
# Everything but JFIF and Adobe's segment, which say how to read the colours.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_PNG_EXIF = b"eXIf"


def without_metadata(data: bytes, format: str) -> bytes:
    return b"".join(_jpeg_segments(data) if format == "JPEG" else _png_chunks(data))


def with_end_marker(data: bytes) -> bytes:
    """Nothing if pixels are missing too, which shows in their depending on what fills the gap."""
    endings = [
        data[: _end_of_scans(data)].rstrip(b"\xff") + filler * 32 + _END
        for filler in (b"\x00", b"\xab")
    ]
    one, other = (Image.open(io.BytesIO(jpeg), formats=["JPEG"]).tobytes() for jpeg in endings)
    return endings[0] if one == other else b""


def _end_of_scans(data: bytes) -> int:
    """Where the picture stops, and a trailer of any content may begin."""
    *_, scans = _jpeg_segments(data)
    start = len(data) - len(scans)
    while marker := _MARKER.search(data, start):
        if marker[0][1] not in _BETWEEN_SCANS:
            return marker.start()
        start = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return len(data)


def _jpeg_segments(data: bytes) -> Iterator[bytes]:
    start = 2
    yield data[:start]
    while start + 4 < len(data) and data[start] == 0xFF and data[start + 1] != _SCAN:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if data[start + 1] not in _JPEG_METADATA:
            yield data[start:end]
        start = end
    yield data[start:]


def _png_chunks(data: bytes) -> Iterator[bytes]:
    start = 8
    yield data[:start]
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if data[start + 4 : start + 8] in (*_PNG_PIXELS, _PNG_EXIF):
            yield data[start:end]
        start = end
