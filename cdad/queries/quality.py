"""How far a run can be trusted, worked out without the target's true classes."""

from dataclasses import dataclass

import numpy as np

from cdad.model.geometry import centroids, evenly_spaced
from cdad.model.pile import MOST_POOLED
from cdad.model.suspects import mislabelled
from cdad.project.edits.spot_check import Interval, interval
from cdad.project.fitted import examples, known_of
from cdad.project.sorting import ASIDE, Sorting, among, stamp
from cdad.project.store import Project
from cdad.queries.nuisance import followed_nuisance
from cdad.queries.training import setback

_LOW_PRECISION = 0.5
_LOW_EXPECTED = 0.6
_POOR_MATCH = 0.45
_NEARLY_ALL = 0.9
_FEWEST_TO_ESTIMATE = 8  # Confidence compares an image with others, and is noise without them.
_FEWEST_TO_JUDGE = 20
_SUSPECTS_NAMED = 3


@dataclass(frozen=True)
class Quality:
    expected: float | None  # The share of the sorted images that is likely to be right.
    warnings: list[str]  # Each says what to do next.
    suspects: list[tuple[int, int]]  # Labelled rows, and the category that each looks like.
    features: str  # Which backbone was used, and why.
    interval: Interval | None  # Once a spot check has been answered.


def review(project: Project, sorting: Sorting, goal: float = 0.95) -> Quality:
    kept = sorting.labels != ASIDE
    expected, proven = _expected(project, sorting), interval(sorting, goal)
    if proven and expected is not None:  # What has been measured outranks an estimate.
        expected = float(np.clip(expected, proven.low, proven.high))
    warnings = [_inseparable(project, sorting)]
    if kept.sum() >= _FEWEST_TO_JUDGE:
        warnings += [
            _unlike(project, sorting),
            _one_heap(project, sorting),
            _nuisance(project, sorting),
        ]
    if expected is not None and expected < _LOW_EXPECTED:
        warnings.append(
            f"Only about {expected:.0%} of the images are likely to be right, so treat this as a "
            "first draft. Answer cdad's questions to teach it, and sign off with a spot check."
        )
    warnings += [_doubtful_labels(project, sorting), *project.manifest["warnings"]]
    found = [warning for warning in warnings if warning]
    features = " ".join(filter(None, (describe_features(project), setback(project))))
    return Quality(expected, found, _suspects(project, sorting), features, proven)


def _expected(project: Project, sorting: Sorting) -> float | None:
    kept = sorting.labels != ASIDE
    has_company = len(project.earlier) or kept.sum() >= _FEWEST_TO_ESTIMATE
    if kept.any() and (has_company or sorting.checked[kept].all()):
        return float(sorting.confidence[kept].mean())
    return None


def backbone_reason(project: Project) -> str:
    return project.manifest.get("features", f"The features are those of {project.config.backbone}.")


def describe_features(project: Project) -> str:
    said = backbone_reason(project)
    if glanced := project.training_facts.get("glanced"):
        said += f" A glance sufficed for {glanced:,} images; exact=true looks at all in full."
    return said


def _inseparable(project: Project, sorting: Sorting) -> str | None:
    known, names = known_of(project, sorting), sorting.names()
    chance = 1 / max(len(known), 2)
    if len(known) < 2 or not (known.precision - chance) / (1 - chance) < _LOW_PRECISION:
        return None
    cosines = known.centroids @ known.centroids.T - 9 * np.eye(len(known.centroids))
    pair = sorting.classes[list(np.unravel_index(cosines.argmax(), cosines.shape))]
    first, second = (names[id_] for id_ in pair)
    return (
        f"The features cannot tell the labelled classes apart well, least of all {first} and "
        f"{second}. Check those folders, crop the images to what matters, or try another backbone."
    )


def _unlike(project: Project, sorting: Sorting) -> str | None:
    if not len(sorting.classes) or len(project.earlier):
        return None
    rows = np.flatnonzero(sorting.labels != ASIDE)
    rows = rows[evenly_spaced(len(rows), MOST_POOLED)]
    ids, groups = np.unique(sorting.labels[rows], return_inverse=True)
    is_class = among(ids, sorting.classes)
    found = centroids(project.target.features[rows], groups)[is_class]
    known = known_of(project, sorting).centroids[np.searchsorted(sorting.classes, ids[is_class])]
    if is_class.any() and np.median(np.einsum("cd,cd->c", found, known)) >= _POOR_MATCH:
        return None
    return (
        "The pile looks like none of the labelled images, so any known name on it is a guess. "
        "Check that the two folders belong together, or label a few images from the pile itself."
    )


def _one_heap(project: Project, sorting: Sorting) -> str | None:
    ids, sizes = np.array([pair for pair in sorting.sizes.items() if pair[0] != ASIDE]).T
    if sizes.max() < _NEARLY_ALL * sizes.sum():
        return None
    return (
        f"Nearly all of the pile fell into one category, {sorting.names()[ids[sizes.argmax()]]}. "
        "If it holds several kinds, split it, or run again with the number of categories."
    )


def _nuisance(project: Project, sorting: Sorting) -> str | None:
    cause = followed_nuisance(project, sorting)
    return cause and (
        f"The categories follow the {cause} much more than the labelled classes do. Merge those "
        "that show the same thing, or sort each camera's or setting's images on their own."
    )


def _doubtful_labels(project: Project, sorting: Sorting) -> str | None:
    if not (suspects := _suspects(project, sorting)):
        return None
    first, more = suspects[:_SUSPECTS_NAMED], len(suspects) - _SUSPECTS_NAMED
    paths, names = project.source.paths_of([row for row, _ in first]), sorting.names()
    named = [f"{path} looks like {names[c]}" for path, (_, c) in zip(paths, first, strict=True)]
    rest = f", and {more:,} more that the report shows" if more > 0 else ""
    return (
        f"Some labelled images may be mislabelled: {', '.join(named)}{rest}. "
        "Relabel any that is wrong."
    )


def _suspects(project: Project, sorting: Sorting) -> list[tuple[int, int]]:
    def find() -> list[tuple[int, int]]:
        rows, labels = examples(sorting)
        found = mislabelled(project.source.features[rows], labels, known_of(project, sorting))
        return [(int(rows[row]), int(sorting.classes[other])) for row, other in found]

    return project.remembered(mislabelled, stamp(sorting.source), find)
