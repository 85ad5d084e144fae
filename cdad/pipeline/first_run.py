"""A new run's stages after the reading: choose, learn, sort, name and save."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cdad.common import atomic
from cdad.common.progress import counter
from cdad.encode.backbones.weights import weights_hash
from cdad.encode.hardware import Hardware
from cdad.encode.subjects import Seeker
from cdad.intake.pixels.flaws import flaws
from cdad.intake.scan import Picture, Side, distinct
from cdad.model.embeddings import Embeddings
from cdad.model.flattery import less_sure
from cdad.model.geometry import evenly_spaced
from cdad.model.learned import Learned
from cdad.model.likenesses import Likenesses
from cdad.model.methods import Sorted, sort_by_classifier, sort_pile
from cdad.model.pile import MOST_POOLED
from cdad.model.strangers import strangeness
from cdad.pipeline.choices import backbones_in_words, companion_for, lead_for
from cdad.pipeline.crops_and_scenes import seeks_subjects
from cdad.pipeline.first_look import first_look_at
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.name_suggestions import first_words
from cdad.pipeline.new_project import create_project, store_side
from cdad.pipeline.runners import Runners
from cdad.pipeline.train_and_embed import Outcome, learn
from cdad.pipeline.training_files import save_training
from cdad.pipeline.vocabulary import guiding_words
from cdad.project.batches import SOURCE_NAMES, Details
from cdad.project.editor import Editor
from cdad.project.edits.grouping import with_parents
from cdad.project.folder import BATCHES, MODELS, WORDS, new_key
from cdad.project.sorting import first_sorting, with_flawed
from cdad.project.subjects import SEEKS, save_subjects
from cdad.settings.config import AUTO, Config
from cdad.train.data import Sample

_SOUGHT = " {:,} images are sorted by a part of them, which the inspector shows."


def sort_and_save(
    draft: Path,
    labelled: Side,
    unsorted: Side,
    name: str,
    details: Mapping[str, Details],
    config: Config,
    hardware: Hardware,
    forecaster: Forecaster,
    maps: bool,
) -> None:
    classes, labels = _number_classes(labelled.labels)
    pictures, rows, sound = _flawed_last(labelled, labels, unsorted, config)
    everything = Sample(labelled.pictures, labels, pictures)
    counter(forecaster, "load", 1)
    runner = lead_for(config, hardware)
    words = guiding_words(runner, classes, config)

    def sorter(
        source: Embeddings, labels: np.ndarray, pile: Embeddings, learned: Learned | None = None
    ) -> Sorted:
        return sort_pile(source, labels, pile, words, config, learned)

    show = partial(first_look_at, classes, words, config, unsorted.thumbnails, forecaster)
    choose = partial(companion_for, runner, words, config) if config.backbone == AUTO else None
    outcome = learn(everything, Runners(runner), sorter, config, forecaster, sound, show, choose)
    studied, companion = outcome.studied, outcome.studied.runners.companion
    counter(forecaster, "cluster", 1)
    task, classifier = (outcome.source, labels, outcome.target), outcome.trained.classifier
    junk = _junk(outcome, sound, config)
    if config.cluster.method == "classifier" and classifier is not None:
        learned, placement, features = sort_by_classifier(*task, classifier, config)
    else:
        learned, placement, features = sort_pile(*task, words, config, studied.learned, junk)
    subjects, seeks = np.zeros((len(pictures), 4)), seeks_subjects(labelled, unsorted, config)
    if seeks:
        sorted_whole, advance = (
            Sorted(learned, placement, features),
            counter(forecaster, "cluster", 1),
        )
        subjects[:sound] = _subjects(
            pictures[:sound], outcome, sorted_whole, studied.runners, advance
        )
        junk &= ~subjects.any(axis=1)
        del sorted_whole
    if subjects.any():
        learned, placement, features = sort_pile(*task, words, config, studied.learned, junk)
    placement = replace(placement, confidence=less_sure(placement.confidence, studied.flattery))
    suggested = first_words(runner, outcome.target, config)
    counter(forecaster, "map", 1)
    pile = store_side(unsorted, "target", name, details.get("target", Details()), draft)
    name = next(other for other in SOURCE_NAMES if other != name.casefold())
    sources = [
        store_side(side, "source", name, details.get("source", Details()), draft)
        for side in [labelled] * bool(classes)
    ]
    if suggested:
        atomic.write_json(draft / WORDS, suggested.words)
        suggested.save(draft / BATCHES / pile.key, rows)
    save_subjects(draft, pile.key, subjects[rows].astype(np.float32))
    model = draft / MODELS / new_key()
    batches = {batch.key: np.arange(len(labels)) for batch in sources}, {pile.key: rows}
    save_training(
        model, outcome, learned, features, batches, config.seed, "umap" if maps else "flat"
    )
    del outcome, task, features  # Most of a large run's memory.
    counter(forecaster, "save", 1)
    unused = f"{config.backbone} has no text tower or tokenizer, so your names were not used."
    facts = {
        "classes": classes,
        "backbone": runner.backbone.name,
        "weights_sha256": weights_hash(runner.backbone.name),
        "companion": companion and companion.backbone.name,
        "companion_sha256": companion and weights_hash(companion.backbone.name),
        "features": backbones_in_words(config, bool(companion))
        + _SOUGHT.format(sought := subjects[rows].any(axis=1).sum()) * bool(sought),
        "warnings": labelled.warnings
        + [unused] * bool(config.words and not runner.backbone.has_text),
        "shared_scales": True,
        SEEKS: seeks,
        "seconds": forecaster.rounded_seconds(),
    }
    sorting = with_flawed(first_sorting(classes, labels, placement, rows), junk[rows])
    sorting = with_parents(sorting, [p.path for p in labelled.pictures], labelled.labels)
    editor = Editor(create_project(draft, config, facts))
    editor.rearrange("start", lambda *_: sorting, added=[*sources, pile], model=model.name)
    if maps:
        forecaster.remember(runner.cache.namespace)


def _subjects(
    pictures: list[Picture],
    outcome: Outcome,
    found: Sorted,
    runners: Runners,
    advance: Callable[[int], None],
) -> np.ndarray:
    """Their windows, which take their places in `outcome`."""
    sample, tail = evenly_spaced(len(pictures), MOST_POOLED), outcome.trained.tail
    untrained = outcome.target.take(sample).before
    likenesses = Likenesses.of(found.features[sample], untrained, found.placement.labels[sample])
    embed = partial(runners.embed, trained=tail, advance=lambda _: advance(0))
    seeker = Seeker(likenesses, found.learned, runners.lead, embed)
    return seeker.look_closer(pictures, outcome.target, found.features[: len(pictures)])


def _flawed_last(
    labelled: Side, labels: np.ndarray, unsorted: Side, config: Config
) -> tuple[list[Picture], np.ndarray, int]:
    """(the distinct pictures, each row's place among them, how many are not flawed)"""
    pictures, rows = distinct(unsorted.pictures)
    flawed = flaws(unsorted.traits(pictures), labelled.traits(), labels) > 0
    if config.cluster.method != "graph" or np.sum(~flawed) < (config.clusters or 1):
        return pictures, rows, len(pictures)
    order = np.argsort(flawed, kind="stable")
    return [pictures[row] for row in order], np.argsort(order)[rows], int(np.sum(~flawed))


def _junk(outcome: Outcome, sound: int, config: Config) -> np.ndarray:
    """The flawed pictures, and those that are like no other."""
    flawed = np.arange(len(outcome.target)) >= sound
    if config.cluster.method != "graph":
        return flawed
    found = strangeness(outcome.target.before, np.arange(sound), outcome.source.before)
    junk = flawed | found.is_lonely
    return junk if np.sum(~junk) >= (config.clusters or 1) else flawed


def _number_classes(names: list[str]) -> tuple[list[str], np.ndarray]:
    classes = sorted(set(names))
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[name] for name in names], dtype=int)
