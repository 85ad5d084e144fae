"""What a drop zone shows before a run. It decodes each file too, so the counts agree."""

import math
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, NotRequired

from PIL import Image
from typing_extensions import TypedDict

from cdad.common.errors import CdadError, Unclear
from cdad.common.text_files import as_csv, as_text, split_words
from cdad.intake.boxes.search import may_hold_boxes
from cdad.intake.containers.entries import MEGABYTE, READ_ERRORS, Entry, Listing
from cdad.intake.containers.listing import open_listing
from cdad.intake.cuts import Cutter, part_of
from cdad.intake.inputs import BadPart, Joined, Part, blaming, divided, open_parts, splitting_of
from cdad.intake.layouts import classes
from cdad.intake.layouts.labels import rest_warning
from cdad.intake.metadata import with_metadata
from cdad.intake.pixels.box import Box
from cdad.intake.pixels.decode import decode, show, thumbnail
from cdad.intake.pixels.formats import IMAGE_ENDINGS, Unreadable, video_format_of
from cdad.intake.pixels.levels import Extent, Scale, shared_scales
from cdad.intake.pixels.video import Video
from cdad.intake.scan import digest_of, in_threads, in_turn_if_large, out_of_memory, read_entry
from cdad.intake.tables import ENDINGS, is_table, may_be_table, read_tables
from cdad.queries.overview import data_url
from cdad.settings import Input, Limits

_SECONDS_A_CALL = 1.5
Item = tuple[Entry, Box | None]
_FILE_NAME = re.compile(rf"({'|'.join(map(re.escape, IMAGE_ENDINGS))})\b", re.IGNORECASE)
_WORDS_A_NAME = 6


@dataclass(frozen=True)
class Verdict:
    digest: str | None
    reason: str = ""
    extent: Extent | None = None
    frames: int = 1
    is_video: bool = False


def most_items(listing: Listing, path: str, verdict: Verdict | None) -> int:
    if path in listing.boxes:
        return len(listing.boxes[path])
    is_split = verdict and (verdict.is_video or listing.frames in ("changes", "all"))
    return min(verdict.frames, listing.limits.frames) if verdict and is_split else 1


def items_of(listing: Listing, entries: Sequence[Entry]) -> list[Item]:
    """A video or a stack stands once."""
    return [(entry, box) for entry in entries for box in listing.boxes.get(entry.path, [None])]


@lru_cache(maxsize=32)
def _remembered(location: Path, limits: Limits) -> dict[str, Verdict]:
    return {}


def check(entries: list[Entry], locations: list[Path], limits: Limits) -> list[Verdict | None]:
    """None for those that this call had no time for."""
    known = {location: _remembered(location, limits) for location in set(locations)}
    work = [(entry, known[location]) for entry, location in zip(entries, locations, strict=True)]
    waiting = [(entry, memory) for entry, memory in work if entry.stamp not in memory]
    deadline = time.monotonic() + _SECONDS_A_CALL

    def judge(item: tuple[Entry, dict[str, Verdict]]) -> None:
        entry, memory = item
        with in_turn_if_large(entry):
            if time.monotonic() < deadline:
                try:
                    memory[entry.stamp] = _verdict(read_entry(entry), limits)
                except Unreadable as reason:
                    memory[entry.stamp] = Verdict(None, str(reason))
                except MemoryError as error:
                    raise out_of_memory(entry) from error

    for _ in in_threads(judge, waiting):
        if time.monotonic() > deadline:
            break
    return [memory.get(entry.stamp) for entry, memory in work]


def _verdict(data: bytes, limits: Limits) -> Verdict:
    if not video_format_of(data):
        shown = show(data, limits.pixels, 32)
        return Verdict(digest_of(data), extent=shown.extent, frames=shown.frames)
    video = Video(data, limits)
    frames = video.stated_frames or math.ceil(60 * video.stated_seconds) or limits.frames
    return Verdict(digest_of(data), frames=frames, is_video=True)


def samples(limits: Limits, scales: list[Scale], items: list[Item]) -> list[str]:
    found = []
    for entry, box in items:
        with suppress(Unreadable):
            pictures = first_picture(entry, box, limits, scales, 96)
            found += [data_url(thumbnail(picture, 128)) for picture in pictures]
    return found


def first_picture(
    entry: Entry, box: Box | None, limits: Limits, scales: list[Scale], side: int
) -> list[Image.Image]:
    """Or none. It may be shrunk, down to about `side`."""
    data = read_entry(entry)
    if video_format_of(data):  # A box's own frame may be an hour into it.
        return [shown.image for *_, shown in Video(data, limits).pictures([0], scales)]
    if box is None:
        return [decode(data, limits.pixels, side, scales)]
    cuts = Cutter(entry.path, data, "", limits, scales).by_boxes([box])
    return [part_of(shown, cut).image for _, cut, shown in cuts]


@dataclass(frozen=True)
class NameList:
    names: list[str]
    text: str

    @property
    def lines(self) -> list[str]:
        """As they are typed in the page, where a comma would part a name."""
        return as_csv([name] for name in self.names).splitlines()

    @property
    def may_be_labels(self) -> bool:
        """Numbered names look just like the labels of one image a class."""
        rows = re.findall(r"^.*[,;\t]", self.text, re.MULTILINE)
        return len(rows) > 1 or self.text.lstrip().startswith("{")


def read_name_list(part: Part, limits: Limits) -> NameList:
    text = ""
    with open_listing(part.location, limits, part.name) as listing:
        if len(listing.entries) == 1 and listing.size <= MEGABYTE:
            text = _text(listing.entries[0], part, limits)
    if not (names := split_words(text, part.name)):
        raise CdadError(
            f"{part.name} holds no names. Give a text file or a table, one name a line."
        )
    return NameList(names, text)


def as_name_list(part: Part, limits: Limits) -> NameList | None:
    """Labels name files or repeat themselves, and a README has sentences."""
    if not may_be_table(part.name) or part.name.lower().endswith(".parquet"):
        return None
    try:
        found = read_name_list(part, limits)
    except Unclear:
        raise
    except (CdadError, *READ_ERRORS):
        return None
    varied = len(set(found.names)) >= 0.8 * len(found.names)
    short = all(len(name.split()) <= _WORDS_A_NAME for name in found.names)
    return found if varied and short and not _FILE_NAME.search(found.text) else None


def _text(file: Entry, part: Part, limits: Limits) -> str:
    if file.path.lower().endswith(ENDINGS):
        sheets = read_tables(part.name, file.read(), lambda _: False, limits)
        return as_csv(row for sheet in sheets for row in sheet.rows)
    if file.seems_an_image() and not may_be_table(file.path):
        return ""
    return as_text(file.read(), part.name, part.answers.text_encoding)


class ListedNames(TypedDict):
    part: int
    lines: list[str]


class PartQuestion(TypedDict):
    part: int
    setting: str
    options: dict[str, str]


class SeenClass(TypedDict):
    name: str
    count: int
    samples: list[str]


class Preview(TypedDict):
    count: int
    different: int
    unchecked: int
    rest: int  # Images that have no label, and are sorted if there is nothing else to sort.
    probes: list[str]
    notes: list[str]
    warnings: list[str]
    lacks: str | Literal[False]  # Why a run cannot start with it.
    unused: NotRequired[str]  # What to say of the `rest` if there is something else to sort.
    atMost: NotRequired[bool]  # Whether the count is only a bound, as for a video.
    stacks: NotRequired[int]  # How many files have several pages.
    videos: NotRequired[int]
    boxed: NotRequired[bool]
    samples: NotRequired[list[str]]
    classes: NotRequired[list[SeenClass]]
    place: NotRequired[str]  # The same for any two previews of the same files.
    pile: NotRequired["Preview"]  # What a run would sort, if this source were also its target.
    deeper: NotRequired[int | None]  # The next level of folders that could be the classes.
    names: NotRequired[ListedNames]  # A part that is a list of candidate names.
    perhapsNames: NotRequired[list[ListedNames]]  # Those that are read as labels, but could be.
    question: NotRequired[PartQuestion]


_CLASSES_WITH_SAMPLES = 12
_SAMPLES = 18
_PROBES = 24
_DEEPER = re.compile(r"set input\.class_depth=(\d+)")  # The advice for the command line.
_NOTHING = Preview(
    count=0, different=0, unchecked=0, rest=0, probes=[], notes=[], warnings=[], lacks=False
)
# While these are held, a tar or Parquet file is not unpacked again for each call.
recently_opened: deque[Joined] = deque(maxlen=6)


Verdicts = dict[str, Verdict | None]  # By path.
Sampler = Callable[[list[Item]], list[str]]


def preview(
    parts: Sequence[Part], is_source: bool, limits: Limits, further: bool = False
) -> Preview:
    """A large input takes several calls. Until `unchecked` is 0, such files count as images."""
    lists: dict[int, ListedNames] = {}
    try:
        for index, part in enumerate(parts):
            with blaming(index):
                names = as_name_list(part, limits)
            if names:
                lists[index] = {"part": index, "lines": names.lines}
                if not (names.may_be_labels and (is_source or len(parts) > 1)):
                    return _of_names(part, lists[index])
        with open_parts(parts, limits, is_source) as joined:
            recently_opened.append(joined)
            found = _with_offer(_describe(joined, parts, is_source)) | {"place": _place_of(parts)}
    except BadPart as error:
        if not isinstance(asked := error.__cause__, Unclear):
            if error.index in lists:  # It labels nothing.
                return _of_names(parts[error.index], lists[error.index])
            raise
        question = PartQuestion(part=error.index, setting=asked.setting, options=asked.options)
        found = _NOTHING | {"lacks": asked.question, "question": question}
    if further and len(found.get("classes", ())) == 1:  # The project has the other classes.
        found["lacks"] = False
    return found | {"perhapsNames": list(lists.values())}


def _with_offer(found: Preview) -> Preview:
    """Where nested class folders were joined, the page has a button for the deeper level."""
    depths = _DEEPER.findall(" ".join(found["notes"] + found["warnings"]))
    reword = partial(_DEEPER.sub, "press Use the subfolders")
    return found | {
        "notes": list(map(reword, found["notes"])),
        "warnings": list(map(reword, found["warnings"])),
        "deeper": min(map(int, depths), default=None),
    }


def _place_of(parts: Sequence[Part]) -> str:
    """The same for the same folders and files, however they were typed."""
    return digest_of(b"\0".join(sorted(bytes(part.location) for part in parts)))


def _of_names(part: Part, names: ListedNames) -> Preview:
    lacks = f"{part.name} is a list of names, with no images or labels. Remove it."
    return _NOTHING | {"lacks": lacks, "names": names}


def _describe(joined: Joined, parts: Sequence[Part], is_source: bool) -> Preview:
    whole, limits = joined.listing, joined.listing.limits
    about = {e.path for e in whole.entries if is_table(e.path) or may_hold_boxes(e.path)}
    if len(joined.tables) == len(parts) or 0 < len(about) == len(whole.entries):
        what = "labels" if is_source else "is about"
        return _NOTHING | {"lacks": f"That is a table. Add the images that it {what}."}
    tables = {*joined.tables, *(joined.origins[entry.path] for entry in joined.beside)}
    if splitting_of(parts)["boxes"]:  # Its boxes wait to be used again.
        tables |= {joined.origins[path] for path in about}
    if not is_source:
        whole = with_metadata(whole, Input())
        tables |= {joined.origins[e.path] for e in joined.listing.entries if is_table(e.path)}
        for path, reason in whole.skipped:  # A table that was added on its own must be of use.
            if (
                is_table(path)
                and Counter(joined.origins.values())[joined.origins.get(path, -1)] == 1
            ):
                raise BadPart(f"{path} is {reason}.", joined.origins[path])
    files = [entry for entry in whole.entries if entry.path not in joined.labelling.tables]
    locations = [parts[joined.origins[entry.path]].location for entry in files]
    verdicts = dict(zip((e.path for e in files), check(files, locations, limits), strict=True))
    bad = {path: v.reason for path, v in verdicts.items() if v and not v.digest}
    usable = sorted((entry for entry in files if entry.path not in bad), key=lambda e: e.path)
    giving = {joined.origins[entry.path] for entry in usable}
    for index in set(range(len(parts))) - giving - tables:
        reasons = [reason for path, reason in bad.items() if joined.origins[path] == index]
        raise BadPart(_nothing_usable(parts[index].name, reasons), index)
    extents = {v.digest: v.extent for v in verdicts.values() if v and v.extent}
    sample = partial(samples, limits, shared_scales(list(extents.values()))[0])
    whole, of_frames = replace(whole, entries=usable), _about_frames(whole, verdicts)
    found = _counted(whole, verdicts) | {
        "notes": whole.notes + of_frames,
        "warnings": whole.warnings + _skipped_warning([*bad.items(), *whole.skipped]),
    }
    if not is_source:
        return found | {"samples": _spread(whole, sample)}
    source, pile = divided(whole, joined.labelling)
    unlabelled = {path: why for path, why in joined.labelling.rest.items() if path not in bad}
    sorts = "those that have no label are" if joined.labelling.rest else "all of them are"
    shared = f"The labelled images are in the same place, and {sorts} sorted."
    found |= {
        "notes": source.notes + of_frames,
        "warnings": list(dict.fromkeys(found["warnings"] + source.warnings)),
        "pile": _counted(pile, verdicts) | {"samples": _spread(pile, sample), "notes": [shared]},
        "rest": len({entry.path for entry in pile.entries} - set(source.labels or ())),
        "unused": rest_warning(unlabelled) if unlabelled else "",
    }
    with blaming(len(parts) - 1):
        return _with_classes(found, source, verdicts, sample)


def _counted(listing: Listing, verdicts: Verdicts) -> Preview:
    own = {entry.path: verdicts[entry.path] for entry in listing.entries}
    sizes = {path: most_items(listing, path, verdict) for path, verdict in own.items()}
    different = {
        (v.digest if v and p not in listing.boxes else p): sizes[p] for p, v in own.items()
    }
    films = [v for path, v in own.items() if v and v.frames > 1 and path not in listing.boxes]
    return _NOTHING | {
        "count": sum(sizes.values()),
        "different": sum(different.values()),
        "unchecked": sum(verdict is None for verdict in own.values()),
        "atMost": any(film.is_video or listing.frames == "changes" for film in films),
        "stacks": sum(not film.is_video for film in films),
        "videos": sum(film.is_video for film in films),
        "boxed": bool(listing.boxes),
        "probes": [v.digest for v in own.values() if v and v.digest][:_PROBES],
        "lacks": False if own else "None of the images without a label can be read.",
    }


def _about_frames(listing: Listing, verdicts: Verdicts) -> list[str]:
    films = [v for path, v in verdicts.items() if v and v.frames > 1 and path not in listing.boxes]
    videos, most = sum(film.is_video for film in films), listing.limits.frames
    which = "all its frames" if listing.frames == "all" else "the frames where its picture changes"
    taken = f"Each gives {which}, up to {most:,}."
    pages = taken if listing.frames in ("changes", "all") else "Each is taken as one image."
    return [
        f"{count:,} {what}. {how}"
        for count, what, how in (
            (videos, "video(s)", taken),
            (len(films) - videos, "file(s) with several pages or frames", pages),
        )
        if count
    ]


def _spread(listing: Listing, sample: Sampler) -> list[str]:
    items = items_of(listing, listing.entries)
    return sample(items[:: -(-len(items) // _SAMPLES) or 1])


def _with_classes(found: Preview, source: Listing, verdicts: Verdicts, sample: Sampler) -> Preview:
    members, each = defaultdict(list), []
    for entry in source.entries:
        labels = source.labels_of(entry.path)
        for label, item in zip(labels, items_of(source, [entry]), strict=False):
            members[label].append(item)
        each += labels * (
            most_items(source, entry.path, verdicts[entry.path]) // max(len(labels), 1)
        )
    sizes = Counter(each)
    names, limits = sorted(members), source.limits
    if len(names) > 1:
        classes.check_classes(each, source.name, limits.classes)
    # What is there is a start, and the rest may be on its way.
    lacks = {
        0: "These images have no classes yet. Add a table of their labels, or class folders.",
        1: f"There is only one class, {min(names, default='')}, and two are needed. "
        "Add another class's folder, or a table of labels.",
    }
    return found | {
        "count": len(each),
        "lacks": lacks.get(len(names), False),
        "warnings": found["warnings"] + classes.class_warnings(each) if names else [],
        "classes": [
            {
                "name": name,
                "count": sizes[name],
                "samples": sample(members[name][:4]) if n < _CLASSES_WITH_SAMPLES else [],
            }
            for n, name in enumerate(names)
        ],
    }


def _nothing_usable(name: str, reasons: list[str]) -> str:
    why = f" ({Counter(reasons).most_common(1)[0][0]})" if reasons else ""
    return f"{name} has no readable images{why}. Add JPEG, PNG, HEIC, TIFF or DICOM files."


def _skipped_warning(skipped: list[tuple[str, str]]) -> list[str]:
    if not skipped:
        return []
    path, reason = min(skipped)
    files = "1 file will be skipped:" if len(skipped) == 1 else ""
    return [f"{files or f'{len(skipped):,} files will be skipped, such as'} {path} ({reason})."]
