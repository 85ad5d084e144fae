"""Which image a table's cell means: by path, by file name, or by name without its ending."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote

from cdad.intake.pixels.formats import IMAGE_ENDINGS

_UPLOAD = re.compile(r"^[0-9a-f]{8}-(?=.)")  # Label Studio puts this before an uploaded name.
_ADDRESS = re.compile(r"(?:.*\?d=([^&]*).*|(\w+://[^?#]*|/data/upload/.*).*)")


class ImageMatcher:
    def __init__(self, paths: Iterable[str]) -> None:
        self._exact = {_tidy(path): path for path in paths}

    def knows(self, cell: str) -> bool:
        """A quick look, by the file's name alone."""
        name = _tidy(cell).rpartition("/")[2].casefold()
        return name in self._by_tail or _stem(name) in self._by_tail or bool(self._renamed(cell))

    def knows_folder(self, cell: str) -> bool:
        return _tidy(cell).rpartition("/")[2].casefold() in self._folders

    def holds_images(self, folder: str) -> bool:
        return any(path.startswith(folder) for path in self._exact.values())

    def find(self, cell: str, folder: str, loosely: bool = False) -> list[str]:
        """Every image that fits equally well. `folder` is the table's own, and ends in a slash.

        `loosely` also takes an image in another folder than the cell says, or with another ending.
        """
        found = self._by_path(_tidy(cell), folder, loosely)
        if not found and (address := path_in(cell)) != cell:
            found = self._by_path(_tidy(address), folder, loosely)
        if not found and (loosely or not self._by_path(_tidy(cell), folder, True)):
            found = self._renamed(cell)
        return found

    def _renamed(self, cell: str) -> list[str]:
        """Where a tool has changed the name, in the table or on the disk."""
        name = _tidy(path_in(cell)).rpartition("/")[2].casefold()
        for key in (_bare(name), _bare(_UPLOAD.sub("", name))):
            if found := self._by_bare_name.get(key):
                return found
        return []

    def _by_path(self, wanted: str, folder: str, loosely: bool) -> list[str]:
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

    @cached_property
    def _by_bare_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for tidy, path in self._exact.items():
            name = tidy.rpartition("/")[2].casefold()
            for key in {_bare(name), _bare(_UPLOAD.sub("", name))} - {""}:
                found[key].append(path)
        return dict(found)

    @cached_property
    def _folders(self) -> set[str]:
        return {part for path in self._exact for part in path.casefold().split("/")[:-1]}


def lies_in(path: str, folder: str, heading: str) -> bool:
    """`folder` may be a path from another machine, or the 2 of cam2 if `heading` is camera."""
    parts = _tidy(path).casefold().split("/")[:-1]
    wanted = _tidy(folder).casefold().strip("/").split("/")
    if wanted[0].isdecimal() and len(wanted) == 1:
        numbered = rf"([^\W\d_]*)[\W_]*0*{wanted[0].lstrip('0')}"
        found = (re.fullmatch(numbered, part) for part in parts)
        return any(match and heading.casefold().startswith(match[1][:3]) for match in found)
    if parts and wanted[-len(parts) :] == parts:
        return True
    return any(parts[n : n + len(wanted)] == wanted for n in range(len(parts)))


def path_in(cell: str) -> str:
    """The path in a cell that is an address, or else the cell."""
    address = _ADDRESS.fullmatch(cell)
    return unquote(address[1] or address[2] or "") if address else cell


def _bare(name: str) -> str:
    """Without what uploads and spreadsheets change: spaces, brackets, and a number's zeros."""
    stem = _stem(name)
    if number := re.fullmatch(r"0*([0-9]+)([.,]0+)?", stem):
        return number[1]
    return re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/").strip())


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(IMAGE_ENDINGS) else name
