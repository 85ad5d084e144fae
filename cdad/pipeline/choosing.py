"""Choose the backbone from a small probe of both folders, so that the big pass is made once."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.geometry import class_sample, evenly_spaced, renumber
from cdad.cluster.learning import domain_shift
from cdad.cluster.methods import untrained_metric
from cdad.config import AUTO, CANDIDATES, Config
from cdad.hardware import Hardware
from cdad.intake.scan import TINY_SIDE
from cdad.nets.backbone import load_backbone
from cdad.pipeline.embedding import nouns_fit
from cdad.progress import Report, counter
from cdad.train.data import Sample
from cdad.train.embedding import embed
from cdad.trunk.runner import TrunkRunner

_MOST_CLASSES = 32
_MOST_LABELLED = 64
_PROBED_UNLABELLED = 96
# A probe this small is noisy. Short of this lead, the backbone that was trained on words is taken
# where words fit the images, and the other where they do not.
_CLEAR_LEAD = 0.05
# On tiny images the small backbone sorts as well as the other, though that probes better.
_ENOUGH_IF_TINY = 0.5
# But it loses its way in a tiny pile of another style, which its merit does not show.
_SHIFT_OF_ONE_STYLE = 0.08
_READ_IF_TINY = 32


@dataclass(frozen=True)
class Choice:
    name: str
    runner: TrunkRunner
    reason: str
    reader: TrunkRunner | None  # One with a text tower, to suggest names.
    read: int = _PROBED_UNLABELLED  # How many of the pile tell it whether words fit.


def choose_backbone(
    everything: Sample, config: Config, hardware: Hardware, report: Report
) -> Choice:
    counter(report, "load", 1)
    names = CANDIDATES if config.backbone == AUTO else {config.backbone: config.backbone}
    gigabytes, blocks = config.limits.cache_gigabytes, config.train.tail_blocks
    runners = {
        name: TrunkRunner(load_backbone(name, blocks), hardware, gigabytes) for name in names
    }
    reader = next((runner for runner in runners.values() if runner.backbone.has_text), None)
    if len(runners) == 1:
        counter(report, "probe", 1)
        reason = f"The features are those of {config.backbone}, as the settings ask."
        return Choice(config.backbone, runners[config.backbone], reason, reader)

    probe, merits, fit = probe_of(everything), {}, True
    # The small one goes first, since it may make the other's probe needless.
    tried = list(names)[::-1] if probe.source else list(names)[:1]
    advance = counter(report, "probe", len(tried) * len(probe.pictures))
    for name in tried:
        runner = runners[name]
        source, pile = (embed(side, runner, None, advance) for side in (probe.source, probe.target))
        merits[name], one_style = 0.0, False
        if len(source):
            metric, validation = untrained_metric(source, probe.labels, pile)
            merits[name], one_style = validation.merit, domain_shift(metric) < _SHIFT_OF_ONE_STYLE
        fit = nouns_fit(runner, pile.before) if runner is reader else fit
        runner.computed, runner.computing_seconds = 0, 0.0  # Or a later stage would be charged.
        tiny = all(picture.is_tiny for picture in probe.pictures)
        if tiny and one_style and name != tried[-1] and merits[name] >= _ENOUGH_IF_TINY:
            reason = (
                f"The features are those of {names[name]}, which suits images of at most "
                f"{TINY_SIDE} px, and told the classes apart well ({merits[name]:.2f})."
            )
            return Choice(name, runner, reason, reader, _READ_IF_TINY)

    favourite, other = list(names)[:: 1 if fit else -1]
    words = f"everyday words {'fit' if fit else 'do not fit'}"
    if not probe.source:
        reason = f"The features are those of {names[favourite]}, since {words} these images."
        return Choice(favourite, runners[favourite], reason, reader)
    clear = abs(merits[favourite] - merits[other]) > _CLEAR_LEAD
    won, lost = sorted((favourite, other), key=lambda name: -merits[name] * clear)
    scores = f"({merits[won]:.2f} against {merits[lost]:.2f})"
    verdict = (
        f"better than {names[lost]} {scores}"
        if clear
        else f"about as well as {names[lost]} {scores}, and {words} them"
    )
    reason = (
        f"The features are those of {names[won]}: on {len(probe.pictures)} of these images it told "
        f"the classes apart {verdict}."
    )
    return Choice(won, runners[won], reason, reader)


def probe_of(everything: Sample) -> Sample:
    """Images are in order of content hash, so the first are a random sample."""
    classes = evenly_spaced(everything.labels.max(initial=-1) + 1, _MOST_CLASSES)
    rows = np.flatnonzero(np.isin(everything.labels, classes))
    labels = renumber(everything.labels[rows])
    chosen = class_sample(labels, _MOST_LABELLED)
    source = [everything.source[row] for row in rows[chosen]]
    return Sample(source, labels[chosen], everything.target[:_PROBED_UNLABELLED])
