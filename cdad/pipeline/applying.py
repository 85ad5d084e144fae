"""Sort a new batch with a finished run."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cdad.cluster.geometry import class_sample, renumber
from cdad.config import UNTRAINED
from cdad.errors import CdadError, plain_file_errors
from cdad.forecast import Forecaster
from cdad.hardware import choose_hardware
from cdad.intake.inputs import check_target, open_input
from cdad.intake.scan import Scanner, distinct
from cdad.pipeline.embedding import embed, trunk_counter
from cdad.pipeline.inheriting import sort_batch, with_old_merges
from cdad.pipeline.naming import inherit_words
from cdad.progress import Report, counter, silent
from cdad.runs.operations import save
from cdad.runs.operations.history import History
from cdad.runs.store.folder import (
    EMBEDDINGS,
    LOSSES,
    MODEL,
    THUMBNAILS,
    RunFolder,
    describe_location,
    new_run,
    save_arrays,
)
from cdad.runs.store.inherited import Inherited, bequest, pictured_rows, save_inherited
from cdad.runs.store.learned import load_learned, save_learned
from cdad.runs.store.model import load_model
from cdad.runs.views.quality import describe_features
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View

_MOST_PICTURED = 500  # Images of earlier batches whose thumbnails a batch keeps.


def run_apply(
    run: Path,
    target: Path,
    out: Path,
    changes: Mapping[str, Any],
    report: Report = silent,
    *,
    overwrite: bool = False,
    discover: bool = False,
) -> None:
    parent = RunFolder(run)
    if out.is_relative_to(run):
        raise CdadError("The new batch needs a folder of its own, outside the run that sorts it.")
    sorting = with_old_merges(parent, History(parent).current())
    config = parent.config.updated(changes)
    untrained = {"backbone": parent.manifest["backbone"]} | UNTRAINED
    with plain_file_errors(), open_input(target, config) as listing:
        check_target(listing)
        hardware = choose_hardware(config.device, config.precision)
        forecaster = Forecaster(config.updated(untrained), report, hardware.in_words())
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
            embedded = embed(pictures, runner, model.tail, advance)

            counter(forecaster, "cluster", 1)
            learned, earlier = load_learned(parent), bequest(parent, sorting)
            features, digests = learned.pile(embedded), [picture.digest for picture in pictures]
            found = sort_batch(parent, sorting, earlier, features, digests, rows, discover=discover)

            counter(forecaster, "map", 1)
            stored = save.side_arrays("target", embedded, features, rows)
            for name in [name.replace("target", "source") for name in stored]:
                stored[name] = parent.array(EMBEDDINGS, name)
            save.save_maps(draft, stored, config.seed)
            counter(forecaster, "save", 1)
            save_arrays(draft / EMBEDDINGS, stored)
            earlier = earlier.take(~np.isin(earlier.digests, np.array(digests, "S")))
            save_inherited(draft, earlier)
            save_learned(draft, learned)
            inherit_words(draft, parent, runner, embedded.before[rows], features[rows], config)
            _inherit(parent, earlier, draft)
            sides = {"source": parent.location("source"), "target": target}
            save.finish(
                draft,
                config,
                found,
                parent.images | save.side_columns("target", batch),
                {"target": batch.skipped},
                classes=parent.classes,
                backbone=model.backbone.name,
                features=describe_features(parent),
                batch=parent.manifest.get("batch", 1) + 1,
                warnings=[],
                seconds=forecaster.rounded_seconds(),
                **{side: describe_location(place, out) for side, place in sides.items() if place},
            )


def _inherit(parent: RunFolder, earlier: Inherited, draft: Path) -> None:
    """Copy what makes the new run whole without its parent, and able to train again."""
    for name in (MODEL, LOSSES):
        shutil.copyfile(parent.file(name), draft / name)
    pictured = earlier.take(pictured_rows(parent, earlier))
    pictured = pictured.take(np.argsort(~pictured.checked, kind="stable"))
    examples = pictured.digests[class_sample(renumber(pictured.labels), _MOST_PICTURED)]
    for digest in (*parent.images["source_digests"], *examples.astype(str).tolist()):
        (draft / THUMBNAILS / f"{Path(digest).name}.jpg").write_bytes(parent.thumbnail_of(digest))
