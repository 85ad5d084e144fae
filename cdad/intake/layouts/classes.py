"""Which labels are classes, and whether a source's classes are enough to learn from."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

from cdad.common.errors import CdadError, Unclear
from cdad.settings import Input

FEW_IMAGES = 5
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f]")
_UNSEEN = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]{1,2})?")
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)([.,]0+)?([eE]\+?0+)?")
_MINUS_ONE = re.compile(r"[-−]1([.,]0+)?")
_PLAIN = re.compile(
    r"[?？]+|[-–—_.]+|-9{2,4}([.,]0+)?|#?n[/.]a\.?|<na>|nan|\\n|#(ref|value|div/0|null)!|#name\?|#nv"
    r"|_?\(?(unknown|un-?label+ed|unsorted|unclassified|unassigned|(no|not)[ _-]?label(l?ed)?"
    r"|tbd|to[ _-]?(do|sort|label))\)?",
    re.IGNORECASE,
)
# North America, a part without a defect, and a part that is missing.
_DOUBTFUL = re.compile(r"na|none|null|nil|missing|undefined|unk", re.IGNORECASE)


def clean_name(name: str) -> str:
    """macOS stores accents decomposed and keyboards type them composed; they are one name."""
    return unicodedata.normalize("NFC", name).strip()


def visible(cell: str) -> str:
    """As it looks in a spreadsheet, where a no-break space cannot be told from a space."""
    return clean_name(_UNSEEN.sub("", _ODD_SPACE.sub(" ", cell)))


def check_classes(labels: Sequence[str | None], place: str, limit: int) -> list[str]:
    """The sorted class names, if they are enough to learn from."""
    names = sorted({label for label in labels if label is not None})
    how = "Give one subfolder per class, such as dog/ and cat/, or a CSV of file names and labels."
    if not names:
        raise CdadError(
            f"{place} has no class labels: no class folders or table for readable images. {how}"
        )
    if len(names) == 1:
        raise CdadError(f"{place} has only one class, {names[0]}, and two are needed. {how}")
    if len(names) > limit:
        raise CdadError(
            f"{place} has {len(names):,} classes; the limit is {limit:,} (limits.classes). "
            "Check that each subfolder or label is one class, or leave some out."
        )
    return names


def class_warnings(labels: Sequence[str]) -> list[str]:
    counts = Counter(labels)
    spellings = defaultdict(list)
    for name in sorted(counts):
        spellings[name.casefold()].append(name)
    found = [
        f"The classes {' and '.join(names)} differ only in case. They are kept apart."
        for names in spellings.values()
        if len(names) > 1
    ]
    if few := [f"{name} ({count})" for name, count in counts.items() if count < FEW_IMAGES]:
        found.append(f"Classes with very few images may be missed: {some(sorted(few))}.")
    return found


def conflict_warnings(
    digests: Sequence[str], paths: Sequence[str], labels: Sequence[str]
) -> list[str]:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for digest, path, label in zip(digests, paths, labels, strict=True):
        copies[digest][label] = path
    conflicts = [" = ".join(sorted(found.values())) for found in copies.values() if len(found) > 1]
    return [f"The same image is in two classes: {some(sorted(conflicts))}."] if conflicts else []


def some(items: list[str], most: int = 8) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def marks_among(
    names: Collection[str], place: str, options: Input, deliberate: bool
) -> tuple[set[str], list[str]]:
    """The names that mean no label, and those that might but are kept as classes unasked.

    A folder's name is `deliberate`, and so is text in a format that has its own way to say nothing.
    """
    if options.no_label == "none":
        return set(), []
    marks = {name for name in names if _PLAIN.fullmatch(name)}
    doubtful = {name for name in names if _DOUBTFUL.fullmatch(name)}
    minus_one = {name for name in names if _MINUS_ONE.fullmatch(name)}
    others = set(names) - marks - doubtful - minus_one
    numbers = {_value(name) for name in others if _NUMBER.fullmatch(name)}
    if others and all(map(_NUMBER.fullmatch, others)):
        marks, doubtful = marks | doubtful, set()
    if {1} <= numbers <= {0, 1}:  # Against and for, maybe with neither between them.
        doubtful |= minus_one
    elif min(numbers, default=0) >= 0:
        marks |= minus_one
    if options.no_label or not doubtful:
        return marks | (doubtful if options.no_label == "all" else set()), []
    if deliberate:
        return marks, sorted(doubtful)
    shown = some(sorted(doubtful))
    raise Unclear(
        f"In {place}, does {shown} mean that an image has no label, or is it a class?",
        "no_label",
        {"all": f"all ({shown} means no label)", "plain": f"plain ({shown} is a class)"},
    )


def usual_spellings(
    names: Collection[str], place: str, options: Input, deliberate: bool
) -> dict[str, str]:
    """For each other spelling of a number, the one that names its class."""
    spellings = defaultdict(list)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if _NUMBER.fullmatch(name) and options.spellings != "apart":
            spellings[_value(name)].append(name)
    usual: dict[str, str] = {}
    for alike in spellings.values():
        # 1.0 is what a program makes of 1. But 007 may be a code, and 1.10 may follow 1.9.
        if len(alike) > 1 and not options.spellings and not all(map(_WHOLE.fullmatch, alike)):
            if deliberate:
                continue
            raise Unclear(
                f"In {place}, are {' and '.join(alike)} one class, or different ones?",
                "spellings",
                {"joined": "joined (one class)", "apart": "apart (different classes)"},
            )
        usual |= dict.fromkeys(alike[1:], alike[0])
    if usual and all(map(_WHOLE.fullmatch, names)):  # So a 2.0 that is never 2 is one, too.
        return {name: str(int(_value(name))) for name in names if not name.lstrip("-").isdecimal()}
    return usual


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", "."))
