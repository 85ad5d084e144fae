"""A simulated person who answers truly."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from cdad.model.scoring import named_right
from cdad.project.edits import corrections as edits
from cdad.project.edits import teaching
from cdad.project.fitted import rescored
from cdad.project.sorting import Placed, Sorting
from cdad.project.store import Project

ANSWERS = (0, 1, 2, 3, 5)  # For each true category.
_ROUNDS_PER_ANSWER = 2
_CORRECTED_SHARE = 0.03
Chooser = Callable[[Sorting, int], np.ndarray]


def names_of(sorting: Sorting) -> np.ndarray:
    names = sorting.names()
    return np.array([names[label] for label in sorting.labels.tolist()])


def asked(project: Project, now: Sorting, count: int) -> np.ndarray:
    return np.array([question.row for question in teaching.questions(project, now, count)], int)


def teaching_curves(project: Project, sorting: Sorting, truth: np.ndarray) -> dict[str, float]:
    """Percent under their right names, after answers on cdad's questions and on random images.

    A category that nobody has named yet has no right name. Both kinds of answer spread alike.
    """
    shuffled = np.random.default_rng(0).permutation(len(truth))

    def random(now: Sorting, count: int) -> np.ndarray:
        return shuffled[~now.checked[shuffled]][:count]

    return {
        f"{way}_{each}": 100 * float(np.mean(names_of(now) == truth))
        for way, choose in (("asked", partial(asked, project)), ("random", random))
        for each, now in taught(project, sorting, truth, choose)
        if each in ANSWERS
    }


def refit_gain(project: Project, sorting: Sorting, truth: np.ndarray) -> dict[str, float]:
    """The person labels the least certain images, and then refits."""
    predicted = names_of(sorting)
    right = named_right(truth, predicted, project.manifest["classes"])
    name_of = dict(zip(truth[right], predicted[right], strict=True))
    wanted = np.array([name_of.get(name, name) for name in truth])
    looked_at = np.argsort(sorting.confidence, kind="stable")[
        : round(_CORRECTED_SHARE * len(truth))
    ]
    sorting = _placed(sorting, looked_at, wanted)
    before, after = (names_of(s) == wanted for s in (sorting, teaching.refit(sorting, project)))
    others = sorting.placed == Placed.BY_MODEL
    return {
        "looked_at": len(looked_at),
        "corrected": int(np.sum(~right[looked_at])),
        "mended": int(np.sum(others & after & ~before)),
        "broken": int(np.sum(others & before & ~after)),
    }


def taught(
    project: Project, now: Sorting, truth: np.ndarray, choose: Chooser
) -> Iterator[tuple[int, Sorting]]:
    for turn in range(_ROUNDS_PER_ANSWER * max(ANSWERS) + 1):
        rows = choose(now, turn * len(set(truth)) // _ROUNDS_PER_ANSWER - int(now.checked.sum()))
        if len(rows):
            now = rescored(
                project, teaching.answered(now, _placed(now, rows, truth), project, rows)
            )
        if turn % _ROUNDS_PER_ANSWER == 0:
            yield turn // _ROUNDS_PER_ANSWER, now


def _placed(sorting: Sorting, rows: np.ndarray, names: np.ndarray) -> Sorting:
    for name in np.unique(names[rows]):
        sorting = edits.move(sorting, rows[names[rows] == name], str(name))
    return sorting
