"""The middle of a run: from pictures to a trained tail, embeddings and a sorting."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.assign import Placement, place
from cdad.cluster.discovery import Embedded, Words, class_sample
from cdad.cluster.geometry import unit
from cdad.cluster.methods import sort_target
from cdad.cluster.space import Space, plain_space
from cdad.config import Config
from cdad.forecast import Forecaster
from cdad.nets.text import everyday_nouns, word_vectors
from cdad.pipeline.embedding import embed, trunk_counter
from cdad.progress import counter
from cdad.runs import save
from cdad.train.data import Sample, TrainingData, pooled_views
from cdad.train.trainer import Trained, train
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View


@dataclass(frozen=True)
class Learned:
    trained: Trained
    source: save.Embeddings
    target: save.Embeddings
    space: Space
    placement: Placement


def learn(
    everything: Sample, runner: TrunkRunner, config: Config, forecaster: Forecaster
) -> Learned:
    """Train on a bounded sample, embed all images, and sort the target."""
    backbone, device = runner.backbone, runner.hardware.device
    sample = _training_sample(everything, config.train.max_images)
    pool = [] if runner.hardware.is_cuda else list(pooled_views(sample, config).values())
    missing = runner.count_missing([*map(View, everything.pictures), *pool])
    forecaster.expect(len(everything.source), len(everything.target), missing)
    guided = backbone.has_text and config.cluster.use_vocabulary
    nouns = word_vectors(backbone, everyday_nouns(), device) if guided else None

    trained = Trained(backbone.tail.to(device))
    if config.train.warmup_steps or config.train.steps or config.cluster.method == "classifier":
        advance = trunk_counter(forecaster, runner, "trunk", len(sample.pictures) + len(pool))
        trained = train(
            backbone.tail, TrainingData(sample, runner, config, advance), nouns, config, forecaster
        )

    advance = trunk_counter(forecaster, runner, "embed", len(everything.pictures))
    source_before, source = embed(everything.source, runner, trained.tail, advance)
    target_before, target = embed(everything.target, runner, trained.tail, advance)
    counter(forecaster, "cluster", 1)
    if config.cluster.method != "classifier" or trained.classifier is None:
        words = None if nouns is None else Words(nouns, source_before, target_before)
        space, placement = sort_target(Embedded(source, everything.labels, target), words, config)
    else:
        space = plain_space(source, target, config.train.centre_domains)
        scores = space.target(target) @ unit(trained.classifier).T
        placement = place(scores, np.arange(scores.shape[1]))
    return Learned(
        trained,
        save.Embeddings(source_before, source, space.source(source)),
        save.Embeddings(target_before, target, space.target(target)),
        space,
        placement,
    )


def _training_sample(everything: Sample, most: int) -> Sample:
    source_rows = class_sample(everything.labels, max(most // 3, most - len(everything.target)))
    source = [everything.source[row] for row in source_rows]
    target = everything.target[: max(most - len(source), most // 2)]
    return Sample(source, everything.labels[source_rows], target)
