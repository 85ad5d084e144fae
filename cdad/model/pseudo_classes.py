"""What the labelled classes and their names say about target rows, before anything is clustered."""

from typing import NamedTuple

import numpy as np

from cdad.model.arrays import best_other
from cdad.model.geometry import means, unit

_FEWEST = 3  # Of a class's rows that are taken as its examples.
_RIVAL = 0.5  # What the next best class counts for, against a row being an example.
_PRESENT = 0.55  # Of the best class's score. An absent class's examples would be of mixed kinds.
# Names that fit no better than chance get an agreement of up to 0.2, and those that put nine
# images in ten right get 0.8.
_MEANINGLESS, _MEANINGFUL = 0.2, 0.8


class Examples(NamedTuple):
    """Some target rows, and the classes that they are taken to be of."""

    rows: np.ndarray
    labels: np.ndarray


def standardised(scores: np.ndarray) -> np.ndarray:
    """Each column over all rows. A domain shift favours some classes, and this takes it out.

    Half of the variance is pooled, or an absent class's noise would look like a present one's rows.
    """
    variances = scores.var(axis=0)
    return (scores - scores.mean(axis=0)) / np.sqrt((variances + variances.mean()) / 2 + 1e-12)


def class_scores(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> np.ndarray:
    """[target, classes]: the paper's profile of cosines to the classes' means, standardised."""
    return standardised(target @ unit(means(source - source.mean(axis=0), labels)).T)


def likeliest_examples(scores: np.ndarray, share: float) -> Examples:
    """For each class that seems present, the clearest `share` of the rows that prefer it."""
    best, rows = scores.argmax(axis=1), np.arange(len(scores))
    clarity = (scores - _RIVAL * best_other(scores, floor=-9))[rows, best]
    order, sizes = np.lexsort((-clarity, best)), np.bincount(best)
    ranks = rows - (sizes.cumsum() - sizes)[best[order]]
    taken = order[ranks < np.maximum(_FEWEST, np.round(share * sizes))[best[order]]]
    strengths = means(scores[taken, best[taken], None], best[taken])[:, 0]
    taken = taken[strengths[best[taken]] >= min(_PRESENT * strengths.max(), strengths.max())]
    return Examples(taken, best[taken])


def disagreement(scores: np.ndarray, neighbours: np.ndarray) -> float:
    """How often a row and its neighbours score highest for different classes."""
    best = scores.argmax(axis=1)
    return float(np.mean(best[neighbours] != best[:, None]))


def reliability(scores: np.ndarray, neighbours: np.ndarray) -> float:
    """From 0 to 1: how far zero-shot scores can be trusted, judged without any label.

    Names that mean something to the backbone give neighbours the same name. This is Cohen's kappa
    of that, which follows the names' accuracy closely.
    """
    shares = np.bincount(scores.argmax(axis=1)) / len(scores)
    kappa = 1 - disagreement(scores, neighbours) / max(1 - float(shares @ shares), 1e-9)
    return float(np.interp(kappa, (_MEANINGLESS, _MEANINGFUL), (0, 1))) if shares.max() < 1 else 0
