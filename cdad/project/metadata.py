"""Join a table to the images that a project already has."""

from dataclasses import replace
from pathlib import Path

from cdad.intake.layouts.classes import some
from cdad.intake.metadata import Joiner
from cdad.project import columns
from cdad.project.editor import Editor
from cdad.project.log import Entry
from cdad.project.sorting import Sorting
from cdad.settings.config import Config


def add_metadata(
    editor: Editor, table: Path, config: Config, batch: str | None = None, name: str | None = None
) -> tuple[Entry, list[str]]:
    """With what there is to say about it. `name` is what messages call the table."""
    project, target = editor.project, editor.project.target
    batches = [b for b in target.batches if batch is None or b == project.batch(batch)]
    # The first batch too has its name in front, or its 1.jpg would win over every other's.
    paths = {
        b.key: [f"{b.name}/" * (len(batches) > 1) + file for file in target.files(b)]
        for b in batches
    }
    digests = {
        path: digest
        for b in batches
        for path, digest in zip(paths[b.key], target.column(b, "digest"), strict=True)
    }
    found = Joiner(digests, digests.__getitem__, config.limits, config.input).given(table, name)

    def change(now: Sorting) -> Sorting:
        entry = project.log.last_id() + 1
        with project.database.transaction() as connection:
            for heading, cells in found.columns.items():
                for key, own in paths.items():
                    columns.insert(connection, entry, key, heading, (cells.get(p, "") for p in own))
        return replace(now, action=f"Added the metadata {some(list(found.columns), 4)}", moved=())

    return editor.edit(change), found.notes
