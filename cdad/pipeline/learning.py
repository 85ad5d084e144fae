"""The middle of a run: from pictures to a trained tail, embeddings and a sorting."""

from dataclasses import dataclass

from cdad.cluster.embeddings import Embeddings
from cdad.cluster.geometry import class_sample
from cdad.cluster.learned import Learned
from cdad.cluster.methods import sort_by_classifier, sort_pile
from cdad.cluster.placement import Placement
from cdad.config import Config
from cdad.forecast import Forecaster
from cdad.pipeline.embedding import embed, trunk_counter
from cdad.pipeline.naming import guiding_words
from cdad.progress import counter
from cdad.train.data import Sample, TrainingData, pooled_views
from cdad.train.trainer import Trained, train
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View


@dataclass(frozen=True)
class Outcome:
    trained: Trained
    source: Embeddings
    target: Embeddings
    learned: Learned
    placement: Placement


def learn(
    everything: Sample,
    classes: list[str],
    runner: TrunkRunner,
    config: Config,
    forecaster: Forecaster,
) -> Outcome:
    """Train on a bounded sample, embed all images, and sort the target."""
    backbone, labels = runner.backbone, everything.labels
    sample = _training_sample(everything, config.train.max_images)
    pool = [] if runner.hardware.is_cuda else list(pooled_views(sample, config).values())
    missing = runner.count_missing([*map(View, everything.pictures), *pool])
    forecaster.expect(len(everything.source), len(everything.target), missing)
    words = guiding_words(runner, classes, config)

    trained = Trained(backbone.tail.to(runner.hardware.device))
    if config.train.warmup_steps or config.train.steps or config.cluster.method == "classifier":
        advance = trunk_counter(forecaster, runner, "trunk", len(sample.pictures) + len(pool))
        data = TrainingData(sample, runner, config, advance)
        trained = train(backbone.tail, data, words, config, forecaster)

    advance = trunk_counter(forecaster, runner, "embed", len(everything.pictures))
    source = embed(everything.source, runner, trained.tail, advance)
    target = embed(everything.target, runner, trained.tail, advance)
    counter(forecaster, "cluster", 1)
    if config.cluster.method == "classifier" and trained.classifier is not None:
        found = sort_by_classifier(source, labels, target, trained.classifier, config)
    else:
        found = sort_pile(source, labels, target, words, config)
    return Outcome(trained, source, target, *found)


def _training_sample(everything: Sample, most: int) -> Sample:
    source_rows = class_sample(everything.labels, max(most // 3, most - len(everything.target)))
    source = [everything.source[row] for row in source_rows]
    target = everything.target[: max(most - len(source), most // 2)]
    return Sample(source, everything.labels[source_rows], target)
