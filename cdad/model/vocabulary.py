"""Zero-shot evidence from the text tower: each image's distribution over a list of words."""

from dataclasses import dataclass, field, replace

import numpy as np

from cdad.model.arrays import Array, floats, like, namespace, softmax
from cdad.model.geometry import evenly_spaced, principal_axes, unit

_TEMPERATURE = 0.008  # About SigLIP's own.
_LEAST_SHARE = 0.005  # A word that no image gives this much is left out.
_DIRECTIONS = 256
_MOST_FITTED = 1000
_CHUNK = 2048
_KEPT_WORDS = 12
_STANDING_OUT = 0.18  # Everyday objects reach about twice this, and textures half of it.


def _unset() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Vocabulary:
    """Word vectors. They apply to untrained embeddings, which the text tower was aligned with."""

    vectors: np.ndarray  # [words, D]
    log_priors: np.ndarray  # [words]
    # [classes, D]: the labelled classes' names in their order, then those of classes that are
    # only named. A class whose name is a code has zeros.
    names: np.ndarray = field(default_factory=_unset)
    # The rest comes from `fitted`.
    styles: np.ndarray = field(default_factory=_unset)  # [2, D]: each domain's mean embedding.
    axes: np.ndarray = field(default_factory=_unset)  # [words, d]: where the profiles vary.
    directions: np.ndarray = field(default_factory=_unset)  # [D, e]: where the words differ.

    def probabilities(self, embeddings: Array, domain_mean: np.ndarray) -> Array:
        """[N, words], with half of the domain's mean taken out of each embedding."""
        centred = embeddings - like(embeddings, domain_mean / 2)
        logits = centred @ like(embeddings, self.vectors.T) / _TEMPERATURE
        return softmax(logits + like(embeddings, floats(self.log_priors)))

    def profiles(self, embeddings: Array, of_target: bool) -> Array:
        """From square roots of the probabilities, so that the product of two is their overlap."""
        mean, axes = self.styles[int(of_target)], like(embeddings, self.axes)
        parts = [self.probabilities(chunk, mean) ** 0.5 @ axes for chunk in _chunks(embeddings)]
        return namespace(embeddings).concat(parts)

    def fitted(self, source: np.ndarray, target: np.ndarray) -> "Vocabulary":
        """Cut to the words that these embeddings use, and ready to give `profiles`."""
        sides = [side[evenly_spaced(len(side), _MOST_FITTED)] for side in (source, target)]
        means = np.stack([(side if len(side) else target).mean(axis=0) for side in sides])
        shares = np.concatenate(list(map(self.probabilities, sides, means)))
        used = shares.max(axis=0) >= min(_LEAST_SHARE, shares.max())
        return replace(
            self,
            vectors=self.vectors[used],
            log_priors=self.log_priors[used],
            styles=means,
            axes=principal_axes(shares[:, used] ** 0.5, _DIRECTIONS),
            directions=self.directions if self.directions.size else self.word_directions(),
        )

    def word_directions(self) -> np.ndarray:
        """What an image shows lies along these. Its domain lies mostly in the others."""
        offsets = unit(self.vectors - self.vectors.mean(axis=0))
        variances, directions = np.linalg.eigh(np.cov(offsets.T, aweights=np.exp(self.log_priors)))
        kept = slice(-2 * _DIRECTIONS, None)
        half = max(variances[-min(_DIRECTIONS, len(variances))], 1e-9)
        return (directions * variances / (np.abs(variances) + half))[:, kept].astype(np.float32)


def name_cosines(embeddings: Array, names: np.ndarray) -> Array:
    """[N, names], without what all names share, such as their sentence."""
    has_words = names.any(axis=1, keepdims=True)
    offsets = (names - names.sum(axis=0) / max(has_words.sum(), 1)) * has_words
    return embeddings @ like(embeddings, floats(offsets.T))


def likeliest_words(
    embeddings: np.ndarray, domain_mean: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(word numbers, probabilities) of each image's best few words."""
    kept, vocabulary = min(_KEPT_WORDS, len(vectors)), Vocabulary(vectors, np.zeros(len(vectors)))
    numbers, shares = [], []
    for chunk in _chunks(embeddings):
        every = vocabulary.probabilities(chunk, domain_mean)
        best = np.argpartition(-every, kept - 1, axis=1)[:, :kept]
        numbers.append(best.astype(np.int32))
        shares.append(np.take_along_axis(every, best, axis=1).astype(np.float16))
    return np.concatenate(numbers), np.concatenate(shares)


def words_fit(embeddings: np.ndarray, vectors: np.ndarray) -> bool:
    """Whether the usual image has a word that stands out. A texture fits dozens equally ill."""
    shares = likeliest_words(embeddings, embeddings.mean(axis=0), vectors)[1]
    return bool(np.median(shares.max(axis=1)) > _STANDING_OUT)


def _chunks(rows: Array) -> list[Array]:
    return [rows[start : start + _CHUNK] for start in range(0, max(len(rows), 1), _CHUNK)]
