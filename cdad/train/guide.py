"""What the clustering makes of the sample as it is now, which training then learns from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cdad.model.embeddings import Embeddings
from cdad.model.geometry import nearest, renumber, sums, unit
from cdad.model.learned import Learned
from cdad.model.methods import (
    OUTPUT,
    Sorted,
    learn_from,
    output_alone,
)
from cdad.train.data import TrainingData

_NEIGHBOURS = (3, 20)
_NEIGHBOURLY = 0.1  # Of the usual category.


class Sorter(Protocol):
    def __call__(
        self,
        source: Embeddings,
        labels: np.ndarray,
        pile: Embeddings,
        /,
        learned: Learned | None = None,
    ) -> Sorted: ...


@dataclass(frozen=True)
class Guide:
    learned: Learned
    categories: np.ndarray  # Of each target row, numbered without gaps.
    known: np.ndarray  # Whether that is a known class.
    confidence: np.ndarray
    neighbours: np.ndarray  # [targets, few]: the row itself, and those that are most like it.
    held_out: tuple[float, ...]  # Accuracy in the whole metric, then by the tail's output alone.


def guide_from(
    data: TrainingData, embedded: Embeddings, sorter: Sorter, first: Guide | None
) -> Guide:
    """The held-out images have no part in the sorting, so that they can judge it."""
    labels, given = data.sample.labels, None
    task = embedded.take(data.shown), labels[data.shown], embedded.take(slice(data.sources, None))
    if data.space:
        given = output_alone(data.space, *task)
    elif first and len(first.learned.space.blocks) > 1:
        given = learn_from(*task, None, first.learned)
    learned, found, features = sorter(*task, given)
    accuracies: tuple[float, ...] = ()
    if len(data.held_out):
        source, output = embedded.take(slice(data.sources)), learned.space.blocks[OUTPUT]
        alone = unit(source.after @ output.projection - output.labelled_origin)
        accuracies = tuple(_accuracy(data, rows) for rows in (learned.labelled(source), alone))
    sizes = np.bincount(found.labels)[found.labels]
    count = int(np.clip(np.median(sizes) * _NEIGHBOURLY, *_NEIGHBOURS))
    return Guide(
        learned=learned,
        categories=renumber(found.labels),
        known=found.labels < data.classes,
        confidence=found.confidence,
        neighbours=nearest(features, features, 1 + count)[0],
        held_out=accuracies,
    )


def _accuracy(data: TrainingData, features: np.ndarray) -> float:
    labels = data.sample.labels
    classes = unit(sums(features[data.shown], labels[data.shown]))
    found = (features[data.held_out] @ classes.T).argmax(axis=1)
    return float(np.mean(found == labels[data.held_out]))
