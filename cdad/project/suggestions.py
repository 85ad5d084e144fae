"""Suggested names for the new categories, as they stand after any edits."""

from functools import partial

import numpy as np

from cdad.common import atomic
from cdad.model.geometry import evenly_spaced
from cdad.project.arrays import Rows, reading
from cdad.project.folder import WORDS
from cdad.project.sorting import Sorting, stamp
from cdad.project.store import Project

NUMBERS, SHARES = "words", "word shares"  # Arrays of a batch: each image's likeliest words.
_SHOWN = 3
_MOST_VOTES = 1000


def suggestions(project: Project, sorting: Sorting) -> dict[int, list[str]]:
    """Category id -> words, best first. Empty if the backbone had no text tower."""
    if not (project.path / WORDS).exists():
        return {}
    tables = project.remembered(WORDS, None, partial(stored_words, project))
    known = {category.name.casefold() for category in sorting.categories if category.known}
    found = {}
    for category in sorting.categories:
        if not category.known:
            rows = sorting.members[category.id]
            best = project.remembered(
                (WORDS, category.id), stamp(rows), partial(_likeliest, *tables, rows)
            )
            found[category.id] = [word for word in best if word.casefold() not in known][:_SHOWN]
    return found


def stored_words(project: Project) -> tuple[list[str], Rows, Rows]:
    with reading(project.path / WORDS) as file:
        words = atomic.read_json(file)
    return words, project.target.of_batches(NUMBERS), project.target.of_batches(SHARES)


def _likeliest(words: list[str], numbers: Rows, shares: Rows, rows: np.ndarray) -> list[str]:
    rows = rows[evenly_spaced(len(rows), _MOST_VOTES)]
    # The square root favours a word that fits all members over one that fits a few well.
    votes = np.bincount(numbers[rows].ravel(), np.sqrt(shares[rows].astype(float)).ravel())
    return [words[n] for n in np.argsort(-votes)[: 3 * _SHOWN] if votes[n]]
