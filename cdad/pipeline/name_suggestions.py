"""The words that are suggested as names for a run's new categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdad.encode.backbones.text import everyday_nouns, unwelcome_names, word_vectors
from cdad.encode.embedding import embed
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, nearest
from cdad.model.pile import MOST_POOLED
from cdad.model.word_shares import likeliest_words
from cdad.pipeline.backbone_choice import PROBED_UNLABELLED, Choice
from cdad.pipeline.runners import nouns_fit
from cdad.project.arrays import save_rows
from cdad.project.folder import WORDS
from cdad.project.model_files import BEFORE
from cdad.project.store import Project
from cdad.project.suggestions import NUMBERS, SHARES, stored_words
from cdad.settings.config import AUTO, Config

_TYPICAL = 3  # Images read for each new category, where the run's own backbone reads no words.
_MOST_TYPICAL = 150
_MOST_PROBED = 2048


@dataclass(frozen=True)
class Words:
    """Each picture's likeliest of them."""

    words: list[str]
    numbers: np.ndarray
    shares: np.ndarray

    def take(self, rows: np.ndarray) -> "Words":
        return Words(self.words, self.numbers[rows], self.shares[rows])

    def save(self, batch: Path, rows: np.ndarray) -> None:
        save_rows(batch / f"{NUMBERS}.npy", self.numbers[rows])
        save_rows(batch / f"{SHARES}.npy", self.shares[rows].astype(np.float16))


def first_words(
    choice: Choice,
    pictures: Sequence[Picture],
    embedded: Embeddings,
    features: np.ndarray,
    new_labels: np.ndarray,
    config: Config,
) -> Words | None:
    """`new_labels` is negative for a picture in a known class."""
    if (reader := choice.reader) is None:
        return None
    if reader is choice.runners.lead:
        sample = embedded.take(evenly_spaced(len(embedded), _MOST_PROBED)).before
        worth = _worth_naming(reader, sample, config)
        return offered_words(reader, embedded, config) if worth else None
    probed = np.arange(min(len(pictures), PROBED_UNLABELLED))
    if not _worth_naming(reader, _read(reader, pictures, probed).before, config):
        return None
    read = np.concatenate([probed, np.setdiff1d(_typical(features, new_labels), probed)])
    words = offered_words(reader, _read(reader, pictures, read), config)
    return words.take(_closest_of_its_category(features, new_labels, read))


def words_like(
    project: Project, runner: TrunkRunner, before: np.ndarray, features: np.ndarray
) -> Words | None:
    """For a later batch. Without a text tower, an image takes the closest earlier one's."""
    if not (project.path / WORDS).exists():
        return None
    (words, numbers, shares), target = stored_words(project), project.target
    pool = evenly_spaced(len(target), MOST_POOLED)
    if runner.backbone.has_text:
        style = target.of_model(BEFORE)[pool].mean(axis=0)
        return Words(words, *likeliest_words(before, style, _vectors(runner, words)))
    closest = pool[nearest(features, target.features[pool], 1)[0][:, 0]]
    return Words(words, numbers[closest], shares[closest])


def _read(reader: TrunkRunner, pictures: Sequence[Picture], rows: np.ndarray) -> Embeddings:
    return embed([pictures[row] for row in rows], reader, None, lambda _: None)


def _worth_naming(reader: TrunkRunner, before: np.ndarray, config: Config) -> bool:
    return bool(config.words) or config.backbone != AUTO or nouns_fit(reader, before)


def _typical(features: np.ndarray, new_labels: np.ndarray) -> np.ndarray:
    labels, found = np.unique(new_labels[new_labels >= 0]), [np.zeros(0, int)]
    for label in labels:
        rows = np.flatnonzero(new_labels == label)
        members = features[rows].astype(np.float32)
        order = np.argsort(-members @ members.mean(axis=0))
        found.append(rows[order[: np.clip(_MOST_TYPICAL // len(labels), 1, _TYPICAL)]])
    return np.concatenate(found)


def _closest_of_its_category(
    features: np.ndarray, labels: np.ndarray, read: np.ndarray
) -> np.ndarray:
    return (
        features @ features[read].T.astype(np.float32) + 2 * (labels[:, None] == labels[read])
    ).argmax(axis=1)


def offered_words(reader: TrunkRunner, embedded: Embeddings, config: Config) -> Words:
    unwelcome = set(unwelcome_names())
    words = list(dict.fromkeys(config.words)) or [w for w in everyday_nouns() if w not in unwelcome]
    style, vectors = embedded.mean_before(), _vectors(reader, words)
    parts = [likeliest_words(batch.before, style, vectors) for batch in embedded.batches()]
    return Words(words, *map(np.concatenate, zip(*parts, strict=True)))


def _vectors(reader: TrunkRunner, words: list[str]) -> np.ndarray:
    """The everyday nouns are encoded as one list, which comes ready made."""
    nouns = everyday_nouns()
    number_of = {noun: number for number, noun in enumerate(nouns)}
    if len(words) > len(nouns) // 2 and number_of.keys() >= set(words):
        vectors = word_vectors(reader.backbone, nouns, reader.hardware.device)
        return vectors[[number_of[word] for word in words]]
    return word_vectors(reader.backbone, words, reader.hardware.device)
