"""The members of a ZIP, under names that are right or not given at all."""

import re
import stat
import zipfile
from functools import partial
from typing import IO

from cdad.common.errors import Unclear
from cdad.intake.containers.entries import (
    ARCHIVED_LINK,
    MEGABYTE,
    BadArchive,
    Listing,
    Member,
    is_clutter,
)

_PASSWORD, _UTF8 = 0x1, 0x800
_ENCODINGS = {
    "cp850": "Western European",
    "cp852": "Central European",
    "cp866": "Cyrillic",
    "cp857": "Turkish",
    "cp737": "Greek",
    "cp932": "Japanese",
    "gbk": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "cp437": "United States",
    "cp1252": "Western European, from some programs",
}
_SMALL, _CAPITAL = "àáâäåæçèéêëìíîïñòóôöùúûüÿß", "ÄÅÆÇÉÑÖÜ"
_ACCENTED = _SMALL + _CAPITAL
# Any bytes can be read as code page 437. These are the marks of names that were not written in it.
_GARBLED = re.compile(
    f"[^ -~{_ACCENTED}°ªº]|[{_SMALL}][A-Z{_CAPITAL}]|[a-z][{_CAPITAL}]|(?<![aeiouäöü])ß"
    "|(?<![0-9A-Za-z.])[ªº]"
    f"|[{_ACCENTED}]{{3}}|(?<![A-Za-z])[{_ACCENTED}]{{2}}(?![A-Za-z])|[{_ACCENTED}][@\\[-^`{{-~]"
)


def open_zip(file: IO[bytes], name: str, listing: Listing, encoding: str | None) -> zipfile.ZipFile:
    """`encoding` is for names that are not marked as UTF-8, and are not valid UTF-8 either."""
    try:
        _check_index(file, listing)
        try:
            return zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file, metadata_encoding=encoding)
    except UnicodeDecodeError as error:
        raise _other_encoding(name, encoding or "UTF-8") from error
    except (zipfile.BadZipFile, NotImplementedError) as error:
        advice = "Give the folder that holds the images, or zip it again"
        raise BadArchive(
            name, f"is not a ZIP, 7z or tar file, or was cut short. {advice}"
        ) from error
    names = [info.filename for info in archive.infolist() if not info.flag_bits & _UTF8]
    if encoding is None and any(map(_GARBLED.search, names)):
        archive.close()
        raise _other_encoding(name, "UTF-8 or code page 437")
    if example := next((path for path in names if not path.isascii()), None):
        said = f"Names are read as {encoding or 'cp437'}"
        if not any(note.startswith(said) for note in listing.notes):
            listing.notes.append(f"{said}, as in {example}.")
    return archive


def zip_members(archive: zipfile.ZipFile, name: str) -> list[Member]:
    members = []
    for info in archive.infolist():
        if info.is_dir() or is_clutter(info.filename):
            continue
        if info.flag_bits & _PASSWORD:
            raise BadArchive(name, "has a password. Unzip it and give the folder")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadArchive(name, "is compressed unusually. Unzip it and give the folder")
        is_link = stat.S_ISLNK(info.external_attr >> 16)
        content = ARCHIVED_LINK if is_link else partial(archive.open, info)
        members.append(Member(info.filename, info.file_size, str(info.CRC), content))
    return members


def _check_index(file: IO[bytes], listing: Listing) -> None:
    """ZipFile parses its whole index on opening, so the index's size is checked first."""
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    index_bytes = end[zipfile._ECD_SIZE] if end else 0  # type: ignore[attr-defined]
    listing.check_count((index_bytes - MEGABYTE) // 400)


def _other_encoding(archive: str, tried: str) -> Unclear:
    return Unclear(
        f"The file names in {archive} are not in {tried}. Which encoding are they in?",
        "zip_encoding",
        {name: f"{name} ({language})" for name, language in _ENCODINGS.items()},
        flag="--zip-encoding ",
    )
