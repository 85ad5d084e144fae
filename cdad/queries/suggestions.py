"""Suggested names for the new categories, as they stand after any edits."""

import numpy as np

from cdad.project.folder import WORDS, RunFolder
from cdad.project.sorting import Sorting

_SHOWN = 3


def suggestions(folder: RunFolder, sorting: Sorting) -> dict[int, list[str]]:
    """Category id -> words, best first. Empty if the backbone had no text tower."""
    if not (folder.path / WORDS).exists():
        return {}
    words, numbers, shares = (folder.array(WORDS, name) for name in ("words", "numbers", "shares"))
    known = {category.name.casefold() for category in sorting.categories if category.known}
    found = {}
    for category in sorting.categories:
        if not category.known:
            rows = sorting.rows(category)
            # The square root favours a word that fits all members over one that fits a few well.
            votes = np.bincount(numbers[rows].ravel(), np.sqrt(shares[rows].astype(float)).ravel())
            best = [str(words[n]) for n in np.argsort(-votes)[: 3 * _SHOWN] if votes[n]]
            found[category.id] = [word for word in best if word.casefold() not in known][:_SHOWN]
    return found
