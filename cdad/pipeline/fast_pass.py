"""Embed the images beyond the sample: by a fast pass, and in full only where that leaves doubt.

Some of the sample's images get both passes. They show how a fast pass's embeddings must be
corrected, and how confident it must be before it agrees with a full pass.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from cdad.common.progress import Advance, counter
from cdad.encode.encoder import Encoder
from cdad.model.classify import Classifier
from cdad.model.clustering import Clusterer, Clustering
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, unit
from cdad.model.space import Space
from cdad.pipeline.progress import Progress
from cdad.settings import Config
from cdad.train.data import Dataset

_BLOCK = 512
_PAIRED_SOURCE, _PAIRED_TARGET = 48, 128
_FEWEST_PAIRED = 40
# Of the sample's target, in a category on average. Small categories are found by fine differences.
_FEWEST_EACH = 25
_PENALTY = 0.5  # Of the correction, beside a row's squared distance from the mean.
_FORGIVEN = 1  # Fast passes that were sure and wrong. One stray image should not slow all others.
_ALWAYS_IN_DOUBT = 0.1  # The least sure share, among which a category that the sample lacks is.
_MOST_IN_DOUBT = 0.35  # A fast pass costs half a full one, so with more it would save too little.


def embed_rest(
    encoder: Encoder,
    data: Dataset,
    rows: np.ndarray,
    of_sample: Embeddings,
    clustering: Clustering | None,
    clusterer: Clusterer,
    config: Config,
    progress: Progress,
) -> tuple[Embeddings, int]:
    """The embeddings of all pictures, given those of the sample's `rows` and its clustering.

    Also returns how many pictures got no more than a fast pass.
    """
    pictures, sources = data.pictures, len(data.source)
    rest = np.setdiff1d(np.arange(len(pictures)), rows)
    advance, fast = counter(progress, "embed", len(rest)), None

    def tick(_: int) -> None:
        advance(0)

    if config.allows_fast_pass(len(rest)) and encoder.primary.allows_fast_pass:
        sample = data.take(rows)
        clustering = clustering or clusterer.cluster(sample.task(of_sample))
        fast = _calibrated(encoder, sample, of_sample, clustering, tick)

    embeddings, spared = of_sample.blank(len(pictures)), 0
    embeddings.put(rows, of_sample)
    for side in np.split(rest, [np.searchsorted(rest, sources)]):
        for block in (side[start : start + _BLOCK] for start in range(0, len(side), _BLOCK)):
            part = encoder.embed([pictures[row] for row in block], advance, fast is not None)
            if fast:
                part = fast.correction(part)
                labels = data.labels[block] if block[0] < sources else None
                doubted = np.flatnonzero(fast.in_doubt(part, labels))
                part.put(doubted, encoder.embed([pictures[row] for row in block[doubted]], tick))
                spared += len(block) - len(doubted)
            embeddings.put(block, part)
    return embeddings, spared


class _Correction:
    """Ridge regression from a fast pass's embeddings to a full pass's."""

    def __init__(self, fast: Embeddings, full: Embeddings) -> None:
        self._models = {}
        for name, rows in vars(fast).items():
            if rows.size:
                rows = rows.astype(np.float32)
                penalty = _PENALTY * max(float(rows.var(axis=0).sum()), 1e-9)
                self._models[name] = Ridge(penalty).fit(rows, getattr(full, name) - rows)

    def __call__(self, fast: Embeddings) -> Embeddings:
        fixed = {}
        for name, model in self._models.items():
            rows = getattr(fast, name)
            fixed[name] = rows + model.predict(rows.astype(np.float32)).astype(rows.dtype)
        return Embeddings(**fixed | {name: unit(fixed[name]) for name in ("before", "after")})


@dataclass(frozen=True)
class _FastPass:
    correction: _Correction
    space: Space
    classifier: Classifier
    least_confidence: float

    def in_doubt(self, corrected: Embeddings, labels: np.ndarray | None) -> np.ndarray:
        """Source images come with their `labels`."""
        if labels is None:
            found = self.classifier.predict(self.space.features(corrected, "target"))
            return found.confidence <= self.least_confidence
        classes = unit(self.classifier.graph.classes.centroids)
        if not len(classes):
            return np.ones(len(labels), bool)
        return (self.space.features(corrected, "source") @ classes.T).argmax(axis=1) != labels


def _calibrated(
    encoder: Encoder, sample: Dataset, full: Embeddings, clustering: Clustering, advance: Advance
) -> _FastPass | None:
    """None where fast passes would harm, or not pay."""
    labels, features, space = clustering.predictions.labels, clustering.features, clustering.space
    sources, tested = len(sample.source), min(_PAIRED_TARGET, len(sample.target) // 3)
    if tested < _FEWEST_PAIRED or len(sample.target) < _FEWEST_EACH * len(set(labels)):
        return None
    rows = np.concatenate([sources + np.arange(tested), evenly_spaced(sources, _PAIRED_SOURCE)])
    pictures = sample.pictures
    fast, paired = encoder.embed([pictures[row] for row in rows], advance, True), full.take(rows)

    # Neither the correction nor the classifier may have seen the image that tests them.
    corrected = fast.blank(len(rows))
    for shown, hidden in KFold(8, shuffle=True, random_state=0).split(rows):
        corrected.put(hidden, _Correction(fast.take(shown), paired.take(shown))(fast.take(hidden)))
    others = Classifier.of(features[tested:], labels[tested:], clustering.classifier.graph.classes)
    found = others.predict(space.features(corrected.take(slice(tested)), "target"))
    wrong = found.confidence[found.labels != others.predict(features[:tested]).labels]
    floor = float(np.quantile(found.confidence, _ALWAYS_IN_DOUBT))
    least = max([floor, *np.sort(wrong)[::-1][_FORGIVEN:].tolist()])
    if np.mean(found.confidence <= least) > _MOST_IN_DOUBT:
        return None
    return _FastPass(_Correction(fast, paired), space, others, least)
