"""What a drop zone shows before a run: counts, samples and warnings."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from cdad.config import Limits
from cdad.errors import CdadError
from cdad.intake import classes
from cdad.intake.decode import Unreadable, decode, thumbnail
from cdad.intake.listing import Entry, open_listing
from cdad.intake.scan import check_target, digest_of, read_entry
from cdad.runs.overview import data_url

_NOT_IMAGES = (".txt", ".csv", ".json", ".md", ".xml", ".pdf", ".xlsx", ".docx", ".mp4", ".mov")
_CLASSES_WITH_SAMPLES = 12
_PROBES = 24


def preview(location: Path, name: str, labelled: bool, limits: Limits) -> dict[str, Any]:
    """From names and a few files only; the run itself checks every file."""
    with open_listing(location, limits, name) as listing:
        check_target(listing)
        entries = [
            e for e in listing.entries if e.size and not e.path.lower().endswith(_NOT_IMAGES)
        ]
        entries.sort(key=lambda entry: entry.path)
        unused = len(listing.entries) - len(entries) + len(listing.skipped)
        warnings = [f"Files that are not usable images will be skipped: {unused:,}."] * bool(unused)
        probes = entries[:: max(1, len(entries) // _PROBES)]
        result = {"count": len(entries), "digests": _digests(probes), "warnings": warnings}
        if not labelled:
            samples = _samples(probes, 18, limits)
            if not samples and len(probes) == len(entries):
                raise CdadError(f"{name} has no readable images to sort.")
            return result | {"samples": samples}
        labels = classes.folder_classes([entry.path for entry in entries])
        names = classes.check_classes(labels, name, limits.classes)
        members = defaultdict(list)
        for entry, label in zip(entries, labels, strict=True):
            members[label].append(entry)
        counts = Counter(labels)
        return result | {
            "count": len(entries) - counts[None],
            "warnings": warnings + classes.class_warnings(labels),
            "classes": [
                {
                    "name": label,
                    "count": counts[label],
                    "samples": _samples(
                        members[label][:6], 4 * (n < _CLASSES_WITH_SAMPLES), limits
                    ),
                }
                for n, label in enumerate(names)
            ],
        }


def _samples(entries: list[Entry], most: int, limits: Limits) -> list[str]:
    found: list[str] = []
    for entry in entries:
        if len(found) == most:
            break
        try:
            found.append(data_url(thumbnail(decode(read_entry(entry), limits.pixels, 96), 128)))
        except Unreadable:
            continue
    return found


def _digests(entries: list[Entry]) -> list[str]:
    """For guessing how much of the input is already in the cache."""
    found = []
    for entry in entries:
        try:
            found.append(digest_of(read_entry(entry)))
        except Unreadable:
            continue
    return found
