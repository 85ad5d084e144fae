"""Training draws each image towards its category, right or wrong, which inflates confidence."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cdad.model.categories import Categories
from cdad.model.embeddings import Embeddings
from cdad.model.known import Known
from cdad.model.learned import Learned
from cdad.model.methods import Sorted

_LARGEST = 5


def flattery(
    trained: Sorted, untrained: Learned, source: Embeddings, labels: np.ndarray, pile: Embeddings
) -> float:
    """The logit to take off.

    The untrained features judge the same sorting too sternly, since they lack what was learned. So
    the mean confidence is brought halfway to theirs.
    """

    def confidence(learned: Learned, source: Embeddings, pile: Embeddings) -> np.ndarray:
        known = Known.of(learned.labelled(source), labels)
        categories = Categories.of(learned.pile(pile), trained.placement.labels, known)
        return categories.place(np.arange(len(pile))).confidence

    flattered = confidence(trained.learned, source, pile)
    stern = confidence(untrained, source.untrained(), pile.untrained())
    wanted = (stern.mean() + flattered.mean()) / 2

    def excess(taken: float) -> float:
        return float(less_sure(flattered, taken).mean() - wanted)

    if excess(0) <= 0:
        return 0
    return _LARGEST if excess(_LARGEST) > 0 else float(brentq(excess, 0, _LARGEST))


def less_sure(confidence: np.ndarray, taken: float) -> np.ndarray:
    return expit(logit(confidence) - np.float32(taken)) if taken else confidence
