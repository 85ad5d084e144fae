"""The command line. Heavy modules are imported inside the commands, so that --help is instant."""

import atexit
import gc
import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import cdad
from cdad.cli import answers
from cdad.cli.bench import bench, check_gpu
from cdad.cli.options import (
    AtLevel,
    BackboneName,
    Changes,
    ClassFile,
    Clusters,
    Device,
    Folders,
    LabelFile,
    MetadataFile,
    Out,
    Overwrite,
    Preset,
    Prompt,
    RunPath,
    Seed,
    Target,
    WordFile,
    ZipEncoding,
    print_outcome,
    progress_bar,
    read_words,
    resolve_settings,
    telling,
)
from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.locations import (
    DEMO_SOURCE,
    DEMO_TARGET,
    absolute,
    cache_folder,
    is_helper,
    under_torchrun,
)

app = typer.Typer(
    help="Sort unlabelled images into known classes, and discover the categories nobody labelled.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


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
    run: Annotated[Path | None, Argument(help="A finished run's folder, to open in place.")] = None,
    host: Annotated[str | None, Option(help="Any but 127.0.0.1 makes a public server.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 7860.")] = None,
    config: Preset = None,
    changes: Changes = None,
) -> None:
    """Start the web app."""
    from cdad.settings import parse_assignments
    from cdad.ui.server import serve as start

    chosen = parse_assignments(changes or [])
    start(host, port, config or _usual_preset(chosen.get("device")), chosen, run and absolute(run))


def _usual_preset(device: str | None) -> str:
    from cdad.settings import GPU_PRESET

    # Looking for the driver first spares every other machine the import of torch.
    if device not in (None, "auto", "cuda") or not shutil.which("nvidia-smi"):
        return "default"
    from cdad.encode.hardware import choose_hardware

    return GPU_PRESET if choose_hardware().is_cuda else "default"


@app.command()
def demo(
    out: Out,
    config: Preset = None,
    changes: Changes = None,
    backbone: BackboneName = None,
    clusters: Clusters = None,
    seed: Seed = None,
    device: Device = None,
    words: WordFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Train on the bundled hand signs: upright in 3D as labels, and drawn at any angle to sort."""
    changes = [*_demo_changes(config), *(changes or [])]
    discover([DEMO_SOURCE, DEMO_TARGET], **locals())


def _demo_changes(preset: str | None) -> list[str]:
    changes = resolve_settings(preset, None, {}).demo_changes()
    return [f"{key}={json.dumps(value)}" for key, value in changes.items()]


@app.command()
def discover(
    folders: Folders,
    out: Out,
    config: Preset = None,
    changes: Changes = None,
    backbone: BackboneName = None,
    clusters: Clusters = None,
    seed: Seed = None,
    device: Device = None,
    words: WordFile = None,
    overwrite: Overwrite = False,
    labels: LabelFile = None,
    zip_encoding: ZipEncoding = None,
    metadata: MetadataFile = None,
    classes: ClassFile = None,
    prompt: Prompt = None,
) -> None:
    """Train on both folders, and sort the target into known and new categories."""
    if len(folders) > 2:
        raise CdadError("Give one folder of labelled images, and one of images to sort.")
    source, target = [None, *map(absolute, folders)][-2], absolute(folders[-1])
    chosen: dict[str, Any] = {
        "backbone": backbone,
        "clusters": clusters,
        "seed": seed,
        "device": device,
        "prompt": prompt,
    }
    chosen |= {"input.labels": labels, "input.zip_encoding": zip_encoding}
    encoding = resolve_settings(config, changes, chosen).input.text_encoding
    for key, file in (("words", words), ("classes", classes)):
        chosen[key] = file and read_words(file, encoding)
    from cdad.pipeline.discover import run_discovery
    from cdad.settings import GPU_PRESET

    settings = resolve_settings(config, changes, chosen)
    on_gpu = None if config else resolve_settings(GPU_PRESET, changes, chosen)
    with ExitStack() as stack:
        if under_torchrun():
            from cdad.encode import shard
            from cdad.pipeline.torchrun import help_rank_0

            stack.enter_context(shard.process_group())
            if is_helper():
                help_rank_0({source or target, target}, settings)
                return
        report = stack.enter_context(progress_bar())
        how: dict[str, Any] = {"on_gpu": on_gpu, "metadata": metadata and absolute(metadata)}
        run_discovery(source, target, absolute(out), settings, report, overwrite=overwrite, **how)
    print_outcome(out)


@app.command()
def apply(
    run: RunPath,
    target: Target,
    out: Annotated[
        Path | None, Option(help="Make it a run of its own there, and leave RUN as it is.")
    ] = None,
    batch: Annotated[str | None, Option(help="The batch's name. By default its folder's.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
    zip_encoding: ZipEncoding = None,
    discover: Annotated[
        bool, Option("--discover", help="Group what fits no category into new ones.")
    ] = False,
    metadata: MetadataFile = None,
) -> None:
    """Sort a new batch with a finished run's names and corrections, and add it to the run."""
    from cdad.pipeline.apply import Addition, add_batch, sort_apart

    with progress_bar() as report:
        changes = {"device": device or "auto", "input.zip_encoding": zip_encoding}
        table = metadata and absolute(metadata)
        addition = Addition(absolute(run), changes, batch, report=report, metadata=table)
        if out is None:
            add_batch(addition, absolute(target), discover=discover)
        else:
            how = {"overwrite": overwrite, "discover": discover}
            sort_apart(addition, absolute(target), absolute(out), **how)
    print_outcome(out or run)


@app.command()
def retrain(
    run: RunPath,
    config: Annotated[
        str | None, Option(help="A preset or a YAML file, laid over the run's own settings.")
    ] = None,
    changes: Changes = None,
    device: Device = None,
) -> None:
    """Train a run again, with your corrections and confirmations as labels."""
    from cdad.pipeline.retrain import check_retraining, retraining_settings
    from cdad.project.opening import open_project
    from cdad.settings import layer_of, parse_assignments

    chosen = (
        layer_of(config or {}) | {"device": device or "auto"} | parse_assignments(changes or [])
    )
    project = open_project(absolute(run))
    check_retraining(project.assignments(), retraining_settings(project, chosen))
    from cdad.pipeline.retrain import run_retraining

    with progress_bar() as report:
        run_retraining(absolute(run), chosen, report)
    print_outcome(run)


@app.command()
def export(
    run: RunPath,
    dest: Annotated[Path, Argument(help="A new file or folder. A data set can go into a .zip.")],
    format: Annotated[
        str,
        Option(
            help="csv, parquet, folders, imagefolder, label-studio, fiftyone, coco, yolo or "
            "report. Or the model, as onnx or onnx-small."
        ),
    ] = "csv",
    images: Annotated[Path | None, Option(help="Where the target is now, if it has moved.")] = None,
    only_checked: Annotated[
        bool, Option("--only-checked", help="Only rows that you checked.")
    ] = False,
    min_confidence: Annotated[
        float | None, Option(help="Only checked rows, and those this sure.")
    ] = None,
    convert: Annotated[
        bool, Option("--convert", help="Plain JPEGs and PNGs, for any loader.")
    ] = False,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Go on without lost originals.")
    ] = False,
    level: AtLevel = "category",
    split: Annotated[
        str | None, Option(help="Shares of training, validation and test, such as 80,10,10.")
    ] = None,
    with_source: Annotated[bool, Option("--with-source", help="Add the labelled images.")] = False,
) -> None:
    """Write a run's result, or its model, for another tool."""
    try:
        shares = None if split is None else [float(part) for part in split.split(",")]
    except ValueError:
        raise CdadError(f"--split takes numbers, as in 80,10,10, not {split!r}.") from None
    with telling():
        written = cdad.Run.open(run).export(
            dest,
            format,
            images=images,
            only_checked=only_checked,
            min_confidence=min_confidence,
            convert=convert,
            skip_missing=skip_missing,
            level=level,
            split=shares,
            with_source=with_source,
        )
    print(f"Wrote {written}")


@app.command()
def evaluate(
    run: RunPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with the confusion.")] = False,
    by: Annotated[
        str | None, Option(help="A column of the metadata with the true classes.")
    ] = None,
) -> None:
    """Score a run against its target's subfolder names, or against a column."""
    result = cdad.Run.open(run).evaluate(by)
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
    if result["set_aside"]:
        print(f"{result['set_aside']:,} more are set aside, and are not counted")


@app.command()
def check(
    run: RunPath,
    repair: Annotated[bool, Option("--repair", help="Restore and rebuild what can be.")] = False,
) -> None:
    """Say which of a run's files are damaged."""
    from cdad.pipeline.repair import check as find_damage

    found = find_damage(absolute(run), repair=repair)
    print("\n".join(map(str, found)) or "Nothing is damaged.")
    if not all(damage.is_mended for damage in found):
        advice = "" if repair else " With --repair, cdad restores what it can."
        raise CdadError(f"{run} is damaged.{advice}")


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete it. Runs are kept.")] = False,
) -> None:
    """Show the size of the token cache, or clear it."""
    from cdad.encode.cache import cache_size, clear_cache

    if clear:
        clear_cache()
    print(f"{cache_size() / 1e6:,.0f} MB in {cache_folder()}")


for command in (*answers.COMMANDS, bench, check_gpu):
    app.command()(command)


def collect_seldom() -> None:
    """The imports make a million objects. Searching them for rubbish costs a run seconds."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    collect_seldom()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # A Windows pipe cannot print every name.
    try:
        with plain_file_errors():
            app(args=arguments, prog_name="cdad")
    except CdadError as error:
        print(f"cdad: {error}", file=sys.stderr)
        sys.exit(2)
