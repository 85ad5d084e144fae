"""Learn the metric from the labelled rows: each block's whitening, origins and weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from cdad.cluster import domains
from cdad.cluster.geometry import class_sample, evenly_spaced, means, unit
from cdad.cluster.metric import Block, Columns, Metric, nearest_style, split
from cdad.cluster.styles import find_styles
from cdad.cluster.validation import Validation, validate
from cdad.cluster.whitening import class_scatter, neighbour_scatter, principal_axes, whitener

_MOST_STUDIED = 3000
_MERIT_NOISE = 0.07  # Blocks whose merits differ by less than this share the weight.
_LEAST_WEIGHT = 0.03  # Beside the best block's. Less is not worth its columns.
_PROFILE_SHARE = 0.1  # Of the words' weight. With more, categories follow chance resemblances.
_LIFT = 2  # In units of a typical coordinate.
_UNTRAINED_SAY = 0.75

Studied = tuple[Metric, Validation]


@dataclass(frozen=True)
class _Study:
    """A block, and the features that it gives."""

    block: Block
    labelled: np.ndarray
    pile: np.ndarray
    hidden: np.ndarray


# Its matrices are small, and NumPy's and SciPy's threads would spin against each other.
@threadpool_limits.wrap(limits=1, user_api="blas")
def learn_metric(
    labelled: np.ndarray,
    labels: np.ndarray,
    pile: np.ndarray,
    layout: Sequence[Columns],
    untrained: Studied | None = None,
) -> Studied:
    """Features that were trained on these labels flatter them, and hiding classes hides nothing.

    So what was measured before training, in `untrained`, stands, and has its say in the weights.
    """
    rows, widths = class_sample(labels, _MOST_STUDIED), [columns.width for columns in layout]
    labels = labels[rows]
    labelled_parts = split(labelled[rows], widths)
    pile_parts = split(pile[evenly_spaced(len(pile), _MOST_STUDIED)], widths)
    styles = find_styles(pile_parts[0], means(labelled_parts[0], labels))
    style = nearest_style(pile_parts[0], styles)
    studies = [
        _as_it_is(of_labelled, of_pile, len(styles))
        if columns.kind == "word profile"
        else _study(of_labelled, labels, of_pile, style, len(styles))
        for columns, of_labelled, of_pile in zip(layout, labelled_parts, pile_parts, strict=True)
    ]
    merits = np.array([validate(s.labelled, labels, s.pile, s.hidden).merit for s in studies])
    weights = _weights(merits, np.array([columns.kind for columns in layout]))
    if untrained:
        earlier = np.array([block.weight for block in untrained[0].blocks])
        weights += _UNTRAINED_SAY * (earlier - weights)
    weighted = list(zip(studies, weights.tolist(), strict=True))

    def joined(part: str) -> np.ndarray:
        return np.concatenate([getattr(s, part) * w**0.5 for s, w in weighted if w], axis=-1)

    metric = Metric(tuple(replace(study.block, weight=w) for study, w in weighted), styles)
    if untrained:
        return metric, untrained[1]
    return metric, validate(joined("labelled"), labels, joined("pile"), joined("hidden"))


def _weights(merits: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The words take over as far as their profiles do as well as the best plain block."""
    plain, profile = kinds == "plain", kinds == "word profile"
    lead = merits[profile].max(initial=-np.inf) - merits[plain].max()
    for_words = np.exp(min(lead / _MERIT_NOISE, 0))
    weights = for_words * np.where(profile, _PROFILE_SHARE, 1 - _PROFILE_SHARE)
    weights[plain] = (1 - for_words) * softmax(merits[plain] / _MERIT_NOISE)
    weights[weights < _LEAST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def _as_it_is(labelled: np.ndarray, pile: np.ndarray, styles: int) -> _Study:
    zeros = np.zeros((styles, pile.shape[1]), np.float32)
    block = Block(np.eye(pile.shape[1], dtype=np.float32), zeros[0], zeros)
    return _Study(block, unit(labelled), unit(pile), np.stack([unit(labelled)] * 2))


def _study(
    labelled: np.ndarray, labels: np.ndarray, pile: np.ndarray, style: np.ndarray, styles: int
) -> _Study:
    axes = principal_axes(np.concatenate([labelled, pile]), labels.max(initial=0) + 1)
    labelled, pile = labelled @ axes, pile @ axes
    offsets = means(pile, style, styles) - pile.mean(axis=0)
    pile = pile - offsets[style]

    def learned_from(shown: np.ndarray) -> tuple[Block, np.ndarray, np.ndarray]:
        within = class_scatter(labelled[shown], labels[shown])
        white = whitener(within, neighbour_scatter(pile, whitener(within)))
        of_labelled, of_pile = labelled @ white, pile @ white
        origins = domains.first_origins(of_labelled, labels, of_pile)
        centred = np.concatenate([of_labelled - origins[0], of_pile - origins[1]])
        lift = _LIFT * float(np.sqrt(np.square(centred).mean())) or 1
        block = Block(axes @ white, origins[0], origins[1] + offsets @ white, lift=lift)
        return block, block.features(of_labelled, origins[0]), block.features(of_pile, origins[1])

    hidden = np.stack([learned_from(labels % 2 != fold)[1] for fold in (0, 1)])
    return _Study(*learned_from(np.ones(len(labels), bool)), hidden)


def domain_shift(metric: Metric) -> float:
    """The squared distance between the domains' origins, as a share of a row's from its own."""
    return sum(
        block.weight
        * float(np.square(block.pile_origins - block.labelled_origin).mean())
        / (block.lift / _LIFT) ** 2
        for block in metric.blocks
        if block.lift
    )


def realigned(
    metric: Metric,
    labelled: np.ndarray,
    labels: np.ndarray,
    pile: np.ndarray,
    groups: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
) -> Metric:
    """Centre on the categories, not on the rows, and line the domains up by the linked pairs."""
    widths, blocks = [len(block.projection) for block in metric.blocks], []
    labelled_parts, pile_parts = split(labelled, widths), split(pile, widths)
    style = nearest_style(pile_parts[0], metric.styles)
    for block, of_labelled, of_pile in zip(metric.blocks, labelled_parts, pile_parts, strict=True):
        if not block.lift:  # Words have no origin to move.
            blocks.append(block)
            continue
        classes = means(of_labelled, labels) @ block.projection
        found = means(of_pile @ block.projection - block.pile_origins[style], groups)
        origin, move = domains.aligned_origins(classes, found, np.bincount(groups), pairs)
        blocks.append(
            replace(block, labelled_origin=origin, pile_origins=block.pile_origins + move)
        )
    return replace(metric, blocks=tuple(blocks))
