"""Find the files of boxes among an input's, and the image that each box is in."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from xml.etree.ElementTree import ParseError

from cdad.common.errors import CdadError
from cdad.common.text_files import as_text
from cdad.intake.boxes import coco, megadetector, voc, yolo
from cdad.intake.boxes.marked import MALFORMED, Marked
from cdad.intake.containers.entries import READ_ERRORS, Entry
from cdad.intake.layouts.classes import clean_name
from cdad.intake.layouts.finder import Finder

_HOLDER = re.compile(r"(jpeg)?images?|imgs?|labels?|annotations?|xmls?|txts?")
_TELLING = {".json": re.compile(rb'"(bbox|detections)"'), ".xml": re.compile(rb"<annotation\b")}


@dataclass
class Found:
    marks: dict[str, Marked] = field(default_factory=dict)  # By image. The first file counts.
    files: dict[str, str] = field(default_factory=dict)  # Those that were read, and their form.
    strays: list[str] = field(default_factory=list)  # The images with boxes that are not here.
    broken: dict[str, str] = field(default_factory=dict)  # Why a file cannot be read.


def may_hold_boxes(path: str) -> bool:
    return path.lower().endswith((".json", ".xml", ".txt")) or bool(yolo.NAME_LISTS.search(path))


class Search:
    def __init__(self, files: Sequence[Entry], images: list[str], encoding: str | None) -> None:
        self._files = sorted(files, key=lambda entry: entry.path)
        self._images, self._encoding, self._found = images, encoding, Found()

    def run(self) -> Found:
        found = self._found
        for path, form, marks in (*self._documents(), *self._yolo()):
            found.files[path] = form
            for marked in marks:
                if image := self._image(path, marked.image):
                    found.marks.setdefault(image, marked)
                elif marked.boxes:
                    found.strays.append(marked.image or path)
        return found

    def _documents(self) -> Iterator[tuple[str, str, list[Marked]]]:
        for entry in self._files:
            ending = posixpath.splitext(entry.path)[1].lower()
            if ending not in _TELLING or not (text := self._text(entry, _TELLING[ending])):
                continue
            try:
                if ending == ".xml":
                    form, marks = "Pascal VOC", voc.read(text)
                elif (marks := coco.read(document := json.loads(text))) is not None:
                    form = "COCO"
                else:
                    form, marks = "MegaDetector", megadetector.read(document)
            except (json.JSONDecodeError, ParseError, RecursionError) as error:
                self._found.broken[entry.path] = f"it is damaged or cut short ({error})"
            except MALFORMED as error:
                self._found.broken[entry.path] = f"a part of it is missing or malformed ({error})"
            else:
                if marks is not None:
                    yield entry.path, form, marks

    def _yolo(self) -> Iterator[tuple[str, str, list[Marked]]]:
        """Text beside an image may also be its caption."""
        texts = {
            entry.path: text
            for entry in self._files
            if entry.path.lower().endswith(".txt") and _stem(entry.path) in self._by_stem
            if (text := self._text(entry)) is not None
        }
        filled = [text for text in texts.values() if text.strip()]
        if 2 * sum(map(yolo.seems_one, filled)) <= len(filled):
            return
        lists = {
            entry.path: names
            for entry in self._files
            if yolo.NAME_LISTS.search(entry.path) and entry.path not in texts
            if (
                names := yolo.read_names(
                    entry.path, as_text(entry.read(), entry.path, self._encoding)
                )
            )
        }
        yield from ((path, "YOLO", []) for path in lists)
        for path, text in texts.items():
            nearest = max(lists, key=lambda other: _nearness(path, other), default="")
            yield path, "YOLO", [yolo.read(text, lists.get(nearest, yolo.Names()))]

    def _text(self, entry: Entry, telling: re.Pattern[bytes] | None = None) -> str | None:
        try:
            data = entry.read()
            if telling and not telling.search(data.replace(b"\0", b"")):
                return None
            return as_text(data, entry.path, self._encoding)
        except (*READ_ERRORS, CdadError) as error:
            if telling:
                self._found.broken[entry.path] = str(error).partition(" Save it")[0].rstrip(".")
            return None

    def _image(self, file: str, named: str | None) -> str | None:
        if named is None:
            fitting = self._by_place.get(_place(file)) or self._by_stem.get(_stem(file), [])
        else:
            folder = posixpath.join(posixpath.dirname(file), "")
            fitting = self._finder.find(named, folder) or self._finder.find(named, folder, True)
            if len(fitting) > 1:  # As train2017/ with instances_train2017.json.
                words = set(re.split(r"[\W_]+", file.casefold()))
                scores = [len(words & set(path.casefold().split("/"))) for path in fitting]
                fitting = [p for p, n in zip(fitting, scores, strict=True) if n == max(scores)]
        return fitting[0] if len(fitting) == 1 else None

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._images)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return _grouped(self._images, _stem)

    @cached_property
    def _by_place(self) -> dict[str, list[str]]:
        return _grouped(self._images, _place)


def _grouped(paths: list[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[key(path)].append(path)
    return dict(found)


def _stem(path: str) -> str:
    return clean_name(posixpath.splitext(posixpath.basename(path))[0]).casefold()


def _place(path: str) -> str:
    """The same for images/val/1.jpg and labels/val/1.txt."""
    folders = [name for name in path.casefold().split("/")[:-1] if not _HOLDER.fullmatch(name)]
    return "/".join([*folders, _stem(path)])


def _nearness(path: str, names: str) -> tuple[int, bool]:
    """A YAML file is the set's own, where a list may be left from a labelling tool."""
    shared = posixpath.commonprefix([path.split("/")[:-1], names.split("/")[:-1]])
    return len(shared), names.lower().endswith((".yaml", ".yml"))
