"""Open a project, after bringing it up to the present format."""

from pathlib import Path

from cdad.common import atomic
from cdad.common.errors import CdadError, plain_file_errors
from cdad.project.arrays import reading
from cdad.project.folder import FORMAT, MANIFEST
from cdad.project.migrations.runs import migrated
from cdad.project.store import Project


def open_project(path: Path) -> Project:
    with plain_file_errors():
        if (version := format_of(path)) > FORMAT:
            raise CdadError(
                f"{path} has format version {version}, and this cdad reads up to {FORMAT}. "
                "Upgrade cdad to open it."
            )
        atomic.sweep(path)
        return Project(migrated(path, version), path)


def format_of(path: Path) -> int:
    if not (path / MANIFEST).is_file():
        raise CdadError(f"{path} does not hold a finished run.")
    with reading(path / MANIFEST) as file:
        return int(atomic.read_json(file)["format"])
