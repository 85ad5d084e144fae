"""Sort a new batch with a finished run."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cdad.cluster.transfer import Examples, transfer
from cdad.errors import CdadError, plain_file_errors
from cdad.forecast import Forecaster
from cdad.hardware import choose_hardware
from cdad.intake.inputs import check_target, open_input
from cdad.intake.scan import Scanner, distinct
from cdad.pipeline.embedding import embed, save_words, trunk_counter
from cdad.progress import Report, counter, silent
from cdad.runs import save
from cdad.runs.folder import (
    EMBEDDINGS,
    INHERITED,
    LOSSES,
    MODEL,
    THUMBNAILS,
    RunFolder,
    describe_location,
    new_run,
    save_arrays,
)
from cdad.runs.history import History
from cdad.runs.model import load_model
from cdad.runs.sorting import ASIDE, Placed, Sorting
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View


def run_apply(
    run: Path,
    target: Path,
    out: Path,
    changes: Mapping[str, Any],
    report: Report = silent,
    *,
    overwrite: bool = False,
) -> None:
    parent = RunFolder(run)
    if out.is_relative_to(run):
        raise CdadError("The new batch needs a folder of its own, outside the run that sorts it.")
    sorting = History(parent).current()
    config = parent.config.updated(changes)
    forecaster = Forecaster(config.updated({"train.steps": 0, "train.warmup_steps": 0}), report)
    with plain_file_errors(), open_input(target, config) as listing:
        check_target(listing)
        hardware = choose_hardware(config.device, config.precision)
        with (
            new_run(out, overwrite=overwrite, inputs=[target]) as draft,
            tempfile.TemporaryDirectory(dir=draft) as scratch,
        ):
            advance = counter(forecaster, "read", len(listing.entries))
            batch = Scanner(draft / THUMBNAILS, Path(scratch), advance).target(listing)
            pictures, rows = distinct(batch.pictures)
            counter(forecaster, "load", 1)
            model = load_model(parent)
            runner = TrunkRunner(model.backbone, hardware, config.limits.cache_gigabytes)
            forecaster.expect(0, len(pictures), runner.count_missing(list(map(View, pictures))))
            advance = trunk_counter(forecaster, runner, "embed", len(pictures))
            before, after = embed(pictures, runner, model.tail, advance)

            counter(forecaster, "cluster", 1)
            space, examples = save.load_space(parent), _examples(parent, sorting)
            embedded = save.Embeddings(before, after, space.target(after)).take(rows)
            placement, unfit = transfer(examples, embedded.features.astype(np.float32))

            counter(forecaster, "map", 1)
            names = save.Embeddings.__annotations__
            source = save.Embeddings(*(parent.array(EMBEDDINGS, f"source_{n}") for n in names))
            save.save_embeddings(draft, source, embedded, space)
            save.save_maps(draft, source, embedded, config.seed)
            counter(forecaster, "save", 1)
            _inherit(parent, examples, draft)
            style = parent.array(EMBEDDINGS, "target_before").mean(axis=0, dtype=np.float32)
            save.finish(
                draft,
                config,
                Sorting(
                    categories=sorting.categories,
                    labels=placement.labels.astype(np.int32),
                    confidence=placement.confidence.astype(np.float32),
                    runner_up=placement.runner_up.astype(np.int32),
                    placed=np.zeros(len(rows), dtype=np.int8),
                    unfit=unfit,
                ),
                parent.images | save.side_columns("target", batch),
                {"target": batch.skipped},
                classes=parent.classes,
                backbone=model.backbone.name,
                target=describe_location(target, out),
                warnings=save_words(draft, embedded.before, style, runner, config),
                seconds=forecaster.rounded_seconds(),
            )


def _examples(parent: RunFolder, sorting: Sorting) -> Examples:
    """The run's own images; a category with none keeps its earlier or its labelled ones."""
    own = (sorting.labels != ASIDE) & ~sorting.unfit
    parts = [(parent.features[own], sorting.labels[own], sorting.placed[own] == Placed.BY_HAND)]
    spares = [(parent.array(EMBEDDINGS, "source_features"), parent.source_labels)]
    if (parent.path / INHERITED).exists():
        spares.insert(0, (parent.array(INHERITED, "features"), parent.array(INHERITED, "labels")))
    # A known class that the user emptied, as by merging it away, is not brought back.
    emptied = set(History(parent).first().labels.tolist()) - set(sorting.labels.tolist())
    wanted = {category.id for category in sorting.categories} - emptied
    for features, labels in spares:
        wanted -= set(parts[-1][1].tolist())
        needed = np.isin(labels, list(wanted))
        parts.append(
            (features[needed].astype(np.float32), labels[needed], np.zeros(needed.sum(), bool))
        )
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(examples.labels):
        raise CdadError(
            "Every image of that run is set aside, so it has no categories to sort into."
        )
    return examples


def _inherit(parent: RunFolder, examples: Examples, draft: Path) -> None:
    """Copy what makes the new run whole without its parent."""
    for name in (MODEL, LOSSES):
        shutil.copyfile(parent.path / name, draft / name)
    for row, digest in enumerate(parent.images["source_digests"]):
        (draft / THUMBNAILS / f"{Path(digest).name}.jpg").write_bytes(
            parent.thumbnail("source", row)
        )
    arrays = {"features": examples.features.astype(np.float16), "labels": examples.labels}
    save_arrays(draft / INHERITED, arrays)
