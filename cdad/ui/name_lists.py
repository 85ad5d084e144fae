"""A file of candidate names, and telling it from a table of labels when it is added to a zone."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cdad.common.errors import CdadError, Unclear
from cdad.common.text_files import as_text
from cdad.common.words import split_words
from cdad.intake.containers.entries import MEGABYTE, READ_ERRORS, Entry
from cdad.intake.containers.listing import open_listing
from cdad.intake.parts import Part
from cdad.intake.pixels.formats import IMAGE_ENDINGS
from cdad.intake.tables import workbooks
from cdad.intake.tables.reader import may_be_table, read_tables
from cdad.settings.config import Limits

_FILE_NAME = re.compile(rf"({'|'.join(map(re.escape, IMAGE_ENDINGS))})\b", re.IGNORECASE)
_WORDS_A_NAME = 6


@dataclass(frozen=True)
class NameList:
    names: list[str]
    text: str

    @property
    def lines(self) -> list[str]:
        """As they are typed in the page, where a comma would part a name."""
        return _as_csv([name] for name in self.names).splitlines()

    @property
    def may_be_labels(self) -> bool:
        """Numbered names look just like the labels of one image a class."""
        rows = re.findall(r"^.*[,;\t]", self.text, re.MULTILINE)
        return len(rows) > 1 or self.text.lstrip().startswith("{")


def read_name_list(part: Part, limits: Limits) -> NameList:
    text = ""
    with open_listing(part.location, limits, part.name) as listing:
        if len(listing.entries) == 1 and listing.size <= MEGABYTE:
            text = _text(listing.entries[0], part, limits)
    if not (names := split_words(text, part.name)):
        raise CdadError(
            f"{part.name} holds no names. Give a text file or a table, one name a line."
        )
    return NameList(names, text)


def as_name_list(part: Part, limits: Limits) -> NameList | None:
    """Labels name files or repeat themselves, and a README has sentences."""
    if not may_be_table(part.name) or part.name.lower().endswith(".parquet"):
        return None
    try:
        found = read_name_list(part, limits)
    except Unclear:
        raise
    except (CdadError, *READ_ERRORS):
        return None
    varied = len(set(found.names)) >= 0.8 * len(found.names)
    short = all(len(name.split()) <= _WORDS_A_NAME for name in found.names)
    return found if varied and short and not _FILE_NAME.search(found.text) else None


def _text(file: Entry, part: Part, limits: Limits) -> str:
    if file.path.lower().endswith(workbooks.ENDINGS):
        sheets = read_tables(part.name, file.read(), lambda _: False, limits)
        return _as_csv(row for sheet in sheets for row in sheet.rows)
    if file.seems_an_image() and not may_be_table(file.path):
        return ""
    return as_text(file.read(), part.name, part.answers.text_encoding)


def _as_csv(rows: Iterable[list[str]]) -> str:
    written = io.StringIO()
    csv.writer(written).writerows(rows)
    return written.getvalue()
