"""Give a project the metadata of a new batch, or join a table to the images that it has."""

from dataclasses import replace
from pathlib import Path

from cdad.intake.containers.entries import NO_BOX
from cdad.intake.layouts.classes import some
from cdad.intake.metadata import Joiner
from cdad.intake.pixels.capture import NO_CAPTURE, Capture
from cdad.intake.scan import Side
from cdad.project import columns
from cdad.project.assignments import Assignments
from cdad.project.editor import Editor
from cdad.project.log import LogEntry
from cdad.settings import Config


def columns_of(side: Side) -> dict[str, list[str]]:
    """By heading, a cell for each picture and then for each file without a detection."""
    empty = sorted(path for path, reason in side.skipped if reason.startswith(NO_BOX))
    files = [picture.file for picture in side.pictures] + empty
    captures = [picture.capture for picture in side.pictures] + [NO_CAPTURE] * len(empty)
    found = {name: [getattr(capture, name) for capture in captures] for name in Capture._fields}
    for heading, cells in side.columns.items():
        under = found.get(heading) or [""] * len(files)
        found[heading] = [cells.get(file, cell) for file, cell in zip(files, under, strict=True)]
    return found


def add_metadata(
    editor: Editor, table: Path, config: Config, batch: str | None = None, name: str | None = None
) -> tuple[LogEntry, list[str]]:
    """With what there is to say about it. `name` is what messages call the table."""
    project, target = editor.project, editor.project.target
    batches = [b for b in target.batches if batch is None or b == project.batch(batch)]
    paths = {}
    digests: dict[str, str] = {}
    for b in batches:
        # The first batch too has its name in front, or its 1.jpg would win over every other's.
        prefix = f"{b.name}/" if len(batches) > 1 else ""
        files = [prefix + file for file in target.files(b)]
        empty = [prefix + file for file in columns.empty_files(project.database, b.key)]
        paths[b.key] = files + empty
        digests.update(zip(files + empty, target.column(b, "digest") + empty, strict=True))
    found = Joiner(digests, digests.__getitem__, config.limits, config.input).given(table, name)

    def change(now: Assignments) -> Assignments:
        entry = project.log.last_id() + 1
        with project.database.transaction() as connection:
            for heading, cells in found.columns.items():
                for key, own in paths.items():
                    columns.insert(connection, entry, key, heading, (cells.get(p, "") for p in own))
        return replace(now, action=f"Added the metadata {some(list(found.columns), 4)}", moved=())

    return editor.edit(change), found.notes
