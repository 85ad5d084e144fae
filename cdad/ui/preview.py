"""What a drop zone shows before a run. It decodes each file too, so the counts agree."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from cdad.common.errors import Unclear
from cdad.intake.containers.entries import Entry, Listing
from cdad.intake.inputs import divided
from cdad.intake.layouts import classes
from cdad.intake.layouts.labels import rest_warning
from cdad.intake.metadata import with_metadata
from cdad.intake.parts import BadPart, Joined, Part, blaming, open_parts
from cdad.intake.pixels.decode import decode, show, thumbnail
from cdad.intake.pixels.formats import Unreadable
from cdad.intake.pixels.levels import Extent
from cdad.intake.pixels.scales import Scale, shared_scales
from cdad.intake.scan import digest_of, in_threads, out_of_memory, read_entry
from cdad.intake.tables.reader import is_table
from cdad.queries.overview import data_url
from cdad.settings.config import Input, Limits
from cdad.ui.name_lists import as_name_list

_SECONDS_A_CALL = 1.5
_CLASSES_WITH_SAMPLES = 12
_SAMPLES = 18
_PROBES = 24
_DEEPER = re.compile(r"set input\.class_depth=(\d+)")  # The advice for the command line.
_NOTHING: dict[str, Any] = {
    **dict.fromkeys(("count", "different", "unchecked", "rest"), 0),
    **{name: [] for name in ("probes", "notes", "warnings")},
    "lacks": False,
}
# While these are held, a tar or Parquet file is not unpacked again for each call.
recently_opened: deque[Joined] = deque(maxlen=6)


@dataclass(frozen=True)
class _Verdict:
    digest: str | None
    reason: str = ""
    extent: Extent | None = None


Sampler = Callable[[list[Entry]], list[str]]


def preview(
    parts: Sequence[Part], is_source: bool, limits: Limits, further: bool = False
) -> dict[str, Any]:
    """A large input takes several calls. Until `unchecked` is 0, such files count as images."""
    lists: dict[int, dict[str, Any]] = {}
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
        question = {"part": error.index, "setting": asked.setting, "options": asked.options}
        found = _NOTHING | {"lacks": asked.question, "question": question}
    if further and len(found.get("classes", ())) == 1:  # The project has the other classes.
        found["lacks"] = False
    return found | {"perhapsNames": list(lists.values())}


def _with_offer(found: dict[str, Any]) -> dict[str, Any]:
    """Where nested class folders were joined, the page has a button for the deeper level."""
    depths = _DEEPER.findall(" ".join(found["notes"] + found["warnings"]))
    reworded = {
        kind: [_DEEPER.sub("press Use the subfolders", text) for text in found[kind]]
        for kind in ("notes", "warnings")
    }
    return found | reworded | {"deeper": min(map(int, depths), default=None)}


def _place_of(parts: Sequence[Part]) -> str:
    """The same for the same folders and files, however they were typed."""
    return digest_of(b"\0".join(sorted(bytes(part.location) for part in parts)))


def _of_names(part: Part, names: dict[str, Any]) -> dict[str, Any]:
    lacks = f"{part.name} is a list of names, with no images or labels. Remove it."
    return _NOTHING | {"lacks": lacks, "names": names}


def _describe(joined: Joined, parts: Sequence[Part], is_source: bool) -> dict[str, Any]:
    whole, limits = joined.listing, joined.listing.limits
    if len(joined.tables) == len(parts):
        return _NOTHING | {"lacks": "That is a table. Add the images that it labels."}
    tables = set(joined.tables)
    if not is_source:
        if all(is_table(entry.path) for entry in whole.entries) and whole.entries:
            return _NOTHING | {"lacks": "That is a table. Add the images that it is about."}
        whole = with_metadata(whole, Input())
        tables = {joined.origins[e.path] for e in joined.listing.entries if is_table(e.path)}
        for path, reason in whole.skipped:  # A table that was added on its own must be of use.
            if (
                is_table(path)
                and Counter(joined.origins.values())[joined.origins.get(path, -1)] == 1
            ):
                raise BadPart(f"{path} is {reason}.", joined.origins[path])
    files = [entry for entry in whole.entries if entry.path not in joined.labelling.tables]
    locations = [parts[joined.origins[entry.path]].location for entry in files]
    verdicts = dict(zip((e.path for e in files), _check(files, locations, limits), strict=True))
    bad = {path: v.reason for path, v in verdicts.items() if v and not v.digest}
    usable = sorted((entry for entry in files if entry.path not in bad), key=lambda e: e.path)
    giving = {joined.origins[entry.path] for entry in usable}
    for index in set(range(len(parts))) - giving - tables:
        reasons = [reason for path, reason in bad.items() if joined.origins[path] == index]
        raise BadPart(_nothing_usable(parts[index].name, reasons), index)
    extents = {v.digest: v.extent for v in verdicts.values() if v and v.extent}
    sample = partial(_samples, limits, shared_scales(list(extents.values()))[0])
    found = _counted(usable, verdicts) | {
        "notes": whole.notes,
        "warnings": whole.warnings + _skipped_warning([*bad.items(), *whole.skipped]),
    }
    if not is_source:
        return found | _spread(usable, sample)
    source, pile = divided(replace(whole, entries=usable), joined.labelling)
    unlabelled = {path: why for path, why in joined.labelling.rest.items() if path not in bad}
    sorts = "those that have no label are" if joined.labelling.rest else "all of them are"
    shared = {"notes": [f"The labelled images are in the same place, and {sorts} sorted."]}
    found |= {
        "notes": source.notes,
        "warnings": list(dict.fromkeys(found["warnings"] + source.warnings)),
        "pile": _counted(pile.entries, verdicts) | _spread(pile.entries, sample) | shared,
        "rest": len({entry.path for entry in pile.entries} - set(source.labels or ())),
        "unused": rest_warning(unlabelled) if unlabelled else "",
    }
    with blaming(len(parts) - 1):
        return found | _classes(source, found["warnings"], sample)


def _counted(entries: list[Entry], verdicts: dict[str, _Verdict | None]) -> dict[str, Any]:
    digests = [verdict.digest for entry in entries if (verdict := verdicts[entry.path])]
    unchecked = len(entries) - len(digests)
    return _NOTHING | {
        "count": len(entries),
        "different": len(set(digests)) + unchecked,
        "unchecked": unchecked,
        "probes": digests[:_PROBES],
        "lacks": not entries and "None of the images without a label can be read.",
    }


def _spread(entries: list[Entry], sample: Sampler) -> dict[str, list[str]]:
    return {"samples": sample(entries[:: -(-len(entries) // _SAMPLES) or 1])}


@lru_cache(maxsize=32)
def _remembered(location: Path, pixels: int) -> dict[str, _Verdict]:
    return {}


def _check(entries: list[Entry], locations: list[Path], limits: Limits) -> list[_Verdict | None]:
    known = {location: _remembered(location, limits.pixels) for location in set(locations)}
    work = [(entry, known[location]) for entry, location in zip(entries, locations, strict=True)]
    waiting = [(entry, memory) for entry, memory in work if entry.stamp not in memory]
    deadline = time.monotonic() + _SECONDS_A_CALL

    def judge(item: tuple[Entry, dict[str, _Verdict]]) -> None:
        entry, memory = item
        if time.monotonic() < deadline:
            try:
                data = read_entry(entry)
                extent = show(data, limits.pixels, 32).extent
                memory[entry.stamp] = _Verdict(digest_of(data), extent=extent)
            except Unreadable as reason:
                memory[entry.stamp] = _Verdict(None, str(reason))
            except MemoryError as error:
                raise out_of_memory(entry) from error

    for _ in in_threads(judge, waiting):
        if time.monotonic() > deadline:
            break
    return [memory.get(entry.stamp) for entry, memory in work]


def _classes(source: Listing, warnings: list[str], sample: Sampler) -> dict[str, Any]:
    members, labels = defaultdict(list), source.labels or {}
    for entry in source.entries:
        if entry.path in labels:
            members[labels[entry.path]].append(entry)
    names, limits = sorted(members), source.limits
    each = [name for name in names for _ in members[name]]
    if len(names) > 1:
        classes.check_classes(each, source.name, limits.classes)
    # What is there is a start, and the rest may be on its way.
    lacks = {
        0: "These images have no classes yet. Add a table of their labels, or class folders.",
        1: f"There is only one class, {min(names, default='')}, and two are needed. "
        "Add another class's folder, or a table of labels.",
    }
    return {
        "count": len(each),
        "lacks": lacks.get(len(names), False),
        "warnings": warnings + classes.class_warnings(each) if names else [],
        "classes": [
            {
                "name": name,
                "count": len(members[name]),
                "samples": sample(members[name][: 4 * (n < _CLASSES_WITH_SAMPLES)]),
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


def _samples(limits: Limits, scales: list[Scale], entries: list[Entry]) -> list[str]:
    found = []
    for entry in entries:
        try:
            image = decode(read_entry(entry), limits.pixels, 96, scales)
            found.append(data_url(thumbnail(image, 128)))
        except Unreadable:
            continue
    return found
