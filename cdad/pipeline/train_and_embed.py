"""The middle of a run: from pictures to a trained tail, and every picture's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import class_sample
from cdad.pipeline.first_look import FEWEST_PASSES, early_sample
from cdad.pipeline.forecast import USUAL_GLANCING, Forecaster
from cdad.pipeline.glances import Glancing, try_glancing
from cdad.pipeline.runners import Runners, trunk_counter
from cdad.settings.config import Config
from cdad.train.data import Sample, TrainingData
from cdad.train.guide import Sorter
from cdad.train.trainer import Trained, train
from cdad.train.vetting import suitable_changes

_BLOCK = 512


@dataclass(frozen=True)
class Outcome:
    trained: Trained
    source: Embeddings
    target: Embeddings
    glanced: int  # How many images got no more than a glance.

    def untrained_features(self, of_pile: bool, rows: np.ndarray) -> np.ndarray | None:
        """As these rows of a side would have been compared, if training has changed that."""
        if not self.trained.course.kept:
            return None
        some, learned = (self.target if of_pile else self.source).take(rows), self.trained.untrained
        if learned is None:
            return some.before
        return (learned.pile if of_pile else learned.labelled)(some.untrained())


def learn(
    everything: Sample,
    runners: Runners,
    sorter: Sorter,
    config: Config,
    forecaster: Forecaster,
    most_of_target: int | None = None,
    show_early: Callable[[Sample, Embeddings], None] | None = None,
) -> Outcome:
    """Train on a bounded sample, which has the target's first rows, and embed all images."""
    pictures, sources = everything.pictures, len(everything.source)
    sample, rows = _training_sample(everything, config.train.max_images, most_of_target)
    rest = np.setdiff1d(np.arange(len(pictures)), rows)
    of_rest = [pictures[row] for row in rest]
    may_glance = (
        config.may_glance(len(rest))
        and runners.lead.hardware.device.type == "cpu"
        and runners.lead.backbone.trunk.can_glance
    )
    unseen = runners.count_missing(of_rest)
    unglanced = runners.count_missing(of_rest, glance=True) if may_glance else 0

    def expect(passes: float) -> None:
        forecaster.expect(sources, len(everything.target), runners.work_done()[0] + passes)

    views = config.train.view_count(len(rows))
    views += config.train.vetting_count(len(sample.source), len(rows))
    # Which views there will be is not known yet. They are about as cold as the images.
    cold = runners.count_missing(sample.pictures) * (1 + views / len(rows))
    expect(passes := cold + (unglanced * USUAL_GLANCING if may_glance else unseen))
    advance = trunk_counter(forecaster, runners, "trunk", len(rows) + views)
    if show_early and passes >= FEWEST_PASSES:
        few = early_sample(sample, len(pictures))
        show_early(few, runners.embed(few.pictures, None, advance))
        advance(-len(few.pictures))  # They come again, from the cache.
    trained, of_sample = _train_on(sample, runners, sorter, config, forecaster, advance)

    advance = trunk_counter(forecaster, runners, "embed", len(rest))
    tail = trained.tail if trained.course.kept else None

    def look(some: Sequence[Picture], glance: bool = False, counted: bool = False) -> Embeddings:
        return runners.embed(some, tail, lambda count: advance(count * counted), glance)

    glancing = None
    if may_glance:
        labelled, pile = of_sample.split(len(sample.source))
        sorted_sample = sorter(labelled, sample.labels, pile, trained.untrained)
        glancing = try_glancing(sample, of_sample, sorted_sample, lambda some: look(some, True))
        expect(unglanced * glancing.cost if glancing else unseen)

    embedded, glanced = of_sample.blank(len(pictures)), 0
    embedded.put(rows, of_sample)
    for side in np.split(rest, [np.searchsorted(rest, sources)]):
        for block in (side[start : start + _BLOCK] for start in range(0, len(side), _BLOCK)):
            part = look([pictures[row] for row in block], bool(glancing), counted=True)
            if glancing:
                part = glancing.correction(part)
                doubted = np.flatnonzero(_in_doubt(glancing, part, everything.labels, block))
                part.put(doubted, look([pictures[row] for row in block[doubted]]))
                glanced += len(block) - len(doubted)
            embedded.put(block, part)
    return Outcome(trained, *embedded.split(sources), glanced)


def _train_on(
    sample: Sample,
    runners: Runners,
    sorter: Sorter,
    config: Config,
    forecaster: Forecaster,
    advance: Callable[[int], None],
) -> tuple[Trained, Embeddings]:
    if not (
        config.train.warmup_steps or config.train.steps or config.cluster.method == "classifier"
    ):
        return Trained(runners.lead.backbone.tail), runners.embed(sample.pictures, None, advance)
    data = TrainingData(sample, runners.lead, config, advance)
    data.untrained = runners.joined(data.untrained, sample.pictures, advance)
    data.add_views(suitable_changes(data, config, advance), advance)
    trained = train(data, sorter, config, forecaster)
    assert trained.embeddings is not None
    return trained, replace(data.untrained, after=trained.embeddings)


def _in_doubt(
    glancing: Glancing, corrected: Embeddings, labels: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """`rows` are all of one side."""
    if rows[0] < len(labels):
        return glancing.labelled_in_doubt(corrected, labels[rows])
    return glancing.unlabelled_in_doubt(corrected)


def _training_sample(
    everything: Sample, most: int, most_of_target: int | None
) -> tuple[Sample, np.ndarray]:
    """With its rows among all."""
    source_rows = class_sample(everything.labels, max(most // 3, most - len(everything.target)))
    source = [everything.source[row] for row in source_rows]
    target = everything.target[: max(most - len(source), most // 2)][:most_of_target]
    taught = None if everything.taught is None else everything.taught[: len(target)]
    rows = np.concatenate([source_rows, len(everything.source) + np.arange(len(target))])
    return Sample(source, everything.labels[source_rows], target, taught), rows
