"""Write all the batches of a project out as one table, or as one data set."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cdad.common.errors import CdadError, plain_file_errors
from cdad.export import datasets
from cdad.export.destination import drafting
from cdad.export.formats import Choices, chosen
from cdad.project.history import History
from cdad.queries import batches as project
from cdad.queries.table import to_csv

# The others hold a map, and each batch has a map of its own.
FORMATS = ("csv", "folders", "imagefolder", "label-studio")


def export_project(
    batches: Sequence[History],
    originals: Sequence[Path | None],
    dest: Path,
    format: str,
    choices: Choices,
) -> tuple[Path, list[str]]:
    """Where it went, and what the person should know. A data set goes into a .zip."""
    if format not in FORMATS:
        raise CdadError(f"A project is exported as one of {', '.join(FORMATS)}.")
    layout, notes = datasets.LAYOUTS.get(format), []
    whole = pd.concat(project.tables(batches), keys=range(len(batches)))
    table = chosen(whole, choices, layout is not None)
    with plain_file_errors(), drafting(dest, zipped=layout is not None) as draft:
        if layout is None:
            draft.write_bytes(to_csv(table.sort_values(["batch", "path"])))
        else:
            parts = [
                datasets.Part(
                    batch.folder, table.loc[index], place or batch.folder.target_location()
                )
                for index, (batch, place) in enumerate(zip(batches, originals, strict=True))
                if index in table.index
            ]
            how = {"convert": choices.convert, "skip_missing": choices.skip_missing}
            notes = datasets.write(draft, parts, sorted(set(table["category"])), layout, **how)
    return dest, notes
