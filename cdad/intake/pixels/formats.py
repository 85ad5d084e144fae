"""Tell a file's image format from its first bytes."""

import re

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
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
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
IMAGE_ENDINGS = (*(e for endings in ENDINGS.values() for e in endings), ".jfif", ".jpe", ".pbm")


class Unreadable(Exception):
    """The message is the reason given in skipped.csv."""


def format_of(head: bytes) -> str | None:
    match = _SIGNATURE.match(head[:HEAD_BYTES])
    return match.lastgroup if match else None


def check_format(head: bytes) -> str:
    if format := format_of(head):
        return format
    raise Unreadable("not an image in a supported format" if head else "the file is empty")


def check_pixels(pixels: int, limit: int) -> None:
    if pixels > limit:
        raise Unreadable(f"{pixels:,} pixels, above the limit of {limit:,} (limits.pixels)")
