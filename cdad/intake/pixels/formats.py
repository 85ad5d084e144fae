"""What a file's bytes tell before it is decoded: its format, and which of its parts are whole."""

import io
import re
from collections.abc import Iterator

from PIL import Image

HEAD_BYTES = 144

_SIGNATURES = {
    # First, because DICOM's preamble is free, and some scanners fill it with a TIFF header.
    "DICOM": rb".{128}DICM|\x08\x00[\x00-\x18]\x00(UL|CS|UI|.\x00\x00\x00)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1.{4,40}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\x00\x00\x00",
    "GIF": rb"GIF8[79]a",
    "PPM": rb"P[1-6f]\s",
}
# By FFmpeg's names. It is told which one it has, since others, such as playlists, open more files.
_VIDEO_SIGNATURES = {
    "mov": rb"....(ftyp(?!crx |M4[AB] )|moov|mdat|wide)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66",
    "mpeg": rb"\x00\x00\x01\xba",
    "mpegts": rb"(....)?G@[\x00\x11][\x10-\x1f]\x00",
    "flv": rb"FLV\x01",
}
_SIGNATURE, _VIDEO_SIGNATURE = (
    re.compile(b"|".join(b"(?P<%b>%b)" % (n.encode(), s) for n, s in known.items()), re.DOTALL)
    for known in (_SIGNATURES, _VIDEO_SIGNATURES)
)
# The endings that loaders know each format by, the usual one first.
ENDINGS = {
    "DICOM": (".dcm",),
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm"),
}
VIDEO_ENDINGS = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".mpg", ".mpeg"),
    *(".mts", ".m2ts", ".flv"),
)
# Of every file that may give pictures.
IMAGE_ENDINGS = (
    *(ending for endings in ENDINGS.values() for ending in endings),
    *(".jfif", ".jpe", ".pbm", *VIDEO_ENDINGS),
)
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


class Unreadable(Exception):
    """The message is the reason given in skipped.csv."""


def format_of(head: bytes) -> str | None:
    match = _SIGNATURE.match(head[:HEAD_BYTES])
    return match.lastgroup if match else None


def video_format_of(head: bytes) -> str | None:
    match = None if format_of(head) else _VIDEO_SIGNATURE.match(head[:HEAD_BYTES])
    return match.lastgroup if match else None


def check_format(head: bytes) -> str:
    if format := format_of(head):
        return format
    raise Unreadable("not an image in a supported format" if head else "the file is empty")


def check_pixels(pixels: int, limit: int) -> None:
    if pixels > limit:
        raise Unreadable(f"{pixels:,} pixels, above the limit of {limit:,} (limits.pixels)")


def without_metadata(data: bytes, format: str, *, profile: bool, exif: bool = False) -> bytes:
    """Also without whatever follows the picture, such as a phone's video."""
    if format == "JPEG":
        names = _JPEG_LAYOUT + _JPEG_PROFILE * profile
        parts = _jpeg_segments(data)
        return b"".join(p for p in parts if p[1] not in _METADATA or p[4:].startswith(names))
    names = _PNG_PIXELS + (_PNG_PROFILE if profile else ()) + ((b"eXIf",) if exif else ())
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
