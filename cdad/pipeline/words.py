"""Words from the text tower: those that guide the clustering, and those suggested as names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.text import PROMPT, everyday_nouns, unwelcome_names, word_vectors
from cdad.encode.runner import Runner
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import evenly_spaced, nearest
from cdad.model.graph import MOST_POOLED
from cdad.model.outliers import RowReader
from cdad.model.vocabulary import Vocabulary, likeliest_words, words_fit
from cdad.project.arrays import BEFORE, save_rows
from cdad.project.edits.naming import Reader
from cdad.project.folder import WORDS
from cdad.project.store import Project
from cdad.project.table import NUMBERS, SHARES, stored_words
from cdad.settings import AUTO, Config

_MOST_PROBED = 2048
# A name must fit an image better than these do. Few piles hold any of them.
_UNRELATED = ("accordion", "glacier", "harpoon", "pagoda", "snorkel", "waffle")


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
    """Everyday nouns, the user's hints, which weigh as much in all, and the classes' names."""
    if not (runner.backbone.has_text and config.cluster.use_vocabulary):
        return None
    backbone, device = runner.backbone, runner.hardware.device
    nouns, hints = everyday_nouns(), list(dict.fromkeys(config.words))
    vectors = [word_vectors(backbone, words, device) for words in (nouns, hints) if words]
    priors = np.ones(len(nouns) + len(hints))
    priors[len(nouns) :] = max(len(nouns) / max(len(hints), 1), 1)
    labelled = {name.casefold() for name in classes}
    classes = classes + [name for name in config.classes if name.casefold() not in labelled]
    names = name_vectors(backbone, classes, config.prompt, device)
    return Vocabulary(np.concatenate(vectors).astype(np.float32), np.log(priors), names)


def name_vectors(
    backbone: Backbone, names: Sequence[str], prompt: str, device: torch.device
) -> np.ndarray:
    """A unit row for each class's name in the `prompt`, or zeros where the name is a code."""
    spoken, prompt = list(map(in_words, names)), prompt or PROMPT
    vectors, nouns = np.zeros((len(names), backbone.width), np.float32), everyday_nouns()
    if not (words := list(filter(None, spoken))):
        return vectors
    # The nouns come ready made, which spares loading the text tower.
    listed = nouns if prompt == PROMPT and set(words) <= set(nouns) else words
    found = dict(zip(listed, word_vectors(backbone, listed, device, prompt), strict=True))
    vectors[list(map(bool, spoken))] = [found[word] for word in words]
    return vectors


def reader(vectors: Callable[[list[str]], np.ndarray], embeddings: RowReader) -> Reader:
    """For edits by words. `vectors` encodes names, and `embeddings` are the target's."""

    def read(names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        found = vectors([*names, *_UNRELATED])
        own, unrelated = np.split(embeddings[rows] @ found.T, [len(names)], axis=1)
        is_code = ~found[: len(names)].any(axis=1)
        own[:, is_code] = own[:, ~is_code].sum(axis=1, keepdims=True) / max(np.sum(~is_code), 1)
        return np.column_stack([own, unrelated.max(axis=1)])

    return read


def reader_of(project: Project, runner: Runner) -> Reader:
    """By the project's own primary backbone, which must have a text tower."""
    backbone, prompt, device = runner.backbone, project.config.prompt, runner.hardware.device
    vectors = partial(name_vectors, backbone, prompt=prompt, device=device)
    return reader(vectors, project.target.of_model(BEFORE))


def in_words(class_name: str) -> str:
    """`Apple___BlackRot2` as "apple black rot 2". A code such as `c01` or `0042` has no words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", class_name)
    words = " ".join(spaced.replace("_", " ").split()).lower()
    return words if len(words) <= 2 or re.search(r"[^\W\d]{2}", words) else ""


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
