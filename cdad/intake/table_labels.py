"""Give images the labels that tables have for them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cdad.config import Input
from cdad.errors import CdadError, Unclear
from cdad.intake.classes import clean_name, some
from cdad.intake.columns import Columns, Evidence, Labels
from cdad.intake.entries import READ_ERRORS, Entry, Listing, is_parquet
from cdad.intake.finder import Finder
from cdad.intake.layout import Content
from cdad.intake.splits import split_kind
from cdad.intake.tables import SEVERAL, Table, read_table
from cdad.spreadsheets import unguarded

_FLAGS = ("set-aside", "no-fit")
_INVISIBLE = re.compile("[\x00-\x1e\xa0\u202f\u200b\ufeff]")
_OUR_COLUMNS = {"kind", "confidence", "origin"}


@dataclass
class TableLabels:
    column: str
    tables: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # By path.
    reasons: dict[str, str] = field(default_factory=dict)  # Why an image with a row has none.
    warnings: list[str] = field(default_factory=list)
    is_ours: bool = False  # Exported by cdad.


class Tables:
    def __init__(
        self, listing: Listing, images: Collection[str], content: Content, options: Input
    ) -> None:
        self._listing = listing
        self._images = images
        self._finder = Finder(images)
        self._content = content
        self._options = options

    def read_required(self, sources: Sequence[Entry | Table]) -> TableLabels:
        if found := self.read(sources):
            return found
        names = some([source.path for source in sources], 3) or "a table"
        raise CdadError(
            f"No image in {self._listing.name} gets a label from {names}. It needs a column of "
            f"labels, and one of file names such as {min(self._images, default='a.jpg')}."
        )

    def read(self, sources: Sequence[Entry | Table]) -> TableLabels | None:
        """None if no table is about these images."""
        found, problems = self._columns(sources)
        if damaged := [problem for problem in problems if not isinstance(problem, Unclear)]:
            raise damaged[0]
        # A table of test images has the other columns, and lacks only the labels.
        if named := [pair for pair in found if pair[1].evidence == Evidence.ITS_NAME]:
            return self._join(named)
        if problems:
            raise problems[0]
        return self._join(found) if found else None

    def read_plain(self, sources: Sequence[Entry | Table]) -> TableLabels | None:
        """For images that have labels anyway, so that only a plain table of labels matters."""
        named = [p for p in self._columns(sources)[0] if p[1].evidence == Evidence.ITS_NAME]
        with suppress(CdadError):
            return self._join(named) if named else None
        return None

    def _columns(
        self, sources: Sequence[Entry | Table]
    ) -> tuple[list[tuple[Columns, Labels]], list[CdadError]]:
        found, problems = [], []
        for source in sorted(sources, key=lambda source: source.path):
            try:
                columns = Columns.of(self._table(source), self._finder, self._options.file_column)
                if columns and (labels := columns.labels(self._options.label_column)):
                    found.append((columns, labels))
            except CdadError as problem:
                problems.append(problem)
        return found, problems

    def _table(self, source: Entry | Table) -> Table:
        if isinstance(source, Table):
            return source
        try:
            return read_table(
                source.path, source.read(), self._finder.knows, self._listing.limits.files
            )
        except READ_ERRORS as error:
            raise CdadError(f"{source.path} cannot be read: {error}") from error

    def _join(self, found: list[tuple[Columns, Labels]]) -> TableLabels:
        joined = TableLabels(found[0][1].column, [columns.path for columns, _ in found])
        given: dict[str, set[str]] = defaultdict(set)
        for columns, labels in found:
            ours = set(columns.cells) >= _OUR_COLUMNS
            joined.is_ours |= ours
            for_excel = ours and "cluster" in columns.cells and not is_parquet(columns.path)
            cells = _cleaned(columns, labels, guarded=for_excel)
            flags = columns.get("flag") or [""] * len(cells)
            rows = list(zip(columns.cells[columns.file], cells, flags, strict=True))
            if for_excel and columns.file == "file_name":
                rows = self._as_they_lie(columns.path, rows)
                places = [[path] for path, _, _ in rows]
            else:
                places = self._places(columns)
            missing = list(columns.missing)
            for paths, (file, label, flag) in zip(places, rows, strict=True):
                missing += [file] if file and label and not paths else []
                for path in paths:
                    if flag in _FLAGS:
                        joined.reasons[path] = f"flagged {flag}"
                    elif label:
                        given[path].update(label.split(SEVERAL))
            if missing:
                joined.warnings.append(
                    f"{len(missing):,} row(s) of {columns.path} name no image here, "
                    f"such as {missing[0]}."
                )
        return _one_each(given, joined)

    def _places(self, columns: Columns) -> list[list[str]]:
        """Each row's image. It has several only if they are copies of each other."""
        folder = posixpath.join(posixpath.dirname(columns.path), "")
        cells = columns.cells[columns.file]
        for loosely in (False, True):
            found = [self._finder.find(cell, folder, loosely) if cell else [] for cell in cells]
            if any(found):
                break
        if folder and self._finder.holds_images(folder):
            own = [[path for path in paths if path.startswith(folder)] for paths in found]
            found = own if any(own) else found
        usual = split_kind(columns.path)
        splits = [split_kind(cell) for cell in columns.splits or [""] * len(cells)]
        return [
            self._narrowed(paths, split or usual or "train", cell, columns.path)
            for paths, split, cell in zip(found, splits, cells, strict=True)
        ]

    def _narrowed(self, paths: list[str], split: str, cell: str, table: str) -> list[str]:
        if len(paths) > 1:
            paths = [path for path in paths if _split_of(path) == split] or paths
        if len(paths) > 1 and any(self._content(p) != self._content(paths[0]) for p in paths[1:]):
            raise CdadError(
                f"{cell} in {table} could be {paths[0]} or {paths[1]}. "
                "Put the folder before each file name, or give only one of the folders."
            )
        return paths

    def _as_they_lie(
        self, table: str, rows: list[tuple[str, str, str]]
    ) -> list[tuple[str, str, str]]:
        """Exported class folders may since have been corrected by hand.

        So the table says only what each folder's name stands for.
        """
        home = posixpath.join(posixpath.dirname(table), "")
        meanings = {clean_name(file.split("/")[0]): (label, flag) for file, label, flag in rows}
        tops = {
            path: clean_name(path.removeprefix(home).split("/")[0])
            for path in self._images
            if path.startswith(home) and "/" in path.removeprefix(home)
        }
        return [(path, *meanings.get(top, (top, ""))) for path, top in tops.items()]


def _split_of(path: str) -> str | None:
    return next(filter(None, map(split_kind, reversed(path.split("/")[:-1]))), None)


def _cleaned(columns: Columns, labels: Labels, guarded: bool) -> list[str]:
    if broken := next((cell for cell in labels.cells if re.search("[\r\n]", cell)), None):
        raise CdadError(
            f"A label in {columns.path} runs over several lines, from {broken.splitlines()[0]!r}. "
            "Look for a quotation mark that is not closed."
        )
    cells = (_INVISIBLE.sub(" ", cell) for cell in labels.cells)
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
