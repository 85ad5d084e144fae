"""Which image a table's cell means: by path, by file name, or by name without its ending."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from cdad.intake.formats import IMAGE_ENDINGS


class Finder:
    def __init__(self, paths: Iterable[str]) -> None:
        self._exact = {_tidy(path): path for path in paths}

    def knows(self, cell: str) -> bool:
        """A quick look, by the file's name alone."""
        name = _tidy(cell).rpartition("/")[2].casefold()
        return name in self._by_tail or _stem(name) in self._by_tail

    def holds_images(self, folder: str) -> bool:
        return any(path.startswith(folder) for path in self._exact.values())

    def find(self, cell: str, folder: str, loosely: bool = False) -> list[str]:
        """Every image that fits equally well. `folder` is the table's own, and ends in a slash.

        `loosely` also takes an image in another folder than the cell says, or with another ending.
        """
        wanted = _tidy(cell)
        for path in (_tidy(folder + wanted), wanted):
            if path in self._exact:
                return [self._exact[path]]
        parts = wanted.casefold().split("/")
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            found = self._by_tail.get(tail) or (loosely and self._by_tail.get(_stem(tail))) or []
            if start and not loosely:  # A longer path, from another machine, must hold all of ours.
                found = [path for path in found if path.count("/") == tail.count("/")]
            if found:
                return [path for path in found if wanted in _tidy(path)] or found
        return []

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for tidy, path in self._exact.items():
            parts = tidy.casefold().split("/")
            for start in range(len(parts)):
                tail = "/".join(parts[start:])
                for key in {tail, _stem(tail)}:
                    found[key].append(path)
        return dict(found)


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/").strip())


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(IMAGE_ENDINGS) else name
