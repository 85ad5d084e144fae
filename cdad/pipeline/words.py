"""Words from the text tower: those that guide the clustering, and those suggested as names."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdad.encode.backbones.text import everyday_nouns, unwelcome_names, word_vectors
from cdad.encode.runner import Runner
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, nearest
from cdad.model.graph import MOST_POOLED
from cdad.model.vocabulary import Vocabulary, likeliest_words, words_fit
from cdad.project.arrays import BEFORE, save_rows
from cdad.project.folder import WORDS
from cdad.project.store import Project
from cdad.project.table import NUMBERS, SHARES, stored_words
from cdad.settings import AUTO, Config

_MOST_PROBED = 2048


@dataclass(frozen=True)
class Suggestions:
    """Each picture's likeliest of some words."""

    words: list[str]
    numbers: np.ndarray
    shares: np.ndarray

    def save(self, batch: Path, rows: np.ndarray) -> None:
        save_rows(batch / f"{NUMBERS}.npy", self.numbers[rows])
        save_rows(batch / f"{SHARES}.npy", self.shares[rows].astype(np.float16))


def guiding_words(runner: Runner, classes: list[str], config: Config) -> Vocabulary | None:
    """Everyday nouns and class names, and the user's candidates, which weigh as much in all."""
    if not (runner.backbone.has_text and config.cluster.use_vocabulary):
        return None
    nouns = everyday_nouns()
    names = [name for name in dict.fromkeys(map(in_words, classes)) if name not in ("", *nouns)]
    candidates = list(dict.fromkeys(config.words))
    lists = [words for words in (nouns, names, candidates) if words]
    vectors = [word_vectors(runner.backbone, words, runner.hardware.device) for words in lists]
    priors = np.ones(sum(map(len, lists)))
    priors[len(nouns) + len(names) :] = max(len(nouns) / max(len(candidates), 1), 1)
    return Vocabulary(np.concatenate(vectors).astype(np.float32), np.log(priors))


def in_words(class_name: str) -> str:
    """`Apple___Black_rot` as "apple black rot". A code such as `c01` has none."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", class_name)
    return " ".join(re.findall(r"[^\W\d_]{2,}", spaced)).lower()


def first_suggestions(runner: Runner, target: Embeddings, config: Config) -> Suggestions | None:
    """None unless everyday nouns describe the target, or the user gave words or a backbone."""
    if not runner.backbone.has_text:
        return None
    if not config.words and config.backbone == AUTO:
        sample = target.take(evenly_spaced(len(target), _MOST_PROBED)).before
        if not words_fit(sample, _vectors(runner, everyday_nouns())):
            return None
    unwelcome = set(unwelcome_names())
    words = list(dict.fromkeys(config.words)) or [w for w in everyday_nouns() if w not in unwelcome]
    mean = np.sum([batch.before.sum(axis=0) for batch in target.batches()], axis=0) / len(target)
    vectors = _vectors(runner, words)
    parts = [likeliest_words(batch.before, mean, vectors) for batch in target.batches()]
    return Suggestions(words, *map(np.concatenate, zip(*parts, strict=True)))


def later_suggestions(
    project: Project, runner: Runner, before: np.ndarray, features: np.ndarray
) -> Suggestions | None:
    """For a later batch. Without a text tower, an image takes the closest earlier one's."""
    if not (project.path / WORDS).exists():
        return None
    (words, numbers, shares), target = stored_words(project), project.target
    pool = evenly_spaced(len(target), MOST_POOLED)
    if runner.backbone.has_text:
        mean = target.of_model(BEFORE)[pool].mean(axis=0)
        return Suggestions(words, *likeliest_words(before, mean, _vectors(runner, words)))
    closest = pool[nearest(features, target.features[pool], 1)[0][:, 0]]
    return Suggestions(words, numbers[closest], shares[closest])


def _vectors(runner: Runner, words: list[str]) -> np.ndarray:
    """The everyday nouns are encoded as one list, which comes ready made."""
    nouns = everyday_nouns()
    number_of = {noun: number for number, noun in enumerate(nouns)}
    if len(words) > len(nouns) // 2 and number_of.keys() >= set(words):
        vectors = word_vectors(runner.backbone, nouns, runner.hardware.device)
        return vectors[[number_of[word] for word in words]]
    return word_vectors(runner.backbone, words, runner.hardware.device)
