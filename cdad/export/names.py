"""File and folder names that are valid and distinct on Windows, macOS and Linux."""

import itertools
import re
import unicodedata

from cdad.intake.containers.entries import is_clutter

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
# Reserved by Windows, hidden from loaders, or a formula in a spreadsheet.
_AWKWARD_START = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|'*\s*[.=+\-@]|$", re.IGNORECASE)
_MOST_BYTES = 150
# Windows ends a path at 260 characters, which leaves 100 for the place of an export.
_LONGEST_PATH, _LONGEST_FOLDER = 145, 80


class Names:
    """Hands out each name once. A second `dog.jpg`, or `Dog.jpg`, becomes `dog (2).jpg`."""

    def __init__(self, *taken: str, within: str = "") -> None:
        self._longest_stem = _LONGEST_PATH - len(within)
        self._taken = set(taken)
        self._copies: dict[str, itertools.count[int]] = {}

    def folder(self, name: str) -> str:
        return self._name(name, "", _LONGEST_FOLDER)

    def file(self, stem: str, suffix: str) -> str:
        return self._name(stem, suffix, self._longest_stem)

    def _name(self, stem: str, suffix: str, longest: int) -> str:
        stem = _FORBIDDEN.sub("_", unicodedata.normalize("NFC", stem))
        stem = stem[:longest].encode()[:_MOST_BYTES].decode(errors="ignore").strip().rstrip(". ")
        stem = f"_{stem}" if _AWKWARD_START.match(stem) or is_clutter(stem) else stem
        name = stem + suffix
        copies = self._copies.setdefault(name.casefold(), itertools.count(2))
        while name.casefold() in self._taken:
            name = f"{stem} ({next(copies)}){suffix}"
        self._taken.add(name.casefold())
        return name
