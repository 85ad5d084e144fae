"""What tables say about the images to sort. It is carried along, and never reaches the model."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image

from cdad.common.errors import CdadError
from cdad.common.text_files import unguarded
from cdad.intake.containers.entries import READ_ERRORS, Entry, Listing
from cdad.intake.containers.listing import open_listing
from cdad.intake.layouts.classes import some, visible
from cdad.intake.layouts.columns import FILE_HEADINGS, Columns, plain
from cdad.intake.layouts.finder import ImageMatcher
from cdad.intake.layouts.folders import Content
from cdad.intake.layouts.table_labels import images_of
from cdad.intake.pixels.capture import NO_CAPTURE, Capture, capture_of
from cdad.intake.pixels.formats import VIDEO_ENDINGS
from cdad.intake.tables import SEVERAL, Table, is_table, may_be_table, read_tables
from cdad.intake.values import may_be_thousands, times_of
from cdad.settings import Input, Limits

OWN_COLUMNS = (
    *("path", "cluster", "category", "kind", "confidence", "suggested_name", "origin"),
    *("umap_x", "umap_y", "flag", "checked", "batch", "checked_by", "group"),
)
CUT_COLUMNS = (
    *("file", "frame", "seconds", "box_x", "box_y", "box_width", "box_height"),
    *("box_name", "box_score"),
)
# With those that the counts and the exports have.
_TAKEN = {
    *OWN_COLUMNS,
    *CUT_COLUMNS,
    *("count", "estimate", "low", "high", "share", "change", "file_name", "label", "image"),
    *("embedding", "id", "filepath", "tags", "metadata", "created_at", "last_modified_at"),
}
_PRIVATE_WORDS = {
    *("lat", "latitude", "lon", "long", "lng", "longitude", "gps", "coordinates", "address"),
    *("patient", "mrn", "birth", "birthdate", "dob", "email", "phone", "surname", "customer"),
    *("owner", "author", "photographer", "artist", "firstname", "lastname", "name"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAMES_A_THING = re.compile(r"(station|site|sample|file|image|camera|species|class).?name", re.I)
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass
class Metadata:
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # By heading, then by path.
    notes: list[str] = field(default_factory=list)

    def include(self, other: "Metadata") -> None:
        for heading, cells in other.columns.items():
            self.columns.setdefault(heading, {}).update(cells)
        self.notes += other.notes


class Joiner:
    def __init__(
        self, images: Collection[str], content: Content, limits: Limits, options: Input
    ) -> None:
        self._images, self._finder, self._content = images, ImageMatcher(images), content
        self._limits, self._options = limits, options

    def given(self, place: Path, name: str | None = None) -> Metadata:
        """`place` is a table, or an archive that holds one."""
        found = Metadata()
        with open_listing(place, self._limits, name) as listing:
            if not (files := [entry for entry in listing.entries if may_be_table(entry.path)]):
                raise CdadError(
                    f"{listing.name} is not a table{listing.first_skipped()}. "
                    "Give a CSV, a workbook, or a JSON or Parquet file."
                )
            for file in files:
                found.include(self.read(file, asked=True))
        return found

    def read(self, source: Entry | Table, *, asked: bool) -> Metadata:
        """Unless it was `asked` for, columns about a place or a person are left out."""
        tables = [source] if isinstance(source, Table) else self._tables(source)
        sheets = [Columns.of(table, self._finder, self._options.file_column) for table in tables]
        sheets = [sheet for sheet in sheets if sheet and (asked or _surely_names_files(sheet))]
        if not sheets:
            raise CdadError(
                f"{source.path} names none of the images. It needs a column of file names "
                f"such as {min(self._images, default='a.jpg')}."
            )
        found = Metadata()
        for sheet in filter(None, sheets):
            found.include(self._joined(sheet, asked))
        if asked and not found.columns:
            raise CdadError(f"{source.path} has nothing filled in beside the file names.")
        return found

    def _tables(self, file: Entry) -> list[Table]:
        try:
            data = file.read()
        except READ_ERRORS as error:
            raise CdadError(f"{file.path} cannot be read: {error}.") from error
        encoding = self._options.text_encoding
        return read_tables(file.path, data, self._finder.knows, self._limits, encoding)

    def _with_batches_as_folders(self, sheet: Columns) -> Columns:
        batches = sheet.get("batch")
        if not batches or not set(batches) <= {path.partition("/")[0] for path in self._images}:
            return sheet
        rows = zip(batches, sheet.cells[sheet.file], strict=True)
        files = [f"{batch}/{file.removeprefix(f'{batch}/')}" for batch, file in rows]
        others = {heading: cells for heading, cells in sheet.cells.items() if cells is not batches}
        return replace(sheet, cells=others | {sheet.file: files})

    def _joined(self, sheet: Columns, asked: bool) -> Metadata:
        sheet = self._with_batches_as_folders(sheet)
        places, found = images_of(sheet, self._finder, self._content), Metadata()
        wanted = [
            heading
            for heading in sheet.cells
            if heading != sheet.file
            and not _ROW_NUMBERS.fullmatch(heading)
            and not (sheet.is_ours and heading in _TAKEN)
        ]
        private = [heading for heading in wanted if not asked and _is_private(heading)]
        for heading in (heading for heading in wanted if heading not in private):
            if cells := _by_path(sheet, heading, places):
                found.columns[_column_name(heading, sheet)] = cells
        if found.columns:
            known = len(set().union(*places))
            found.notes.append(
                f"{sheet.name} gives {some(list(found.columns), 6)} "
                f"for {known:,} of the {len(self._images):,} images."
            )
        for heading, cells in found.columns.items():
            found.notes += _doubts(heading, sorted(set(cells.values())))
        strays = [f for f, paths in zip(sheet.cells[sheet.file], places, strict=True) if not paths]
        if missing := sheet.missing + strays:
            found.notes.append(
                f"{len(missing):,} row(s) of {sheet.name} name no image here, such as {missing[0]}."
            )
        if private:
            found.notes.append(
                f"{some(private, 6)} in {sheet.name} may tell of a place or a person, and is left "
                "out. To have it, add that table as metadata yourself."
            )
        return found


def with_metadata(pile: Listing, options: Input, given: Path | None = None) -> Listing:
    """A table in the pile that cannot be joined is skipped, with the reason. `given` must join."""
    tables = [entry for entry in pile.entries if is_table(entry.path)]
    if not (tables or pile.shards or given):
        return pile
    others = [entry for entry in pile.entries if not is_table(entry.path)]
    images = {entry.path: entry for entry in (*others, *pile.empty) if entry.seems_an_image()}
    joiner = Joiner(images, lambda path: images[path].read(), pile.limits, options)
    found, skipped = Metadata(), list(pile.skipped)
    sources: list[Entry | Table] = [*pile.shards, *sorted(tables, key=lambda entry: entry.path)]
    for source in sources:
        try:
            found.include(joiner.read(source, asked=False))
        except CdadError as error:
            cause = str(error).partition(" Or ")[0]  # Nobody is there to answer a question.
            skipped.append((source.path, f"not used as metadata: {cause}".removesuffix(".")))
    if given:
        found.include(joiner.given(given))
    rest = replace(pile, entries=others, skipped=skipped)
    return replace(rest, columns=found.columns, notes=pile.notes + found.notes)


def with_captures_of_empty(pile: Listing) -> Listing:
    """The time and camera of pictures without a detection, which the scan does not read."""
    captures = {entry.path: _capture(entry, pile.limits) for entry in pile.empty}
    columns = dict(pile.columns)
    for name in Capture._fields if captures else ():
        own = {path: getattr(capture, name) for path, capture in captures.items()}
        columns[name] = own | columns.get(name, {})
    return replace(pile, columns=columns)


def _capture(entry: Entry, limits: Limits) -> Capture:
    with suppress(Exception):  # Nothing else is asked of the file, which may be junk.
        if entry.path.lower().endswith(VIDEO_ENDINGS):
            from cdad.intake.pixels.video import Video  # PyAV takes a moment to import.

            return Video(entry.read(), limits).capture()
        with entry.open() as file, Image.open(file) as image:
            return capture_of(image)
    return NO_CAPTURE


def _by_path(sheet: Columns, heading: str, places: list[list[str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    tidy = {
        cell: visible((unguarded(cell) if sheet.is_ours else cell).replace(SEVERAL, ", "))
        for cell in set(sheet.cells[heading])
    }
    for paths, cell in zip(places, map(tidy.__getitem__, sheet.cells[heading]), strict=True):
        for path in paths if cell else ():
            if found.setdefault(path, cell) != cell:
                raise CdadError(
                    f"{path} has two rows in {sheet.name}, with {found[path]!r} and {cell!r} "
                    f"under {heading}. Keep one row for each image."
                )
    return found


def _doubts(heading: str, cells: list[str]) -> list[str]:
    """Why a column is not put in order."""
    if (times := times_of(cells)) and times.is_unclear:
        return [
            f"The dates under {heading}, such as {max(times.days)}, do not show whether the day or "
            "the month is first, so they are not put in order. Write them as 2024-02-01."
        ]
    if may_be_thousands(cells):
        return [
            f"The numbers under {heading}, such as {next(c for c in cells if ',' in c)}, do not "
            "show what their comma means, so they are taken as text. Write them as 1234 or 1.234."
        ]
    return []


def _surely_names_files(sheet: Columns) -> bool:
    """Any count of days or samples would seem to name 1.jpg and 2.jpg."""
    is_headed = any(heading.fullmatch(plain(sheet.file)) for heading in FILE_HEADINGS[:3])
    return is_headed or not "".join(sheet.cells[sheet.file]).isdecimal()


def _column_name(heading: str, sheet: Columns) -> str:
    name = " ".join(visible(heading).split())
    if sheet.file.isdecimal():  # There is no header.
        return f"column {name}"
    return f"metadata_{name}" if name.casefold() in _TAKEN else name


def _is_private(heading: str) -> bool:
    words = _WORD.findall(_NAMES_A_THING.sub("", heading))
    return not _PRIVATE_WORDS.isdisjoint(map(str.lower, words))
