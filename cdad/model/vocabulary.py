"""Words as one more kind of evidence: each image's distribution over them."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from cdad.model.geometry import evenly_spaced, principal_axes, unit

TEMPERATURE = 0.008  # About SigLIP's own.
_LEAST_SHARE = 0.005  # A word that no image gives this much is left out.
_DIRECTIONS = 256
_MOST_STUDIED = 1000
_CHUNK = 2048


def _unset() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Vocabulary:
    """Its profiles are of untrained embeddings, which the words were aligned with."""

    vectors: np.ndarray  # [words, D]
    log_priors: np.ndarray  # [words]
    # The rest comes from `fitted`.
    styles: np.ndarray = field(default_factory=_unset)  # [2, D]: each side's mean.
    axes: np.ndarray = field(default_factory=_unset)  # [words, d]: where the profiles vary.
    directions: np.ndarray = field(default_factory=_unset)  # [D, e]: where the words differ.

    def shares(self, embeddings: np.ndarray, style: np.ndarray) -> np.ndarray:
        """[N, words]: each image's distribution over the words, with half its style taken out."""
        logits = (embeddings - style / 2) @ self.vectors.T / np.float32(TEMPERATURE)
        return softmax(logits + self.log_priors.astype(np.float32), axis=1)

    def profiles(self, embeddings: np.ndarray, of_pile: bool) -> np.ndarray:
        """From square roots of the shares, so that the product of two is their overlap."""
        chunks = np.split(embeddings, range(_CHUNK, len(embeddings), _CHUNK))
        style = self.styles[int(of_pile)]
        return np.concatenate([self.shares(chunk, style) ** 0.5 @ self.axes for chunk in chunks])

    def fitted(self, labelled: np.ndarray, pile: np.ndarray) -> "Vocabulary":
        sides = [side[evenly_spaced(len(side), _MOST_STUDIED)] for side in (labelled, pile)]
        styles = np.stack([(side if len(side) else pile).mean(axis=0) for side in sides])
        shares = np.concatenate([self.shares(*pair) for pair in zip(sides, styles, strict=True)])
        used = shares.max(axis=0) >= min(_LEAST_SHARE, shares.max())
        return replace(
            self,
            vectors=self.vectors[used],
            log_priors=self.log_priors[used],
            styles=styles,
            axes=principal_axes(shares[:, used] ** 0.5, _DIRECTIONS),
            directions=self.directions if self.directions.size else self.word_directions(),
        )

    def word_directions(self) -> np.ndarray:
        """What an image shows lies along these. Its style lies mostly in the others."""
        offsets = unit(self.vectors - self.vectors.mean(axis=0))
        variances, directions = np.linalg.eigh(np.cov(offsets.T, aweights=np.exp(self.log_priors)))
        kept = slice(-2 * _DIRECTIONS, None)
        half = max(variances[-min(_DIRECTIONS, len(variances))], 1e-9)
        return (directions * variances / (np.abs(variances) + half))[:, kept].astype(np.float32)
