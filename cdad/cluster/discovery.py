"""The default way from embeddings to known and new categories."""

from dataclasses import dataclass, replace

import numpy as np

from cdad.cluster import grouping
from cdad.cluster.assign import MOST_CLUSTERED, Placement, affinities, place
from cdad.cluster.bursts import without_bursts
from cdad.cluster.geometry import means, nearest, spread, sums, unit
from cdad.cluster.likeness import centres, link, link_threshold, linked_labels
from cdad.cluster.space import Space, fit_space, style_share, word_profiles
from cdad.cluster.styles import style_of
from cdad.cluster.tally import Evidence

_GRAIN = 0.48
_GRAIN_WITH_WORDS = 0.54
_USUAL_CLOSEST = 0.5
_IMAGES_PER_CLASS = 6


@dataclass(frozen=True)
class Embedded:
    """Unit embeddings of the labelled images, and of the distinct target images."""

    source: np.ndarray
    labels: np.ndarray
    target: np.ndarray


@dataclass(frozen=True)
class Words:
    """The vocabulary, and the untrained embeddings, which are the ones that it was aligned with."""

    nouns: np.ndarray
    source: np.ndarray
    target: np.ndarray


def discover_categories(
    embedded: Embedded, words: Words | None, count: int | None
) -> tuple[Space, Placement]:
    source_rows = class_sample(embedded.labels, MOST_CLUSTERED)
    source, labels = embedded.source[source_rows], embedded.labels[source_rows]
    rows = spread(len(embedded.target), MOST_CLUSTERED)
    space = fit_space(source, labels, embedded.target[rows], words.nouns if words else None)
    fewest = max(_IMAGES_PER_CLASS * (labels.max() + 2), 2 * (count or 0))
    rows = rows[without_bursts(space.projected_target(embedded.target[rows]), fewest)]
    target = embedded.target[rows]
    source_words, target_words = _word_traits(
        words, source_rows, rows, style_of(target, space.styles)
    )
    grain = _grain(space.source(source), labels, with_words=words is not None)

    start = None
    for last in (False, True):
        features = space.target(target)
        classes = centres(_traits(space.source(source), source_words), labels)
        evidence = Evidence(features, _traits(features, target_words), classes, grain)
        if start is None:
            neighbours, _ = nearest(features, features, grouping.NEIGHBOURS)
            most = max(400, 4 * len(classes), 2 * (count or 0))
            start = grouping.first_groups(features, neighbours, most)
        groups = grouping.find_groups(evidence, start, neighbours)
        if last and count:
            groups = grouping.with_count(evidence, groups, count)
        likeness = centres(evidence.traits, groups) @ classes.T
        pairs = link(likeness, link_threshold(likeness))
        if not last:
            space = _recentred(space, means(source, labels), target, groups, pairs)

    found = linked_labels(groups, pairs, len(classes))
    ids = np.unique(found)
    everything = space.target(embedded.target)
    scores = affinities(everything, len(ids))(unit(sums(features, found))[ids])
    decided = ids[scores.argmax(axis=1)]
    if count and len(np.unique(decided)) < len(ids):
        decided[rows] = found  # A category that was asked for must not be voted away.
    placement = place(scores, ids, decided)
    sound = grouping.soundness(evidence, groups)[nearest(everything, features, 1)[0][:, 0]]
    return space, replace(placement, confidence=placement.confidence * sound)


def class_sample(labels: np.ndarray, most: int) -> np.ndarray:
    """About `most` rows, with the largest classes trimmed first and none lost."""
    sizes = np.bincount(labels)
    caps = np.arange(1, min(sizes.max(), most) + 1)
    fitting = caps[np.minimum(sizes, caps[:, None]).sum(axis=1) <= most]
    cap = fitting.max(initial=min(2, sizes.max()))
    return np.sort(np.concatenate([np.flatnonzero(labels == c)[:cap] for c in range(len(sizes))]))


def _traits(features: np.ndarray, words: np.ndarray | None) -> np.ndarray:
    return features if words is None else unit(np.hstack([features, words]))


def _word_traits(
    words: Words | None, source_rows: np.ndarray, rows: np.ndarray, style: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Square roots of the word profiles, whose product is the overlap of two profiles."""
    if words is None:
        return None, None
    source, target = words.source[source_rows], words.target[rows]
    of_source = word_profiles(source, source.mean(axis=0), words.nouns)
    of_target = word_profiles(target, means(target, style)[style], words.nouns)
    used = np.maximum(of_source.max(axis=0), of_target.max(axis=0)) > 0.005
    return np.sqrt(of_source[:, used]), np.sqrt(of_target[:, used])


def _grain(source: np.ndarray, labels: np.ndarray, with_words: bool) -> float:
    """Where the known classes lie close together, categories may too. A few classes say little."""
    classes = centres(source, labels)
    likeness = classes @ classes.T
    np.fill_diagonal(likeness, -1)
    closest = min(float(np.quantile(likeness.max(axis=1), 0.9)), 1)
    shift = (closest - _USUAL_CLOSEST) * len(classes) / (len(classes) + 10)
    return _GRAIN_WITH_WORDS + shift / 2 if with_words else _GRAIN + shift


def _recentred(
    space: Space,
    class_means: np.ndarray,
    target: np.ndarray,
    groups: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
) -> Space:
    """Centre on the categories, not on the images, and line the source up by the linked pairs."""
    group_means, weights = (
        means(space.projected_target(target), groups),
        np.sqrt(np.bincount(groups)),
    )
    origin = (weights @ group_means / weights.sum() * style_share(len(weights))).astype(np.float32)
    space = replace(space, target_origin=origin)
    if len(pairs[0]) < 2:
        return space
    gap = (group_means[pairs[0]] - class_means[pairs[1]] @ space.projection).mean(axis=0)
    return replace(space, source_origin=origin - gap)
