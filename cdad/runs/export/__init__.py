"""Write a run out in the formats that other tools read, without touching the user's files."""

import shutil
import tempfile
from pathlib import Path

from cdad.errors import CdadError, plain_file_errors
from cdad.runs.export import datasets
from cdad.runs.export.report import report
from cdad.runs.folder import RunFolder
from cdad.runs.sorting import Sorting
from cdad.runs.table import assignments, to_csv

_FILE_NAMES = {"csv": "assignments.csv", "report": "report.html"}
FORMATS = ("csv", *datasets.LAYOUTS, "report")


def export(
    folder: RunFolder, sorting: Sorting, dest: Path, format: str, originals: Path | None = None
) -> Path:
    """A data set goes into a folder, or into a ZIP if `dest` ends in .zip."""
    if format not in FORMATS:
        raise CdadError(f"There is no format called {format!r}. Use one of {', '.join(FORMATS)}.")
    originals = originals or folder.target_location()
    if format in _FILE_NAMES and dest.is_dir():
        dest /= _FILE_NAMES[format]
    with plain_file_errors():
        if dest.exists() and not (dest.is_dir() and not any(dest.iterdir())):
            raise CdadError(
                f"{dest} already exists, and an export never overwrites. Choose a new name."
            )
        if format in datasets.LAYOUTS and dest.is_relative_to(originals):
            raise CdadError(f"{dest} is inside the target folder. Choose a place outside it.")
        home = dest if dest.is_dir() else dest.parent
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=home) as scratch:
            draft = Path(scratch) / "draft"
            if format == "csv":
                draft.write_bytes(to_csv(assignments(folder, sorting)))
            elif format == "report":
                draft.write_text(report(folder, sorting), encoding="utf-8")
            else:
                files = datasets.files(folder, sorting, format, originals)
                zipped = dest.suffix.lower() == ".zip" and not dest.is_dir()
                (datasets.write_zip if zipped else datasets.write_folder)(files, draft)
            for item in list(draft.iterdir()) if dest.is_dir() else [draft]:
                shutil.move(item, dest)
    return dest
