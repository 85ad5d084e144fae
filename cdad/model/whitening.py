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
        self,
        labelled: np.ndarray,
        labels: np.ndarray,
        pile: np.ndarray,
        style: np.ndarray,
        changes: np.ndarray | None = None,
    ):
        """`changes` are differences that do not matter, in place of those within the classes."""
        rows = np.concatenate([labelled, pile], dtype=np.result_type(pile, np.float32))
        self._mean = rows.mean(axis=0)
        self._scale = np.abs(rows - self._mean).max() or 1
        rows = ((rows - self._mean) / self._scale).astype(np.float32)
        self._axes = principal_axes(rows, _WIDEST) if rows.shape[1] > _WIDEST else None
        rows = rows if self._axes is None else rows @ self._axes
        self._labelled, self._labels, pile = rows[: len(labels)], labels, rows[len(labels) :]
        self._offsets = means(pile, style) - pile.mean(axis=0)
        self._pile, self._changes = pile - self._offsets[style], None
        if changes is not None:
            changes = changes if self._axes is None else changes @ self._axes
            self._changes = changes.T @ changes / max(float(np.square(changes).sum()), 1e-12)

    def block(self, neighbours: np.ndarray | None, trusted: np.ndarray | None = None) -> Block:
        """With nothing to whiten by, it is only centred. `trusted` labelled rows count."""
        white = np.eye(self._pile.shape[1], dtype=np.float32)
        labelled, pile = self._labelled, self._pile
        if neighbours is not None or self._changes is not None:
            white = self._whitener(neighbours, trusted)
            labelled, pile = labelled @ white, pile @ white
        labelled_origin, origin, lift = _origins_and_lift(labelled, self._labels, pile)
        projection = (white if self._axes is None else self._axes @ white) / self._scale
        moved = self._mean @ projection
        pile_origins = origin + moved + self._offsets @ white
        return Block(projection, labelled_origin + moved, pile_origins, lift=lift)

    def _whitener(self, neighbours: np.ndarray | None, trusted: np.ndarray | None) -> np.ndarray:
        """It shrinks the directions in which a row differs from its neighbours or class mates."""
        pile, rows = self._pile, len(self._pile)
        scatter = np.zeros((pile.shape[1],) * 2, np.float32)
        if neighbours is not None:
            differences = (pile[:, None] - pile[neighbours]).reshape(-1, pile.shape[1])
            scatter += differences.T @ differences / np.float32(2 * neighbours.shape[1])
        if self._changes is not None:
            scatter += self._changes * (np.trace(scatter) or 1)
        elif trusted is not None and len(trusted):
            labelled, labels = self._labelled[trusted], self._labels[trusted]
            residuals = labelled - means(labelled, labels)[labels]
            scatter += _LABELS_SAY * residuals.T @ residuals
            rows += len(labels) - int(labels.max()) - 1
        scatter *= _BELIEF * rows / (1 + rows / _ENOUGH_ROWS) / max(float(np.trace(scatter)), 1e-9)
        identity = np.eye(len(scatter), dtype=np.float32)
        return solve_triangular(cholesky(identity + scatter), identity)


def centred_block(
    projection: np.ndarray, labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray
) -> Block:
    """With a projection that is settled, around the pile's mean."""
    pile = pile @ projection
    first, second, lift = _origins_and_lift(labelled @ projection, labels, pile)
    middle = pile.mean(axis=0)
    return Block(projection, first + middle - second, middle[None], lift=lift)


def _origins_and_lift(
    labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    origins = _origins(labelled, labels, pile)
    centred = np.concatenate([labelled - origins[0], pile - origins[1]])
    return *origins, _LIFT * float(np.sqrt(np.square(centred).mean())) or 1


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
