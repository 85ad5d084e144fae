"""What is measured on a finished run, given the true classes, also with a simulated person."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from cdad.model.scoring import named_right, scores
from cdad.project.assignments import Assignments, Placed
from cdad.project.edits import corrections as edits
from cdad.project.edits import teaching
from cdad.project.fitted import rescored
from cdad.project.store import Project
from cdad.project.table import suggestions

ANSWERS = (0, 1, 2, 3, 5)  # For each true category.
_ROUNDS_PER_ANSWER = 2
_CORRECTED_SHARE = 0.03
Chooser = Callable[[Assignments, int], np.ndarray]


def names_of(assignments: Assignments) -> np.ndarray:
    names = assignments.names()
    return np.array([names[label] for label in assignments.labels.tolist()])


def asked(project: Project, now: Assignments, count: int) -> np.ndarray:
    return np.array([question.row for question in teaching.questions(project, now, count)], int)


def teaching_curves(
    project: Project, assignments: Assignments, truth: np.ndarray
) -> dict[str, float]:
    """Percent under their right names, after answers on cdad's questions and on random images.

    A category that nobody has named yet has no right name. Both kinds of answer spread alike.
    """
    shuffled = np.random.default_rng(0).permutation(len(truth))

    def random(now: Assignments, count: int) -> np.ndarray:
        return shuffled[~now.checked[shuffled]][:count]

    return {
        f"{way}_{each}": 100 * float(np.mean(names_of(now) == truth))
        for way, choose in (("asked", partial(asked, project)), ("random", random))
        for each, now in taught(project, assignments, truth, choose)
        if each in ANSWERS
    }


def refit_gain(project: Project, assignments: Assignments, truth: np.ndarray) -> dict[str, float]:
    """The person labels the least certain images, and then refits."""
    predicted = names_of(assignments)
    right = named_right(truth, predicted, project.manifest["classes"])
    name_of = dict(zip(truth[right], predicted[right], strict=True))
    wanted = np.array([name_of.get(name, name) for name in truth])
    looked_at = np.argsort(assignments.confidence, kind="stable")[
        : round(_CORRECTED_SHARE * len(truth))
    ]
    assignments = _placed(assignments, looked_at, wanted)
    before, after = (
        names_of(s) == wanted for s in (assignments, teaching.refit(assignments, project))
    )
    others = assignments.placed == Placed.BY_MODEL
    return {
        "looked_at": len(looked_at),
        "corrected": int(np.sum(~right[looked_at])),
        "mended": int(np.sum(others & after & ~before)),
        "broken": int(np.sum(others & before & ~after)),
    }


def taught(
    project: Project, now: Assignments, truth: np.ndarray, choose: Chooser
) -> Iterator[tuple[int, Assignments]]:
    for turn in range(_ROUNDS_PER_ANSWER * max(ANSWERS) + 1):
        rows = choose(now, turn * len(set(truth)) // _ROUNDS_PER_ANSWER - int(now.checked.sum()))
        if len(rows):
            now = rescored(
                project, teaching.answered(now, _placed(now, rows, truth), project, rows)
            )
        if turn % _ROUNDS_PER_ANSWER == 0:
            yield turn // _ROUNDS_PER_ANSWER, now


def _placed(assignments: Assignments, rows: np.ndarray, names: np.ndarray) -> Assignments:
    for name in np.unique(names[rows]):
        assignments = edits.move(assignments, rows[names[rows] == name], str(name))
    return assignments


def accuracy(
    project: Project, assignments: Assignments, truth: np.ndarray
) -> dict[str, float | None]:
    predicted = names_of(assignments)
    right = named_right(truth, predicted, project.manifest["classes"])
    auroc = float(roc_auc_score(right, assignments.confidence)) if 0 < right.mean() < 1 else None
    counts = {"k": len(set(predicted)), "true_k": len(set(truth)), "auroc": auroc}
    counts["expected"] = 100 * float(assignments.confidence.mean())
    return scores(truth.tolist(), predicted.tolist(), project.manifest["classes"]) | counts


def suggested(
    project: Project, assignments: Assignments, truth: np.ndarray
) -> dict[str, list[str]]:
    """Each new class -> the names on the card that holds most of it."""
    words = suggestions(project, assignments)
    return {
        name: words.get(
            Counter(assignments.labels[truth == name].tolist()).most_common(1)[0][0], []
        )
        for name in sorted(set(truth.tolist()) - set(project.manifest["classes"]))
    }


def name_hits(cards: dict[str, list[str]]) -> float | None:
    """Percent whose true name, or its last word, is suggested. A synonym does not count."""

    def hit(name: str, words: list[str]) -> bool:
        parts = re.findall("[a-z]+", name.lower())
        wanted = {form.removesuffix("s") for form in ("".join(parts), *parts[-1:])}
        return any(word.replace(" ", "").removesuffix("s") in wanted for word in words)

    return (
        100 * float(np.mean([hit(*card) for card in cards.items()]))
        if any(cards.values())
        else None
    )
