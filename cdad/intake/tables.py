"""A CSV, JSON or Parquet file as rows of text. No cell is ever taken for a number or a gap."""

import csv
import io
import json
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from cdad.errors import CdadError

if TYPE_CHECKING:
    import pyarrow.parquet as pq

SEVERAL = "\x1f"  # Between the items of a cell that held a list.
_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_JSON_NAMES = ("tasks.json", "samples.json", "metadata.json", "labels.json")
_SEPARATORS = ",;\t|"
_CELLS_A_FILE = 100
_SAMPLE_LETTERS = 100_000


@dataclass(frozen=True)
class Table:
    path: str
    header: list[str] | None  # None if it is among the rows, or there is none.
    rows: list[list[str]]


def is_table(path: str) -> bool:
    return path.lower().endswith(_ENDINGS) or posixpath.basename(path).lower() in _JSON_NAMES


def read_table(path: str, data: bytes, is_image: Callable[[str], bool], most_files: int) -> Table:
    """`is_image` says whether a cell names one of the images, which shows the separator."""
    if data.startswith(b"PAR1"):
        return _parquet(path, data, most_files * _CELLS_A_FILE)
    try:
        text = data.decode("utf-8-sig")
        if path.lower().endswith((".json", ".jsonl", ".ndjson")):
            return _json(path, text)
        return Table(path, None, _split(text, _separator(text[:_SAMPLE_LETTERS], is_image)))
    except UnicodeDecodeError as error:
        raise CdadError(f'{path} is not UTF-8 text. Save it again as "CSV UTF-8".') from error
    except (csv.Error, RecursionError) as error:
        raise CdadError(f"{path} cannot be read as a table: {error}.") from error


def _split(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in reader]


def _separator(sample: str, is_image: Callable[[str], bool]) -> str:
    def merit(separator: str) -> tuple[int, int]:
        rows = _split(sample, separator)
        cells = sum(map(len, rows)) if separator != " " else 0
        return sum(any(map(is_image, row)) for row in rows), cells

    return max(_SEPARATORS + " ", key=merit)


def _json(path: str, text: str) -> Table:
    parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
    whole = path.lower().endswith(".json")
    records = []
    for number, line in enumerate([text] if whole else text.split("\n")):
        try:
            records += [parse(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            place = f"line {number + error.lineno}"
            raise CdadError(f"{path} is not valid JSON at {place}: {error.msg}.") from error
    if whole and records:
        records = _records(records[0])
    flat = [_flat(record) for record in records if isinstance(record, dict)]
    header = list(dict.fromkeys(key for record in flat for key in record))
    return Table(path, header, [[_text(record.get(key)) for key in header] for record in flat])


def _records(document: Any) -> list[Any]:
    """A list of records, FiftyOne's samples, or a mapping from files to labels."""
    if isinstance(document, dict) and not isinstance(document.get("samples"), list):
        return [{"file": file, "label": label} for file, label in document.items()]
    found = document["samples"] if isinstance(document, dict) else document
    return found if isinstance(found, list) else []


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """FiftyOne wraps a label in an object, and Label Studio in the result of a task."""
    match record:
        case {"data": {"image": str(address)} as fields}:
            answers = record.get("annotations") or []
            choices = _choices(answers) or _choices(record.get("predictions"))
            file = unquote(address.rpartition("?d=")[2])
            return {"file": file, "label": choices, "flag": None if answers else fields.get("flag")}
    return {
        key: value.get("label", value.get("path")) if isinstance(value, dict) else value
        for key, value in record.items()
    }


def _choices(answers: Any) -> Any:
    match answers:
        case [*_, {"result": [{"value": {"choices": choices}}, *_]}]:
            return choices
    return None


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
    return Table(path, header, [list(row) for row in zip(*columns, strict=True)])


def _text(value: Any) -> str:
    if isinstance(value, list):
        return SEVERAL.join(map(_text, value))
    if isinstance(value, float):  # A column of whole numbers turns into floats if it has a gap.
        return "" if value != value else repr(value).removesuffix(".0")
    return "" if value is None or isinstance(value, dict) else str(value).strip()
