"""Find the tables that label a source's images, and read them. None is passed over unsaid."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cdad.common.errors import CdadError
from cdad.common.text_files import unguarded
from cdad.intake.containers.entries import READ_ERRORS, Entry, Listing, is_parquet
from cdad.intake.layouts.classes import clean_name, some
from cdad.intake.layouts.columns import (
    FILE_HEADINGS,
    Columns,
    Evidence,
    Labels,
    is_label_heading,
    plain,
)
from cdad.intake.layouts.finder import ImageMatcher, lies_in
from cdad.intake.layouts.folders import Content, split_kind
from cdad.intake.pixels.formats import IMAGE_ENDINGS
from cdad.intake.tables import SEVERAL, Table, is_table, may_be_table, read_tables
from cdad.settings import Input

_FLAGS = ("set-aside", "no-fit")
_INVISIBLE = re.compile("[\x00-\x1e\xa0\u202f\u200b\ufeff]")
_OUR_COLUMNS = {"kind", "confidence", "origin"}
_FOR_LABELS = re.compile(r"(label|annot|truth)[^/]*$", re.IGNORECASE)
# Kaggle's sample submission gives every test image a made-up label.
_SAMPLE = re.compile(r"submission[^/]*$", re.IGNORECASE)
_UNREAD = re.compile(
    r"\.numbers$|\.[ct]sv\.\w+$|(label|annot|truth)[^/]*"
    r"\.(xml|mat|pkl|pickle|np[yz]|feather|arrow|h5|db|sqlite|mdb|accdb|rds|sav|dta)$",
    re.IGNORECASE,
)
_AN_IMAGE = re.compile("|".join(rf"\{ending}\b" for ending in IMAGE_ENDINGS), re.IGNORECASE)
_NAMESAKES = 2  # train.csv may lie beside a train.png. More such files are each about one image.
Source = Entry | Table


class Ambiguous(CdadError):
    """A row fits several images."""


def images_of(
    columns: Columns, finder: ImageMatcher, content: Content, values: Sequence[str] | None = None
) -> list[list[str]]:
    """Each row's image. It has several only if they are copies of each other.

    `values` is the column that is wanted of the table. It may differ from an image's folder.
    """
    folder = posixpath.join(posixpath.dirname(columns.path), "")
    cells = columns.cells[columns.file]
    for loosely in (False, True):
        found = [finder.find(cell, folder, loosely) if cell else [] for cell in cells]
        if any(found):
            break
    if folder and finder.holds_images(folder):
        own = [[path for path in paths if path.startswith(folder)] for paths in found]
        found = own if any(own) else found
    if len(set(cells)) < len(cells) or any(len(paths) > 1 for paths in found):
        for name, places in columns.cells.items():
            if name != columns.file and places is not columns.splits:
                found = _within(found, columns, name, surely=places is not values)
    usual = split_kind(columns.path) or split_kind(columns.sheet)
    splits = [split_kind(cell) for cell in columns.splits or [""] * len(cells)]
    return [
        _narrowed(paths, split or usual or "train", f"{cell} in {columns.name}", content)
        for paths, split, cell in zip(found, splits, cells, strict=True)
    ]


def _within(
    found: list[list[str]], columns: Columns, heading: str, surely: bool
) -> list[list[str]]:
    """If the column names the images' folders, each row keeps the images that lie in its own."""
    rows = list(zip(found, columns.cells[heading], strict=True))
    inside = [[path for path in paths if lies_in(path, place, heading)] for paths, place in rows]
    # Counted in images, since the rows of a folder that is not here must not decide.
    fits = 2 * len(set().union(*inside)) > len(set().union(*found))
    if not (fits or (heading in columns.folders and any(inside))):
        return found
    return [
        own if own or (surely and place) else paths
        for own, (paths, place) in zip(inside, rows, strict=True)
    ]


def _narrowed(paths: list[str], split: str, row: str, content: Content) -> list[str]:
    if len(paths) > 1:
        paths = [path for path in paths if _split_of(path) == split] or paths
    if len(paths) > 1 and any(content(path) != content(paths[0]) for path in paths[1:]):
        raise Ambiguous(
            f"{row} could be {paths[0]} or {paths[1]}. "
            "Put the folder before each file name, or give only one of the folders."
        )
    return paths


def _split_of(path: str) -> str | None:
    return next(filter(None, map(split_kind, reversed(path.split("/")[:-1]))), None)


@dataclass
class TableLabels:
    column: str
    tables: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # By path.
    reasons: dict[str, str] = field(default_factory=dict)  # Why an image with a row has none.
    warnings: list[str] = field(default_factory=list)
    is_ours: bool = False  # Exported by cdad, so each label is a class.
    is_typed: bool = False  # JSON or Parquet, in which text is never a gap or a number.
    is_a_guess: bool = False  # No heading says that the column holds labels.


def join_labels(
    found: list[tuple[Columns, Labels]],
    images: Collection[str],
    finder: ImageMatcher,
    content: Content,
) -> TableLabels:
    joined = TableLabels(found[0][1].column, list(dict.fromkeys(c.path for c, _ in found)))
    joined.is_a_guess = found[0][1].evidence == Evidence.NO_OTHER
    joined.is_typed = all(re.search(r"(json.?|parquet)$", p.lower()) for p in joined.tables)
    given: dict[str, set[str]] = defaultdict(set)
    for columns, labels in found:
        ours = set(columns.cells) >= _OUR_COLUMNS
        joined.is_ours |= ours or ("flag" in columns.cells and any(columns.get("checked") or ""))
        for_excel = ours and "cluster" in columns.cells and not is_parquet(columns.path)
        cells = _cleaned(columns, labels, guarded=for_excel)
        flags = columns.get("flag") or [""] * len(cells)
        rows = list(zip(columns.cells[columns.file], cells, flags, strict=True))
        if for_excel and columns.file == "file_name":
            rows = _as_they_lie(columns.path, rows, images)
            places = [[path] for path, _, _ in rows]
        else:
            places = images_of(columns, finder, content, labels.cells)
        missing = list(columns.missing)
        guesses = [""] * len(rows) if ours else columns.guesses(labels.cells)
        for paths, (file, label, flag), guess in zip(places, rows, guesses, strict=True):
            missing += [file] if file and label and not paths else []
            for path in paths:
                if flag in _FLAGS:
                    joined.reasons[path] = f"flagged {flag}"
                elif label and guess:
                    joined.reasons[path] = f"no person has checked its label: {guess}"
                elif label:
                    given[path].update(label.split(SEVERAL))
        if missing:
            joined.warnings.append(
                f"{len(missing):,} row(s) of {columns.name} name no image here, "
                f"such as {missing[0]}."
            )
    return _one_each(given, joined)


def _as_they_lie(
    table: str, rows: list[tuple[str, str, str]], images: Collection[str]
) -> list[tuple[str, str, str]]:
    """Exported class folders may since have been corrected by hand.

    So the table says only what each folder's name stands for.
    """
    home = posixpath.join(posixpath.dirname(table), "")
    meanings = {clean_name(file.split("/")[0]): (label, flag) for file, label, flag in rows}
    tops = {
        path: clean_name(path.removeprefix(home).split("/")[0])
        for path in images
        if path.startswith(home) and "/" in path.removeprefix(home)
    }
    return [(path, *meanings.get(top, (top, ""))) for path, top in tops.items()]


def _chosen(cell: str) -> str:
    """Label Studio's CSV has JSON where several answers were possible."""
    with suppress(ValueError, TypeError, KeyError):
        if cell.startswith('{"choices"'):
            return SEVERAL.join(json.loads(cell)["choices"])
    return cell


def _cleaned(columns: Columns, labels: Labels, guarded: bool) -> list[str]:
    if broken := next((cell for cell in labels.cells if re.search("[\r\n]", cell)), None):
        raise CdadError(
            f"A label in {columns.name} runs over several lines, from {broken.splitlines()[0]!r}. "
            "Look for a quotation mark that is not closed."
        )
    cells = (_INVISIBLE.sub(" ", _chosen(cell)) for cell in labels.cells)
    return [clean_name(unguarded(cell) if guarded else cell) for cell in cells]


def _one_each(given: dict[str, set[str]], joined: TableLabels) -> TableLabels:
    several = {path: sorted(labels) for path, labels in given.items() if len(labels) > 1}
    if 2 * len(several) > len(given):
        path = min(several)
        raise CdadError(
            f"Most images have several labels in {some(joined.tables, 3)}: {path} has "
            f"{some(several[path], 3)}. Give one table, with one label for each image."
        )
    joined.labels = {path: min(labels) for path, labels in given.items() if len(labels) == 1}
    joined.reasons |= {path: f"has several labels: {some(several[path], 3)}" for path in several}
    return joined


@dataclass
class _Findings:
    labelled: list[tuple[Columns, Labels]] = field(default_factory=list)
    questions: list[CdadError] = field(default_factory=list)  # Which column has the labels?
    unmatched: list[Table] = field(default_factory=list)  # They seem meant for the images.
    unused: list[str] = field(default_factory=list)  # Why, of each table that has no labels.

    def pass_over(self, table: Table, why: str) -> None:
        self.unused.append(f"{table.name} is not used, since {why}.")


class Tables:
    def __init__(
        self, listing: Listing, images: Collection[str], content: Content, options: Input
    ) -> None:
        self._listing = listing
        self._images = images
        self._finder = ImageMatcher(images)
        self._content = content
        self._options = options
        self.notes: list[str] = []  # Why a table is not used.

    def given(self, sources: Sequence[Source]) -> TableLabels:
        """These must have the labels."""
        found = _Findings()
        for source in sources:
            for table in self._tables(source):
                self._weigh(table, found, set(), False)
        return self._joined(found) or self._none_in(sources)

    def required(self) -> TableLabels:
        """Some table among the images must have the labels."""
        return self.inside({}, False) or self._none_in(self._candidates()[0])

    def inside(self, folders: Mapping[str, str], are_classes: bool) -> TableLabels | None:
        """`folders` has each image's folder, and `are_classes` says whether they look like it."""
        names = {name.casefold() for name in folders.values()}
        names = names if len(names) > 1 else set()
        sure, possible, unread = self._candidates()
        found = _Findings()
        for source in sure:
            for table in self._tables(source):
                self._weigh(table, found, names, are_classes)
        for entry in [] if found.labelled or found.questions else possible:
            self._try(entry, found, names, are_classes)
        if joined := self._joined(found):
            return joined
        if found.unmatched:
            raise CdadError(self._unmatched(found.unmatched[0]))
        if unread:
            raise CdadError(f"{unread[0]} is in a format that cannot be read. Save it as CSV.")
        if found.unused and names and not are_classes:
            raise CdadError(found.unused[0])
        self.notes += found.unused
        return None

    def _candidates(self) -> tuple[list[Source], list[Entry], list[str]]:
        """Tables, text that may be one, and labels in other formats. Not one image's own notes."""
        stems = {_stem(path) for path in self._images}
        for path, reason in self._listing.skipped:
            if is_table(path):
                raise CdadError(f"The table {path} cannot be read: {reason}.")
        files = [
            entry
            for entry in sorted(self._listing.entries, key=lambda entry: entry.path)
            if entry.path not in self._images and not _SAMPLE.search(entry.path)
        ]
        if sum(_stem(entry.path) in stems for entry in files) > _NAMESAKES:
            files = [entry for entry in files if _stem(entry.path) not in stems]
        return (
            [*(entry for entry in files if is_table(entry.path)), *self._listing.shards],
            [entry for entry in files if may_be_table(entry.path) and not is_table(entry.path)],
            [entry.path for entry in files if _UNREAD.search(entry.path)],
        )

    def _tables(self, source: Source) -> list[Table]:
        if isinstance(source, Table):
            return [source]
        limits, encoding = self._listing.limits, self._options.text_encoding
        return read_tables(source.path, _bytes(source), self._finder.knows, limits, encoding)

    def _try(self, entry: Entry, found: _Findings, folders: set[str], are_classes: bool) -> None:
        """A text file counts as a table if its name says so, or most of its lines name images."""
        text = _bytes(entry).replace(b"\0", b"").decode("ascii", "ignore")
        lines = 3 if entry.path.lower().endswith(".json") else max(3, len(text.splitlines()))
        if _FOR_LABELS.search(entry.path) or 2 * len(_AN_IMAGE.findall(text)) > lines:
            for table in self._tables(entry):
                self._weigh(table, found, folders, are_classes)

    def _weigh(self, table: Table, found: _Findings, folders: set[str], are_classes: bool) -> None:
        if _lists_the_classes(table, folders):
            return self.notes.append(f"{table.name} is not used, since it lists the classes.")
        columns = Columns.of(table, self._finder, self._options.file_column)
        if columns is None:
            if self._seems_meant(table, folders):
                found.unmatched.append(table)
            return found.pass_over(table, "it names no image here")
        rivals = columns.rivals(folders)
        if folders and not rivals and not columns.names_its_labels:
            return found.pass_over(table, "it has no column of labels")
        if are_classes and not columns.names_its_labels:
            found.labelled.append((columns, rivals[0]))
            return None
        try:
            labels = columns.labels(self._options.label_column)
        except CdadError as question:
            found.questions.append(question)
            return None
        if labels is None:
            return found.pass_over(table, "it has no labels filled in")
        found.labelled.append((columns, labels))
        return None

    def _seems_meant(self, table: Table, folders: set[str]) -> bool:
        """For a table that names no image: whether it is a table of images' labels all the same."""
        rows = [row for row in table.rows if any(row)]
        if not rows:
            return bool(_FOR_LABELS.search(table.path)) and not table.sheet
        if max(map(len, rows)) < 2:
            return False
        headings = _headings(table)
        return (
            bool(_FOR_LABELS.search(table.path) and not table.sheet)
            or 2 * sum(any(map(_AN_IMAGE.search, row)) for row in rows) >= len(rows)
            or any(map(is_label_heading, headings))
            or any(h.fullmatch(plain(cell)) for cell in headings for h in FILE_HEADINGS[:3])
            or (bool(folders) and 0.9 <= len(rows) / len(self._images) <= 1.1)
        )

    def _unmatched(self, table: Table) -> str:
        rows = [row for row in table.rows if any(row)]
        if len(rows) + bool(table.header) < 2:
            return f"{table.name} has no rows."
        return (
            f"No image in {self._listing.name} gets a label from {table.name}: its rows, such as "
            f'"{", ".join(rows[len(rows) // 2]):.80}", name none of them. It needs a column of '
            f"file names such as {min(self._images, default='a.jpg')}."
        )

    def _joined(self, found: _Findings) -> TableLabels | None:
        # A table of test images has the other columns, and lacks only the labels.
        named = [pair for pair in found.labelled if pair[1].evidence == Evidence.ITS_NAME]
        if found.questions and not named:
            raise found.questions[0]
        if not found.labelled:
            return None
        joined = join_labels(named or found.labelled, self._images, self._finder, self._content)
        joined.warnings += [
            self._unmatched(table)
            for table in found.unmatched
            if _FOR_LABELS.search(table.path) or any(map(is_label_heading, _headings(table)))
        ]
        return joined

    def _none_in(self, sources: Sequence[Source]) -> TableLabels:
        names = some([source.path for source in sources], 3) or "a table"
        raise CdadError(
            f"No image in {self._listing.name} gets a label from {names}. It needs a column of "
            f"labels, and one of file names such as {min(self._images, default='a.jpg')}."
        )


def _bytes(entry: Entry) -> bytes:
    try:
        return entry.read()
    except READ_ERRORS as error:
        raise CdadError(f"{entry.path} cannot be read: {error}.") from error


def _stem(path: str) -> str:
    """Also of IMG_1.jpg.json."""
    name = posixpath.basename(path)
    return name[: found.start()] if (found := _AN_IMAGE.search(name)) else name.rsplit(".", 1)[0]


def _headings(table: Table) -> list[str]:
    """Or what may be. Any JSON object reads as files and labels, which says nothing."""
    if table.path.lower().endswith(".json"):
        return []
    return table.header or [cell for row in list(filter(any, table.rows))[:3] for cell in row]


def _lists_the_classes(table: Table, folders: set[str]) -> bool:
    """One row for each class folder, as with their numbers or their Latin names."""
    rows = [{cell.casefold() for cell in row} & folders for row in table.rows]
    rows = [row for row in rows if row]
    listed = set().union(*rows)
    return (
        2 * len(listed) > len(folders)
        and len(listed) >= len(rows)
        and not any(_AN_IMAGE.search(cell) for row in table.rows for cell in row)
    )
