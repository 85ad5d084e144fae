"""The commands that measure: `bench` and `check-gpu`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cdad.cli.options import (
    BackboneName,
    Changes,
    Device,
    Preset,
    Seed,
    progress_bar,
    resolve_settings,
)
from cdad.common.locations import absolute


def bench(
    data: Annotated[
        Path,
        Argument(
            help="A folder with source and target, a [<domain>/]<class>/<image> tree, or CIFAR."
        ),
    ],
    known: Annotated[
        int | None, Option(min=2, help="How many classes, in sorted order, are labelled.")
    ] = None,
    method: Annotated[
        str, Option(help="default, thorough, paper, kmeans, gcd or simgcd; commas for several.")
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
    from cdad.research.protocol import Protocol
    from cdad.research.runner import run_bench
    from cdad.research.studies import variants
    from cdad.settings import parse_assignments

    chosen = {"backbone": backbone, "seed": seed, "device": device}
    overrides = parse_assignments(changes or []) | {
        k: v for k, v in chosen.items() if v is not None
    }
    base = resolve_settings(config, changes, chosen)
    protocol = Protocol(absolute(data), known, pairs, limit, classes, split)
    rows = variants(base, overrides, method.split(","), study, give_k)
    with progress_bar() as report:
        run_bench(
            protocol, rows, seeds, json_file, plot, lambda u: report(replace(u, first_look=None))
        )


def check_gpu(
    images: Annotated[int, Option(min=30, help="How many made-up images to time.")] = 4688,
    config: Preset = None,
    changes: Changes = None,
    device: Device = "cuda",
) -> None:
    """Check the GPU's results against the CPU's, and time a run on it. It downloads nothing."""
    from cdad.research.gpu_check import check_device
    from cdad.settings import GPU_PRESET

    settings = resolve_settings(config or GPU_PRESET, changes, {"device": device})
    with progress_bar() as report:
        check_device(settings, images, report)
