"""Labels that are no classes of their own: marks for "no label", and a number's other spellings."""

import re
from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal

from cdad.common.errors import Unclear
from cdad.intake.layouts.classes import some
from cdad.settings.config import Input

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
