"""The words that are suggested as names for a run's new categories."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdad.encode.backbones.text import everyday_nouns, unwelcome_names, word_vectors
from cdad.encode.runner import TrunkRunner
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, nearest
from cdad.model.pile import MOST_POOLED
from cdad.model.word_shares import likeliest_words
from cdad.pipeline.runners import nouns_fit
from cdad.project.arrays import save_rows
from cdad.project.folder import WORDS
from cdad.project.model_files import BEFORE
from cdad.project.store import Project
from cdad.project.suggestions import NUMBERS, SHARES, stored_words
from cdad.settings.config import AUTO, Config

_MOST_PROBED = 2048


@dataclass(frozen=True)
class Words:
    """Each picture's likeliest of them."""

    words: list[str]
    numbers: np.ndarray
    shares: np.ndarray

    def save(self, batch: Path, rows: np.ndarray) -> None:
        save_rows(batch / f"{NUMBERS}.npy", self.numbers[rows])
        save_rows(batch / f"{SHARES}.npy", self.shares[rows].astype(np.float16))


def first_words(lead: TrunkRunner, embedded: Embeddings, config: Config) -> Words | None:
    if not lead.backbone.has_text:
        return None
    sample = embedded.take(evenly_spaced(len(embedded), _MOST_PROBED)).before
    is_worth_it = config.words or config.backbone != AUTO or nouns_fit(lead, sample)
    return offered_words(lead, embedded, config) if is_worth_it else None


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
