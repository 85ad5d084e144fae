"""Decide where a source's labels come from: its folders, or its tables."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cdad.config import Input
from cdad.errors import CdadError, Unclear
from cdad.intake.classes import some
from cdad.intake.entries import READ_ERRORS, Entry, Listing
from cdad.intake.layout import Layout, read_layout
from cdad.intake.listing import file_entry
from cdad.intake.splits import split_folders
from cdad.intake.table_labels import TableLabels, Tables
from cdad.intake.tables import is_table

LOOSE = "not inside a class folder"
# Folders that only keep a large download in pieces.
_PIECE = re.compile(r"(.*[\W_])?(part|batch|chunk|shard|images?|imgs?)[\W_]*\d+", re.IGNORECASE)
_UNSORTED = re.compile(r"_?(unlabell?ed|unsorted|to[ _-]?(sort|label))", re.IGNORECASE)
_SAMPLE = re.compile(r"submission[^/]*$", re.IGNORECASE)


@dataclass
class Labelling:
    labels: dict[str, str]  # By path.
    rest: dict[str, str]  # The images without a label, and why.
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # Neither to learn from nor to sort.
    tables: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def include(self, other: "Labelling", places: dict[str, str]) -> None:
        """`places` gives the paths here of those of its files that are taken over."""
        for name in ("labels", "rest", "left_out"):
            theirs = getattr(other, name).items()
            getattr(self, name).update({places[p]: value for p, value in theirs if p in places})
        self.tables += [places.get(path, path) for path in other.tables]
        self.notes += [note for note in other.notes if note not in self.notes]
        self.warnings += other.warnings


def read_labels(listing: Listing, options: Input, given: Sequence[Entry] = ()) -> Labelling:
    """`given` are tables from outside the listing, which are then the only ones to be read."""
    images = {entry.path: entry for entry in listing.entries if entry.seems_an_image()}

    def content(path: str) -> bytes | str:
        with suppress(*READ_ERRORS):
            return images[path].read()
        return path

    given = [_given(Path(options.labels), listing)] if options.labels else given
    tables = Tables(listing, images, content, options)
    if given:
        return _from_tables(tables.read_required(given), images)
    layout = read_layout(images, content)
    names = set(layout.labels.values())
    if options.labels_from == "folders":
        return _from_folders(layout, images)
    # Kaggle's sample submission gives every test image a made-up label.
    inside = [e for e in listing.entries if is_table(e.path) and not _SAMPLE.search(e.path)]
    folders_say = len(names) > 1 and not layout.doubt and not all(map(_PIECE.fullmatch, names))
    if options.labels_from == "table" or options.label_column is not None:
        return _from_tables(tables.read_required([*inside, *listing.shards]), images)
    found = (tables.read_plain if folders_say else tables.read)([*inside, *listing.shards])
    if found and (not folders_say or _overrules(found, layout, listing.name)):
        return _from_tables(found, images)
    if layout.doubt:
        raise Unclear(
            f"In {listing.name}, {layout.doubt}. Give the folder that holds the class folders, or "
            "add a table of labels. Or are these folders the classes?",
            "labels_from",
            {"folders": "folders (each is a class)"},
        )
    if len({name for name in names if not _UNSORTED.fullmatch(name)}) > 1:
        named = {
            path: name for path, name in layout.labels.items() if not _UNSORTED.fullmatch(name)
        }
        layout = replace(layout, labels=named)
    labelling = _from_folders(layout, images)
    labelling.warnings += _disagreement(found, layout) if found else []
    return labelling


def labelled(listing: Listing, labelling: Labelling, rest_is_sorted: bool = False) -> Listing:
    """The source. Files that are no images stay in it, to be skipped with their own reason."""
    unused = labelling.left_out | ({} if rest_is_sorted else labelling.rest)
    gone = {*labelling.rest, *labelling.left_out, *labelling.tables}
    warnings = list(labelling.warnings)
    if labelling.rest and not rest_is_sorted:
        warnings.append(rest_warning(labelling.rest))
    return replace(
        listing,
        entries=[entry for entry in listing.entries if entry.path not in gone],
        skipped=[*listing.skipped, *unused.items()],
        labels=labelling.labels,
        notes=[*listing.notes, *labelling.notes],
        warnings=warnings,
    )


def _given(file: Path, listing: Listing) -> Entry:
    if not file.is_file():
        raise CdadError(f"The table {file} does not exist. Check the path for a typing mistake.")
    entry = file_entry(file, file.name)
    inside = (e for e in listing.entries if file.as_posix().endswith(f"/{e.path}"))
    return next((e for e in inside if e.size == entry.size and e.read() == entry.read()), entry)


def _from_folders(layout: Layout, images: dict[str, Entry]) -> Labelling:
    note = "The classes are the folders' names"
    if layout.splits and not layout.only_splits:
        note += f", from inside the splits {some(layout.splits)}"
    elif like_splits := list(split_folders(set(layout.labels.values()))):
        note += f", even {some(like_splits)}"
    copies = f" {len(layout.copies):,} images are there twice, and are used once."
    return Labelling(
        labels={path: name for path, name in layout.labels.items() if path not in layout.copies},
        rest={path: LOOSE for path in images if path not in layout.labels},
        notes=[f"{note}." + copies * bool(layout.copies)],
        left_out={path: f"a second copy of {place}" for path, place in layout.copies.items()},
        warnings=list(layout.warnings),
    )


def _from_tables(found: TableLabels, images: dict[str, Entry]) -> Labelling:
    none = f"has no label in {some(found.tables, 2)}"
    return Labelling(
        labels=found.labels,
        rest={p: found.reasons.get(p, none) for p in images if p not in found.labels},
        notes=[f"The labels are from {found.column} of {some(found.tables, 3)}."],
        tables=found.tables,
        warnings=found.warnings,
    )


def _overrules(found: TableLabels, layout: Layout, place: str) -> bool:
    """Whether a table counts for more than what look like class folders."""
    pairs = {(layout.labels.get(path, ""), label) for path, label in found.labels.items()}
    folders, labels = ({pair[n] for pair in pairs} for n in (0, 1))
    if found.is_ours or len(folders) < 2 or len(split_folders(folders)) > 1:
        return len(labels) > 1
    shared = {name.casefold() for name in folders} & {name.casefold() for name in labels}
    if shared or len(labels) < 2 or len(pairs) == len(folders) >= len(labels):
        return False
    raise Unclear(
        f"In {place}, the folders ({some(sorted(folders - {''}), 3)}) and "
        f"{some(found.tables, 2)} ({some(sorted(labels), 3)}) give different classes. "
        "Which are the labels?",
        "labels_from",
        {"table": "table", "folders": "folders"},
    )


def _disagreement(found: TableLabels, layout: Layout) -> list[str]:
    names = {name.casefold() for name in layout.labels.values()}
    differing = [
        path
        for path, label in found.labels.items()
        if label.casefold() in names
        and label.casefold() != layout.labels.get(path, label).casefold()
    ]
    warning = (
        f"{some(found.tables, 2)} gives {len(differing):,} image(s) another class than their "
        f"folder, such as {min(differing, default='')}. The folders count, without --labels."
    )
    return [warning] * bool(differing)


def rest_warning(rest: dict[str, str]) -> str:
    reason = Counter(rest.values()).most_common(1)[0][0]
    example = min(path for path in rest if rest[path] == reason)
    if reason == LOOSE:
        return (
            f"{len(rest):,} loose file(s) beside the class folders are not used, such as {example}."
        )
    return f"{len(rest):,} image(s) are not used, such as {example} ({reason})."
