"""Rows that are nothing like the rest, in a backbone's own features."""

from typing import NamedTuple, Protocol

import numpy as np

from cdad.common import spill
from cdad.model.geometry import evenly_spaced, middle

_COMPANY = 0.05  # The share of the pile that a row should be near. Junk is near other junk.
_FEWEST_NEAR, _FEWEST_ROWS = 3, 20
_MOST_COMPARED, _MOST_FAR, _PART = 500, 4000, 8192
_FENCE = 1.5  # Far is beyond nine in ten, by so many times their own lead on the median.
_PLAINLY = 2.2  # Times the median distance.


class Table(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: np.ndarray | slice, /) -> np.ndarray: ...


class Strangeness(NamedTuple):
    distance: np.ndarray  # Over 1 is far.
    is_lonely: np.ndarray  # Plainly far, and not one of a close few, which may be a rare category.


def strangeness(pile: Table, sound: np.ndarray, labelled: Table) -> Strangeness:
    """Both are unit rows. The pile's are compared with those of them that are `sound`."""
    is_lonely = np.zeros(len(pile), bool)
    if len(sound) < _FEWEST_ROWS:
        return Strangeness(np.zeros(len(pile)), is_lonely)
    sample = pile[sound[evenly_spaced(len(sound), _MOST_COMPARED)]]
    company = max(round(_COMPANY * len(sample)), _FEWEST_NEAR) + 1
    distance = np.empty(len(pile), np.float32)
    for start in range(0, len(pile), _PART):
        distance[start : start + _PART] = _distance(pile[start : start + _PART], sample, company)
        spill.let_go(pile)
    usual = _distance(sample, sample, company)
    most = middle(usual, share=0.9)
    distance /= (limit := max(most + _FENCE * (most - middle(usual)), 1e-3))
    far = np.intersect1d(np.flatnonzero(distance > 1), sound)
    far = far[np.argsort(-distance[far])[:_MOST_FAR]]
    if len(far) and len(labelled):
        examples = labelled[evenly_spaced(len(labelled), _MOST_FAR)]
        to_examples = _distance(pile[far], examples, _FEWEST_NEAR)
        distance[far] = np.minimum(distance[far], to_examples / limit)
    if len(far := far[distance[far] > max(1, _PLAINLY * middle(usual) / limit)]):
        close = _PLAINLY * middle(_distance(sample, sample, _FEWEST_NEAR))
        is_lonely[far] = (
            len(far) < _FEWEST_NEAR or _distance(pile[far], pile[far], _FEWEST_NEAR) > close
        )
    return Strangeness(distance, is_lonely)


def _distance(rows: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    """To the `count`th nearest."""
    place = min(count, len(pool)) - 1
    return np.partition(1 - rows @ pool.T, place, axis=1)[:, place]
