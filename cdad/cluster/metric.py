"""The map from embeddings to the unit features in which rows are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cdad.cluster.geometry import unit

_CHUNK = 4096


class Columns(NamedTuple):
    """Where one kind of feature lies in a row: next after the kinds before it."""

    width: int
    kind: Literal["plain", "word directions", "word profile"] = "plain"


@dataclass(frozen=True)
class Block:
    """What is done to one kind of feature: project, centre, normalise and weigh."""

    projection: np.ndarray  # [D, d]
    labelled_origin: np.ndarray  # [d]
    pile_origins: np.ndarray  # [styles, d]
    weight: float = 1  # Its share of each cosine.
    lift: float = 0  # One more, constant coordinate, which keeps distance from the origin in view.

    def features(self, projected: np.ndarray, origins: np.ndarray) -> np.ndarray:
        lifted = np.pad(projected - origins, ((0, 0), (0, int(self.lift > 0))))
        lifted[:, projected.shape[1] :] = self.lift
        return unit(lifted) * np.float32(np.sqrt(self.weight))


@dataclass(frozen=True)
class Metric:
    """Its input has the blocks side by side. A run stores it, to sort later batches alike."""

    blocks: tuple[Block, ...]
    styles: np.ndarray  # [styles, D]: the mean of each style of the pile, in the first block.

    def labelled(self, rows: np.ndarray) -> np.ndarray:
        return self._features(rows, of_pile=False)

    def pile(self, rows: np.ndarray) -> np.ndarray:
        return self._features(rows, of_pile=True)

    def _features(self, rows: np.ndarray, *, of_pile: bool) -> np.ndarray:
        chunks = []
        for start in range(0, max(len(rows), 1), _CHUNK):
            parts = split(rows[start : start + _CHUNK], [len(b.projection) for b in self.blocks])
            style = nearest_style(parts[0], self.styles)
            features = [
                block.features(
                    part @ block.projection,
                    block.pile_origins[style] if of_pile else block.labelled_origin,
                )
                for block, part in zip(self.blocks, parts, strict=True)
                if block.weight
            ]
            chunks.append(np.hstack(features))
        return np.concatenate(chunks)


def split(rows: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    """The blocks of columns, in float32 at least. Columns past the last block are left out."""
    precision = np.result_type(rows.dtype, np.float32)
    return [part.astype(precision) for part in np.hsplit(rows, np.cumsum(widths))[:-1]]


def nearest_style(rows: np.ndarray, styles: np.ndarray) -> np.ndarray:
    centre = styles.mean(axis=0, dtype=float)
    offsets = styles - centre
    return ((rows - centre) @ offsets.T - np.square(offsets).sum(axis=1) / 2).argmax(axis=1)


def centring_metric(labelled: np.ndarray, pile: np.ndarray, centred: bool) -> Metric:
    """For the methods that learn none: at most, each domain's mean is subtracted."""
    labelled_origin, pile_origin = (side.mean(axis=0) * centred for side in (labelled, pile))
    identity = np.eye(len(pile_origin), dtype=np.float32)
    return Metric((Block(identity, labelled_origin, pile_origin[None]),), pile_origin[None])
