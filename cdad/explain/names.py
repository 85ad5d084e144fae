"""Each image's likeliest words, from which a category's suggested names are tallied."""

import numpy as np

from cdad.cluster.space import word_profiles

_KEPT = 12
_CHUNK = 2048


def likeliest_words(
    embeddings: np.ndarray, style: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(word numbers, shares), both [N, kept]."""
    kept = min(_KEPT, len(vectors))
    numbers, shares = [], []
    for start in range(0, len(embeddings), _CHUNK):
        profiles = word_profiles(embeddings[start : start + _CHUNK], style, vectors)
        best = np.argpartition(-profiles, kept - 1, axis=1)[:, :kept]
        numbers.append(best.astype(np.int32))
        shares.append(np.take_along_axis(profiles, best, axis=1).astype(np.float16))
    return np.concatenate(numbers), np.concatenate(shares)
