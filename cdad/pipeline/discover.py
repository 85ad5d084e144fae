"""A first run: from two folders to a project. Bad input is refused before torch is imported."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cdad.common.errors import CdadError, plain_file_errors
from cdad.common.locations import under_torchrun
from cdad.common.progress import FirstLook, Group, Report, counter, silent
from cdad.intake.containers.entries import Listing
from cdad.intake.inputs import open_inputs
from cdad.intake.scan import Scanner, Side, distinct
from cdad.model.geometry import class_sample
from cdad.model.graph import FEWEST_TO_CLUSTER
from cdad.model.outliers import Images, JunkDetector
from cdad.model.umap_process import start_umap
from cdad.pipeline import early_review
from cdad.pipeline.progress import Progress
from cdad.pipeline.storing import details_of, name_of, store_first_run
from cdad.project.assignments import ASIDE_NAME
from cdad.project.batches import Details, usable_name
from cdad.project.edits.naming import distinct_names
from cdad.project.folder import MANIFEST
from cdad.project.opening import new_run
from cdad.settings import UNTRAINED, Config, Input

if TYPE_CHECKING:
    from cdad.pipeline.model import Model
    from cdad.train.data import Dataset

_FEWEST_FOR_A_LOOK = 400  # Passes. A shorter run is over before the wait for a first look pays.
_LOOK_SHARE, _LOOK_TARGETS, _LOOK_SOURCES = 0.04, (100, 400), 64
_LOOK_GROUPS, _LOOK_PICTURES = 24, 4


def run_discovery(
    source: Path | None,
    target: Path,
    out: Path,
    config: Config,
    report: Report = silent,
    *,
    overwrite: bool = False,
    on_gpu: Config | None = None,
    name: str | None = None,
    metadata: Path | None = None,
    of_source: Input | None = None,
    early: Path | None = None,
) -> None:
    """`on_gpu` takes the place of `config` if the run turns out to have a CUDA GPU.

    `name` is the first batch's, if that is not its folder's. `of_source` is how the source is
    read, if that is not as `config` says. A long run puts its sample in `early`, to be reviewed.
    """
    if source is None and config.input.labels:
        source = target
    elif source is None:
        config, on_gpu = _without_labels(config), None
    with (
        plain_file_errors(),
        ExitStack() as until_committed,
        open_inputs(source, target, config, metadata, of_source) as listings,
        new_run(out, overwrite=overwrite, inputs=[source or target, target]) as draft,
    ):
        sides = {"source": source, "target": target}
        details = {side: details_of(place, out, config) for side, place in sides.items() if place}
        name = usable_name(name) if name else name_of(target)
        fill_run(draft, *listings, name, details, config, report, on_gpu=on_gpu, early=early)
        if early and (early / MANIFEST).exists():
            until_committed.enter_context(early_review.carried_over(early, draft))


def fill_run(
    draft: Path,
    source_listing: Listing | None,
    target_listing: Listing,
    name: str,
    details: dict[str, Details],
    config: Config,
    report: Report,
    *,
    maps: bool = True,
    on_gpu: Config | None = None,
    early: Path | None = None,
) -> None:
    """Every stage in order, into an empty folder. Only a benchmark goes without the maps."""
    with tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch:
        progress = Progress(report, config)
        _check_names(config)
        source, target = _read(source_listing, target_listing, Path(scratch), progress)

        counter(progress, "load", 1)
        if maps:
            start_umap()
        from cdad.encode.hardware import choose_hardware
        from cdad.pipeline.model import Model

        hardware = choose_hardware(config.device, config.precision)
        config = on_gpu if on_gpu and hardware.is_cuda else config
        progress.config, progress.device = config, hardware.in_words()
        classes = sorted(set(source.labels))
        data, rows = _dataset(source, classes, target, config)
        model = Model.untrained(config, hardware, classes)
        if config.classes and not model.encoder.primary.backbone.has_text:
            raise CdadError(
                f"{config.backbone} cannot read words, so it cannot find classes by their names. "
                "Use siglip-base, or give labelled images."
            )

        passes, sides, on_sample = (
            model.announce(data, progress),
            ((source, target), name, details),
            None,
        )
        if passes >= _FEWEST_FOR_A_LOOK:
            progress.show(_first_look(model, data, classes, target, progress))
        is_long = passes >= config.train.max_images + _FEWEST_FOR_A_LOOK and not config.is_baseline
        if early and not early_review.is_stored(early, classes) and is_long:
            on_sample = partial(early_review.store_sample, early, classes, *sides)
        # Embed a sample, train if that pays, embed the rest, cluster.
        model.fit(data, progress, on_sample=on_sample)
        predictions = model.predict(model.target)

        store_first_run(draft, model, predictions, classes, rows, *sides, progress, maps=maps)
        if maps:
            progress.remember(model.encoder.primary.cache.namespace)


def _check_names(config: Config) -> None:
    names = distinct_names(config.classes, "class")
    if len(names) > config.limits.classes:
        raise CdadError(f"That is over {config.limits.classes:,} classes (limits.classes).")
    if ASIDE_NAME in names:
        raise CdadError(f"The name {ASIDE_NAME!r} is kept for images that are set aside.")


def _read(
    source_listing: Listing | None, target_listing: Listing, scratch: Path, progress: Progress
) -> tuple[Side, Side]:
    kind: type[Scanner] = Scanner
    count = progress.config.clusters
    if under_torchrun():
        from cdad.pipeline.torchrun import SharedScanner  # It imports torch.

        kind = SharedScanner
    files = sum(len(side.entries) for side in (source_listing, target_listing) if side)
    scanner = kind(scratch, counter(progress, "read", files))
    source = scanner.source(source_listing) if source_listing else scanner.empty_side()
    target = scanner.target(target_listing)
    scanner.scale_alike(source, target)
    if count and count > (different := len(distinct(target.pictures)[0])):
        raise CdadError(
            f"{count} categories were asked for, but the target has only "
            f"{different} different image(s)."
        )
    return source, target


def _dataset(
    source: Side, classes: list[str], target: Side, config: Config
) -> tuple["Dataset", np.ndarray]:
    """With each target row's place among the distinct pictures."""
    from cdad.encode.subjects import are_crops_and_scenes
    from cdad.train.data import Dataset

    number = {name: index for index, name in enumerate(classes)}
    labels = np.array([number[name] for name in source.labels], int)
    pictures, rows = distinct(target.pictures)
    own, examples = Images(target.traits(pictures)), Images(source.traits())
    junk = JunkDetector(own, examples, labels).reasons(own) > 0
    if np.sum(~junk) < (config.clusters or 1):
        junk[:] = False
    wish = config.cluster.subjects
    has_scenes = wish == "always" or (wish == "auto" and are_crops_and_scenes(source, target))
    has_scenes &= config.cluster.method == "graph" and len(target.pictures) >= FEWEST_TO_CLUSTER
    traits = np.concatenate([examples.traits, own.traits])
    return Dataset(source.pictures, labels, pictures, junk, None, traits, has_scenes), rows


def _first_look(
    model: "Model", data: "Dataset", classes: list[str], target: Side, progress: Progress
) -> FirstLook:
    """Provisional categories from the sample's first pictures, whose tokens are then cached."""
    from cdad.model.clustering import Clusterer

    sample, _ = data.sample(model.config.train.max_images)
    count = min(int(np.clip(_LOOK_SHARE * len(data.pictures), *_LOOK_TARGETS)), len(sample.target))
    sources = class_sample(sample.labels, _LOOK_SOURCES)
    few = sample.take(np.concatenate([sources, len(sample.source) + np.arange(count)]))
    embeddings = model.encoder.embed(few.pictures, counter(progress, "trunk", len(sample.pictures)))
    # So few images may not have all the categories that were asked for.
    found = Clusterer(model.clusterer.words).cluster(few.task(embeddings)).predictions
    labels, sizes = np.unique(found.labels, return_counts=True)
    groups = []
    for label in labels[np.argsort(-sizes, kind="stable")][:_LOOK_GROUPS]:
        rows = np.flatnonzero(found.labels == label)
        surest = rows[np.argsort(-found.confidence[rows])[:_LOOK_PICTURES]]
        pictures = [target.thumbnails.get(few.target[row].file_digest) for row in surest]
        groups.append(
            Group(classes[label] if label < len(classes) else None, len(rows) / count, pictures)
        )
    known = int(np.sum(labels < len(classes)))
    return FirstLook(count, known, len(labels) - known, groups)


def _without_labels(config: Config) -> Config:
    """Every objective that trains needs labelled images, and so does the paper's clustering."""
    if (config.cluster.method, config.cluster.estimate) != ("graph", "auto"):
        raise CdadError("These settings need labelled images. Add some, or use the default preset.")
    return config.updated(UNTRAINED)
