"""Bytes as text. Unicode is known for what it is, and any other encoding is asked about.

A few accented words do not show their code page: a guess turns grün into grŘn.
"""

import codecs
import re

from charset_normalizer import from_bytes

from cdad.common.errors import Unclear

_UNICODE = ["utf_8", "utf_16", "utf_32"]
_CODE_PAGES = {
    "cp1252": "Windows-1252, Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp932": "Japanese",
    "gbk": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "mac_roman": "Macintosh",
    "cp850": "MS-DOS",
}
_FOREIGN_WORD = re.compile(rb"[A-Za-z]*[\x80-\xff][@-~\x80-\xff]{0,24}")


def as_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """`encoding` is for a file that is not Unicode."""
    allowed = _UNICODE + ([codecs.lookup(encoding).name] if encoding else [])
    found = from_bytes(data, cp_isolation=allowed, threshold=100).best()
    if found is None:
        raise _other_encoding(data, name, encoding)
    return str(found)


def _other_encoding(data: bytes, name: str, tried: str | None) -> Unclear:
    word = match[0] if (match := _FOREIGN_WORD.search(data)) else b""
    readings = {page: word.decode(page, "replace") for page in _CODE_PAGES}
    ask = "in which encoding does this word of it look right" if word else "which encoding is it in"
    return Unclear(
        f'{name} is not {tried or "UTF-8"} text. Save it again as "CSV UTF-8". Or {ask}?',
        "text_encoding",
        {page: f"{page} ({_CODE_PAGES[page]}: {text})" for page, text in readings.items()},
    )
