"""Text as files hold it: bytes as text, lists of names, and cells that a spreadsheet must not run.

A few accented words do not show their code page: a guess turns grün into grŘn.
"""

import codecs
import csv
import io
import itertools
import json
import re
from collections.abc import Iterable

from charset_normalizer import from_bytes

from cdad.common.errors import CdadError, Unclear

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
# Text that already starts with quotes before such a sign is guarded too, so one can be taken off.
FORMULA = r"^(?='*(?:\s*[=+\-@]|[\t\r]))"
_HEADING = re.compile(r"((class|label|category|display)[ _]?)?(name|word|label|class|category)s?")
_ID = re.compile(r"(/\w/\w+|[a-z]?\d+(\.\d+)?)")  # 7, n02084071 and /m/0bt9lr.
_ADVICE = "Give one name a line."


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


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell) else cell


def as_csv(rows: Iterable[list[str]]) -> str:
    written = io.StringIO()
    csv.writer(written).writerows(rows)
    return written.getvalue()


def split_words(text: str, what: str = "The list") -> list[str]:
    cells = _from_json(text, what) if text.lstrip().startswith(("[", "{")) else _cells(text, what)
    return [word for cell in cells if (word := " ".join(cell.split()))]


def _from_json(text: str, what: str) -> list[str]:
    try:
        found = json.loads(text, parse_int=str, parse_float=str)
    except ValueError as error:
        raise CdadError(f"{what} starts like JSON, but is not ({error}). {_ADVICE}") from error
    if isinstance(found, dict) and len(found) == 1 and isinstance(next(iter(found.values())), list):
        (found,) = found.values()
    words = list(found.values()) if isinstance(found, dict) else found
    if not all(isinstance(word, str) for word in words):
        raise CdadError(f"{what} is JSON, but not a list of names. {_ADVICE}")
    return list(found) if isinstance(found, dict) and _are_ids(words) else words


def _cells(text: str, what: str) -> list[str]:
    lines = re.sub(r"[;\t]", ",", text).splitlines()
    rows = [next(csv.reader([line], skipinitialspace=True), []) for line in lines]
    rows = [cells for row in rows if (cells := [cell.strip() for cell in row if cell.strip()])]
    table = list(itertools.dropwhile(lambda row: len(row) < len(rows[-1]), rows))  # Past any title.
    if len(table) > 1 and len({len(row) for row in table}) == 1:
        columns = [list(column) for column in zip(*table, strict=True)]
        named = [column for column in columns if not _are_ids(column[1:])]
        headed = [column for column in named if _HEADING.fullmatch(column[0].casefold())]
        if len(headed) == 1:
            return headed[0][1:]
        if len(named) == 1 < len(columns):
            has_header = not _are_ids([c[0] for c in columns if c is not named[0]])
            return named[0][has_header:]
        if headed or 0 < len(named) < len(columns):
            raise CdadError(f"{what} is a table with several columns of text. {_ADVICE}")
    return [cell for row in rows for cell in row]


def _are_ids(cells: list[str]) -> bool:
    return all(map(_ID.fullmatch, cells))
