"""Read classes from folder names."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

from cdad.errors import CdadError

FEW_IMAGES = 5
LOOSE = "not inside a class folder"


def clean_name(name: str) -> str:
    """macOS stores accents decomposed and keyboards type them composed; they are one name."""
    return unicodedata.normalize("NFC", name).strip()


def folder_classes(paths: Sequence[str]) -> list[str | None]:
    """Each path's class, or None for a loose file. Folders around all the classes are ignored."""
    depth = class_depth(paths)
    return [parts[depth] if len(parts) > depth else None for parts in _folders(paths)]


def class_depth(paths: Sequence[str]) -> int:
    """How many folders lie around all the classes."""
    folders, depth = _folders(paths), 0
    while True:
        inside = [parts for parts in folders if len(parts) > depth]
        deeper = {parts[depth + 1] for parts in inside if len(parts) > depth + 1}
        if len({parts[depth] for parts in inside}) != 1 or not deeper:
            return depth
        depth += 1


def _folders(paths: Sequence[str]) -> list[list[str]]:
    return [[clean_name(part) or part for part in path.split("/")[:-1]] for path in paths]


def check_classes(labels: Sequence[str | None], place: str, limit: int) -> list[str]:
    """The sorted class names, if they are enough to learn from."""
    names = sorted({label for label in labels if label is not None})
    how = "Put the labelled images in one subfolder per class, such as dog/ and cat/."
    if not names:
        raise CdadError(f"{place} has no class folders with readable images. {how}")
    if len(names) == 1:
        raise CdadError(f"{place} has only one class, {names[0]}, and two are needed. {how}")
    if len(names) > limit:
        raise CdadError(
            f"{place} has {len(names):,} classes; the limit is {limit:,} (limits.classes). "
            "Check that each subfolder is one class, or leave some out."
        )
    return names


def class_warnings(labels: Sequence[str | None]) -> list[str]:
    counts = Counter(labels)
    loose = counts.pop(None, 0)
    found = [f"{loose} loose file(s) beside the class folders are not used."] if loose else []
    spellings = defaultdict(list)
    for name in sorted(filter(None, counts)):
        spellings[name.casefold()].append(name)
    found += [
        f"The classes {' and '.join(names)} differ only in case. They are kept apart."
        for names in spellings.values()
        if len(names) > 1
    ]
    if few := [f"{name} ({count})" for name, count in counts.items() if count < FEW_IMAGES]:
        found.append(f"Classes with very few images may be missed: {_some(sorted(few))}.")
    return found


def conflict_warnings(
    digests: Sequence[str], paths: Sequence[str], labels: Sequence[str]
) -> list[str]:
    copies: dict[str, dict[str, str]] = defaultdict(dict)
    for digest, path, label in zip(digests, paths, labels, strict=True):
        copies[digest][label] = path
    conflicts = [" = ".join(sorted(found.values())) for found in copies.values() if len(found) > 1]
    return [f"The same image is in two classes: {_some(sorted(conflicts))}."] if conflicts else []


def _some(items: list[str], most: int = 8) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
