"""Each image's likeliest words, from which a category's suggested names are tallied."""

import numpy as np

from cdad.model.geometry import evenly_spaced
from cdad.model.vocabulary import Vocabulary

_KEPT = 12
_CHUNK = 2048
_STANDING_OUT = 0.18  # Everyday objects reach about twice this, and textures half of it.


def likeliest_words(
    embeddings: np.ndarray, style: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(word numbers, shares), both [N, kept]."""
    kept, vocabulary = min(_KEPT, len(vectors)), Vocabulary(vectors, np.zeros(len(vectors)))
    numbers, shares = [], []
    for start in range(0, len(embeddings), _CHUNK):
        every = vocabulary.shares(embeddings[start : start + _CHUNK], style)
        best = np.argpartition(-every, kept - 1, axis=1)[:, :kept]
        numbers.append(best.astype(np.int32))
        shares.append(np.take_along_axis(every, best, axis=1).astype(np.float16))
    return np.concatenate(numbers), np.concatenate(shares)


def words_fit(embeddings: np.ndarray, vectors: np.ndarray) -> bool:
    """Whether the usual image has a word that stands out. A texture fits dozens equally ill."""
    sample = embeddings[evenly_spaced(len(embeddings), _CHUNK)]
    shares = likeliest_words(sample, sample.mean(axis=0), vectors)[1]
    return bool(np.median(shares.max(axis=1)) > _STANDING_OUT)
