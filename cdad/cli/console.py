"""What a command shows while it runs, and when it ends."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cdad.common.locations import absolute
from cdad.common.progress import STAGES, Report, Update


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
    print(*outcome(project, project.sorting()), f"Wrote {out / ASSIGNMENTS}", sep="\n")
