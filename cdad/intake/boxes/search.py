"""Find the files of boxes among an input's, and pair each box with its image."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from xml.etree.ElementTree import ParseError

from cdad.common.errors import CdadError, Unclear
from cdad.common.text_files import as_text
from cdad.intake.boxes import documents, tables, yolo
from cdad.intake.boxes.marked import MALFORMED, Marked, Unusable
from cdad.intake.boxes.tables import is_a_file_name
from cdad.intake.containers.entries import READ_ERRORS, Entry, Listing, without_archive_ending
from cdad.intake.layouts.classes import clean_name
from cdad.intake.layouts.finder import ImageMatcher, path_in
from cdad.intake.layouts.folders import is_only_a_holder
from cdad.intake.pixels.formats import IMAGE_ENDINGS, VIDEO_ENDINGS
from cdad.intake.tables import BINARY_STARTS, Table, may_be_table, read_tables
from cdad.settings import Input

# Folders that any camera, tool or set has, and that so tell no two images apart.
_HOLDER = re.compile(
    r"(jpeg)?images?|imgs?|photos?|pictures?|videos?|data|labels?|annotations?|anns?"
    r"|xmls?|txts?|jsons?|dcim|\.\.?|\w:|"
)
_UPLOADS = re.compile(r"^/data/upload/\d+/")  # Label Studio's, for each of its projects.
_OF_A_CARD = re.compile(r"\d{3}[a-z_]{4}\w")
WITHOUT = "To take the images whole, set input.boxes=none."
_UNKNOWN = (
    "it holds boxes in a form that cdad does not read. Save them as COCO or YOLO, or as a table "
    "with the headings file, xmin, ymin, xmax, ymax and label"
)
_AN_IMAGE = "|".join(map(re.escape, IMAGE_ENDINGS))
# What shows that a document of any form holds boxes or outlines.
_BOXED = re.compile(
    r'"(\w*(bbox|bounding_?box|bounding_?poly)\w*|box(es|_?2d)?|xyxyn?|xywhn?|exterior|segmentation)"'
    r'\s*:\s*("?[\[{][\s\[{]*["\d-])|"(x_?min|x1|xtl|all_points_x)"\s*:'
    r'|"(x|left)"\s*:[^{}]{0,80}"(w|width)"\s*:\s*\d|<(bndbox|b?box|xmin)\b',
    re.IGNORECASE,
)
# Those, and the known forms' files that may have no box.
_TELLING = re.compile(
    _BOXED.pattern
    + r'|"(bbox|detections|shapes|regions|coordinates|original_width)"|<annotations?\b',
    re.IGNORECASE,
)
_ON_A_MAP = re.compile(r'"type"\s*:\s*"Feature')  # GeoJSON's bbox is no part of a picture.
_N = r"[ \t,;]+-?\d[\d.]*"
# The rows of KITTI and Open Images, and of DOTA. Then those of a list for all images, and of MOT.
_BOXED_ROW = re.compile(
    rf"^[a-z][\w-]*(({_N}){{4,5}}|({_N}){{14,15}})\s*$|^[\d.]+({_N}){{7}}[ ,]+[a-z]", re.I | re.M
)
_ONE_HOT = r"([ \t,;]+[01](\.0*)?(?![\d.])){4}"
_BOXED_LIST = re.compile(rf"\s*.{{1,300}}?({_AN_IMAGE})(?!{_ONE_HOT})({_N}){{4}}", re.IGNORECASE)
_NUMBERED_LIST, _ITS_NAME = re.compile(rf"\d+({_N}){{4,9}}\s"), re.compile("gt|det|.*box.*")
_START = 20_000  # Letters, of which a table's titles and header take fewer.
_NUMBER = re.compile(r"[\d.]*")
_FRAME = re.compile(r"(.+)_(\d+)")
Reading = tuple[str, str, list[Marked]]  # A file's path, its form, and what it says.


@dataclass(frozen=True)
class _Claim:
    file: str
    marked: Marked
    image: str
    shared: int  # How many of the innermost folders are the same.
    fit: tuple[bool, int, bool, bool]  # The best counts.
    goes_on: bool  # Whether it names a further folder, which is not the image's.


class Pairing:
    def __init__(self, images: list[str], place: str) -> None:
        """`place` is the name of the input, which a path from elsewhere may hold."""
        self._images, self.finder = images, ImageMatcher(images)
        self._root = _folders(f"{without_archive_ending(place)}/")[-1:]

    def namesakes(self, file: str) -> list[str]:
        """The images that a file is named after, as 1.txt and 1.jpg.json are after 1.jpg."""
        return self._by_stem.get(stem_of(file), [])

    def pair(self, marks: Sequence[tuple[str, Marked]]) -> tuple[dict[str, Marked], list[str]]:
        """(by image, the marks that count; the names that fit none). Each comes with its file."""
        claims = [claim for file, marked in marks if (claim := self._claim(file, marked))]
        most: dict[str, int] = defaultdict(int)
        for claim in claims:
            folder = posixpath.dirname(claim.image)
            most[folder] = max(most[folder], claim.shared)
        # Where paths name an image's own folder, those that name another are of other images.
        claims = [
            c for c in claims if not (c.goes_on and c.shared < most[posixpath.dirname(c.image)])
        ]
        best: dict[str, _Claim] = {}
        for claim in sorted(claims, key=lambda claim: claim.fit, reverse=True):
            first = best.setdefault(claim.image, claim)
            names = first.marked.image or first.file, claim.marked.image or claim.file
            is_a_tie = first.fit == claim.fit and first.goes_on and claim.goes_on
            if (
                is_a_tie
                and _folders(names[0]) != _folders(names[1])
                and claim.marked != first.marked
            ):
                raise CdadError(
                    f"The boxes of {claim.image} could be those of {names[0]} or {names[1]} "
                    f"({claim.file}). Put the images in folders that are named as they are there."
                )
        used = {id(c.marked) for c in claims if c.fit == best[c.image].fit or not c.goes_on}
        strays = [m.image or file for file, m in marks if m.boxes and id(m) not in used]
        return {image: claim.marked for image, claim in best.items()}, strays

    def _claim(self, file: str, marked: Marked) -> _Claim | None:
        home, named = posixpath.join(posixpath.dirname(file), ""), marked.image
        if named is None and not self.namesakes(file):
            named = marked.or_else
        if named is None:
            fitting = self._by_place.get((*_folders(file), stem_of(file))) or self.namesakes(file)
        else:
            fitting = self.finder.find(named, home) or self.finder.find(named, home, True)
        claims = [c for image in fitting if (c := self._weighed(file, marked, named or "", image))]
        if len(claims) > 1:  # As train2017/ with instances_train2017.json.
            words = set(re.split(r"[\W_]+", file.casefold()))
            scores = [(c.fit, len(words & set(c.image.casefold().split("/")))) for c in claims]
            claims = [c for c, score in zip(claims, scores, strict=True) if score == max(scores)]
        return claims[0] if len(claims) == 1 else None

    def _weighed(self, file: str, marked: Marked, named: str, image: str) -> _Claim | None:
        """None if the folders show that another image of that name is meant."""
        named = _UPLOADS.sub("", path_in(named)).replace("\\", "/")
        ours, said, home = _folders(image), _folders(named), _folders(file)
        is_literal = f"/{image}".endswith(f"/{named}") or named.endswith(f"/{image}")
        if ours == [*home, *said]:
            return _Claim(
                file, marked, image, len(ours), (True, len(ours), True, is_literal), False
            )
        if not said and home and tuple(home) in self._homes and ours[: len(home)] != home:
            return None  # The file lies among other images.
        if home != ours and len({_own_name(said), _own_name(ours)} - {None}) > 1:
            return None
        theirs = said or home
        shared = len(posixpath.commonprefix([[*self._root, *ours][::-1], theirs[::-1]]))
        goes_on = len(theirs) > shared
        fit = ours == said, shared, not goes_on, is_literal
        return _Claim(file, marked, image, shared, fit, goes_on)

    @cached_property
    def _homes(self) -> set[tuple[str, ...]]:
        return {place[:-1] for place in self._by_place}

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in self._images:
            found[stem_of(image)].append(image)
        return dict(found)

    @cached_property
    def _by_place(self) -> dict[tuple[str, ...], list[str]]:
        """The same for images/val/1.jpg and labels/val/1.txt."""
        found = defaultdict(list)
        for image in self._images:
            found[*_folders(image), stem_of(image)].append(image)
        return dict(found)


def stem_of(path: str) -> str:
    stem = clean_name(posixpath.splitext(posixpath.basename(path))[0]).casefold()
    return posixpath.splitext(stem)[0] if stem.endswith(IMAGE_ENDINGS) else stem


def _folders(path: str) -> list[str]:
    names = re.split(r"[/\\]", clean_name(path).casefold())[:-1]
    return [name for name in names if not _HOLDER.fullmatch(name)]


def _own_name(folders: list[str]) -> str | None:
    """The innermost that may be a camera's or a site's."""
    names = (n for n in reversed(folders) if not (_OF_A_CARD.fullmatch(n) or is_only_a_holder(n)))
    return next(names, None)


@dataclass
class FoundBoxes:
    marks: dict[str, Marked] = field(default_factory=dict)  # By image.
    files: dict[str, str] = field(default_factory=dict)  # Those that were read, and their form.
    strays: list[str] = field(default_factory=list)  # The images with boxes that are not here.
    broken: dict[str, str] = field(default_factory=dict)  # Why a file cannot be read.
    metadata: list[Table] = field(default_factory=list)  # What else its tables say of the images.


def may_hold_boxes(path: str) -> bool:
    return may_be_table(path) or path.lower().endswith(".xml") or bool(yolo.NAME_LISTS.search(path))


class Search:
    """Stops at a file that plainly holds boxes, and cannot be read without a guess."""

    def __init__(self, files: Sequence[Entry], listing: Listing, options: Input) -> None:
        self._files = sorted(files, key=lambda entry: entry.path)
        self._listing, self._options, self._found = listing, options, FoundBoxes()

    def run(self) -> FoundBoxes:
        found, readings = self._found, list(self._yolo())
        taken = {path for path, *_ in readings}
        for entry in (entry for entry in self._files if entry.path not in taken):
            with self._blaming(entry.path):
                readings += self._read(entry)
        for shard in self._listing.shards:
            with self._blaming(shard.path):
                self._refuse_nested(shard)
        found.files = {path: form for path, form, _ in readings}
        claims = [
            (path, marked) for path, _, marks in sorted(readings, key=_turn) for marked in marks
        ]
        if claims:
            found.marks, strays = self._pairing.pair(claims)
            found.strays += strays
        found.strays = list(dict.fromkeys(found.strays))
        return found

    @cached_property
    def _images(self) -> dict[str, Entry]:
        entries = (entry for entry in self._listing.entries if not may_hold_boxes(entry.path))
        return {entry.path: entry for entry in entries if entry.seems_an_image()}

    @cached_property
    def _pairing(self) -> Pairing:
        return Pairing(list(self._images), self._listing.name)

    @contextmanager
    def _blaming(self, path: str) -> Iterator[None]:
        try:
            yield
        except Unusable as why:
            raise CdadError(f"{path} cannot be used: {why}. {WITHOUT}") from None
        except CdadError:
            raise
        except (json.JSONDecodeError, ParseError, RecursionError) as error:
            self._found.broken[path] = f"it is damaged or cut short ({error})"
        except MALFORMED as error:
            self._found.broken[path] = f"a part of it is missing or malformed ({error})"

    def _read(self, entry: Entry) -> list[Reading]:
        """Whoever reads labels and metadata says what is wrong with a file that shows no boxes."""
        path, ending = entry.path, posixpath.splitext(entry.path)[1].lower()
        try:
            data = entry.read()
        except READ_ERRORS as error:
            if ending in (".json", ".xml"):
                self._found.broken[path] = str(error)
            return []
        rough = data.replace(b"\0", b"").decode("ascii", "ignore")
        if ending not in (".json", ".xml", ".jsonl", ".ndjson"):
            return self._read_text(path, data, rough) if may_be_table(path) else []
        if not _TELLING.search(rough) or _ON_A_MAP.search(rough):
            return []
        text, form = as_text(data, path, self._options.text_encoding), None
        if ending == ".xml":
            form = documents.read_xml(text)
        elif ending == ".json":
            form = documents.read_json(json.loads(text))
        if form:
            return [(path, *form)]
        readings = None if ending == ".xml" else self._read_tables(path, data, rough)
        is_foreign = readings is None and '"checked_by"' not in rough  # Unlike cdad's exports.
        if is_foreign and _BOXED.search(rough) and self._is_about_images(path, rough):
            raise Unusable(_UNKNOWN)
        return readings or []

    def _read_text(self, path: str, data: bytes, rough: str) -> list[Reading]:
        is_a_sidecar, start = bool(self._pairing.namesakes(path)), rough[:_START]
        if is_a_sidecar and _BOXED_ROW.match(start):
            raise Unusable(_UNKNOWN)
        if is_a_sidecar and path.lower().endswith(".txt"):
            return []  # A caption.
        if (readings := self._read_tables(path, data, start)) is not None:
            return readings
        is_a_list = _BOXED_LIST.match(start) and self._is_about_images(path, start)
        if is_a_list or (_ITS_NAME.fullmatch(stem_of(path)) and _NUMBERED_LIST.match(start)):
            raise Unusable(_UNKNOWN)
        return []

    def _read_tables(self, path: str, data: bytes, start: str) -> list[Reading] | None:
        """None if no sheet has the headings of boxes, which a text's `start` shows."""
        finder, limits, options = self._pairing.finder, self._listing.limits, self._options
        try:
            sample = data if data.startswith(BINARY_STARTS) else start.encode()
            sheets = read_tables(path, sample, finder.knows, limits)
        except CdadError:
            return None
        for sheet in sheets:
            self._refuse_nested(sheet)
        if not any(map(tables.headed, sheets)):
            return None
        readings, namesake = [], next(iter(self._pairing.namesakes(path)), "")
        sheets = read_tables(path, data, finder.knows, limits, options.text_encoding)
        for table in filter(None, map(tables.headed, sheets)):
            if not (own := tables.columns_of(table, namesake, finder, options.file_column)):
                self._found.strays += [c for row in table.rows for c in row if is_a_file_name(c)]
            elif read := tables.read(own, self._images, finder, options.label_column):
                readings.append((path, *read[0]))
                self._found.metadata += filter(None, read[1:])
                self._found.strays += filter(is_a_file_name, own.missing)
        return readings

    def _refuse_nested(self, table: Table) -> None:
        if re.search(r"\bbbox", table.unread):
            raise Unusable(_UNKNOWN)

    def _is_about_images(self, path: str, text: str) -> bool:
        words = (word.strip() for word in re.split(r'["<>,;/\\\t\n]|(?<=\.\w{3}) ', text))
        names = (word for word in words if not _NUMBER.fullmatch(word))
        return bool(self._pairing.namesakes(path)) or any(map(self._pairing.finder.knows, names))

    def _yolo(self) -> Iterator[Reading]:
        """Text beside an image may also be its caption."""
        texts = {
            entry.path: text
            for entry in self._files
            if entry.path.lower().endswith(".txt")
            if self._pairing.namesakes(entry.path) or self._video_of(entry.path)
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
                    entry.path, as_text(entry.read(), entry.path, self._options.text_encoding)
                )
            )
        }
        yield from ((path, "YOLO", []) for path in (*lists, *texts))
        by_file: dict[str, dict[int | None, str]] = defaultdict(dict)
        by_folder = defaultdict(list)
        for path, text in texts.items():
            file, frame = self._video_of(path) or (path, None)
            by_file[file][frame] = text
            by_folder[posixpath.dirname(path)].append(text)
        layouts = {folder: yolo.layout_of(own) for folder, own in by_folder.items()}
        for path, frames in by_file.items():
            if None not in frames:  # Ultralytics counts them from 1.
                first = 0 if 0 in frames else 1
                frames = {n - first: frames[n] for n in sorted(n or 0 for n in frames)}
            nearest = max(lists, key=lambda other: _nearness(path, other), default="")
            names, layout = lists.get(nearest, yolo.ClassNames()), layouts[posixpath.dirname(path)]
            yield path, "YOLO", [yolo.read(frames, names, layout)]

    def _video_of(self, path: str) -> tuple[str, int] | None:
        """For clip_7.txt beside clip.mp4: the name that is the video's own, and 7."""
        named = _FRAME.fullmatch(path[: -len(".txt")])
        if not named or self._pairing.namesakes(path):
            return None
        fitting = self._pairing.namesakes(file := f"{named[1]}.txt")
        is_a_video = any(image.lower().endswith(VIDEO_ENDINGS) for image in fitting)
        return (file, int(named[2])) if is_a_video else None

    def _text(self, entry: Entry) -> str | None:
        try:
            return as_text(entry.read(), entry.path, self._options.text_encoding)
        except (*READ_ERRORS, Unclear):
            return None


def _turn(reading: Reading) -> tuple[bool, str]:
    """Of two files that fit an image equally well, the first in this order counts."""
    return reading[1] == "YOLO", reading[0]


def _nearness(path: str, names: str) -> tuple[int, bool]:
    """A YAML file is the set's own, where a list may be left from a labelling tool."""
    shared = posixpath.commonprefix([path.split("/")[:-1], names.split("/")[:-1]])
    return len(shared), names.lower().endswith((".yaml", ".yml"))
