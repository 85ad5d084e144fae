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

    def blank(self, count: int) -> "Embeddings":
        """Room for that many rows like these."""
        return Embeddings(*(np.empty((count, a.shape[1]), a.dtype) for a in vars(self).values()))

    def put(self, rows: np.ndarray, part: "Embeddings") -> None:
        for name, values in vars(part).items():
            getattr(self, name)[rows] = values

    def take(self, rows: np.ndarray | slice) -> "Embeddings":
        return Embeddings(*(part[rows] for part in vars(self).values()))

    def split(self, sources: int) -> tuple["Embeddings", "Embeddings"]:
        return self.take(slice(sources)), self.take(slice(sources, None))

    def untrained(self) -> "Embeddings":
        return Embeddings(self.before, self.before, self.middle)

    def batches(self) -> Iterator["Embeddings"]:
        """At least one. A large pile's columns are several times the size of its features."""
        for start in range(0, max(len(self), 1), _BATCH):
            yield self.take(slice(start, start + _BATCH))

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
