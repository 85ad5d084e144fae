"""What the clustering makes of the sample as it is now, which training then learns from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdad.model.embeddings import Embeddings
from cdad.model.geometry import nearest, renumber, sums, unit
from cdad.model.learned import Learned
from cdad.model.methods import OUTPUT, Sorted
from cdad.train.data import TrainingData

# (source, labels, pile, what it learned before training)
Sorter = Callable[[Embeddings, np.ndarray, Embeddings, Learned | None], Sorted]
_NEIGHBOURS = 3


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
    labels, pile = data.sample.labels, embedded.take(slice(data.sources, None))
    learned, found, features = sorter(
        embedded.take(data.shown), labels[data.shown], pile, first.learned if first else None
    )
    accuracies: tuple[float, ...] = ()
    if len(data.held_out):
        source, output = embedded.take(slice(data.sources)), learned.space.blocks[OUTPUT]
        alone = unit(source.after @ output.projection - output.labelled_origin)
        accuracies = tuple(_accuracy(data, rows) for rows in (learned.labelled(source), alone))
    return Guide(
        learned=learned,
        categories=renumber(found.labels),
        known=found.labels < data.classes,
        confidence=found.confidence,
        neighbours=nearest(features, features, 1 + _NEIGHBOURS)[0],
        held_out=accuracies,
    )


def _accuracy(data: TrainingData, features: np.ndarray) -> float:
    labels = data.sample.labels
    classes = unit(sums(features[data.shown], labels[data.shown]))
    found = (features[data.held_out] @ classes.T).argmax(axis=1)
    return float(np.mean(found == labels[data.held_out]))


def whitened_space(learned: Learned) -> tuple[np.ndarray, np.ndarray]:
    """([D, D], [2, D]): the metric's view of the tail's output, and each domain's origin in it.

    It is turned back to the output's own axes, so that the heads outlast a new metric.
    """
    block = learned.space.blocks[OUTPUT]
    left, _, right = np.linalg.svd(block.projection, full_matrices=False)
    back = (left @ right).T
    origins = np.stack([block.labelled_origin, block.pile_origins.mean(axis=0)])
    return (block.projection @ back).astype(np.float32), (origins @ back).astype(np.float32)
