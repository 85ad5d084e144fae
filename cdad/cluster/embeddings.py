"""What a backbone says about images, and how that is laid out as the estimator's columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdad.cluster.metric import Columns
from cdad.cluster.vocabulary import Vocabulary

_BATCH = 4096


@dataclass(frozen=True)
class Embeddings:
    """A row for each image."""

    before: np.ndarray  # Unit rows from the untrained tail.
    after: np.ndarray  # Unit rows from the trained tail.
    middle: np.ndarray  # The mean and then the deviation of a middle block's patches.

    def __len__(self) -> int:
        return len(self.after)

    def batches(self) -> Iterator["Embeddings"]:
        """At least one. A large pile's columns are several times the size of its features."""
        for start in range(0, max(len(self), 1), _BATCH):
            yield Embeddings(*(part[start : start + _BATCH] for part in vars(self).values()))

    def columns(self, vocabulary: Vocabulary | None, of_pile: bool) -> np.ndarray:
        parts = [self.after, self.middle]
        if vocabulary:
            parts += [self.after @ vocabulary.directions, vocabulary.profiles(self.before, of_pile)]
        return np.hstack(parts, dtype=np.float16)

    def layout(self, vocabulary: Vocabulary | None) -> list[Columns]:
        layout = [Columns(self.after.shape[1])] * 3
        if vocabulary:
            layout.append(Columns(vocabulary.directions.shape[1], "word directions"))
            layout.append(Columns(vocabulary.axes.shape[1], "word profile"))
        return layout
