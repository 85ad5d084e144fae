"""What the clustering makes of the sample as it is now, which training then learns from."""

from dataclasses import dataclass

import numpy as np

from cdad.model.clustering import Clusterer, Clustering
from cdad.model.embeddings import Embeddings, Task
from cdad.model.geometry import nearest, renumber, sums, unit
from cdad.model.metric_learning import output_whitening, trained_space
from cdad.model.space import Space
from cdad.model.whitening import centred_transform
from cdad.settings import Config
from cdad.train.data import TrainingData

_NEIGHBOURS = (3, 20)
_NEIGHBOUR_SHARE = 0.1  # Of the usual category.


@dataclass(frozen=True)
class PseudoLabels:
    """The sample's clustering as the losses use it."""

    whitening: np.ndarray  # Of the trained output alone, as it was fitted before training.
    categories: np.ndarray  # Of each target row, numbered without gaps.
    known: np.ndarray  # Whether that is a source class.
    confidence: np.ndarray
    neighbours: np.ndarray  # [targets, few]: the row itself, and those that are most like it.
    held_out: tuple[float, ...]  # Accuracy in the whole space, then by the trained output alone.


@dataclass(frozen=True)
class Guide:
    """What all feature blocks made of the sample, for the output to learn."""

    clustering: Clustering
    whitening: np.ndarray  # Of the output alone. It is blind to the augmentations.

    def space_of(self, task: Task) -> Space:
        return trained_space(task, self.clustering.space, self.whitening)


def pseudo_labels(
    data: TrainingData,
    embeddings: Embeddings,
    clusterer: Clusterer,
    guide: Guide | None,
    first: PseudoLabels | None,
) -> PseudoLabels:
    """Cluster the sample without its held-out images, so that those can judge the result.

    The `first` pseudo-labels are the `guide`'s.
    """
    source, target = embeddings.split(data.sources)
    task = Task(source.take(data.shown), data.sample.labels[data.shown], target)
    space = guide.space_of(task) if guide else None
    clustering = guide.clustering if guide and not first else clusterer.cluster(task, space)
    found, space, features = clustering.predictions, space or clustering.space, clustering.features
    whitening = settled.whitening if (settled := first or guide) else output_whitening(task, space)
    accuracies: tuple[float, ...] = ()
    if len(data.held_out):
        output = centred_transform(whitening, task.source.after, task.labels, target.after)
        alone = unit(source.after @ output.projection - output.source_origin)
        accuracies = _accuracy(data, space.features(source, "source")), _accuracy(data, alone)
    confidence = found.confidence
    if known := clusterer.assigned:
        # Where a person has found errors, the model's own guesses would work against their answers.
        confidence = np.where(known.checked, 1, confidence * ~np.isin(found.labels, known.doubted))
    sizes = np.bincount(found.labels)[found.labels]
    count = int(np.clip(np.median(sizes) * _NEIGHBOUR_SHARE, *_NEIGHBOURS))
    return PseudoLabels(
        whitening=whitening,
        categories=renumber(found.labels),
        known=found.labels < data.classes,
        confidence=confidence,
        neighbours=nearest(features, features, 1 + count)[0],
        held_out=accuracies,
    )


def _accuracy(data: TrainingData, features: np.ndarray) -> float:
    labels = data.sample.labels
    classes = unit(sums(features[data.shown], labels[data.shown]))
    found = (features[data.held_out] @ classes.T).argmax(axis=1)
    return float(np.mean(found == labels[data.held_out]))


def needs_pseudo_labels(config: Config) -> bool:
    """Whether any loss, the whitening or the checkpoint selection uses them."""
    losses, settings = config.losses, config.train
    for_losses = (
        (losses.alignment and losses.alignment_direction == "selective")
        or losses.self_training
        or losses.mining == "memory"
        or losses.profile_over == "discovered"
        or losses.dbscan_radius == "auto"
    )
    return bool(settings.whiten or settings.guard or (settings.objective == "cdad" and for_losses))
