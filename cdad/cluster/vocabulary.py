"""Words as one more kind of evidence: each image's distribution over them."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from cdad.cluster.geometry import evenly_spaced

_TEMPERATURE = 0.008  # About SigLIP's own.
_LEAST_SHARE = 0.005  # A word that no image gives this much is left out.
_DIRECTIONS = 256
_MOST_STUDIED = 2000
_CHUNK = 2048


@dataclass(frozen=True)
class Vocabulary:
    """It reads untrained embeddings, which are the ones that the words were aligned with."""

    vectors: np.ndarray  # [words, D]
    log_priors: np.ndarray  # [words]
    # These two come from `fitted`: the mean labelled embedding and the pile's, [2, D], and the
    # directions in which these images' profiles vary, [words, d].
    styles: np.ndarray = field(default_factory=lambda: np.zeros(0))
    axes: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def shares(self, embeddings: np.ndarray, style: np.ndarray) -> np.ndarray:
        """[N, words]: each image's distribution over the words, with half its style taken out."""
        logits = (embeddings - style / 2) @ self.vectors.T / np.float32(_TEMPERATURE)
        return softmax(logits + self.log_priors.astype(np.float32), axis=1)

    def profiles(self, embeddings: np.ndarray, of_pile: bool) -> np.ndarray:
        """From square roots of the shares, so that the product of two is their overlap."""
        chunks = np.split(embeddings, range(_CHUNK, len(embeddings), _CHUNK))
        style = self.styles[int(of_pile)]
        return np.concatenate([self.shares(chunk, style) ** 0.5 @ self.axes for chunk in chunks])

    def fitted(self, labelled: np.ndarray, pile: np.ndarray) -> "Vocabulary":
        from sklearn.utils.extmath import randomized_svd  # Too slow an import for opening a run.

        sides = [side[evenly_spaced(len(side), _MOST_STUDIED)] for side in (labelled, pile)]
        styles = np.stack([(side if len(side) else pile).mean(axis=0) for side in sides])
        shares = np.concatenate([self.shares(*pair) for pair in zip(sides, styles, strict=True)])
        used = shares.max(axis=0) >= min(_LEAST_SHARE, shares.max())
        roots = shares[:, used] ** 0.5
        axes = randomized_svd(roots, min(_DIRECTIONS, *roots.shape), n_iter=2, random_state=0)[2]
        return Vocabulary(self.vectors[used], self.log_priors[used], styles, axes.T)
