"""The sheets of an Excel or OpenDocument workbook, as rows of values."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, PasswordError, load_workbook

from cdad.common.errors import CdadError

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
