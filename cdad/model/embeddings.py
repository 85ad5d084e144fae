"""What the backbones say about images, and the feature blocks that are made of that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cdad.common import spill
from cdad.model.arrays import Array, floats, is_traced, like, namespace
from cdad.model.vocabulary import Vocabulary, name_cosines

Domain = Literal["source", "target"]
# Feature blocks, each with a row for each image. A name is "backbone/kind", as projects store it.
Blocks = Mapping[str, Array]
PRIMARY, AUXILIARY = "lead", "companion"  # The backbone that trains, and one that stays frozen.
EMBEDDING = "embedding"
MIDDLE = MEAN, DEVIATION, LAYOUT = "middle mean", "middle deviation", "layout"
DIRECTIONS, PROFILE, NAMES = "word directions", "word profile", "class names"
OUTPUT = f"{PRIMARY}/{EMBEDDING}"  # The block that training changes.
_BATCH = 4096


def block_name(backbone: str, kind: str) -> str:
    return f"{backbone}/{kind}"


def backbone_of(name: str) -> str:
    return name.partition("/")[0]


def kind_of(name: str) -> str:
    return name.partition("/")[2]


def take(blocks: Blocks, rows: np.ndarray | slice) -> Blocks:
    """These rows of every block."""
    return {name: block[rows] for name, block in blocks.items()}


@dataclass(frozen=True)
class Embeddings:
    """A row for each image. The arrays of a large target are on disk."""

    before: Array  # Unit rows from the primary backbone, before training
    after: Array  # and after it.
    middle: Array  # Of a middle block's patches: their mean, their deviation and their layout.
    auxiliary: Array = None  # Another backbone's embedding, mean and deviation side by side.

    def __post_init__(self) -> None:
        if self.auxiliary is None:
            object.__setattr__(self, "auxiliary", np.zeros((len(self), 0), np.float16))

    @classmethod
    def of(cls, rows: np.ndarray) -> "Embeddings":
        """Untrained, and with no other feature block."""
        return cls(rows, rows, rows[:, :0])

    def __len__(self) -> int:
        return len(self.after)

    def blank(self, count: int) -> "Embeddings":
        """Room for that many rows like these, to be filled by `put`."""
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

    def with_auxiliary(self, other: "Embeddings") -> "Embeddings":
        texture = other.middle[:, : 2 * other.before.shape[1]]
        joined = namespace(texture).concat([other.before, texture], axis=1)
        return replace(self, auxiliary=joined if is_traced(joined) else joined.astype(np.float16))

    def without_auxiliary(self) -> "Embeddings":
        return replace(self, auxiliary=None)

    def batches(self) -> Iterator["Embeddings"]:
        """At least one. A large target's blocks are several times the size of its features."""
        for start in range(0, max(len(self), 1), _BATCH):
            yield self.take(slice(start, start + _BATCH))
            spill.let_go(*vars(self).values())

    def blocks(self, vocabulary: Vocabulary | None, domain: Domain) -> Blocks:
        """With a fitted `vocabulary`, the primary backbone also has blocks from the words."""
        width = self.after.shape[1]
        primary = {EMBEDDING: self.after, LAYOUT: self.middle[:, 2 * width :]}
        primary |= _equal_parts(self.middle[:, : 2 * width], MEAN, DEVIATION)
        if vocabulary:
            primary |= word_blocks(vocabulary, self.before, self.after, domain)
        auxiliary = _equal_parts(self.auxiliary, EMBEDDING, MEAN, DEVIATION)
        return {
            block_name(backbone, kind): floats(block)
            for backbone, blocks in ((PRIMARY, primary), (AUXILIARY, auxiliary))
            for kind, block in blocks.items()
            if block.shape[1]
        }


def word_blocks(words: Vocabulary, before: Array, after: Array, domain: Domain) -> dict[str, Array]:
    """By their kinds. The text tower was aligned with the embeddings `before` training."""
    blocks = {
        DIRECTIONS: after @ like(after, words.directions),
        PROFILE: words.profiles(before, domain == "target"),
    }
    if len(words.names) > 1:
        blocks[NAMES] = name_cosines(before, words.names)
    return blocks


class Task(NamedTuple):
    """A labelled source and an unlabelled target. The labels number the classes from 0."""

    source: Embeddings
    labels: np.ndarray
    target: Embeddings

    def untrained(self) -> "Task":
        return Task(self.source.untrained(), self.labels, self.target.untrained())


def _equal_parts(rows: Array, *kinds: str) -> dict[str, Array]:
    width = rows.shape[1] // len(kinds)
    return {kind: rows[:, n * width : (n + 1) * width] for n, kind in enumerate(kinds)}
