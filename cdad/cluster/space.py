"""The space in which images are compared: content stressed, and each domain's style removed."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.geometry import means, spread, unit
from cdad.cluster.styles import find_styles, style_of

_NOUN_DIRECTIONS = 256
_WHITENING_FLOOR = 2.0
_WORD_TEMPERATURE = 0.008  # About SigLIP's own.


@dataclass(frozen=True)
class Space:
    """Maps unit embeddings to unit features. A run stores it, to sort later batches alike."""

    projection: np.ndarray  # [D, D]
    styles: np.ndarray  # [styles, D], among embeddings.
    style_shifts: np.ndarray  # [styles, D], among projected embeddings, as are the origins.
    source_origin: np.ndarray
    target_origin: np.ndarray

    def projected_target(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings @ self.projection - self.style_shifts[style_of(embeddings, self.styles)]

    def target(self, embeddings: np.ndarray) -> np.ndarray:
        return unit(self.projected_target(embeddings) - self.target_origin)

    def source(self, embeddings: np.ndarray) -> np.ndarray:
        return unit(embeddings @ self.projection - self.source_origin)


def style_share(categories: float) -> float:
    """How much of a mean over so few categories is style. The rest is content, and must stay."""
    return categories / (categories + 1)


def plain_space(source: np.ndarray, target: np.ndarray, centred: bool) -> Space:
    width = source.shape[1]
    nothing = np.zeros((1, width), dtype=np.float32)
    origins = [side.mean(axis=0) * centred for side in (source, target)]
    return Space(np.eye(width, dtype=np.float32), nothing, nothing, *origins)


def fit_space(
    source: np.ndarray, labels: np.ndarray, target: np.ndarray, nouns: np.ndarray | None
) -> Space:
    projection = np.eye(source.shape[1]) if nouns is None else _towards_nouns(nouns)
    classes = means(source, labels)
    projection = projection @ _against_variation((source - classes[labels]) @ projection)
    projection = projection.astype(np.float32)
    styles = find_styles(target, unit(classes - classes.mean(axis=0)))
    centre = target.mean(axis=0)
    return Space(
        projection,
        styles,
        style_shifts=(styles - centre) @ projection,
        source_origin=classes.mean(axis=0) @ projection * style_share(len(classes)),
        # The number of categories is not known yet, and too little centring is the safer error.
        target_origin=centre @ projection * style_share(2),
    )


def _towards_nouns(nouns: np.ndarray) -> np.ndarray:
    """Keep the directions in which the vocabulary varies. Style mostly lies in the others."""
    variances, directions = np.linalg.eigh(np.cov(unit(nouns - nouns.mean(axis=0)).T))
    variances = variances.clip(min=0)
    return directions * variances / (variances + variances[-min(_NOUN_DIRECTIONS, len(variances))])


def _against_variation(residuals: np.ndarray) -> np.ndarray:
    """Shrink the directions in which the labelled classes vary within themselves."""
    residuals = residuals[spread(len(residuals), 10_000)]
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    return directions / np.sqrt(
        variances.clip(min=0) / max(variances.mean(), 1e-9) + _WHITENING_FLOOR
    )


def word_profiles(embeddings: np.ndarray, style: np.ndarray, nouns: np.ndarray) -> np.ndarray:
    """[N, words]: each image's distribution over the words, with half of its style taken out."""
    logits = (embeddings - style / 2) @ nouns.T / np.float32(_WORD_TEMPERATURE)
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)
