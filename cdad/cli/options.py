"""What commands share: their options, and what they show while they run and when they end."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cdad.common.errors import CdadError
from cdad.common.locations import absolute
from cdad.common.progress import STAGES, Report, Update
from cdad.common.text_files import as_text, split_words

if TYPE_CHECKING:
    from cdad.settings import Config

Folders = Annotated[
    list[Path],
    Argument(
        metavar="[SOURCE] TARGET",
        help="Labelled images, with class folders or a table, if you have any. Then the images "
        "to sort. Each is a folder or archive.",
    ),
]
Target = Annotated[Path, Argument(help="Images to sort: a folder, archive or Parquet file.")]
RunPath = Annotated[Path, Argument(help="A finished run's folder.")]
Out = Annotated[Path, Option(help="A new or empty folder for the run.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
Preset = Annotated[
    str | None,
    Option(
        "--config", help="default, thorough, quick, paper, dino or a YAML file. On a GPU, thorough."
    ),
]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
BackboneName = Annotated[
    str | None,
    Option(help="siglip-base, dinov2-small, dinov2-base, dino-base, a Hub name or a folder."),
]
Clusters = Annotated[int | None, Option(help="All categories in the target, known and new.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same result.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or mps.")]
WordFile = Annotated[Path | None, Option(help="Candidate names: one a line, a CSV or a JSON list.")]
ClassFile = Annotated[
    Path | None, Option(help="Names of known classes that need no labelled image, as for --words.")
]
Prompt = Annotated[
    str | None, Option(help='The sentence for a name, such as "a chess piece: the {}".')
]

LabelFile = Annotated[
    Path | None, Option(help="SOURCE's labels: a CSV, workbook, JSON or Parquet.")
]
MetadataFile = Annotated[
    Path | None, Option(help="A table about TARGET's images, such as each one's station.")
]
AtLevel = Annotated[Literal["category", "group"], Option(help="A group is then one category.")]
ZipEncoding = Annotated[str | None, Option(help="Of a ZIP's file names, such as cp932 or cp866.")]


def resolve_settings(
    preset: str | None, changes: list[str] | None, chosen: dict[str, Any]
) -> "Config":
    from cdad.settings import load_config, parse_assignments

    config = load_config(preset or "default").updated(parse_assignments(changes or []))
    return config.updated({key: value for key, value in chosen.items() if value is not None})


def read_words(path: Path, encoding: str | None = None) -> list[str]:
    words = split_words(as_text(path.read_bytes(), str(path), encoding), str(path))
    if not words:
        raise CdadError(f"{path} holds no words.")
    return words


@contextmanager
def progress_bar() -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[detail]}"))
    with (
        telling(),
        Progress(
            *columns,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        ) as bar,
    ):
        task, stage, device = bar.add_task("Starting", total=None, detail=""), "", ""

        def report(update: Update) -> None:
            nonlocal stage, device
            if look := update.first_look:
                largest = (f"{g.name or 'new'} {g.share:.0%}" for g in look.groups[:8])
                said = f"{look.in_words()} The largest: {', '.join(largest)}."
                console.print(said, markup=False, highlight=False)
            if update.device != device:
                device = update.device
                console.print(device, markup=False, highlight=False)
            if update.stage != stage and not console.is_terminal:
                console.print(STAGES[update.stage])
            stage = update.stage
            detail = f"{update.done:,}/{update.total:,}" if update.total > 1 else ""
            if update.seconds_left is not None:
                detail += "  about {}:{:02} left".format(*divmod(round(update.seconds_left), 60))
            bar.update(
                task,
                description=STAGES[stage],
                completed=update.done,
                total=update.total,
                detail=detail,
            )

        yield report


@contextmanager
def telling() -> Iterator[None]:
    """Print remarks as they are made, such as how the input was understood."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(record.getMessage(), file=sys.stderr)  # A progress bar replaces sys.stderr.

    log, handler = logging.getLogger("cdad"), Handler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


def print_outcome(out: Path) -> None:
    from cdad.project.folder import ASSIGNMENTS
    from cdad.project.opening import open_project
    from cdad.queries.overview import outcome

    project = open_project(absolute(out))
    print(*outcome(project, project.assignments()), f"Wrote {out / ASSIGNMENTS}", sep="\n")
