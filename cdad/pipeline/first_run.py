"""A new run's stages after the reading: choose, learn, sort, name and save."""

from functools import partial
from pathlib import Path

import numpy as np

from cdad.common.progress import counter
from cdad.encode.hardware import Hardware
from cdad.intake.scan import Side, distinct
from cdad.model.embeddings import Embeddings
from cdad.model.learned import Learned
from cdad.model.methods import Sorted, sort_by_classifier, sort_pile
from cdad.pipeline.backbone_choice import choose_backbones
from cdad.pipeline.first_look import first_look_at
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.name_suggestions import save_words
from cdad.pipeline.train_and_embed import learn
from cdad.pipeline.training_files import save_training
from cdad.project import save
from cdad.project.folder import THUMBNAILS, describe_scales
from cdad.project.sorting import first_sorting
from cdad.settings.config import Config
from cdad.train.data import Sample


def sort_and_save(
    draft: Path,
    labelled: Side,
    unsorted: Side,
    locations: dict[str, dict[str, str]],
    config: Config,
    hardware: Hardware,
    forecaster: Forecaster,
    maps: bool,
) -> None:
    classes, labels = _number_classes(labelled.labels)
    pictures, rows = distinct(unsorted.pictures)
    everything = Sample(labelled.pictures, labels, pictures)
    choice = choose_backbones(everything, classes, config, hardware, forecaster)
    runner, companion = choice.runners.lead, choice.runners.companion
    forecaster.use_backbone(choice.name)
    words = choice.words if choice.reader is runner else None

    def sorter(
        source: Embeddings, labels: np.ndarray, pile: Embeddings, untrained: Learned | None
    ) -> Sorted:
        return sort_pile(source, labels, pile, words, config, untrained)

    show = partial(first_look_at, classes, words, config, draft / THUMBNAILS, forecaster)
    outcome = learn(everything, choice.runners, sorter, config, forecaster, show_early=show)
    counter(forecaster, "cluster", 1)
    task, classifier = (outcome.source, labels, outcome.target), outcome.trained.classifier
    if config.cluster.method == "classifier" and classifier is not None:
        learned, placement = sort_by_classifier(*task, classifier, config)
    else:
        learned, placement = sorter(*task, None)
    features = learned.pile(outcome.target, np.float16)
    before, new = outcome.target.before, placement.labels - len(classes)
    warnings = save_words(draft, choice, pictures, before, features, new, rows, config)
    counter(forecaster, "map", 1)
    save_training(draft, outcome, learned, features, rows, config.seed, "umap" if maps else "flat")
    del outcome, features, before  # Most of a large run's memory.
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
        companion=companion and companion.backbone.name,
        features=choice.reason,
        warnings=labelled.warnings + warnings,
        scales=describe_scales(labelled.scales, unsorted.scales),
        seconds=forecaster.rounded_seconds(),
        **locations,
    )
    if maps:
        forecaster.remember(runner.cache.namespace)


def _number_classes(names: list[str]) -> tuple[list[str], np.ndarray]:
    classes = sorted(set(names))
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[name] for name in names], dtype=int)
