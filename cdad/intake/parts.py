"""Several folders, archives and tables, added one after another, read as one input."""

import itertools
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from cdad import atomic
from cdad.config import Input, Limits
from cdad.errors import CdadError
from cdad.intake.classes import clean_name
from cdad.intake.entries import READ_ERRORS, Entry, Listing
from cdad.intake.labels import Labelling, read_labels
from cdad.intake.listing import open_listing, without_archive_ending
from cdad.intake.splits import split_folders
from cdad.intake.tables import is_table

PACKED = Input(labels_from="table")  # How to read what `pack` wrote.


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


@contextmanager
def open_parts(parts: Sequence[Part], limits: Limits, labelled: bool) -> Iterator[Joined]:
    joined = Joined(Listing(" + ".join(part.name for part in parts), limits))
    with ExitStack() as stack:
        listings = {}
        for index, part in enumerate(parts):
            with blaming(index):
                opened = open_listing(part.location, limits, part.name, part.answers.zip_encoding)
                listings[index] = stack.enter_context(opened)
                unpacked = sum(listing.size for listing in listings.values())
                joined.listing.check_size(unpacked, "unpacked_megabytes")
        joined.tables = [n for n, found in listings.items() if labelled and _only_tables(found)]
        tables = [entry for index in joined.tables for entry in listings.pop(index).entries]
        there: dict[tuple[str | None, str], list[Entry]] = defaultdict(list)
        for index, listing in listings.items():
            with blaming(index):
                part, alone = parts[index], len(listings) == 1
                by_itself = labelled and not tables
                labelling = _labels(part, listing, parts) if by_itself else Labelling({}, {})
                prefix = "" if alone or part.loose else f"{part.folder}/"
                _join(joined, index, listing, labelling, prefix, there)
        if tables and listings:
            with blaming(joined.tables[-1]):
                answers = parts[joined.tables[-1]].answers
                joined.labelling = read_labels(joined.listing, answers, tables)
        yield joined


def pack(parts: Sequence[Part], limits: Limits, labelled: bool, path: Path) -> None:
    """One ZIP of the parts and their labels. What is too large goes in too, to be listed."""
    lenient = limits.model_copy(update={"file_megabytes": limits.total_megabytes})
    with (
        open_parts(parts, lenient, labelled) as joined,
        atomic.writing(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for entry in joined.listing.entries:
            if not (is_table(entry.path) or entry.path in joined.labelling.left_out):
                archive.writestr(f"{path.stem}/{entry.path}", _bytes(entry))
        if labelled:
            rows = [{"file_name": f, "label": name} for f, name in joined.labelling.labels.items()]
            archive.writestr(f"{path.stem}/labels.json", json.dumps(rows))


def _only_tables(listing: Listing) -> bool:
    return bool(listing.entries) and all(is_table(entry.path) for entry in listing.entries)


def _labels(part: Part, listing: Listing, parts: Sequence[Part]) -> Labelling:
    """A part that has no labels of its own is one class, unless it is one of several splits."""
    paths = [entry.path for entry in listing.entries if entry.seems_an_image()]
    flat = sum("/" not in path for path in paths)
    one_class = flat == len(paths) or (len(parts) > 1 and 2 * flat > len(paths))
    labelling = read_labels(listing, part.answers)
    splits = split_folders([other.folder for other in parts])
    is_split = part.folder in splits and len(set(splits.values())) > 1
    if labelling.tables or part.loose or is_split or not one_class:
        return labelling
    return Labelling(dict.fromkeys(paths, part.folder), {})


def _join(
    joined: Joined,
    index: int,
    listing: Listing,
    labelling: Labelling,
    prefix: str,
    there: dict[tuple[str | None, str], list[Entry]],
) -> None:
    """`there` holds the earlier parts' files, by class and name, so that none is added twice."""
    whole, places, added = joined.listing, {}, []
    for entry in listing.entries:
        label = labelling.labels.get(entry.path)
        key = label, entry.path.rpartition("/")[2] if label else prefix + entry.path
        if not any(old.size == entry.size and _bytes(old) == _bytes(entry) for old in there[key]):
            path = places[entry.path] = _free_path(prefix + entry.path, joined.origins)
            whole.add(replace(entry, path=path))
            joined.origins[path] = index
            added.append((key, entry))
    if listing.entries and not added:
        raise CdadError(f"All of {listing.name} is here already. Add other images.")
    for key, entry in added:
        there[key].append(entry)
    whole.skipped += listing.skipped
    whole.notes += listing.notes
    joined.labelling.include(labelling, places)


def _free_path(path: str, taken: dict[str, int]) -> str:
    name, copies = PurePosixPath(path), itertools.count(2)
    while path in taken:
        path = str(name.with_name(f"{name.stem} ({next(copies)}){name.suffix}"))
    return path


def _bytes(entry: Entry) -> bytes:
    """Of a file that is no image, the first bytes are enough for the run to say so."""
    with suppress(*READ_ERRORS):
        return entry.read() if entry.seems_an_image() else entry.head()
    return b""
