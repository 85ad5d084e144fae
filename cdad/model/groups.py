"""Groups of a pile's rows, summed up so that decisions about them need no row."""

from functools import cached_property

import numpy as np

from cdad.model.geometry import debiased_length, membership, middle
from cdad.model.pile import Pile

_EVEN = 0.25  # The deviation of the log sizes in an even pile, beside 1 in a long tail.
_ODD_SHARE = 0.15  # Of the groups found in an even pile, which are fragments or doubles.


class Groups:
    """`labels` number them. A row with a negative one is in none, and a group may be empty.

    The first `settled` are categories of earlier batches.
    """

    def __init__(self, pile: Pile, labels: np.ndarray, count: int | None = None, settled: int = 0):
        self.settled = settled
        self.pile, self.known, self.labels = pile, pile.known, labels
        # The row that stands for each one: its burst's first, if that is in the same group.
        rows = np.arange(len(labels))
        self.counted = np.where(labels[pile.leaders] == labels, pile.leaders, rows)
        self.members = membership(np.where(self.counted == rows, labels, -1), count)
        self.totals = self.members @ pile.features
        self.sizes = self.members.getnnz(axis=1).astype(np.float32)
        self.squares = np.square(self.totals).sum(axis=1)
        self.lengths = debiased_length(self.squares, self.sizes)
        self.centres = self.totals / self.lengths[:, None]

    def __len__(self) -> int:
        return len(self.sizes)

    def mean_of(self, values: np.ndarray) -> np.ndarray:
        return self.members @ values / self.sizes.clip(min=1)

    def usual(self, values: np.ndarray) -> float:
        """The median, over rows, of their groups' values."""
        return middle(np.repeat(values, self.sizes.astype(int)))

    @cached_property
    def cohesion(self) -> np.ndarray:
        """The mean cosine between two members. A lone row's is that to its neighbours."""
        pairs = self.sizes * (self.sizes - 1)
        alone = self.mean_of(self.pile.closeness)
        return np.where(pairs > 0, (self.squares - self.sizes) / pairs.clip(min=1), alone)

    @cached_property
    def between(self) -> np.ndarray:
        """[groups, groups] cosines, and -1 to itself or an empty one."""
        cosines = np.where(self.sizes > 0, self.centres @ self.centres.T, -1)
        np.fill_diagonal(cosines, -1)
        return cosines

    @cached_property
    def to_classes(self) -> np.ndarray:
        """A class of one row has a member's cosine to its centre, which is made up for."""
        alone = np.sqrt(np.clip(self.usual(self.cohesion), 0.3, 1), dtype=np.float32)
        return self.centres @ self.known.centroids.T / np.where(self.known.sizes > 1, 1, alone)

    @cached_property
    def edges(self) -> np.ndarray:
        """[groups, groups]: the share of a group's neighbours that is in each."""
        return (self.members @ self.pile.graph @ self.members.T).toarray() / self._at_least_one

    @cached_property
    def shots(self) -> np.ndarray:
        """The sizes, with every shot of a burst."""
        labels = self.labels[self.pile.leaders]
        return np.bincount(labels[labels >= 0], minlength=len(self))

    @cached_property
    def log_sizes(self) -> np.ndarray:
        return np.log(self.sizes.clip(min=1))

    @cached_property
    def usual_size(self) -> float:
        return self.usual(self.log_sizes)

    def oddness(self, sizes: np.ndarray) -> np.ndarray:
        """How much less likely each size is in an even pile than in one with a long tail."""
        squares = np.square(np.log(sizes) - self.usual_size)
        narrow = np.exp(-squares / (2 * _EVEN**2) + squares / 2) / _EVEN
        return -np.log((1 - _ODD_SHARE) * narrow + _ODD_SHARE)

    @cached_property
    def evenness(self) -> float:
        """The evidence that the categories are of a size. Then fragments and doubles stand out."""
        return -float(self.oddness(self.sizes[self.sizes > 2]).sum())

    @cached_property
    def cues(self) -> dict[str, float]:
        """Of the grouping as a whole."""
        return self.pile.cues | {
            "rows": np.log(len(self.pile.pool)),
            "evenness": np.arcsinh(self.evenness),
            "unevenness": self.usual(np.abs(self.log_sizes - self.usual_size)),
            "usual cohesion": self.usual(self.cohesion),
            "usual rival": self.usual(self.between.max(axis=1)),
            "usual isolation": self.usual(self.edges.diagonal()),
            "usual match": middle(self.to_classes.max(axis=0), share=0.7),
        }

    @property
    def _at_least_one(self) -> np.ndarray:
        return self.sizes.clip(min=1)[:, None]
