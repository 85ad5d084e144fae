"""The words that guide a run's grouping."""

import re

import numpy as np

from cdad.encode.backbones.text import everyday_nouns, word_vectors
from cdad.encode.runner import TrunkRunner
from cdad.model.vocabulary import Vocabulary
from cdad.settings.config import Config


def guiding_words(runner: TrunkRunner, classes: list[str], config: Config) -> Vocabulary | None:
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
