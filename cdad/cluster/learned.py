"""What a run learned from its labels, and keeps in order to sort more images alike."""

from dataclasses import dataclass

import numpy as np

from cdad.cluster.embeddings import Embeddings
from cdad.cluster.linking import Known
from cdad.cluster.metric import Metric
from cdad.cluster.vocabulary import Vocabulary


@dataclass(frozen=True)
class Learned:
    metric: Metric
    known: Known
    vocabulary: Vocabulary | None = None

    def labelled(self, embeddings: Embeddings) -> np.ndarray:
        batches = (part.columns(self.vocabulary, of_pile=False) for part in embeddings.batches())
        return np.concatenate([self.metric.labelled(batch) for batch in batches])

    def pile(self, embeddings: Embeddings) -> np.ndarray:
        batches = (part.columns(self.vocabulary, of_pile=True) for part in embeddings.batches())
        return np.concatenate([self.metric.pile(batch) for batch in batches])
