"""A later batch's stages after the reading. Each of its images gets a full look."""

import shutil
from pathlib import Path

import numpy as np

from cdad.common.progress import counter
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Side, distinct
from cdad.model.geometry import class_sample, renumber
from cdad.pipeline.batch_sorting import sort_batch, with_old_merges
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.name_suggestions import inherit_words
from cdad.pipeline.runners import Runners, companion_of, trunk_counter
from cdad.project import save
from cdad.project.folder import (
    EMBEDDINGS,
    LOSSES,
    MODEL,
    THUMBNAILS,
    RunFolder,
    save_arrays,
)
from cdad.project.history import History
from cdad.project.inherited import Inherited, bequest, pictured_rows, save_inherited
from cdad.project.learned import load_learned, save_learned
from cdad.project.weights import load_model
from cdad.queries.quality import backbone_reason
from cdad.settings.config import Config

_MOST_PICTURED = 500  # Images of earlier batches whose thumbnails a batch keeps.


def sort_and_save(
    draft: Path,
    parent: RunFolder,
    batch: Side,
    locations: dict[str, dict[str, str]],
    config: Config,
    hardware: Hardware,
    forecaster: Forecaster,
    discover: bool,
) -> None:
    sorting = with_old_merges(parent, History(parent).current())
    pictures, rows = distinct(batch.pictures)
    counter(forecaster, "load", 1)
    model = load_model(parent)
    runner = TrunkRunner(model.backbone, hardware, config.limits.cache_gigabytes)
    runners = Runners(runner, companion_of(parent, config, hardware))
    forecaster.expect(0, len(pictures), runners.count_missing(pictures))
    advance = trunk_counter(forecaster, runners, "embed", len(pictures))
    embedded = runners.embed(pictures, model.tail, advance)

    counter(forecaster, "cluster", 1)
    learned, earlier = load_learned(parent), bequest(parent, sorting)
    features, digests = learned.pile(embedded), [picture.file_digest for picture in pictures]
    found, earlier = sort_batch(
        parent, sorting, earlier, features, digests, rows, discover=discover
    )

    counter(forecaster, "map", 1)
    stored = save.side_arrays("target", embedded, features, rows)
    for name in [name.replace("target", "source") for name in stored]:
        stored[name] = parent.array(EMBEDDINGS, name)
    save.save_maps(draft, stored, config.seed)
    counter(forecaster, "save", 1)
    save_arrays(draft / EMBEDDINGS, stored)
    save_inherited(draft, earlier)
    save_learned(draft, learned)
    inherit_words(draft, parent, runner, embedded.before[rows], features[rows], config)
    _inherit(parent, earlier, draft)
    save.finish(
        draft,
        config,
        found,
        parent.images | save.side_columns("target", batch),
        {"target": batch.skipped},
        classes=parent.classes,
        backbone=model.backbone.name,
        companion=parent.manifest.get("companion"),
        features=backbone_reason(parent),
        batch=parent.manifest.get("batch", 1) + 1,
        warnings=[],
        scales=parent.scales_of_batch(batch.scales),
        seconds=forecaster.rounded_seconds(),
        **locations,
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
