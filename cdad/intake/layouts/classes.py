"""Whether a source's classes are enough to learn from, and what is odd about them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from cdad.common.errors import CdadError

FEW_IMAGES = 5
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f]")
_UNSEEN = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")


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
