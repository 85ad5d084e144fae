"""From two folders to a finished run."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from torch import Tensor

from cdad import atomic
from cdad.config import Config
from cdad.errors import CdadError, plain_file_errors
from cdad.explain.compiling import compiling_umap
from cdad.forecast import Forecaster
from cdad.hardware import choose_hardware
from cdad.intake.entries import Listing
from cdad.intake.inputs import open_inputs
from cdad.intake.scan import Scanner, distinct
from cdad.nets.backbone import load_backbone
from cdad.pipeline.embedding import save_words
from cdad.pipeline.learning import learn
from cdad.progress import Report, counter, silent
from cdad.runs import save
from cdad.runs.folder import LOSSES, THUMBNAILS, describe_location, new_run
from cdad.runs.model import save_model
from cdad.runs.sorting import first_sorting
from cdad.train.data import Sample
from cdad.trunk import shard
from cdad.trunk.runner import TrunkRunner


def run_discovery(
    source: Path,
    target: Path,
    out: Path,
    config: Config,
    report: Report = silent,
    *,
    overwrite: bool = False,
) -> None:
    with (
        plain_file_errors(),
        open_inputs(source, target, config) as (source_listing, target_listing),
        new_run(out, overwrite=overwrite, inputs=[source, target]) as draft,
    ):
        location = describe_location(target, out)
        fill_run(draft, source_listing, target_listing, location, config, report)


def fill_run(
    draft: Path,
    source_listing: Listing,
    target_listing: Listing,
    location: dict[str, str],
    config: Config,
    report: Report,
    *,
    maps: bool = True,
) -> None:
    """Every stage, into an empty folder. Only a benchmark goes without the maps."""
    hardware = choose_hardware(config.device, config.precision)
    forecaster = Forecaster(config, report)
    files = len(source_listing.entries) + len(target_listing.entries)
    with (
        compiling_umap() if maps else nullcontext(),
        tempfile.TemporaryDirectory(dir=draft) as scratch,
    ):
        scanner = Scanner(draft / THUMBNAILS, Path(scratch), counter(forecaster, "read", files))
        labelled, unsorted = scanner.source(source_listing), scanner.target(target_listing)
        classes, labels = _number_classes(labelled.labels)
        pictures, rows = distinct(unsorted.pictures)
        if (config.clusters or 0) > len(pictures):
            raise CdadError(
                f"{config.clusters} categories were asked for, but the target has only "
                f"{len(pictures)} different image(s)."
            )
        counter(forecaster, "load", 1)
        backbone = load_backbone(config.backbone)
        runner = TrunkRunner(backbone, hardware, config.limits.cache_gigabytes)
        learned = learn(Sample(labelled.pictures, labels, pictures), runner, config, forecaster)
        counter(forecaster, "map", 1)

    source, target = learned.source.take(np.arange(len(labels))), learned.target.take(rows)
    save.save_maps(draft, source, target, config.seed, "umap" if maps else "flat")
    counter(forecaster, "save", 1)
    save_model(draft, learned.trained.tail, learned.trained.decoder)
    atomic.write_json(draft / LOSSES, learned.trained.losses)
    save.save_embeddings(draft, source, target, learned.space)
    warnings = save_words(draft, target.before, learned.target.before.mean(axis=0), runner, config)
    images = save.side_columns("source", labelled) | save.side_columns("target", unsorted)
    found = learned.placement
    save.finish(
        draft,
        config,
        first_sorting(classes, found.labels[rows], found.confidence[rows], found.runner_up[rows]),
        images | {"source_labels": labels.tolist()},
        {"source": labelled.skipped, "target": unsorted.skipped},
        classes=classes,
        backbone=backbone.name,
        target=location,
        warnings=labelled.warnings + warnings,
        seconds=forecaster.rounded_seconds(),
    )
    if maps:
        forecaster.remember(runner.cache.namespace)


def help_with_trunk(config: Config) -> None:
    """What every process but the first does under torchrun."""
    runner = None

    def compute(pixels: Tensor) -> Tensor:
        nonlocal runner
        if runner is None:  # Not before, so that bad input is reported without waiting for it.
            hardware = choose_hardware(config.device, config.precision)
            runner = TrunkRunner(load_backbone(config.backbone), hardware, float("inf"))
        return runner.compute(pixels)

    shard.serve(compute)


def _number_classes(names: list[str]) -> tuple[list[str], np.ndarray]:
    classes = sorted(set(names))
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[name] for name in names])
