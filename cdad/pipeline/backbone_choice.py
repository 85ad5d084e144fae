"""Weigh the backbones on a small probe, so that one that would not count is spared the big pass."""

from dataclasses import dataclass

import numpy as np

from cdad.common.progress import Report, counter
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner
from cdad.model.embeddings import COMPANION, LEAD
from cdad.model.geometry import class_sample, evenly_spaced, renumber
from cdad.model.methods import untrained_weights
from cdad.model.space import backbone_of
from cdad.model.vocabulary import Vocabulary
from cdad.pipeline.runners import Runners
from cdad.pipeline.vocabulary import guiding_words
from cdad.settings.config import AUTO, CANDIDATES, Config
from cdad.train.data import Sample

PROBED_UNLABELLED = 96
_MOST_CLASSES = 32
_MOST_LABELLED = 64
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Choice:
    name: str  # The lead's.
    runners: Runners
    reason: str
    reader: TrunkRunner | None  # One with a text tower, to suggest names,
    words: Vocabulary | None  # and the words with which that can guide the grouping.


def choose_backbones(
    everything: Sample, classes: list[str], config: Config, hardware: Hardware, report: Report
) -> Choice:
    counter(report, "load", 1)
    names = CANDIDATES if config.backbone == AUTO else {config.backbone: config.backbone}
    gigabytes, blocks = config.limits.cache_gigabytes, config.train.tail_blocks
    runners = {
        name: TrunkRunner(load_backbone(name, blocks), hardware, gigabytes) for name in names
    }
    first = next(iter(runners.values()))
    reader, words = (
        first if first.backbone.has_text else None,
        guiding_words(first, classes, config),
    )
    if len(runners) == 1:
        counter(report, "probe", 1)
        reason = f"The features are those of {config.backbone}, as the settings ask."
        return Choice(config.backbone, Runners(first), reason, reader, words)

    probe = probe_of(everything)
    advance = counter(report, "probe", len(probe.pictures))
    source, pile = (
        Runners(*runners.values()).embed(probe.pictures, None, advance).split(len(probe.source))
    )
    weights = untrained_weights(
        source, probe.labels, pile, words and words.fitted(source.before, pile.before)
    )
    shares = {
        name: sum(weight for view, weight in weights.items() if backbone_of(view) == part)
        for name, part in zip(names, (LEAD, COMPANION), strict=True)
    }
    for runner in runners.values():
        runner.computed, runner.computing_seconds = 0, 0.0  # Or a later stage would be charged.
    kept = [name for name in names if shares[name] >= _LEAST_SHARE]
    earned = " and ".join(f"{names[name]} {shares[name]:.0%}" for name in names)
    reason = (
        f"The features are those of {' and '.join(names[name] for name in kept)}. "
        f"The weights that {len(probe.pictures)} of these images gave were {earned}."
    )
    return Choice(kept[0], Runners(*(runners[name] for name in kept)), reason, reader, words)


def probe_of(everything: Sample) -> Sample:
    """Images are in order of content hash, so the first are a random sample."""
    classes = evenly_spaced(everything.labels.max(initial=-1) + 1, _MOST_CLASSES)
    rows = np.flatnonzero(np.isin(everything.labels, classes))
    labels = renumber(everything.labels[rows])
    chosen = class_sample(labels, _MOST_LABELLED)
    source = [everything.source[row] for row in rows[chosen]]
    return Sample(source, labels[chosen], everything.target[:PROBED_UNLABELLED])
