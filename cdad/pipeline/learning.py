"""The middle of a run: from pictures to a trained tail, and every picture's embeddings."""

from dataclasses import dataclass, replace

import numpy as np

from cdad.cluster.embeddings import Embeddings
from cdad.cluster.geometry import class_sample
from cdad.config import Config
from cdad.forecast import Forecaster
from cdad.pipeline.embedding import embed, trunk_counter
from cdad.train.data import Sample, TrainingData
from cdad.train.guide import Sorter
from cdad.train.trainer import Trained, train
from cdad.train.vetting import suitable_changes, vetting_passes
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View


@dataclass(frozen=True)
class Outcome:
    trained: Trained
    source: Embeddings
    target: Embeddings

    def untrained_features(self) -> tuple[np.ndarray, np.ndarray] | None:
        """(source, target) as they would have been compared, if training has changed that."""
        learned = self.trained.untrained
        if not self.trained.course.kept:
            return None
        source, target = self.source.untrained(), self.target.untrained()
        return (
            (learned.labelled(source), learned.pile(target))
            if learned
            else (source.after, target.after)
        )


def learn(
    everything: Sample,
    runner: TrunkRunner,
    sorter: Sorter,
    config: Config,
    forecaster: Forecaster,
    most_of_target: int | None = None,
) -> Outcome:
    """Train on a bounded sample, which has the target's first rows, and embed all images."""
    settings, pictures, sources = config.train, everything.pictures, len(everything.source)
    sample, rows = _training_sample(everything, settings.max_images, most_of_target)
    views = settings.view_count(len(rows)) + vetting_passes(len(sample.source), len(rows), config)
    missing = runner.count_missing([*map(View, pictures)])
    # Which views there will be is not known yet. They are about as cold as the images.
    forecaster.expect(sources, len(everything.target), missing * (1 + views / len(pictures)))

    trained, parts = Trained(runner.backbone.tail.to(runner.hardware.device)), []
    if settings.warmup_steps or settings.steps or config.cluster.method == "classifier":
        advance = trunk_counter(forecaster, runner, "trunk", len(rows) + views)
        data = TrainingData(sample, runner, config, advance)
        data.add_views(suitable_changes(data, config, advance), advance)
        trained = train(data, sorter, config, forecaster)
        assert trained.embeddings is not None
        parts.append((rows, replace(data.untrained, after=trained.embeddings)))
        del data  # Its tokens are most of the memory.

    rest = np.setdiff1d(np.arange(len(pictures)), rows if parts else [])
    advance = trunk_counter(forecaster, runner, "embed", len(rest))
    tail = trained.tail if trained.course.kept else None
    parts.append((rest, embed([pictures[row] for row in rest], runner, tail, advance)))
    embedded = Embeddings.gathered(parts)
    return Outcome(trained, embedded.take(slice(sources)), embedded.take(slice(sources, None)))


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
