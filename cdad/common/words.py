"""Candidate names as people keep them: one a line, with commas, in a table or as JSON."""

import csv
import itertools
import json
import re

from cdad.common.errors import CdadError

_HEADING = re.compile(r"((class|label|category|display)[ _]?)?(name|word|label|class|category)s?")
_ID = re.compile(r"(/\w/\w+|[a-z]?\d+(\.\d+)?)")  # 7, n02084071 and /m/0bt9lr.
_ADVICE = "Give one name a line."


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
