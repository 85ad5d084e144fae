"""The map from an image's views to the unit features in which images are compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cdad.model.geometry import unit

# A row for each image. A name is a backbone's part in the run and a kind, as "lead/embedding".
Views = Mapping[str, np.ndarray]
KINDS = EMBEDDING, MEAN, DEVIATION, DIRECTIONS, PROFILE = (
    "embedding",
    "middle mean",
    "middle deviation",
    "word directions",
    "word profile",
)


def view_name(backbone: str, kind: str) -> str:
    return f"{backbone}/{kind}"


def backbone_of(name: str) -> str:
    return name.partition("/")[0]


def kind_of(name: str) -> str:
    return name.partition("/")[2]


def take(views: Views, rows: np.ndarray | slice) -> Views:
    return {name: view[rows] for name, view in views.items()}


@dataclass(frozen=True)
class Block:
    """What is done to one view: project, centre, normalise and weigh."""

    projection: np.ndarray  # [D, d]
    labelled_origin: np.ndarray  # [d]
    pile_origins: np.ndarray  # [styles, d]
    weight: float = 1  # Its share of each cosine.
    lift: float = 0  # One more, constant coordinate, which keeps distance from the origin in view.

    def features(self, rows: np.ndarray, style: np.ndarray | None) -> np.ndarray:
        """Unit rows. `style` is None for labelled ones."""
        origins = self.labelled_origin if style is None else self.pile_origins[style]
        lift = np.full((len(rows), int(self.lift > 0)), self.lift, np.float32)
        return unit(np.hstack([rows @ self.projection - origins, lift]))


@dataclass(frozen=True)
class Space:
    """A run stores it, to sort later batches alike."""

    blocks: Mapping[str, Block]
    styles: np.ndarray  # [styles, D]: the mean of each style of the pile, in the first view.
    reduction: np.ndarray | None = None  # From all blocks side by side to fewer columns.

    def labelled(self, views: Views) -> np.ndarray:
        return self._features(views, None)

    def pile(self, views: Views) -> np.ndarray:
        return self._features(views, nearest_style(views[next(iter(self.blocks))], self.styles))

    def shares(self) -> dict[str, float]:
        """Each backbone's weight."""
        found = dict.fromkeys(map(backbone_of, self.blocks), 0.0)
        for name, block in self.blocks.items():
            found[backbone_of(name)] += block.weight
        return found

    def _features(self, views: Views, style: np.ndarray | None) -> np.ndarray:
        parts = [
            block.features(views[name], style) * np.float32(block.weight**0.5)
            for name, block in self.blocks.items()
            if block.weight
        ]
        joined = np.hstack(parts)
        return joined if self.reduction is None else unit(joined @ self.reduction)


def nearest_style(rows: np.ndarray, styles: np.ndarray) -> np.ndarray:
    centre = styles.mean(axis=0, dtype=float)
    offsets = styles - centre
    return ((rows - centre) @ offsets.T - np.square(offsets).sum(axis=1) / 2).argmax(axis=1)


def centring_space(name: str, labelled: np.ndarray, pile: np.ndarray, centred: bool) -> Space:
    """For the methods that learn none: at most, each domain's mean is subtracted."""
    labelled_origin, pile_origin = (side.mean(axis=0) * centred for side in (labelled, pile))
    identity = np.eye(len(pile_origin), dtype=np.float32)
    return Space({name: Block(identity, labelled_origin, pile_origin[None])}, pile_origin[None])
