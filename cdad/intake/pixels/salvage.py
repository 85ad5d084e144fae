"""The parts of JPEGs and PNGs: for reading pixels that are whole, though what is around is not."""

import io
import re
from collections.abc import Iterator

from PIL import Image

JPEG_END = b"\xff\xd9"
_SCAN, _COMMENT = 0xDA, 0xFE
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_FRAMES = (0xC1, 0xC2, 0xC3)
_METADATA = {*range(0xE0, 0xF0), _COMMENT}
_BETWEEN_SCANS = {_SCAN, 0xC4, 0xCC, 0xDB, 0xDC, 0xDD, *_METADATA}
_JPEG_LAYOUT = (b"JFIF\0", b"Adobe")  # These say how to read the colours.
_JPEG_PROFILE = (b"ICC_PROFILE\0",)
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"acTL", b"fcTL", b"fdAT")
_PNG_PROFILE = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"sBIT", b"pHYs")


def without_metadata(data: bytes, format: str, *, profile: bool, exif: bool = False) -> bytes:
    """Also without whatever follows the picture, such as a phone's video."""
    if format == "JPEG":
        names = _JPEG_LAYOUT + _JPEG_PROFILE * profile
        parts = _jpeg_segments(data)
        return b"".join(p for p in parts if p[1] not in _METADATA or p[4:].startswith(names))
    names = _PNG_PIXELS + _PNG_PROFILE * profile + (b"eXIf",) * exif
    return data[:8] + b"".join(chunk for chunk in _png_chunks(data) if chunk[4:8] in names)


def deep_jpeg_pixels(data: bytes) -> int:
    """How many a whole JPEG of more than 8 bits has. 0 for any other."""
    parts = list(_jpeg_segments(data))
    frame = next((part for part in parts if part[1] in _FRAMES and len(part) > 9), None)
    if frame is None or frame[4] <= 8 or parts[-1] != JPEG_END:
        return 0
    return int.from_bytes(frame[5:7]) * int.from_bytes(frame[7:9])


def with_end_marker(data: bytes) -> bytes:
    """Nothing if pixels are missing too, which shows in their depending on what fills the gap."""
    picture = b"".join(_jpeg_segments(data)).removesuffix(JPEG_END).rstrip(b"\xff")
    endings = [picture + filler * 32 + JPEG_END for filler in (b"\x00", b"\xab")]
    one, other = (Image.open(io.BytesIO(jpeg), formats=["JPEG"]).tobytes() for jpeg in endings)
    return endings[0] if one == other else b""


def _jpeg_segments(data: bytes) -> Iterator[bytes]:
    """Each marker with its content, up to where a trailer of any content may begin."""
    yield data[:2]
    marker, scanned = _MARKER.search(data, 2), False
    while marker and marker[0] != JPEG_END:
        code = marker[0][1]
        if scanned and code not in _BETWEEN_SCANS:
            return
        start, end = marker.start(), marker.end()
        end += int.from_bytes(data[end : end + 2])
        marker = _MARKER.search(data, end)
        if code == _SCAN:
            scanned, end = True, marker.start() if marker else len(data)
        yield data[start:end]
    if marker:
        yield JPEG_END


def _png_chunks(data: bytes) -> Iterator[bytes]:
    start, chunk = 8, b""
    while start < len(data) and chunk[4:8] != b"IEND":
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        yield chunk
        start += len(chunk)
