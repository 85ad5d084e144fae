"""Learn, for one view, which differences between two rows matter and where its origins lie."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from cdad.model.geometry import means, principal_axes
from cdad.model.space import Block

_WIDEST = 1024  # A wider view is cut to its principal axes, since whitening costs the cube.
_BELIEF = 3  # What each row's variation counts for, beside the same variation in all directions,
_ENOUGH_ROWS = 900  # but new categories may differ where the present ones only vary.
_LABELS_SAY = 3  # Beside a row of the pile, whose neighbours show only the smallest variations.
_CLASSES_SAY = 3  # A mean over this few categories is half content, and only half a centre.
_LIFT = 2  # In units of a typical coordinate.


class View:
    """One view of both sides, scaled to about 1, and without the pile's styles."""

    def __init__(
        self, labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray, style: np.ndarray
    ):
        rows = np.concatenate([labelled, pile], dtype=np.result_type(pile, np.float32))
        self._mean = rows.mean(axis=0)
        self._scale = np.abs(rows - self._mean).max() or 1
        rows = ((rows - self._mean) / self._scale).astype(np.float32)
        self._axes = principal_axes(rows, _WIDEST) if rows.shape[1] > _WIDEST else None
        rows = rows if self._axes is None else rows @ self._axes
        self._labelled, self._labels, pile = rows[: len(labels)], labels, rows[len(labels) :]
        self._offsets = means(pile, style) - pile.mean(axis=0)
        self._pile = pile - self._offsets[style]

    def block(self, neighbours: np.ndarray | None, trusted: np.ndarray | None = None) -> Block:
        """Without neighbours it is only centred. `trusted` are the labelled rows that count."""
        white = np.eye(self._pile.shape[1], dtype=np.float32)
        labelled, pile = self._labelled, self._pile
        if neighbours is not None:
            white = self._whitener(neighbours, trusted)
            labelled, pile = labelled @ white, pile @ white
        origins = _origins(labelled, self._labels, pile)
        centred = np.concatenate([labelled - origins[0], pile - origins[1]])
        lift = _LIFT * float(np.sqrt(np.square(centred).mean())) or 1
        projection = (white if self._axes is None else self._axes @ white) / self._scale
        moved = self._mean @ projection
        pile_origins = origins[1] + moved + self._offsets @ white
        return Block(projection, origins[0] + moved, pile_origins, lift=lift)

    def _whitener(self, neighbours: np.ndarray, trusted: np.ndarray | None) -> np.ndarray:
        """It shrinks the directions in which a row differs from its neighbours or class mates."""
        pile, rows = self._pile, len(self._pile)
        differences = (pile[:, None] - pile[neighbours]).reshape(-1, pile.shape[1])
        scatter = differences.T @ differences / np.float32(2 * neighbours.shape[1])
        if trusted is not None and len(trusted):
            labelled, labels = self._labelled[trusted], self._labels[trusted]
            residuals = labelled - means(labelled, labels)[labels]
            scatter += _LABELS_SAY * residuals.T @ residuals
            rows += len(labels) - int(labels.max()) - 1
        scatter *= _BELIEF * rows / (1 + rows / _ENOUGH_ROWS) / max(float(np.trace(scatter)), 1e-9)
        identity = np.eye(len(scatter), dtype=np.float32)
        return solve_triangular(cholesky(identity + scatter), identity)


def _origins(
    labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(labelled, pile). They differ by the shift between the styles."""
    middle = pile.mean(axis=0)
    if not len(labels):
        return middle, middle
    classes = means(labelled, labels)
    # A pile of few categories varies less than the labelled rows, and is off centre for that.
    narrower = max(1 - _variance(pile) / max(_variance(labelled), 1e-12), 0)
    # James and Stein's shrinkage: the shift is what other content would not explain.
    shift = middle - classes.mean(axis=0)
    explained = _variance(classes) * (narrower + 1 / len(classes))
    shift *= max(1 - explained / max(float(shift @ shift), 1e-12), 0)
    # So the classes help to place the centre: more if they are many, or if the pile is narrow.
    share = (0.8 * len(classes) / (len(classes) + _CLASSES_SAY) + narrower) / 2
    centre = (1 - share) * middle + share * (classes.mean(axis=0) + shift)
    return centre - shift, centre


def _variance(rows: np.ndarray) -> float:
    return float(rows.var(axis=0).sum())


def shift_of(block: Block) -> float:
    """The squared distance between the two sides' origins, as a share of a row's from its own."""
    gap = float(np.square(block.pile_origins - block.labelled_origin).mean())
    return gap / (block.lift / _LIFT) ** 2 if block.lift else 0
