"""The command line. Heavy modules are imported inside the commands, so that --help is instant."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import cdad
from cdad.errors import CdadError, plain_file_errors
from cdad.locations import DEMO_SOURCE, DEMO_TARGET, absolute, cache_folder
from cdad.progress import STAGES, Report, Update

if TYPE_CHECKING:
    from cdad.config import Config

app = typer.Typer(
    help="Sort unlabelled images into known classes, and discover the categories nobody labelled.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Source = Annotated[
    Path, Argument(help="Labelled images: a folder or ZIP with a subfolder per class.")
]
Target = Annotated[Path, Argument(help="Images to sort: a folder or ZIP.")]
RunPath = Annotated[Path, Argument(help="A finished run's folder.")]
Out = Annotated[Path, Option(help="A new or empty folder for the run.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
Preset = Annotated[str, Option("--config", help="default, quick, paper or a YAML file.")]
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
WordFile = Annotated[Path | None, Option(help="A UTF-8 file of candidate names, one a line.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cdad {cdad.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def serve(
    host: Annotated[str | None, Option(help="Any but 127.0.0.1 makes a public server.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 7860.")] = None,
    config: Preset = "default",
    changes: Changes = None,
) -> None:
    """Start the web app."""
    from cdad.config import parse_assignments
    from cdad.ui.server import serve as start

    start(host, port, config, parse_assignments(changes or []))


@app.command()
def demo(
    out: Out,
    config: Preset = "default",
    changes: Changes = None,
    backbone: BackboneName = None,
    clusters: Clusters = None,
    seed: Seed = None,
    device: Device = None,
    words: WordFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Discover on the bundled images: 3D emoji as labels, line drawings to sort."""
    discover(DEMO_SOURCE, DEMO_TARGET, **locals())


@app.command()
def discover(
    source: Source,
    target: Target,
    out: Out,
    config: Preset = "default",
    changes: Changes = None,
    backbone: BackboneName = None,
    clusters: Clusters = None,
    seed: Seed = None,
    device: Device = None,
    words: WordFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Train on both folders, and sort the target into known and new categories."""
    chosen = {"backbone": backbone, "clusters": clusters, "seed": seed, "device": device}
    settings = _settings(config, changes, chosen | {"words": words and _read_words(words)})
    from cdad.pipeline.discovering import help_with_trunk, run_discovery
    from cdad.trunk import shard

    with shard.process_group():
        if shard.is_helper():
            help_with_trunk(settings)
            return
        with _progress_bar() as report:
            source, target = absolute(source), absolute(target)
            run_discovery(source, target, absolute(out), settings, report, overwrite=overwrite)
    _print_outcome(out)


@app.command()
def apply(
    run: RunPath, target: Target, out: Out, device: Device = None, overwrite: Overwrite = False
) -> None:
    """Sort a new batch with a finished run's names and corrections, without training."""
    from cdad.pipeline.applying import run_apply

    with _progress_bar() as report:
        changes = {"device": device or "auto"}
        run_apply(
            absolute(run), absolute(target), absolute(out), changes, report, overwrite=overwrite
        )
    _print_outcome(out)


@app.command()
def export(
    run: RunPath,
    dest: Annotated[Path, Argument(help="A new file or folder. A data set can go into a .zip.")],
    format: Annotated[
        str, Option(help="csv, folders, imagefolder, label-studio or report.")
    ] = "csv",
    images: Annotated[Path | None, Option(help="Where the target is now, if it has moved.")] = None,
) -> None:
    """Write a run's result for another tool."""
    print(f"Wrote {cdad.Run.open(run).export(dest, format, images=images)}")


@app.command()
def evaluate(
    run: RunPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with the confusion.")] = False,
) -> None:
    """Score a run against its target's subfolder names."""
    result = cdad.Run.open(run).evaluate()
    if as_json:
        print(json.dumps(result, indent=1))
        return
    for name in ("all", "old", "new", "named"):
        print(
            f"{name.title():6}{'n/a' if result[name] is None else format(result[name], '.1f'):>6}"
        )
    print(
        "{images:,} images in {classes} classes, sorted into {categories} categories".format(
            **result
        )
    )


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete it. Runs are kept.")] = False,
) -> None:
    """Show the size of the token cache, or clear it."""
    from cdad.trunk.cache import cache_size, clear_cache

    if clear:
        clear_cache()
    print(f"{cache_size() / 1e6:,.0f} MB in {cache_folder()}")


@app.command()
def bench(
    data: Annotated[
        Path, Argument(help="A <domain>/<class>/<image> or <class>/<image> tree, or CIFAR.")
    ],
    known: Annotated[int, Option(min=2, help="How many classes, in sorted order, are labelled.")],
    method: Annotated[
        str, Option(help="default, paper, kmeans, gcd or simgcd; commas for several.")
    ] = "default",
    pairs: Annotated[
        str | None, Option(metavar="S:T,...", help="By default all ordered pairs.")
    ] = None,
    limit: Annotated[int | None, Option(min=2, help="At most this many images a class.")] = None,
    json_file: Annotated[
        Path | None, Option("--json", help="Write results here, and resume from it.")
    ] = None,
    study: Annotated[
        str | None, Option(help="A comparison to run, such as training, stress or components.")
    ] = None,
    give_k: Annotated[bool, Option("--give-k", help="Tell every method the true number.")] = False,
    seeds: Annotated[int, Option(min=1, help="Repeat with this many seeds.")] = 1,
    split: Annotated[int, Option(min=0, help="Above 0, draw the known classes at random.")] = 0,
    classes: Annotated[
        int | None, Option(min=2, help="Use only this many, drawn at random.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the study into this image file.")] = None,
    config: Preset = "default",
    changes: Changes = None,
    backbone: BackboneName = None,
    seed: Seed = None,
    device: Device = None,
) -> None:
    """Measure accuracy on a labelled data set, through the pipeline that users run."""
    from cdad.bench.protocol import Protocol
    from cdad.bench.runner import run_bench
    from cdad.bench.studies import variants
    from cdad.config import parse_assignments

    chosen = {"backbone": backbone, "seed": seed, "device": device}
    overrides = parse_assignments(changes or []) | {
        k: v for k, v in chosen.items() if v is not None
    }
    base = _settings(config, changes, chosen)
    protocol = Protocol(absolute(data), known, pairs, limit, classes, split)
    rows = variants(base, overrides, method.split(","), study, give_k)
    with _progress_bar() as report:
        run_bench(protocol, rows, seeds, json_file, plot, report)


def _settings(preset: str, changes: list[str] | None, chosen: dict[str, Any]) -> "Config":
    from cdad.config import load_config, parse_assignments

    config = load_config(preset).updated(parse_assignments(changes or []))
    return config.updated({key: value for key, value in chosen.items() if value is not None})


def _read_words(path: Path) -> list[str]:
    from cdad.config import split_words

    try:
        words = split_words(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise CdadError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    if not words:
        raise CdadError(f"{path} holds no words.")
    return words


@contextmanager
def _progress_bar() -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[detail]}"))
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task, stage = bar.add_task("Starting", total=None, detail=""), ""

        def report(update: Update) -> None:
            nonlocal stage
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


def _print_outcome(out: Path) -> None:
    from cdad.runs.folder import ASSIGNMENTS, RunFolder
    from cdad.runs.history import History
    from cdad.runs.overview import outcome

    folder = RunFolder(absolute(out))
    print(*outcome(folder, History(folder).current()), f"Wrote {out / ASSIGNMENTS}", sep="\n")


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # A Windows pipe cannot print every name.
    try:
        with plain_file_errors():
            app(args=arguments, prog_name="cdad")
    except CdadError as error:
        print(f"cdad: {error}", file=sys.stderr)
        sys.exit(2)
