"""Where each row is, and how sure that is."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

ASIDE = -1  # The label of a row that a person has set aside: an example of "none of these".
LOOSE = -2  # Of a row that is in no category, or not yet.


@dataclass(frozen=True)
class Placement:
    labels: np.ndarray
    confidence: np.ndarray  # The probability that the label is right.
    runner_up: np.ndarray  # The label itself where there is only one category.
    unfit: np.ndarray  # Whether "none of these" is likelier than all categories together.

    @staticmethod
    def joined(parts: Sequence["Placement"]) -> "Placement":
        return Placement(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))
