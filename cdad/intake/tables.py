"""A CSV, workbook, JSON or Parquet file as rows of text. No cell is taken for a number or gap."""

import csv
import io
import json
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from python_calamine import CalamineError, PasswordError, load_workbook

from cdad.common.errors import CdadError
from cdad.common.text_files import as_text
from cdad.intake.pixels.formats import IMAGE_ENDINGS
from cdad.settings import Limits

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
if TYPE_CHECKING:
    import pyarrow.parquet as pq

SEVERAL = "\x1f"  # Between the items of a cell that held a list.
BINARY_STARTS = (b"PAR1", *SIGNATURES)
_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", *ENDINGS)
_TEXT_ENDINGS = (".txt", ".json", ".tab", ".lst", ".dat")
_JSON_NAMES = ("tasks.json", "samples.json", "metadata.json", "labels.json")
_SEPARATORS = ",;\t|"
_SOMETHING = re.compile(r"\S")
_CELLS_A_FILE = 100
_SAMPLE_LETTERS = 100_000


def sheets(
    path: str, data: bytes, most_cells: int, most_bytes: float
) -> Iterator[tuple[str, list[list[Any]]]]:
    """A merged cell's value is in each of its rows. Formulas give their last result."""
    try:
        if data.startswith(SIGNATURES[0]):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if unpacked > most_bytes:
                raise CdadError(f"{path} unpacks to more than limits.file_megabytes.")
        workbook = load_workbook(io.BytesIO(data))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name)
            most_cells -= sheet.height * sheet.width
            if most_cells < 0:
                raise CdadError(f"{path} has too many cells for limits.files. Give less at a time.")
            rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
            for (first, column), (last, _) in sheet.merged_cell_ranges or []:
                if first >= top and 0 <= column - left < sheet.width:
                    merged = rows[first - top : last - top + 1]
                    for row in merged:
                        row[column - left] = merged[0][column - left]
            yield name, rows
    except PasswordError as error:
        raise CdadError(f"{path} has a password. Save it again without one.") from error
    except (CalamineError, zipfile.BadZipFile) as error:
        raise CdadError(f"{path} cannot be read as a workbook ({error}). Save it again.") from error


def records_of(document: Any) -> list[Any]:
    match document:
        case {"images": [*images], "annotations": [*marks], "categories": [*categories]}:
            return _coco(images, marks, categories)
        case list():
            return [item if isinstance(item, dict) else {"item": item} for item in document]
        case dict():
            lists = [value for value in document.values() if _holds(value, dict)]
            if lists:  # As FiftyOne's samples.
                return max(lists, key=len)
            if isinstance(document.get("labels"), dict):
                return records_of(document["labels"])
            return [record for item in document.items() for record in _entry(*item)]
    return []


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _entry(key: str, value: Any) -> list[dict[str, Any]]:
    """Of a mapping from files to labels or to records, or from labels to their files."""
    if _holds(value, str) and value[0].lower().endswith(IMAGE_ENDINGS):
        return [{"file": file, "label": key} for file in value]
    return [{"file": key} | (value if isinstance(value, dict) else {"label": value})]


def _coco(images: list[Any], marks: list[Any], categories: list[Any]) -> list[dict[str, Any]]:
    def by_id(records: list[Any], field: str) -> dict[str, Any]:
        return {str(r.get("id")): r.get(field) for r in records if isinstance(r, dict)}

    files, names = by_id(images, "file_name"), by_id(categories, "name")
    return [
        {"file": files.get(str(m.get("image_id"))), "label": names.get(str(m.get("category_id")))}
        | ({"status": "predicted"} if str(m.get("score") or 1) not in ("1", "1.0") else {})
        for m in marks
        if isinstance(m, dict)
    ]


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """FiftyOne wraps a label in an object, and Label Studio in the result of a task."""
    match record:
        case {"data": dict(fields)} if {"annotations", "predictions"} & set(record):
            answers = record.get("annotations") or []
            texts = (value for value in fields.values() if isinstance(value, str))
            # The predictions that cdad exported are its own result, and any others are guesses.
            is_guessed = not _choices(answers) and "checked" not in fields
            return {
                "file": fields.get("image") or next(texts, None),
                "label": _choices(answers) or _choices(record.get("predictions")),
                "flag": None if answers else fields.get("flag"),
                "checked": fields.get("checked"),
                "status": "predicted" if is_guessed else None,
            }
    return {key: _unwrapped(value) for key, value in record.items()}


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return next((value[key] for key in ("label", "choices", "path") if key in value), None)
    return value


def _choices(answers: Any) -> Any:
    """Of the last answer that has any."""
    for answer in reversed(answers) if _holds(answers, dict) else []:
        for result in answer["result"] if _holds(answer.get("result"), dict) else []:
            match result:
                case {"value": {"choices": choices}}:
                    return choices
    return None


@dataclass(frozen=True)
class Table:
    path: str
    header: list[str] | None  # None if it is among the rows, or there is none.
    rows: list[list[str]]
    sheet: str = ""  # In a workbook of several.
    unread: str = ""  # The names and types of a Parquet file's columns that hold no plain cells.

    @property
    def name(self) -> str:
        return f"{self.path} ({self.sheet})" if self.sheet else self.path


def is_table(path: str) -> bool:
    return path.lower().endswith(_ENDINGS) or posixpath.basename(path).lower() in _JSON_NAMES


def may_be_table(path: str) -> bool:
    return is_table(path) or path.lower().endswith(_TEXT_ENDINGS)


def read_tables(
    path: str,
    data: bytes,
    is_image: Callable[[str], bool],
    limits: Limits,
    encoding: str | None = None,
) -> list[Table]:
    """One for each sheet. The cells for which `is_image` holds show a text's separator."""
    most_cells = limits.files * _CELLS_A_FILE
    if data.startswith(b"PAR1") or path.lower().endswith(".parquet"):
        return [_parquet(path, data, most_cells)]
    # By content, since many instruments write text and call it .xls.
    if data.startswith(SIGNATURES):
        every = sheets(path, data, most_cells, limits.file_megabytes * 1e6)
        filled = {name: [list(map(_text, row)) for row in rows] for name, rows in every if rows}
        tables = [
            Table(path, None, rows, name if len(filled) > 1 else "")
            for name, rows in filled.items()
        ]
        return tables or [Table(path, None, [])]
    text = as_text(data, path, encoding)
    if "\0" in text.rstrip("\0"):
        raise CdadError(f'{path} is not text. Save it again as "CSV UTF-8".')
    try:
        if path.lower().endswith((".json", ".jsonl", ".ndjson")):
            return [_json(path, text)]
        return [Table(path, None, _split(text, _separator(text[:_SAMPLE_LETTERS], is_image)))]
    except (csv.Error, RecursionError) as error:
        raise CdadError(f"{path} cannot be read as a table: {error}.") from error


def _split(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader]


def _separator(sample: str, is_image: Callable[[str], bool]) -> str:
    def merit(separator: str) -> tuple[int, int, int]:
        rows = _split(sample, separator)
        cells = sum(map(len, rows)) if separator != " " else 0
        files = sum(any(cell.lower().endswith(IMAGE_ENDINGS) for cell in row) for row in rows)
        return sum(any(map(is_image, row)) for row in rows), files, cells

    return max(_SEPARATORS + " ", key=merit)


def _json(path: str, text: str) -> Table:
    """One document, or one for each record."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
    records, end = [], 0
    while start := _SOMETHING.search(text, end):
        try:
            record, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            cause = f"line {error.lineno}: {error.msg}"
            raise CdadError(f"{path} is not valid JSON at {cause}.") from error
        records.append(record)
    if len(records) == 1 and (path.lower().endswith(".json") or isinstance(records[0], list)):
        records = records_of(records[0])
    records = [flat(record) for record in records if isinstance(record, dict)]
    header = list(dict.fromkeys(key for record in records for key in record))
    return Table(path, header, [[_text(record.get(key)) for key in header] for record in records])


def _parquet(path: str, data: bytes, most_cells: int) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(io.BytesIO(data))
        # Unlike text, a small Parquet file can hold any number of cells.
        if parquet.metadata.num_rows * parquet.metadata.num_columns > most_cells:
            raise CdadError(f"{path} has too many rows for limits.files. Give less at a time.")
        return arrow_table(path, parquet)
    except (pa.ArrowException, OSError) as error:
        raise CdadError(f"{path} is a damaged Parquet file. Download it again.") from error


def arrow_table(path: str, parquet: "pq.ParquetFile", leaving: str = "") -> Table:
    """Hugging Face's class numbers become their names. Bytes and vectors are not read."""
    import pyarrow as pa

    def is_wanted(kind: pa.DataType) -> bool:
        item = getattr(kind, "value_type", kind)
        vector = item is not kind and pa.types.is_floating(item)
        return not (vector or pa.types.is_nested(item) or "binary" in str(item))

    schema = parquet.schema_arrow
    header = [f.name for f in schema if f.name != leaving and is_wanted(f.type)]
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = features.get("info", {}).get("features", {})
    columns = []
    for name, column in zip(header, parquet.read(header, use_threads=False).columns, strict=True):
        feature = features.get(name)
        names = feature.get("names") if isinstance(feature, dict) else None
        numbered = dict(enumerate(names or []))
        columns.append([_text(numbered.get(v) if names else v) for v in column.to_pylist()])
    unread = " ".join(f"{f.name} {f.type}" for f in schema if f.name not in header)
    return Table(path, header, [list(row) for row in zip(*columns, strict=True)], unread=unread)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return SEVERAL.join(map(_text, value))
    if isinstance(value, float):  # A column of whole numbers turns into floats if it has a gap.
        return "" if value != value else repr(value).removesuffix(".0")
    return "" if value is None or isinstance(value, dict) else str(value).strip()
