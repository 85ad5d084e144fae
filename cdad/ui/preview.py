"""What a drop zone shows before a run. It decodes each file too, so the counts agree."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from cdad.config import Limits
from cdad.errors import CdadError
from cdad.intake import classes
from cdad.intake.decode import decode, thumbnail
from cdad.intake.formats import Unreadable
from cdad.intake.listing import Entry
from cdad.intake.parts import BadPart, Part, open_parts
from cdad.intake.scan import digest_of, in_threads, read_entry
from cdad.runs.overview import data_url

_SECONDS_A_CALL = 1.5
_CLASSES_WITH_SAMPLES = 12
_SAMPLES = 18
_PROBES = 24


@dataclass(frozen=True)
class _Verdict:
    digest: str | None
    reason: str = ""


def preview(parts: Sequence[Part], labelled: bool, limits: Limits) -> dict[str, Any]:
    """A large input takes several calls. Until `unchecked` is 0, such files count as images."""
    with open_parts(parts, limits, labelled) as (listing, origins):
        verdicts = _check(listing.entries, [parts[index].location for index in origins], limits)
        checked = list(zip(listing.entries, origins, verdicts, strict=True))
        skipped = [(e.path, v.reason) for e, _, v in checked if v and not v.digest]
        usable = [(entry, origin) for entry, origin, v in checked if not v or v.digest]
        for index in set(range(len(parts))) - {origin for _, origin in usable}:
            reasons = [v.reason for _, origin, v in checked if v and origin == index]
            raise BadPart(_nothing_usable(parts[index].name, reasons), index)
        entries = sorted((entry for entry, _ in usable), key=lambda entry: entry.path)
        digests = [verdict.digest for verdict in verdicts if verdict and verdict.digest]
        unchecked = verdicts.count(None)
        found = {
            "count": len(entries),
            "different": len(set(digests)) + unchecked,
            "unchecked": unchecked,
            "probes": digests[:_PROBES],
            "warnings": _skipped_warning(skipped + listing.skipped),
        }
        if labelled:
            return found | _classes(entries, found, listing.name, len(parts) - 1, limits)
        return found | {"samples": _samples(entries[:: -(-len(entries) // _SAMPLES)], limits)}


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
                decode(data, limits.pixels, 32)
                memory[entry.stamp] = _Verdict(digest_of(data))
            except Unreadable as reason:
                memory[entry.stamp] = _Verdict(None, str(reason))

    for _ in in_threads(judge, waiting):
        if time.monotonic() > deadline:
            break
    return [memory.get(entry.stamp) for entry, memory in work]


def _classes(
    entries: list[Entry], found: dict[str, Any], place: str, last: int, limits: Limits
) -> dict[str, Any]:
    labels = classes.folder_classes([entry.path for entry in entries])
    members = defaultdict(list)
    for entry, label in zip(entries, labels, strict=True):
        members[label].append(entry)
    names = sorted(filter(None, members))
    if len(names) != 1:  # One class is a start, and the next may be on its way.
        try:
            classes.check_classes(labels, place, limits.classes)
        except CdadError as error:
            raise BadPart(str(error), last) from error
    return {
        "count": len(entries) - labels.count(None),
        "lacks": len(names) == 1
        and f"There is only one class, {names[0]}, and two are needed. Add another class's folder.",
        "warnings": found["warnings"] + classes.class_warnings(labels),
        "classes": [
            {
                "name": name,
                "count": len(members[name]),
                "samples": _samples(members[name][: 4 * (n < _CLASSES_WITH_SAMPLES)], limits),
            }
            for n, name in enumerate(names)
        ],
    }


def _nothing_usable(name: str, reasons: list[str]) -> str:
    why = f" ({Counter(reasons).most_common(1)[0][0]})" if reasons else ""
    return f"{name} has no readable images{why}. Add JPEG, PNG, WebP, AVIF, HEIC or TIFF files."


def _skipped_warning(skipped: list[tuple[str, str]]) -> list[str]:
    if not skipped:
        return []
    path, reason = min(skipped)
    files = "1 file will be skipped:" if len(skipped) == 1 else ""
    return [f"{files or f'{len(skipped):,} files will be skipped, such as'} {path} ({reason})."]


def _samples(entries: list[Entry], limits: Limits) -> list[str]:
    found = []
    for entry in entries:
        try:
            found.append(data_url(thumbnail(decode(read_entry(entry), limits.pixels, 96), 128)))
        except Unreadable:
            continue
    return found
