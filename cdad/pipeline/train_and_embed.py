"""The middle of a run: from pictures to a trained tail, and every picture's embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdad.encode.augment import View
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import class_sample
from cdad.pipeline.first_look import FEWEST_PASSES, early_sample
from cdad.pipeline.forecast import USUAL_GLANCING, Forecaster, Job
from cdad.pipeline.glances import Glancing, try_glancing
from cdad.pipeline.runners import Runners, trunk_counter
from cdad.pipeline.sample_study import CompanionChooser, Studied, study
from cdad.settings.config import Config
from cdad.train.data import Sample
from cdad.train.guide import Sorter
from cdad.train.trainer import Trained

_BLOCK = 512


@dataclass(frozen=True)
class Outcome:
    studied: Studied
    source: Embeddings
    target: Embeddings
    glanced: int  # How many images got no more than a glance.

    @property
    def trained(self) -> Trained:
        return self.studied.trained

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
    choose_companion: CompanionChooser | None = None,
) -> Outcome:
    """Study a bounded sample, which has the target's first rows, and embed all images."""
    pictures, sources, lead = everything.pictures, len(everything.source), runners.lead
    sample, rows = training_sample(everything, config.train.max_images, most_of_target)
    rest = np.setdiff1d(np.arange(len(pictures)), rows)
    may_glance = config.may_glance(len(rest)) and lead.may_glance
    of_rest = [View(pictures[row]) for row in rest]
    unseen = lead.count_missing(of_rest)
    unglanced = lead.count_missing(of_rest, glance=True) if may_glance else 0
    job = Job(
        sources,
        len(everything.target),
        cold_sample=lead.count_missing([*map(View, sample.pictures)]),
        cold_rest=unglanced * USUAL_GLANCING if may_glance else unseen,
        companion=None if choose_companion else bool(runners.companion),
    )
    forecaster.expect(job)
    advance = trunk_counter(forecaster, runners, "trunk", len(rows))
    if show_early and job.cold_sample + job.cold_rest >= FEWEST_PASSES:
        few = early_sample(sample, len(pictures))
        show_early(few, runners.embed(few.pictures, None, advance))
        advance(-len(few.pictures))  # They come again, from the cache.
    studied, of_sample = study(
        sample, runners, sorter, config, forecaster, advance, choose_companion
    )
    # Training flatters only the images that it saw.
    seen_share = len(sample.target) / len(everything.target)
    studied = replace(studied, flattery=studied.flattery * seen_share)
    forecaster.revise(companion_stays=bool(studied.runners.companion))

    advance = trunk_counter(forecaster, studied.runners, "embed", len(rest))
    tail = studied.trained.tail if studied.trained.course.kept else None

    def look(some: Sequence[Picture], glance: bool = False, counted: bool = False) -> Embeddings:
        return studied.runners.embed(some, tail, lambda count: advance(count * counted), glance)

    glancing = None
    if may_glance:
        labelled, pile = of_sample.split(len(sample.source))
        sorted_sample = sorter(labelled, sample.labels, pile, studied.learned)
        glancing = try_glancing(sample, of_sample, sorted_sample, lambda some: look(some, True))
        forecaster.revise(cold_rest=unglanced * glancing.cost if glancing else unseen)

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
    return Outcome(studied, *embedded.split(sources), glanced)


def _in_doubt(
    glancing: Glancing, corrected: Embeddings, labels: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """`rows` are all of one side."""
    if rows[0] < len(labels):
        return glancing.labelled_in_doubt(corrected, labels[rows])
    return glancing.unlabelled_in_doubt(corrected)


def training_sample(
    everything: Sample, most: int, most_of_target: int | None
) -> tuple[Sample, np.ndarray]:
    """With its rows among all."""
    source_rows = class_sample(everything.labels, max(most // 3, most - len(everything.target)))
    source = [everything.source[row] for row in source_rows]
    target = everything.target[: max(most - len(source), most // 2)][:most_of_target]
    taught = None if everything.taught is None else everything.taught[: len(target)]
    rows = np.concatenate([source_rows, len(everything.source) + np.arange(len(target))])
    return Sample(source, everything.labels[source_rows], target, taught), rows
