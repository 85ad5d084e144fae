"""Find a table's header, the column that names the files, and the one that holds the labels."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

from cdad.common.errors import CdadError, Unclear
from cdad.intake.containers.shards import FILE_COLUMN
from cdad.intake.layouts.finder import ImageMatcher
from cdad.intake.layouts.folders import are_lots, is_only_a_holder
from cdad.intake.pixels.formats import IMAGE_ENDINGS
from cdad.intake.tables import SEVERAL, Table

# Likeliest first. Headings are compared in lower case, without spaces and punctuation.
FILE_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        FILE_COLUMN.replace(" ", ""),
        "filename|filepath",
        r"(image|img|file|photo|picture)(file|name|path|id)*s?|path|fname",
        "id|name",
    )
]
_LABEL_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        r"(class|fine|true)?(labels?|class|classes|category|categories)(name|id|idx|index|text)?",
        "objectannotationcategory",  # EcoTaxa's.
        r"(target|species|breed|diagnosis|groundtruth|y|choices?)(name|id)?",
    )
]
_SPLIT_HEADING = re.compile("(data)?(split|set|subset|partition)|usage")
_COUNTER_HEADING = re.compile(r"|unnamed\d+|index(level\d+)?|row|fold|kfold")
# What Label Studio adds to each row.
_BOOKKEEPING = re.compile("annotationid|annotator|(created|updated)at|leadtime|agreement")
_FOLDER_HEADING = re.compile(r"(sub|parent|relative|root|image)?(folder|dir|directory|path)(name)?")
# What is said of an image beside its class.
_FACT_HEADING = re.compile(
    r"(image|img|file|photo)?(id|width|height|size|bytes|format|md5|sha\d*|hash|url|link|source"
    r"|photographer|author|owner|credits?|licen[cs]e|copyright|caption|title|description|notes?"
    r"|comments?|date|time|datetime|timestamp|year|camera|lens|lat(itude)?|lon(gitude)?"
    r"|[xywh]\d?|[xy](min|max))"
)
# A model's output: in a column of its own, or in rows that another column marks.
_GUESS_HEADING = re.compile(
    r"(pred(ict(ed|ions?))?|top1|guess(ed)?|suggested)(label|class|category|species|name|taxon)*s?"
    r"|(auto|model|machine|ai|ml)(label|class|category|species|prediction)|(label|class|y)pred\w*"
)
_STATUS_HEADING = re.compile(
    "(object)?(annotation|label|review|validation|classification)(status|state|method|source)"
    "|status|(identified|classified|label+ed|annotated)by"
)
_GUESSED = re.compile(
    "predict(ed|ion)|dubious|machine|model|computervision|ai|auto(matic|mated)?"
    "|(un|not)(validated|verified|reviewed|confirmed)"
)
_CHECKED_HEADING = re.compile("(is|human)?(validated|verified|reviewed|confirmed)")
_TYPE_ROW = re.compile(r"\[[tf]\]")  # Below EcoTaxa's header.
_NO_CLASS = ("unlabeled", "unlabelled")  # Roboflow's column for images without a class.
_YES = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
_NO = re.compile(r"|0([.,]0*)?(e\+?0+)?|false|no", re.IGNORECASE)


def cut_header(
    path: str, rows: list[list[str]], file: int, finder: ImageMatcher
) -> tuple[list[str], list[list[str]]]:
    """The header is above the first image. Titles may be above it, and missing images below."""
    first = next(n for n, row in enumerate(rows) if finder.knows(row[file]))
    above = [n for n in range(first + 1) if sum(map(bool, rows[n])) > 1 or not any(rows[first][1:])]
    named = [n for n in above if any(h.fullmatch(plain(rows[n][file])) for h in FILE_HEADINGS)]
    unlike = [n for n in above if n < first and not _like_a_file(rows[n][file], rows[first][file])]
    if not (named or unlike):
        return [""] * len(rows[0]), rows[min(above, default=0) :]
    header = rows[(named or unlike)[-1]]
    rows = [row for row in rows[(named or unlike)[-1] + 1 :] if row != header]
    last = max(n for n, name in enumerate(header) if name)
    if longer := next((r for r in rows if any(r[last + 1 :]) and finder.knows(r[file])), None):
        raise CdadError(
            f"The row of {longer[file]} in {path} has more cells than the header. "
            "Give each column a heading, and put quotes around a label that holds the separator."
        )
    return header, rows


def _like_a_file(cell: str, example: str) -> bool:
    if example.lower().endswith(IMAGE_ENDINGS):
        return cell.lower().endswith(IMAGE_ENDINGS)
    return any(map(str.isdigit, cell))


def distinct_headings(header: list[str]) -> list[str]:
    """A column goes by its number if there is no header, or its heading is taken in any case."""
    folded = [name.casefold() for name in header]
    return [
        str(n + 1) if not any(header) else f"{name} ({n + 1})" if folded[n] in folded[:n] else name
        for n, name in enumerate(header)
    ]


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


class Evidence(IntEnum):
    """Why a column is taken for the labels."""

    NO_OTHER = 0
    ITS_NAME = 1


@dataclass(frozen=True)
class Labels:
    cells: Sequence[str]
    column: str  # As a sentence would name it.
    evidence: Evidence = Evidence.ITS_NAME


@dataclass(frozen=True)
class Columns:
    path: str
    cells: dict[str, list[str]]  # By heading.
    file: str
    missing: list[str]  # What the other rows name, which are left out of `cells`.
    folders: list[str]  # The columns that only say where a file is.
    sheet: str
    name: str

    @classmethod
    def of(cls, table: Table, finder: ImageMatcher, file_column: str | None) -> "Columns | None":
        """None for a table that names none of the images."""
        rows = [row for row in table.rows if any(row)]
        width = max(map(len, rows), default=0)
        rows = [row + [""] * (width - len(row)) for row in rows]
        hits = [sum(map(finder.knows, set(column))) for column in zip(*rows, strict=True)]
        if not any(hits):
            return None
        header = table.header
        if header is None:
            header, rows = cut_header(table.name, rows, hits.index(max(hits)), finder)
        names = distinct_headings(header)
        cells = {name: [row[n] for row in rows] for n, name in enumerate(names)}
        naming = {name: hit for name, hit in zip(names, hits, strict=True) if 2 * hit > max(hits)}
        file = _chosen(file_column, names) or _file_column(table.name, naming, cells, finder)
        # A row of totals or units must not decide what kind of column it is in.
        here = [finder.knows(cell) for cell in cells[file]]
        missing = [
            cell
            for cell, known in zip(cells[file], here, strict=True)
            if cell and not known and not _TYPE_ROW.fullmatch(cell)
        ]
        used = {name: list(itertools.compress(cells[name], here)) for name in names}
        used = {name: column for name, column in used.items() if name or any(column)}
        folders = [name for name in used if _names_folders(name, used[name], finder)]
        return cls(table.path, used, file, missing, folders, table.sheet, table.name)

    def get(self, heading: str) -> list[str] | None:
        return self.cells.get(_chosen(heading, list(self.cells)) or "")

    @property
    def is_ours(self) -> bool:
        """Whether it is a table of assignments, whose further columns are metadata."""
        return {"category", "kind", "confidence", "origin"} <= self.cells.keys()

    @property
    def splits(self) -> list[str] | None:
        return next((c for n, c in self.cells.items() if _SPLIT_HEADING.fullmatch(plain(n))), None)

    def guesses(self, labels: Sequence[str]) -> list[str]:
        """For each row, the cell which says that no person has checked its label, if one does."""
        found = [""] * len(labels)
        for name, cells in self.cells.items():
            if _STATUS_HEADING.fullmatch(plain(name)) and cells is not labels:
                marks = {cell for cell in set(cells) if _GUESSED.fullmatch(plain(cell))}
            elif _CHECKED_HEADING.fullmatch(plain(name)) and _are_marks(cells) and any(cells):
                marks = set(filter(_NO.fullmatch, cells)) if cells is not labels else set()
            else:
                continue
            rows = zip(found, cells, strict=True)
            found = [f"{name} is {cell or 'empty'}" if cell in marks else old for old, cell in rows]
        return found

    @property
    def names_its_labels(self) -> bool:
        others = self._possible()
        one_hot = sum(_are_marks(self.cells[name]) for name in others) > 1
        return any(map(is_label_heading, others)) or (one_hot and self._is_one_hot())

    def _is_one_hot(self) -> bool:
        try:
            return (found := self.labels(None)) is not None and found.evidence == Evidence.ITS_NAME
        except Unclear:
            return False

    def rivals(self, folders: Collection[str]) -> list[Labels]:
        """The columns that could be labels in place of `folders`, whose names are in lower case."""
        is_headed = any(heading.fullmatch(plain(self.file)) for heading in FILE_HEADINGS)
        if not is_headed and "".join(self.cells[self.file]).isdecimal():
            return []  # Any count of days or epochs would seem to name 1.jpg and 2.jpg.
        others = [name for name in self._possible() if not _FACT_HEADING.fullmatch(plain(name))]
        return [
            self._single(name, Evidence.NO_OTHER)
            for name in others
            if (values := {cell.casefold() for cell in self.cells[name] if cell})
            and 1 < len(values) < len(self.cells[name]) * 0.75
            and not (values <= set(folders) or all(map(is_only_a_holder, values)))
            and (len(others) == 1 or any(map(str.isalpha, "".join(values))))
        ]

    def _possible(self) -> list[str]:
        """The columns that are filled in, and are not plainly something else than labels."""
        kinds = (_SPLIT_HEADING, _COUNTER_HEADING)
        names = [
            name
            for name, cells in self.cells.items()
            if name != self.file
            and any(cells)
            and (_are_marks(cells) or not any(kind.fullmatch(plain(name)) for kind in kinds))
        ]
        if "annotation_id" in self.cells:
            names = [n for n in names if n != "id" and not _BOOKKEEPING.fullmatch(plain(n))]
        return [name for name in names if name not in self.folders] or names

    def labels(self, label_column: str | None) -> Labels | None:
        """None if no column could hold labels. Raises Unclear if several could."""
        if label_column is not None:
            others = [n for n, cells in self.cells.items() if n != self.file and any(cells)]
            if name := _chosen(label_column, others):
                return self._single(name)
            raise self._unclear(f"{self.name} has no labels under {label_column}.", others)
        if self.is_ours:
            return self._single("category")
        others = self._possible()
        marks = [name for name in others if _are_marks(self.cells[name])]
        if len(marks) > 1 and marks == others and (found := self._one_hot(marks)):
            return found
        for heading in _LABEL_HEADINGS:
            if named := [name for name in others if heading.fullmatch(plain(name))]:
                return self._one_of(named, others, Evidence.ITS_NAME)
            if any(heading.fullmatch(plain(name)) for name in self.cells if name != self.file):
                return None  # The column is there, and has not been filled in.
        if guessed := [name for name in others if _GUESS_HEADING.fullmatch(plain(name))]:
            cause = f"{guessed[0]} in {self.name} seems to hold a model's guesses, and no labels."
            raise self._unclear(f"{cause} Some column must have the labels.", others)
        # Captions, sizes and ids differ in nearly every row, and labels do not.
        repeating = [n for n in others if 1 < len(set(self.cells[n])) < len(self.cells[n]) * 0.75]
        if len(marks) > 1 and marks == repeating and (found := self._one_hot(marks)):
            return found
        if not others:
            return None
        return self._one_of(others if repeating else [], others, Evidence.NO_OTHER)

    def _one_of(self, names: list[str], others: list[str], evidence: Evidence) -> Labels:
        """Columns that group the rows alike are a class's number and its name."""
        columns = [self.cells[name] for name in names]
        groups = len(set(zip(*columns, strict=True)))
        if not names or any(len(set(column)) != groups for column in columns):
            raise self._unclear(
                f"It is not plain which column of {self.name} has the labels.", others
            )
        name = min(names, key=lambda name: "".join(self.cells[name]).isdecimal())
        return self._single(name, evidence)

    def _single(self, name: str, evidence: Evidence = Evidence.ITS_NAME) -> Labels:
        return Labels(self.cells[name], f'the column "{name}"', evidence)

    def _one_hot(self, names: list[str]) -> Labels | None:
        """None if most rows have several marks, as attributes would."""
        names = [name for name in names if plain(name) not in _NO_CLASS]
        cells = [
            SEVERAL.join(n for n, mark in zip(names, row, strict=True) if _YES.fullmatch(mark))
            for row in zip(*map(self.cells.__getitem__, names), strict=True)
        ]
        single = 2 * sum(SEVERAL in cell for cell in cells) < len(cells)
        return Labels(cells, "the one-hot columns") if single else None

    def _unclear(self, cause: str, names: list[str]) -> Unclear:
        options = {name: f"{name} ({_first(self.cells[name]):.30}, …)" for name in names}
        return Unclear(f"{cause} Which is it?", "label_column", options)


def is_label_heading(heading: str) -> bool:
    return any(pattern.fullmatch(plain(heading)) for pattern in _LABEL_HEADINGS)


def _names_folders(heading: str, cells: list[str], finder: ImageMatcher) -> bool:
    names = set(cells) - {""}
    return (
        not is_label_heading(heading)
        and bool(_FOLDER_HEADING.fullmatch(plain(heading)) or are_lots(names))
        and any(map(finder.knows_folder, names))
    )


def _file_column(
    path: str, naming: dict[str, int], cells: dict[str, list[str]], finder: ImageMatcher
) -> str:
    def rank(name: str) -> tuple[bool, bool, int]:
        by_name = [not heading.fullmatch(plain(name)) for heading in FILE_HEADINGS]
        whole = _first(cells[name]).lower().endswith(IMAGE_ENDINGS)
        return by_name[0], not whole, [*by_name, False].index(False)

    best = min(map(rank, naming))
    names = [name for name in naming if rank(name) == best]
    if len(names) > 1:
        found = {name: [finder.find(cell, "", True) for cell in cells[name]] for name in names}
        names.sort(key=lambda name: sum(map(len, found[name])))
        for other in names[1:]:
            if not all(
                set(a) <= set(b) for a, b in zip(found[names[0]], found[other], strict=True)
            ):
                cause = f"Several columns of {path} name images. Which are the labels for?"
                raise Unclear(cause, "file_column", {name: name for name in names})
    return names[0]


def _chosen(wanted: str | None, names: list[str]) -> str | None:
    if wanted is None or wanted in names:
        return wanted
    return next((name for name in names if name.casefold() == wanted.strip().casefold()), None)


def _are_marks(cells: list[str]) -> bool:
    return all(_YES.fullmatch(cell) or _NO.fullmatch(cell) for cell in set(cells))


def _first(cells: list[str]) -> str:
    return next(filter(None, cells), "")
