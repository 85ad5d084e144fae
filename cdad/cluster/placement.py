"""Where each row is, and how sure that is."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np


@dataclass(frozen=True)
class Placement:
    labels: np.ndarray
    confidence: np.ndarray  # The probability that the label is right.
    runner_up: np.ndarray  # The label itself where there is only one category.

    @staticmethod
    def joined(parts: Sequence["Placement"]) -> "Placement":
        return Placement(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))
