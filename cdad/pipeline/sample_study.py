"""Look at the training sample in full, and train on it if that pays."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cdad.common.progress import counter
from cdad.encode.runner import TrunkRunner
from cdad.model.embeddings import Embeddings
from cdad.model.flattery import flattery
from cdad.model.learned import Learned
from cdad.model.methods import Sorted, learn_with_changes, output_alone
from cdad.pipeline.choices import across_styles, has_contrast, loses_known, training_pays
from cdad.pipeline.forecast import Forecaster
from cdad.pipeline.runners import Runners, trunk_counter
from cdad.settings.config import Config
from cdad.train.data import Sample, TrainingData
from cdad.train.decoder import sketching_decoder
from cdad.train.guide import Sorter
from cdad.train.trainer import Trained, train
from cdad.train.vetting import vetted_views

# From the lead's embeddings of the source, its labels and those of the pile.
CompanionChooser = Callable[[Embeddings, np.ndarray, Embeddings], TrunkRunner | None]


@dataclass(frozen=True)
class Studied:
    trained: Trained
    runners: Runners  # Those that further images need.
    reason: str = ""  # Why it trained or did not, if the settings left that open.
    learned: Learned | None = None  # The space, if training has settled it.
    flattery: float = 0


def study(
    sample: Sample,
    runners: Runners,
    sorter: Sorter,
    config: Config,
    forecaster: Forecaster,
    advance: Callable[[int], None],
    choose_companion: CompanionChooser | None,
) -> tuple[Studied, Embeddings]:
    """With the sample's embeddings. `advance` counts the lead's looks."""
    settings = config.train
    may_train = settings.warmup_steps or settings.steps or config.cluster.method == "classifier"
    data = TrainingData(sample, runners.lead, config, advance) if may_train else None
    seen = data.untrained if data else Runners(runners.lead).embed(sample.pictures, None, advance)

    counter(forecaster, "probe", 1)
    if choose_companion:
        runners = Runners(runners.lead, choose_companion(*_task(sample, seen)))
        forecaster.revise(companion=bool(runners.companion))
    advance = trunk_counter(forecaster, runners, "probe", len(seen))
    seen, across, reason = runners.joined(seen, sample.pictures, advance), None, ""
    if data and config.cluster.method == "graph":
        across = across_styles(*_task(sample, seen), sorter)
        if settings.may_skip:
            pays, reason = training_pays(across)
            data = data if pays else None
    forecaster.revise(trains=bool(data))

    studied = Studied(Trained(runners.lead.backbone.tail), runners, reason)
    if data:
        data.untrained = seen
        count = settings.view_count(len(data)) + settings.vetting_count(data.sources, len(data))
        advance = trunk_counter(forecaster, runners, "views", count)
        data.add_views(*vetted_views(data, config, advance), advance)
        if across and settings.whiten and has_contrast(across):
            data.space = learn_with_changes(across.learned, *_task(sample, seen), data.pairs())
        studied = replace(studied, trained=train(data, sorter, config, forecaster))
        if studied.trained.course.kept:
            rival = across if settings.may_skip and settings.guard else None
            studied, seen = _after_training(studied, data, sorter, config, rival)
    if studied.trained.decoder is None:
        trained = replace(studied.trained, decoder=sketching_decoder(seen.after, sample.small))
        studied = replace(studied, trained=trained)
    return studied, seen


def _after_training(
    studied: Studied, data: TrainingData, sorter: Sorter, config: Config, rival: Sorted | None
) -> tuple[Studied, Embeddings]:
    """`rival` is the untrained sorting, if training may be undone in its favour."""
    assert studied.trained.embeddings is not None
    runners = studied.runners
    seen = replace(data.untrained, after=studied.trained.embeddings)
    task, untrained = _task(data.sample, seen), studied.trained.untrained
    if data.space:  # The other views have shaped it, and would now only add the style.
        learned, seen = output_alone(data.space, *task), seen.alone()
        studied = replace(studied, runners=Runners(data.runner), learned=learned)
    if untrained and config.cluster.method == "graph":
        found = sorter(*task, studied.learned)
        if rival and loses_known(rival, found, data.classes):
            course = replace(studied.trained.course, kept=0, harm="lost")
            undone = Trained(
                data.runner.backbone.tail, curves=studied.trained.curves, course=course
            )
            return Studied(undone, runners, studied.reason), data.untrained
        studied = replace(studied, flattery=flattery(found, untrained, *task))
    return studied, seen


def _task(sample: Sample, seen: Embeddings) -> tuple[Embeddings, np.ndarray, Embeddings]:
    source, pile = seen.split(len(sample.source))
    return source, sample.labels, pile
