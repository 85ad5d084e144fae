"""What a person has said about rows, as evidence about the rows that they have not seen."""

from dataclasses import dataclass, replace

import numpy as np

from cdad.model.geometry import best_other, evenly_spaced, membership, sums, unit
from cdad.model.pile import Pile

_MOST_COMPARED = 2000
_REACH = 0.25  # Of the usual cosine distance between neighbours.


@dataclass(frozen=True)
class Answers:
    """An entry for each row."""

    checked: np.ndarray  # Whether a person has put it where it is, which may be aside.
    asked: np.ndarray  # Whether cdad chose it. One that a person picks out is often an exception.
    homes: np.ndarray  # Its label as it would be without any answer, or LOOSE.
    endorsed: np.ndarray  # Whether a person has seen its home as a whole, and named it.

    @classmethod
    def none(cls, homes: np.ndarray) -> "Answers":
        nobody = np.zeros(len(homes), bool)
        return cls(nobody, nobody, homes, nobody)

    @classmethod
    def settled(cls, labels: np.ndarray, checked: np.ndarray) -> "Answers":
        """For further rows, to which it is all one how the categories came about."""
        return replace(cls.none(labels), checked=checked)

    def extended(self, count: int, home: int) -> "Answers":
        more = Answers.none(np.full(count, home))
        return Answers(
            *map(np.concatenate, zip(vars(self).values(), vars(more).values(), strict=True))
        )


class AnswerCues:
    """`columns` is each row's category among `centres`."""

    def __init__(self, pile: Pile, answers: Answers, columns: np.ndarray, centres: np.ndarray):
        self._pile, self._answers, self._count = pile, answers, len(centres)
        rows = np.flatnonzero(answers.checked & (columns >= 0))
        self.counts = np.bincount(columns[rows], minlength=len(centres))
        # Those that say most come first, in case there are too many.
        rows = rows[np.argsort(~answers.asked[rows], kind="stable")]
        rows = np.union1d(
            rows[: _MOST_COMPARED // 2], rows[evenly_spaced(len(rows), _MOST_COMPARED)]
        )
        self.rows = rows[np.argsort(columns[rows], kind="stable")]
        self._present, self._starts = np.unique(columns[self.rows], return_index=True)
        self._membership = membership(columns[self.rows], len(centres))
        self._homes, places = np.unique(answers.homes, return_inverse=True)
        self._home_likeness = unit(sums(pile.features, places)) @ centres.T

    def of(self, rows: np.ndarray, homes: np.ndarray) -> dict[str, np.ndarray]:
        """Each is [rows, categories], or [rows, 1]."""
        pile, answered = self._pile, self.rows
        places = np.searchsorted(self._homes, homes).clip(max=len(self._homes) - 1)
        cosines = pile.features[rows] @ pile.features[answered].T
        nearest = np.zeros((len(rows), self._count), np.float32)
        if len(answered):
            nearest[:, self._present] = np.maximum.reduceat(cosines, self._starts, axis=1).clip(0)
        has_home = ((homes >= 0) & (self._homes[places] == homes))[:, None]
        at_home = has_home & (homes[:, None] == self._answers.homes[answered])
        asked = self._answers.asked[answered]
        kernel = np.exp((cosines - cosines.max(axis=1, keepdims=True, initial=-1)) / self._reach)

        def shares(weights: np.ndarray) -> np.ndarray:
            votes = (self._membership @ weights.T.astype(np.float32)).T
            return votes / votes.sum(axis=1, keepdims=True).clip(min=1e-30)

        return {
            "nearest answer": nearest,
            "lead by answers": (nearest - best_other(nearest)) * (nearest > 0),
            "answer beside neighbours": (nearest - pile.closeness[rows, None]) * (nearest > 0),
            "answers": np.log1p(self.counts)[None].repeat(len(rows), axis=0),
            "home's answers for it": shares(at_home & asked),
            "home's near answers for it": shares(kernel * at_home),
            "home's questions": np.log1p((at_home & asked).sum(axis=1, keepdims=True)),
            "home's corrections": np.log1p((at_home & ~asked).sum(axis=1, keepdims=True)),
            "home's likeness": self._home_likeness[places] * has_home,
            "has a home": has_home,
            "endorsed": self._answers.endorsed[rows, None],
        }

    @property
    def _reach(self) -> np.float32:
        return np.float32(max(_REACH * (1 - self._pile.cues["closeness"]), 0.03))
