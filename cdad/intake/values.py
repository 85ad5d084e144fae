"""The numbers and times that a column's cells spell. They give its order, and change no cell."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np

GAP = re.compile(r"|#?n/?a|nan|nat|null|none|-|\?|#(div/0|value|ref|num)!", re.IGNORECASE)
_NUMBER = (
    r"[-+]?((0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group}]\d{{3}}){{1,4}})([{point}]\d+)?|\.\d+)"
    r"([eE][-+]\d{{1,2}})?"
)
# By the sign that separates thousands. Tables from two places may have both decimal signs.
_NUMBERS = {
    group: re.compile(_NUMBER.format(group=f"{group} '’", point=point), re.ASCII)
    for group, point in ((",", "."), (".", ","), ("", ".,"))
}
_NEGATIVE = re.compile(r"^(?:\((.+\..+)\)|(.+)-|−(.+))$")  # As accounts and typesetters write it.
_TIME = re.compile(
    r"(?P<day>\d{1,4}([-/.:] ?)\d\d?\2\d{1,4}|(19|20)\d{6}"
    r"|\d\d?[-. ]*[a-z]{3,9}[-., ]*\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([T, ]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)([:.](?P<second>\d\d(\.\d+)?))?"
    r" ?((?P<half>[ap])\.?m\b)?.*)?",
    re.IGNORECASE,
)
_PLAIN_DAYS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_SECTION = re.compile(r"\d\d?[-.:]\d\d?[-.:]\d\d?")  # 1.2.10 is an id or a time of day.


class Times(NamedTuple):
    days: list[str]  # As 2024-04-28, or as written if `is_unclear`. Empty for a gap.
    seconds: list[float]  # Since midnight.
    is_unclear: bool  # Whether the day or the month comes first.


def numbers_of(cells: Sequence[str]) -> np.ndarray | None:
    """NaN for a gap. None unless all others are numbers: 007 is none, and 1,234 may be two."""
    cells = list(map(plain_number, cells))
    if not (groups := _separators(cells)) or may_be_thousands(cells):
        return None
    plain = str.maketrans({",": "."} | dict.fromkeys(f"{groups[0]} '’", ""))
    return np.array([np.nan if GAP.fullmatch(c) else float(c.translate(plain)) for c in cells])


def may_be_thousands(cells: Sequence[str]) -> bool:
    """Whether they are numbers whose comma may be a decimal one or not."""
    return "," in "".join(cells) and _separators(cells)[:2] == [",", "."]


def plain_number(cell: str) -> str:
    """With the usual digits and minus."""
    return _NEGATIVE.sub(r"-\1\2\3", unicodedata.normalize("NFKC", cell))


def _separators(cells: Sequence[str]) -> list[str]:
    """Those of thousands with which all cells are numbers."""
    filled = [cell for cell in cells if not GAP.fullmatch(cell)]
    return [
        sign for sign, number in _NUMBERS.items() if filled and all(map(number.fullmatch, filled))
    ]


def times_of(cells: Sequence[str]) -> Times | None:
    """None unless each is a gap, or a date with or without a time."""
    days, seconds = [], []
    for cell in cells:
        time = None if _SECTION.fullmatch(cell) else _TIME.fullmatch(cell)
        if not (time or GAP.fullmatch(cell)):
            return None
        days.append(time["day"] if time else "")
        seconds.append(_seconds(time) if time else 0)
    if not (written := set(days) - {""}):
        return None
    # Nobody who writes dates with dots puts the month first.
    orders = [_DAY_FIRST] if "." in "".join(written) else [_DAY_FIRST, _MONTH_FIRST]
    readings = [{day: _day(day, order) for day in written} for order in orders]
    if not (fitting := [reading for reading in readings if all(reading.values())]):
        is_mixed = all(any(reading[day] for reading in readings) for day in written)
        return Times(days, seconds, True) if is_mixed else None
    if fitting[0] != fitting[-1]:
        return Times(days, seconds, True)
    return Times([fitting[0].get(day) or "" for day in days], seconds, False)


def _day(text: str, order: tuple[str, ...]) -> str | None:
    parts = " ".join(re.findall(r"\d+|[a-z]+", text.lower())).replace("sept ", "sep ")
    for form in (*_PLAIN_DAYS, *order):
        with suppress(ValueError):
            return datetime.strptime(parts, form).date().isoformat()
    return None


def _seconds(time: re.Match[str]) -> float:
    hour, minute, second = (float(time[part] or 0) for part in ("hour", "minute", "second"))
    if half := time["half"]:
        hour = hour % 12 + (12 if half in "pP" else 0)
    return 3600 * hour + 60 * minute + second
