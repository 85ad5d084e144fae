"""The plainest rival of cdad's questions: kernel ridge regression with margin sampling."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise_distances_argmin

from benchmarks.tasks import Side, Task
from cdad.model.embeddings import EMBEDDING, kind_of
from cdad.model.geometry import unit

_GAMMA, _PENALTY, _SOURCE_WEIGHT = 0.2, 0.01, 0.3


def taught(task: Task, answers_each: Sequence[float]) -> Iterator[np.ndarray]:
    """The target's labels after so many true answers for each class.

    It is told the number of classes, and first asks about the centres of that many clusters.
    """
    source, target = centred_embeddings(task.source), centred_embeddings(task.target)
    labels, truth = task.numbers(task.source), task.numbers(task.target)
    count, targets = len(set(truth)), np.eye(max(truth.max(), labels.max()) + 1)
    centres = KMeans(count, n_init=3, random_state=0).fit(target).cluster_centers_
    asked = np.unique(pairwise_distances_argmin(centres, target))

    def scores() -> np.ndarray:
        weights = np.r_[np.full(len(labels), _SOURCE_WEIGHT), np.ones(len(asked))]
        rows, told = np.r_[source, target[asked]], targets[np.r_[labels, truth[asked]]]
        ridge = KernelRidge(alpha=_PENALTY, kernel="rbf", gamma=_GAMMA)
        return ridge.fit(rows, told, weights).predict(target)

    for each in answers_each:
        while (left := round(each * count) - len(asked)) > 0:
            margins = np.diff(np.sort(scores())[:, -2:])[:, 0]
            margins[asked] = np.inf
            asked = np.r_[asked, np.argsort(margins)[: min(left, count // 4 + 1)]]
        found = scores().argmax(axis=1)
        found[asked] = truth[asked]
        yield found


def centred_embeddings(side: Side) -> np.ndarray:
    """Each backbone's embedding, around this side's own mean."""
    blocks = [rows for name, rows in side.blocks.items() if kind_of(name) == EMBEDDING]
    return unit(np.hstack([unit(rows - rows.mean(axis=0)) for rows in blocks]))
