"""What each category looks like, going by the images that plainly belong to it."""

from dataclasses import dataclass

import numpy as np

from cdad.model.geometry import means, middle, renumber, sums, unit

_POOR = 1 / 8  # The share of a pile that fits its category least.


@dataclass(frozen=True)
class Likenesses:
    centres: np.ndarray  # In the features.
    directions: np.ndarray  # In the untrained embeddings, from their mean.
    poor_fit: float

    @classmethod
    def of(cls, features: np.ndarray, untrained: np.ndarray, labels: np.ndarray) -> "Likenesses":
        labels = renumber(labels)
        fit = np.einsum("nd,nd->n", features, unit(sums(features, labels)[labels] - features))
        plain = fit >= (poor_fit := middle(fit, share=_POOR))
        labels, untrained = renumber(labels[plain]), untrained.astype(np.float32)
        directions = unit(means(untrained[plain], labels) - untrained.mean(axis=0))
        return cls(unit(sums(features[plain], labels)), directions, poor_fit)

    def fit(self, features: np.ndarray) -> np.ndarray:
        return (features @ self.centres.T).max(axis=1)
