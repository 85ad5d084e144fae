"""The commands that ask about a finished run, or add to what is known of it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import cdad
from cdad.cli.options import AtLevel, Device, RunPath, telling
from cdad.common.errors import CdadError

if TYPE_CHECKING:
    import pandas as pd

AsCsv = Annotated[bool, Option("--csv", help="Print CSV, for a file or another program.")]


def findings(run: RunPath, as_csv: AsCsv = False) -> None:
    """List junk, duplicates, doubtful labels and outliers, worst first."""
    _show(cdad.Run.open(run).findings(), as_csv, "Nothing suspect was found.")


def search(
    run: RunPath,
    text: Annotated[str | None, Argument(help="What to look for, in English.")] = None,
    image: Annotated[Path | None, Option(help="Look for images like this one instead.")] = None,
    n: Annotated[int, Option("--n", "-n", min=1, help="How many to list.")] = 50,
    as_csv: AsCsv = False,
) -> None:
    """Find a run's images by words or by a picture."""
    if (text is None) == (image is None):
        raise CdadError("Give either some words, in quotes, or --image FILE.")
    with telling():
        _show(cdad.Run.open(run).search(image or text or "", n), as_csv, "There are no images.")


def predict(
    run: RunPath,
    images: Annotated[list[Path], Argument(help="Files, folders or archives.")],
    as_json: Annotated[bool, Option("--json", help="Print a JSON list.")] = False,
    as_csv: AsCsv = False,
    device: Device = None,
) -> None:
    """Say which category each image belongs in. The run stays as it is."""
    with telling():
        table = cdad.Run.open(run).predict(images, device=device or "auto")
    if as_json:
        print(json.dumps(table.to_dict("records"), indent=1))
    else:
        _show(table, as_csv, "There are no images.")


def counts(
    run: RunPath,
    by: Annotated[str | None, Option(help="batch, or any column of the metadata.")] = None,
    level: AtLevel = "category",
    as_csv: AsCsv = False,
) -> None:
    """Count each category, corrected by the spot check if there is one."""
    with telling():
        _show(cdad.Run.open(run).counts(by, level=level), as_csv, "There are no categories.")


def quality(run: RunPath, level: AtLevel = "category", as_csv: AsCsv = False) -> None:
    """Show each category's precision and recall, as the spot check has measured them."""
    table = cdad.Run.open(run).quality(level=level)["categories"]
    if table["precision"].isna().any():
        print("No spot check has measured these images yet.", file=sys.stderr)
    _show(table, as_csv, "There are no categories.")


def compare(
    run: RunPath,
    other: Annotated[
        Path | None, Argument(help="Another run of the pile. By default RUN without training.")
    ] = None,
    as_csv: AsCsv = False,
) -> None:
    """Show what two sortings of one pile do differently, and which the answers favour."""
    import pandas as pd

    table = cdad.Run.open(run).compare(other)
    moves = pd.DataFrame(table.attrs["differences"], columns=["other", "category", "images"])
    _show(table if as_csv else moves, as_csv, "The two sort every image alike.")
    print(table.attrs["verdict"], file=sys.stderr if as_csv else sys.stdout)


def metadata(
    run: RunPath,
    table: Annotated[Path, Argument(help="A table with a column of file names.")],
    batch: Annotated[str | None, Option(help="The one batch that it is about.")] = None,
    encoding: Annotated[str | None, Option(help="Of a CSV that is not Unicode.")] = None,
) -> None:
    """Join a table's columns to a run's images."""
    with telling():
        cdad.Run.open(run).add_metadata(table, batch=batch, encoding=encoding)


def group(
    run: RunPath,
    categories: Annotated[list[str] | None, Argument(help="Without any, suggest groups.")] = None,
    under: Annotated[str | None, Option(help="The group. Without it they leave theirs.")] = None,
) -> None:
    """Put categories in a group."""
    opened = cdad.Run.open(run)
    if categories:
        opened.group(categories, under)
        print(opened.history()["action"].iloc[-1])
        return
    from cdad.project.opening import open_project
    from cdad.queries.likeness import suggested_groups

    project = open_project(opened.path)
    names, found = project.assignments().names(), suggested_groups(project, project.assignments())
    lines = (f"Alike: {', '.join(names[id_] for id_ in each.ids)}" for each in found)
    print("\n".join(lines) or "No categories are much alike.")


def _show(table: "pd.DataFrame", as_csv: bool, if_empty: str) -> None:
    from cdad.project.table import to_csv

    if as_csv:
        sys.stdout.buffer.write(to_csv(table, byte_order_mark=False))
    else:
        text = table.to_string(index=False, na_rep="", float_format=lambda n: f"{round(n, 3):.10g}")
        print(if_empty if table.empty else text)


COMMANDS = (predict, findings, search, counts, quality, compare, metadata, group)
