"""How far a run can be trusted, worked out without the target's true classes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cdad.model.geometry import centroids
from cdad.model.suspects import mislabelled
from cdad.project.edits.spot_check import Interval, interval
from cdad.project.folder import RunFolder
from cdad.project.learned import load_known
from cdad.project.sorting import ASIDE, Sorting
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
    suspects: list[tuple[int, int]]  # Labelled rows, and the other class that each looks like.
    features: str  # Which backbone was used, and why.
    interval: Interval | None  # Once a spot check has been answered.


def review(folder: RunFolder, sorting: Sorting, goal: float = 0.95) -> Quality:
    kept = sorting.labels != ASIDE
    expected, proven = _expected(folder, sorting), interval(sorting, goal)
    if proven and expected is not None:  # What has been measured outranks an estimate.
        expected = float(np.clip(expected, proven.low, proven.high))
    warnings = [_inseparable(folder)]
    if kept.sum() >= _FEWEST_TO_JUDGE:
        warnings += [
            _unlike(folder, sorting),
            _one_heap(folder, sorting),
            _nuisance(folder, sorting),
        ]
    if expected is not None and expected < _LOW_EXPECTED:
        warnings.append(
            f"Only about {expected:.0%} of the images are likely to be right, so treat this as a "
            "first draft. Answer cdad's questions to teach it, and sign off with a spot check."
        )
    warnings += [_doubtful_labels(folder), *folder.manifest["warnings"]]
    found = [warning for warning in warnings if warning]
    features = " ".join(filter(None, (describe_features(folder), setback(folder))))
    return Quality(expected, found, _suspects(folder), features, proven)


def _expected(folder: RunFolder, sorting: Sorting) -> float | None:
    kept = sorting.labels != ASIDE
    has_company = folder.is_batch or kept.sum() >= _FEWEST_TO_ESTIMATE
    if kept.any() and (has_company or sorting.checked[kept].all()):
        return float(sorting.confidence[kept].mean())
    return None


def backbone_reason(folder: RunFolder) -> str:
    return folder.manifest.get("features", f"The features are those of {folder.config.backbone}.")


def describe_features(folder: RunFolder) -> str:
    said = backbone_reason(folder)
    if glanced := folder.training_facts.get("glanced"):
        said += f" A glance sufficed for {glanced:,} images; exact=true looks at all in full."
    return said


def _inseparable(folder: RunFolder) -> str | None:
    known = load_known(folder)
    chance = 1 / max(len(folder.classes), 2)
    if not (known.precision - chance) / (1 - chance) < _LOW_PRECISION:
        return None
    cosines = known.centroids @ known.centroids.T - 9 * np.eye(len(known.centroids))
    first, second = (folder.classes[c] for c in np.unravel_index(cosines.argmax(), cosines.shape))
    return (
        f"The features cannot tell the labelled classes apart well, least of all {first} and "
        f"{second}. Check those folders, crop the images to what matters, or try another backbone."
    )


def _unlike(folder: RunFolder, sorting: Sorting) -> str | None:
    rows = np.flatnonzero(sorting.labels != ASIDE)
    ids, groups = np.unique(sorting.labels[rows], return_inverse=True)
    classes = ids[ids < len(folder.classes)]
    if not folder.classes or folder.is_batch:
        return None
    found = centroids(folder.features[rows], groups)[: len(classes)]
    matches = np.einsum("cd,cd->c", found, load_known(folder).centroids[classes])
    if len(classes) and np.median(matches) >= _POOR_MATCH:
        return None
    return (
        "The pile looks like none of the labelled images, so any known name on it is a guess. "
        "Check that the two folders belong together, or label a few images from the pile itself."
    )


def _one_heap(folder: RunFolder, sorting: Sorting) -> str | None:
    ids, sizes = np.unique(sorting.labels[sorting.labels != ASIDE], return_counts=True)
    if sizes.max() < _NEARLY_ALL * sizes.sum():
        return None
    return (
        f"Nearly all of the pile fell into one category, {sorting.names()[ids[sizes.argmax()]]}. "
        "If it holds several kinds, split it, or run again with the number of categories."
    )


def _nuisance(folder: RunFolder, sorting: Sorting) -> str | None:
    cause = followed_nuisance(folder, sorting.labels)
    return cause and (
        f"The categories follow the {cause} much more than the labelled classes do. Merge those "
        "that show the same thing, or sort each camera's or setting's images on their own."
    )


def _doubtful_labels(folder: RunFolder) -> str | None:
    if not (suspects := _suspects(folder)):
        return None
    paths, more = folder.images["source_paths"], len(suspects) - _SUSPECTS_NAMED
    named = [
        f"{paths[row]} looks like {folder.classes[c]}" for row, c in suspects[:_SUSPECTS_NAMED]
    ]
    rest = f", and {more:,} more that the report shows" if more > 0 else ""
    return (
        f"Some labelled images may be mislabelled: {', '.join(named)}{rest}. "
        "Move or remove any that is wrong, and run again."
    )


@lru_cache(maxsize=4)
def _suspects(folder: RunFolder) -> list[tuple[int, int]]:
    return mislabelled(folder.source_features, folder.source_labels, load_known(folder))
