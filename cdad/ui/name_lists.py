"""A file of candidate names, and telling it from a table of labels when it is added to a zone."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass

from charset_normalizer import from_bytes

from cdad.config import Limits
from cdad.errors import CdadError
from cdad.intake.entries import MEGABYTE, READ_ERRORS, Entry
from cdad.intake.formats import IMAGE_ENDINGS
from cdad.intake.listing import file_entry, open_listing
from cdad.intake.parts import Part
from cdad.intake.tables import is_table
from cdad.words import split_words

_FILE_NAME = re.compile(rf"({'|'.join(map(re.escape, IMAGE_ENDINGS))})\b", re.IGNORECASE)
_WORDS_A_NAME = 6


@dataclass(frozen=True)
class NameList:
    names: list[str]
    text: str

    @property
    def lines(self) -> list[str]:
        """As they are typed in the page, where a comma would part a name."""
        written = io.StringIO()
        csv.writer(written).writerows([name] for name in self.names)
        return written.getvalue().splitlines()

    @property
    def may_be_labels(self) -> bool:
        """Numbered names look just like the labels of one image a class."""
        rows = re.findall(r"^.*[,;\t]", self.text, re.MULTILINE)
        return len(rows) > 1 or self.text.lstrip().startswith("{")


def read_name_list(part: Part, limits: Limits) -> NameList:
    if _is_text(part.location.name) and part.location.is_file():
        return _read([file_entry(part.location, part.name)], part.name)
    with open_listing(part.location, limits, part.name) as listing:
        return _read(listing.entries, part.name)


def as_name_list(part: Part, limits: Limits) -> NameList | None:
    """Labels name files or repeat themselves, and a README has sentences."""
    if not _is_text(part.name):
        return None
    with suppress(CdadError, *READ_ERRORS):
        found = read_name_list(part, limits)
        varied = len(set(found.names)) >= 0.8 * len(found.names)
        short = all(len(name.split()) <= _WORDS_A_NAME for name in found.names)
        return found if varied and short and not _FILE_NAME.search(found.text) else None
    return None


def _is_text(name: str) -> bool:
    return is_table(name) or name.lower().endswith((".txt", ".json"))


def _read(entries: list[Entry], name: str) -> NameList:
    small = len(entries) == 1 and entries[0].size <= MEGABYTE
    text = str(from_bytes(entries[0].read()).best() or "") if small else ""
    if not (names := split_words(text, name)):
        raise CdadError(
            f"{name} holds no names that can be read. Give a text file, one name a line."
        )
    return NameList(names, text)
