"""What the backbones say about images, and the model's views of that."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from cdad.common import spill
from cdad.model.space import KINDS, Views, view_name
from cdad.model.vocabulary import Vocabulary

LEAD, COMPANION = "lead", "companion"  # The backbone that trains, and one that does not.
_BATCH = 4096


@dataclass(frozen=True)
class Embeddings:
    """A row for each image."""

    before: np.ndarray  # Unit rows from the untrained tail.
    after: np.ndarray  # Unit rows from the trained tail.
    middle: np.ndarray  # The mean and then the deviation of a middle block's patches.
    # Another backbone's embedding, mean and deviation side by side, if there is one.
    companion: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))

    def __post_init__(self) -> None:
        if not self.companion.size:
            blank = np.zeros((len(self), self.companion.shape[1]), np.float16)
            object.__setattr__(self, "companion", blank)

    def __len__(self) -> int:
        return len(self.after)

    def blank(self, count: int) -> "Embeddings":
        """Room for that many rows like these."""
        return Embeddings(*(spill.empty((count, a.shape[1]), a.dtype) for a in vars(self).values()))

    def put(self, rows: np.ndarray, part: "Embeddings") -> None:
        for name, values in vars(part).items():
            getattr(self, name)[rows] = values
        spill.let_go(*vars(self).values())

    def take(self, rows: np.ndarray | slice) -> "Embeddings":
        if isinstance(rows, slice):
            return Embeddings(*(part[rows] for part in vars(self).values()))
        return Embeddings(*(spill.take(part, rows) for part in vars(self).values()))

    def split(self, sources: int) -> tuple["Embeddings", "Embeddings"]:
        return self.take(slice(sources)), self.take(slice(sources, None))

    def untrained(self) -> "Embeddings":
        return replace(self, after=self.before)

    def beside(self, other: "Embeddings") -> "Embeddings":
        return replace(self, companion=np.hstack([other.before, other.middle], dtype=np.float16))

    def alone(self) -> "Embeddings":
        return Embeddings(self.before, self.after, self.middle)

    def batches(self) -> Iterator["Embeddings"]:
        """At least one. A large pile's views are several times the size of its features."""
        for start in range(0, max(len(self), 1), _BATCH):
            yield self.take(slice(start, start + _BATCH))
            spill.let_go(*vars(self).values())

    def mean_before(self) -> np.ndarray:
        return np.sum([batch.before.sum(axis=0) for batch in self.batches()], axis=0) / len(self)

    def views(self, vocabulary: Vocabulary | None, of_pile: bool) -> Views:
        """The words are those of the lead."""
        parts = {LEAD: [self.after, *np.hsplit(self.middle, 2)]}
        if vocabulary:
            parts[LEAD] += [
                self.after @ vocabulary.directions,
                vocabulary.profiles(self.before, of_pile),
            ]
        if self.companion.shape[1]:
            parts[COMPANION] = np.hsplit(self.companion, 3)
        return {
            view_name(backbone, kind): view.astype(np.float32)
            for backbone, views in parts.items()
            for kind, view in zip(KINDS, views, strict=False)
        }
