"""Open a run's source and target. Each may be several parts, and both may be one place."""

import copy
import json
import logging
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from cdad.common import atomic
from cdad.common.errors import CdadError
from cdad.common.text_files import as_text
from cdad.intake.boxes.search import may_hold_boxes
from cdad.intake.containers.entries import (
    READ_ERRORS,
    Entry,
    Listing,
    free_path,
    without_archive_ending,
)
from cdad.intake.containers.listing import open_listing
from cdad.intake.cuts import with_boxes, with_frames
from cdad.intake.layouts.classes import check_classes, clean_name, marks_among
from cdad.intake.layouts.folders import are_lots, is_only_a_holder, split_folders
from cdad.intake.layouts.labels import Labelling, labelled, name_labels, read_labels
from cdad.intake.layouts.masks import MASK, find_masks
from cdad.intake.layouts.table_labels import Ambiguous
from cdad.intake.metadata import with_captures_of_empty, with_metadata
from cdad.intake.tables import is_table, may_be_table
from cdad.settings import Config, Input, Limits

# How to read what `pack` wrote, in which every question has been settled.
PACKED = Input(labels_from="table", no_label="none", spellings="apart")


@contextmanager
def open_input(location: Path, config: Config, side: str) -> Iterator[Listing]:
    with open_listing(location, config.limits, zip_encoding=config.input.zip_encoding) as listing:
        yield with_boxes(with_frames(listing, config.input), config.input, side)


@contextmanager
def open_inputs(
    source: Path | None,
    target: Path,
    config: Config,
    metadata: Path | None = None,
    of_source: Input | None = None,
) -> Iterator[tuple[Listing | None, Listing]]:
    """A hopeless input is refused here, before anything is decoded.

    `of_source` is how the source is read, if that is not as `config` says.
    """
    if source is None:
        with open_pile(target, config, metadata) as pile:
            yield None, pile
        return
    reading = config.model_copy(update={"input": of_source or config.input})
    side = "target" if source == target and config.input.box_file else "source"
    with open_input(source, reading, side) as listing:
        if source.is_file() and may_be_table(source.name) and not listing.shards:
            raise CdadError(
                f"{source} is a table without images. Give the images as the source, "
                "and the table with --labels."
            )
        labelling = read_labels(listing, reading.input)
        if source == target:
            known, pile = divided(listing, labelling)
            check_source(known)
            pile = with_captures_of_empty(with_metadata(pile, config.input, metadata))
            yield _announced(known), _announced(pile)
            return
        check_source(known := labelled(listing, labelling))
        with open_pile(target, config, metadata) as pile:
            yield _announced(known), pile


@contextmanager
def open_pile(location: Path, config: Config, metadata: Path | None) -> Iterator[Listing]:
    with open_input(location, config, "target") as pile:
        check_target(pile)
        for warning in pile.warnings:
            logging.getLogger("cdad").warning(warning)
        yield _announced(with_captures_of_empty(with_metadata(pile, config.input, metadata)))


def _announced(listing: Listing) -> Listing:
    for note in listing.notes:
        logging.getLogger("cdad").info(note)
    return listing


def divided(listing: Listing, labelling: Labelling) -> tuple[Listing, Listing]:
    """The images with a label, and the others. If there are no others, all are sorted."""
    if not labelling.rest:
        examples = [
            entry
            for entry in listing.entries
            if labelling.left_out.get(entry.path) != MASK and entry.path not in labelling.tables
        ]
        return labelled(listing, labelling), replace(
            listing, entries=examples, notes=[], warnings=[]
        )
    rest = [entry for entry in listing.entries if entry.path in labelling.rest]
    note = f"The {len(rest):,} images without a label are the ones to sort."
    pile = Listing(listing.name, listing.limits, rest, notes=[note])
    pile.boxes, pile.frames, pile.empty = listing.boxes, listing.frames, listing.empty
    empty = {entry.path for entry in listing.empty}
    pile.skipped = [(path, why) for path, why in listing.skipped if path in empty]
    return labelled(listing, labelling, rest_is_sorted=True), pile


def check_source(source: Listing) -> None:
    found = [label for entry in source.entries for label in source.labels_of(entry.path)]
    try:
        check_classes(found, source.name, source.limits.classes)
    except CdadError as error:
        # What was left out may be just what is missing.
        limited = [f"{p} is {why}." for p, why in sorted(source.skipped) if "(limits." in why]
        failed = [
            warning
            for warning in source.warnings
            if warning.startswith("No image of") or " box" in warning
        ]
        raise CdadError(" ".join([str(error), *limited[:1], *failed[:1], *source.notes])) from None


def check_target(listing: Listing) -> None:
    if not listing.entries:
        why = listing.first_skipped()
        raise CdadError(
            f"{listing.name} has no images to sort{why}. Give a folder or ZIP of images."
        )


@dataclass(frozen=True)
class Part:
    location: Path
    name: str
    loose: bool = False  # Files and folders that were dropped together, with no folder around them.
    answers: Input = field(default_factory=Input)

    @property
    def folder(self) -> str:
        name = PurePosixPath(self.name.replace("\\", "/")).name
        return clean_name(without_archive_ending(name).lstrip(".")) or "images"


class BadPart(CdadError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


@contextmanager
def blaming(index: int) -> Iterator[None]:
    try:
        yield
    except CdadError as error:
        raise BadPart(str(error), index) from error


@dataclass
class Joined:
    listing: Listing
    labelling: Labelling = field(default_factory=lambda: Labelling({}, {}))
    origins: dict[str, int] = field(default_factory=dict)  # By path, the part that it came from.
    tables: list[int] = field(default_factory=list)  # The parts that hold nothing but tables.
    beside: list[Entry] = field(default_factory=list)  # Files of boxes, and images without one.


def splitting_of(parts: Sequence[Part]) -> dict[str, str | None]:
    """Boxes and frames are taken alike in all parts, as the first that says anything has it."""
    return {
        name: next(filter(None, (getattr(part.answers, name) for part in parts)), None)
        for name in ("boxes", "frames")
    }


@contextmanager
def open_parts(parts: Sequence[Part], limits: Limits, labelled: bool) -> Iterator[Joined]:
    options = Input.model_validate(splitting_of(parts))
    blank = Listing(" + ".join(part.name for part in parts), limits, frames=options.frames)
    with ExitStack() as stack:
        listings = {}
        for index, part in enumerate(parts):
            with blaming(index):
                opened = open_listing(part.location, limits, part.name, part.answers.zip_encoding)
                listings[index] = with_frames(stack.enter_context(opened), options)
                if not listings[index].entries and (why := listings[index].first_skipped()):
                    raise CdadError(f"{part.name} has no readable images{why}.")
                unpacked = sum(listing.size for listing in listings.values())
                blank.check_size(unpacked, "unpacked_megabytes")
        files = (entry.path for listing in listings.values() for entry in listing.entries)
        if not labelled or any(map(may_hold_boxes, files)):
            joined = _joined(copy.deepcopy(blank), dict(listings), parts, labelled=False)
            with blaming(len(parts) - 1):
                _take_boxes(joined, parts, labelled)
            if joined.beside or not labelled:
                yield joined
                return
        yield _joined(blank, listings, parts, labelled)


def _joined(
    blank: Listing, listings: dict[int, Listing], parts: Sequence[Part], labelled: bool
) -> Joined:
    joined = Joined(blank)
    joined.tables = [n for n, found in listings.items() if labelled and _only_tables(found)]
    tables = [e for n in joined.tables for e in listings.pop(n).entries if may_be_table(e.path)]
    there: dict[tuple[str | None, str], list[Entry]] = defaultdict(list)
    places, about = {}, {n for n, found in listings.items() if _only_about_images(found)}
    for index, listing in listings.items():
        with blaming(index):
            part, alone = parts[index], len(listings.keys() - about - {index}) == 0
            if index in about and (encoding := part.answers.text_encoding):
                entries = [_in_unicode(entry, encoding) for entry in listing.entries]
                listing = replace(listing, entries=entries)
            by_itself = labelled and not tables
            labelling = _labels(index, listings, parts) if by_itself else Labelling({}, {})
            prefix = "" if alone or part.loose or index in about else f"{part.folder}/"
            places[index] = _join(joined, index, listing, labelling, prefix, there)
    if tables and listings:
        _label_by_tables(joined, tables, listings, parts, places)
    if labelled and len(listings) > 1:  # A part may hold nothing but another's masks.
        left_out, whole = joined.labelling.left_out, joined.listing.entries
        images = {e.path: e for e in whole if e.path not in left_out and e.seems_an_image()}
        joined.labelling.leave_out_masks(find_masks(images, blank.limits.pixels))
    return joined


def _take_boxes(joined: Joined, parts: Sequence[Part], labelled: bool) -> None:
    """Images and their boxes may have been added apart, so they are read as one."""
    options = parts[-1].answers.model_copy(update=splitting_of(parts))
    before = joined.listing
    joined.listing = with_boxes(before, options, "source" if labelled else "target")
    kept = {entry.path for entry in joined.listing.entries}
    joined.beside = [entry for entry in before.entries if entry.path not in kept]
    if labelled and joined.beside:
        joined.labelling = read_labels(joined.listing, options)


def pack(parts: Sequence[Part], limits: Limits, labelled: bool, path: Path) -> None:
    """One ZIP of the parts and their labels. What is too large goes in too, to be listed."""
    lenient = limits.model_copy(update={"file_megabytes": limits.total_megabytes})
    with (
        open_parts(parts, lenient, labelled) as joined,
        atomic.writing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        tables = joined.labelling.tables
        for entry in joined.listing.entries:
            is_copy = joined.labelling.left_out.get(entry.path, MASK) != MASK
            if not (labelled and (is_table(entry.path) or entry.path in tables or is_copy)):
                archive.writestr(f"{path.stem}/{entry.path}", _bytes(entry))
        for entry in joined.beside:
            archive.writestr(f"{path.stem}/{entry.path}", _bytes(entry, whole=True))
        if labelled:
            rows = [{"file_name": f, "label": name} for f, name in joined.labelling.labels.items()]
            archive.writestr(f"{path.stem}/labels.jsonl", "\n".join(map(json.dumps, rows)))


def _only_tables(listing: Listing) -> bool:
    return bool(listing.entries) and all(may_be_table(entry.path) for entry in listing.entries)


def _only_about_images(listing: Listing) -> bool:
    paths = [entry.path for entry in listing.entries]
    return bool(paths) and all(may_be_table(path) or may_hold_boxes(path) for path in paths)


def _in_unicode(table: Entry, encoding: str) -> Entry:
    data = as_text(table.read(), table.path, encoding).encode()
    return Entry(table.path, len(data), lambda: data, table.stamp)


def _images(listing: Listing) -> list[str]:
    return [entry.path for entry in listing.entries if entry.seems_an_image()]


def _labels(index: int, listings: dict[int, Listing], parts: Sequence[Part]) -> Labelling:
    """A part that has no labels of its own is one class, unless it is one of several splits."""
    part, listing = parts[index], listings[index]
    labelling = read_labels(listing, part.answers)
    paths = [path for path in _images(listing) if path not in labelling.left_out]
    flat = sum("/" not in path for path in paths)
    one_class = flat == len(paths) or (len(parts) > 1 and 2 * flat > len(paths))
    splits = split_folders([other.folder for other in parts])
    is_split = part.folder in splits and len(set(splits.values())) > 1
    if labelling.tables or part.loose or is_split or not one_class:
        return labelling
    if names := set(name_labels(paths).values()):
        # dog/ with beagle_1.jpg and pug_1.jpg is one class beside cat/, whose names are others.
        others = [name_labels(_images(other)) for n, other in listings.items() if n != index]
        is_a_lot = is_only_a_holder(part.folder) or are_lots([part.folder])
        if is_a_lot or not others or any(len(names & set(o.values())) > 1 for o in others):
            return labelling
    if marks_among([part.folder], part.name, part.answers, deliberate=True)[0] and len(parts) > 2:
        return Labelling({}, dict.fromkeys(paths, f'"{part.folder}" is no label'))
    whole = Labelling(dict.fromkeys(paths, part.folder), {})
    whole.leave_out_masks({path for path, why in labelling.left_out.items() if why == MASK})
    return whole


def _label_by_tables(
    joined: Joined,
    tables: list[Entry],
    listings: dict[int, Listing],
    parts: Sequence[Part],
    places: dict[int, dict[str, str]],
) -> None:
    """A part of which the tables say nothing keeps its own labels: a forgotten class folder."""
    whole, covered = joined.listing, list(listings)
    with blaming(joined.tables[-1]):
        while True:
            entries = [entry for entry in whole.entries if joined.origins[entry.path] in covered]
            try:
                answers = parts[joined.tables[-1]].answers
                found = read_labels(replace(whole, entries=entries), answers, tables)
                break
            except Ambiguous:  # A class folder's 1.jpg need not be the table's 1.jpg.
                if len(covered) == 1 or not _may_be_a_class(parts[covered[-1]]):
                    raise
                covered.pop()
    joined.labelling = found
    for index in sorted(set(listings) - {joined.origins[path] for path in found.labels}):
        with blaming(index):
            own = _labels(index, listings, parts)
        if _may_be_a_class(parts[index]) or set(own.labels.values()) != {parts[index].folder}:
            for path in places[index].values():
                found.rest.pop(path, None)
            found.include(own, places[index])


def _may_be_a_class(part: Part) -> bool:
    return part.loose or not (is_only_a_holder(part.folder) or are_lots([part.folder]))


def _join(
    joined: Joined,
    index: int,
    listing: Listing,
    labelling: Labelling,
    prefix: str,
    there: dict[tuple[str | None, str], list[Entry]],
) -> dict[str, str]:
    """Returns each file's path in the whole.

    `there` holds the earlier parts' files, by class and name, so that none is added twice.
    """
    whole, places, added = joined.listing, {}, []
    for entry in listing.entries:
        label = labelling.labels.get(entry.path)
        key = label, entry.path.rpartition("/")[2] if label else prefix + entry.path
        if not any(
            old.size == entry.size and _bytes(old, True) == _bytes(entry, True)
            for old in there[key]
        ):
            path = places[entry.path] = free_path(prefix + entry.path, joined.origins)
            whole.add(replace(entry, path=path))
            joined.origins[path] = index
            added.append((key, entry))
    if listing.entries and not added:
        raise CdadError(f"All of {listing.name} is here already. Add other images.")
    for key, entry in added:
        there[key].append(entry)
    whole.skipped += listing.skipped
    whole.notes += listing.notes
    whole.warnings += listing.warnings
    joined.labelling.include(labelling, places)
    return places


def _bytes(entry: Entry, whole: bool = False) -> bytes:
    """Of a file that is no image or table, the first bytes are enough for the run to say so."""
    with suppress(*READ_ERRORS):
        whole = whole or is_table(entry.path) or entry.seems_an_image()
        return entry.read() if whole else entry.head()
    return b""
