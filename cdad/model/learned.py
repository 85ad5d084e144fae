"""What a run learned from its labels, and keeps in order to sort more images alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from cdad.model.embeddings import Embeddings
from cdad.model.space import Space
from cdad.model.vocabulary import Vocabulary


@dataclass(frozen=True)
class Learned:
    space: Space
    vocabulary: Vocabulary | None = None

    def labelled(self, embeddings: Embeddings, dtype: DTypeLike = np.float32) -> np.ndarray:
        return self._features(embeddings, False, dtype)

    def pile(self, embeddings: Embeddings, dtype: DTypeLike = np.float32) -> np.ndarray:
        return self._features(embeddings, True, dtype)

    def _features(self, embeddings: Embeddings, of_pile: bool, dtype: DTypeLike) -> np.ndarray:
        """Filled in place, since joining the batches would take the memory twice."""
        compare = self.space.pile if of_pile else self.space.labelled
        features, start = np.empty(0), 0
        for batch in embeddings.batches():
            part = compare(batch.views(self.vocabulary, of_pile))
            if not start:
                features = np.empty((len(embeddings), part.shape[1]), dtype)
            features[start : start + len(part)], start = part, start + len(part)
        return features
