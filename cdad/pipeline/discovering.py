"""From two folders to a finished run."""

import tempfile
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path

import numpy as np

from cdad.cluster.methods import sort_by_classifier, sort_pile
from cdad.config import UNTRAINED, Config
from cdad.errors import CdadError, plain_file_errors
from cdad.explain.compiling import compiling_umap
from cdad.forecast import Forecaster
from cdad.hardware import choose_hardware
from cdad.intake.entries import Listing
from cdad.intake.inputs import open_inputs
from cdad.intake.scan import Scanner, Side, distinct
from cdad.nets.backbone import load_backbone
from cdad.pipeline.choosing import choose_backbone
from cdad.pipeline.keeping import save_training
from cdad.pipeline.learning import learn
from cdad.pipeline.naming import guiding_words, save_words
from cdad.progress import Report, counter, silent
from cdad.runs.operations import save
from cdad.runs.store.folder import (
    THUMBNAILS,
    describe_location,
    new_run,
)
from cdad.runs.store.sorting import first_sorting
from cdad.train.data import Sample
from cdad.trunk import shard
from cdad.trunk.runner import TrunkRunner


def run_discovery(
    source: Path | None,
    target: Path,
    out: Path,
    config: Config,
    report: Report = silent,
    *,
    overwrite: bool = False,
) -> None:
    if source is None and config.input.labels:
        source = target
    elif source is None:
        config = _without_labels(config)
    with (
        plain_file_errors(),
        open_inputs(source, target, config) as (source_listing, target_listing),
        new_run(out, overwrite=overwrite, inputs=[source or target, target]) as draft,
    ):
        sides = {"source": source, "target": target}
        locations = {side: describe_location(place, out) for side, place in sides.items() if place}
        fill_run(draft, source_listing, target_listing, locations, config, report)


def fill_run(
    draft: Path,
    source_listing: Listing | None,
    target_listing: Listing,
    locations: dict[str, dict[str, str]],
    config: Config,
    report: Report,
    *,
    maps: bool = True,
) -> None:
    """Every stage, into an empty folder. Only a benchmark goes without the maps."""
    hardware = choose_hardware(config.device, config.precision)
    forecaster = Forecaster(config, report, hardware.in_words())
    files = sum(len(side.entries) for side in (source_listing, target_listing) if side)
    with (
        compiling_umap() if maps else nullcontext(),
        tempfile.TemporaryDirectory(dir=draft) as scratch,
    ):
        scanner = Scanner(draft / THUMBNAILS, Path(scratch), counter(forecaster, "read", files))
        labelled = Side([], []) if source_listing is None else scanner.source(source_listing)
        unsorted = scanner.target(target_listing)
        classes, labels = _number_classes(labelled.labels)
        pictures, rows = distinct(unsorted.pictures)
        if (config.clusters or 0) > len(pictures):
            raise CdadError(
                f"{config.clusters} categories were asked for, but the target has only "
                f"{len(pictures)} different image(s)."
            )
        everything = Sample(labelled.pictures, labels, pictures)
        choice = choose_backbone(everything, config, hardware, forecaster)
        runner = choice.runner
        forecaster.use_backbone(choice.name)
        words = guiding_words(runner, classes, config)
        sorter = partial(sort_pile, words=words, config=config)
        outcome = learn(everything, runner, sorter, config, forecaster)
        counter(forecaster, "cluster", 1)
        task, classifier = (outcome.source, labels, outcome.target), outcome.trained.classifier
        if config.cluster.method == "classifier" and classifier is not None:
            learned, placement = sort_by_classifier(*task, classifier, config)
        else:
            learned, placement = sorter(*task)
        features = learned.pile(outcome.target)
        before, new = outcome.target.before, placement.labels - len(classes)
        warnings = save_words(draft, choice, pictures, before, features, new, rows, config)
        counter(forecaster, "map", 1)

    save_training(draft, outcome, learned, features, rows, config.seed, "umap" if maps else "flat")
    counter(forecaster, "save", 1)
    images = save.side_columns("source", labelled) | save.side_columns("target", unsorted)
    save.finish(
        draft,
        config,
        first_sorting(classes, placement, rows),
        images | {"source_labels": labels.tolist()},
        {"source": labelled.skipped, "target": unsorted.skipped},
        classes=classes,
        backbone=runner.backbone.name,
        features=choice.reason,
        warnings=labelled.warnings + warnings,
        seconds=forecaster.rounded_seconds(),
        **locations,
    )
    if maps:
        forecaster.remember(runner.cache.namespace)


def help_with_trunk(config: Config) -> None:
    """What every process but the first does under torchrun."""

    @cache  # Loaded on first use, so that bad input is reported without waiting for it.
    def runner(backbone: str) -> TrunkRunner:
        hardware = choose_hardware(config.device, config.precision)
        return TrunkRunner(
            load_backbone(backbone, config.train.tail_blocks), hardware, float("inf")
        )

    shard.serve(lambda backbone, pixels: runner(backbone).compute(pixels))


def _without_labels(config: Config) -> Config:
    """Every objective that trains needs labelled images, and so does the paper's clustering."""
    if (config.cluster.method, config.cluster.estimate) != ("graph", "auto"):
        raise CdadError("These settings need labelled images. Add some, or use the default preset.")
    return config.updated(UNTRAINED)


def _number_classes(names: list[str]) -> tuple[list[str], np.ndarray]:
    classes = sorted(set(names))
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[name] for name in names], dtype=int)
