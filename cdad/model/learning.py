"""Learn the space from the labelled rows and the pile: whiten, weigh and join the views."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from cdad.model.geometry import class_sample, evenly_spaced, means, nearest_others, principal_axes
from cdad.model.known import Known
from cdad.model.net import Cues, Net, shipped
from cdad.model.pile import FEWEST_TO_GROUP, burst_reach, first_shots
from cdad.model.space import PROFILE, Block, Space, Views, kind_of, nearest_style, take
from cdad.model.styles import find_styles
from cdad.model.suspects import mislabelled
from cdad.model.weighing import weigh_cues
from cdad.model.whitening import View, shift_of

MOST_STUDIED = 2000
_NEIGHBOURS = 6
_ROWS_FOR_EACH = 25  # A small pile has fewer, or they would be of other categories.
_PROFILE_SAY = 0.3  # Words rank neighbours well, but with their full weight they join by chance.
_WIDER = 2.5  # A burst that is missed here shifts the origin, and to thin the sample costs little.
_WIDTH = 256  # Or the number of classes. More columns hold more noise than directions.


def learn_space(
    labelled: Views,
    labels: np.ndarray,
    pile: Views,
    weights: Mapping[str, float] | None = None,
    changes: Views | None = None,
) -> Space:
    """`weights` are the views', if those are settled already.

    `changes` are, in some of the views, the differences between images and altered copies.
    """
    study = Study(labelled, labels, pile, changes)
    return study.space(weights or study.weights(shipped().weigh))


class Study:
    """Both sides' views, whitened by how the pile's neighbours differ."""

    def __init__(
        self, labelled: Views, labels: np.ndarray, pile: Views, changes: Views | None = None
    ) -> None:
        self._changes = changes or {}
        rows, first = class_sample(labels, MOST_STUDIED), next(iter(pile))
        self._labelled, self._labels = take(labelled, rows), labels[rows]
        pile = self._labelled if len(labels) and len(pile[first]) < FEWEST_TO_GROUP else pile
        pile = take(pile, evenly_spaced(len(pile[first]), MOST_STUDIED))
        self._styles = find_styles(pile[first], means(self._labelled[first], self._labels))
        self._use(pile)
        alike = dict.fromkeys(pile, 1 / len(pile))
        plain = self._space(alike, None).pile(pile)
        if len(shots := first_shots(plain, _WIDER * burst_reach(plain, 0))) < len(plain):
            self._use(take(pile, shots))
        self._first = self._space(alike, _neighbours(plain[shots]))

    def cues(self) -> Cues:
        blocks, style = (
            self._first.blocks,
            nearest_style(next(iter(self._pile.values())), self._styles),
        )
        return weigh_cues(
            {name: block.features(self._labelled[name], None) for name, block in blocks.items()},
            self._labels,
            {name: block.features(self._pile[name], style) for name, block in blocks.items()},
            {name: shift_of(block) for name, block in blocks.items()},
        )

    def weights(self, weigh: Net) -> dict[str, float]:
        is_profile = np.array([kind_of(name) == PROFILE for name in self._pile])
        weights = softmax(weigh(self.cues()) + np.log(_PROFILE_SAY) * is_profile)
        return dict(zip(self._pile, weights.tolist(), strict=True))

    def blocks(self, weights: Mapping[str, float]) -> Space:
        """The neighbours are sought again with the weights, and the labels have their say."""
        weighted = {n: replace(block, weight=weights[n]) for n, block in self._first.blocks.items()}
        first = replace(self._first, blocks=weighted)
        # A wrong label would make the difference between two classes pass for variation.
        examples = first.labelled(self._labelled)
        suspects = [
            row for row, _ in mislabelled(examples, self._labels, Known.of(examples, self._labels))
        ]
        trusted = np.delete(np.arange(len(examples)), suspects)
        return self._space(weights, _neighbours(first.pile(self._pile)), trusted)

    def space(self, weights: Mapping[str, float]) -> Space:
        return reduced(self.blocks(weights), self._labelled, self._labels, self._pile)

    def _use(self, pile: Views) -> None:
        style = nearest_style(next(iter(pile.values())), self._styles)
        used, style = np.unique(style, return_inverse=True)
        self._pile, self._styles = pile, self._styles[used]
        self._views = {
            name: View(self._labelled[name], self._labels, rows, style, self._changes.get(name))
            for name, rows in pile.items()
            if kind_of(name) != PROFILE
        }

    def _space(
        self,
        weights: Mapping[str, float],
        neighbours: np.ndarray | None,
        trusted: np.ndarray | None = None,
    ) -> Space:
        blocks = {
            name: self._views[name].block(neighbours, trusted)
            if name in self._views
            else _as_it_is(rows.shape[1], len(self._styles))
            for name, rows in self._pile.items()
        }
        return Space({n: replace(b, weight=weights[n]) for n, b in blocks.items()}, self._styles)


def reduced(space: Space, labelled: Views, labels: np.ndarray, pile: Views) -> Space:
    rows = np.concatenate([space.labelled(labelled), space.pile(pile)])
    width = max(_WIDTH, labels.max(initial=0) + 1)
    if rows.shape[1] <= width:
        return space
    return replace(space, reduction=principal_axes(rows, width))


def _as_it_is(width: int, styles: int) -> Block:
    """The product of two word profiles is their overlap already."""
    zeros = np.zeros((styles, width), np.float32)
    return Block(np.eye(width, dtype=np.float32), zeros[0], zeros)


def _neighbours(features: np.ndarray) -> np.ndarray | None:
    count = int(np.clip(len(features) // _ROWS_FOR_EACH, 2, _NEIGHBOURS))
    return nearest_others(features, count)[0] if len(features) > 1 else None
