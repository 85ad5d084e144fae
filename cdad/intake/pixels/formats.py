"""Tell a file's image or video format from its first bytes."""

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
