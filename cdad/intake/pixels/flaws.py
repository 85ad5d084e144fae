"""Which pictures are blank, black, blurred or noise."""

import numpy as np

FLAWS = ("", "black", "blank", "noise", "blurred")  # The first that holds is the one.
_MOST = 0.5, 0.5, 0.5, 0.2  # Of the pile, for each. More soft pictures are a kind that is soft.
_BLACK_PEAK = 24
_FLAT, _FAINT = 1, 8  # Contrasts. A faint picture is blank if all that it has is grain.
_GRAIN, _NOISE, _COARSE_NOISE = 0.55, 0.4, 0.12  # Orders.
_SOFT, _SOFTER = 0.018, 2.5  # A blur must pass the first, and the usual one times the second.


def flaws(traits: np.ndarray, labelled: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each picture's place in FLAWS. What much of the pile or most of a class has is no flaw."""
    if not len(traits):
        return np.zeros(0, int)
    usual_blur = float(np.nanmedian(np.append(traits["blur"], 0)))
    sizes = np.bincount(labels)

    def are_flaws(own: np.ndarray, theirs: np.ndarray, most: float) -> np.ndarray:
        return own & (own.mean() < most) & ~np.any(2 * np.bincount(labels, theirs) > sizes)

    signs = zip(_signs(traits, usual_blur), _signs(labelled, usual_blur), _MOST, strict=True)
    return np.select([are_flaws(*each) for each in signs], list(range(1, len(FLAWS))))


def _signs(traits: np.ndarray, usual_blur: float) -> list[np.ndarray]:
    contrast, order = traits["contrast"], traits["order"]
    return [
        traits["peak"] < _BLACK_PEAK,
        (contrast <= _FLAT) | (contrast <= _FAINT) & (order < _GRAIN),
        (order < _NOISE) & (traits["coarse order"] < _COARSE_NOISE),
        traits["blur"] > max(_SOFT, _SOFTER * usual_blur),
    ]
