"""The words that are suggested as names for a run's new categories."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cdad.encode.backbones.text import everyday_nouns, unwelcome_names, word_vectors
from cdad.encode.embedding import embed
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.geometry import evenly_spaced, nearest
from cdad.model.pile import MOST_POOLED
from cdad.model.word_shares import likeliest_words
from cdad.pipeline.backbone_choice import PROBED_UNLABELLED, Choice
from cdad.pipeline.runners import nouns_fit
from cdad.project.folder import EMBEDDINGS, WORDS, RunFolder, save_arrays
from cdad.settings.config import AUTO, Config

_TYPICAL = 3  # Images read for each new category, where the run's own backbone reads no words.
_MOST_TYPICAL = 150


def save_words(
    draft: Path,
    choice: Choice,
    pictures: Sequence[Picture],
    before: np.ndarray,
    features: np.ndarray,
    new_labels: np.ndarray,
    rows: np.ndarray,
    config: Config,
) -> list[str]:
    """Store each target row's likeliest names, and return any warning.

    `new_labels` is negative for a picture in a known class, and `rows` picks each row's picture.
    """
    if choice.reader is None:
        unused = f"{config.backbone} has no text tower or tokenizer, so your names were not used."
        return [unused] * bool(config.words)
    if choice.reader is not choice.runners.lead:
        probed = np.arange(min(len(pictures), PROBED_UNLABELLED))
        before = _read(choice.reader, pictures, probed)
        if not _worth_naming(choice.reader, before, config):
            return []
        read = np.concatenate([probed, np.setdiff1d(_typical(features, new_labels), probed)])
        before = np.concatenate([before, _read(choice.reader, pictures, read[len(probed) :])])
        rows = _closest_of_its_category(features, new_labels, read)[rows]
    elif not _worth_naming(choice.reader, before, config):
        return []
    _save(draft, choice.reader, before, before.mean(axis=0), rows, config)
    return []


def inherit_words(
    draft: Path,
    parent: RunFolder,
    runner: TrunkRunner,
    before: np.ndarray,
    features: np.ndarray,
    config: Config,
) -> None:
    """For a later batch. Without a text tower, an image takes the closest earlier one's."""
    if not (parent.path / WORDS).exists():
        return
    if runner.backbone.has_text:
        style = parent.array(EMBEDDINGS, "target_before").mean(axis=0, dtype=np.float32)
        _save(draft, runner, before, style, np.arange(len(before)), config)
        return
    pool = evenly_spaced(len(parent.features), MOST_POOLED)
    closest = pool[nearest(features, parent.features[pool], 1)[0][:, 0]]
    arrays = {name: parent.array(WORDS, name)[closest] for name in ("numbers", "shares")}
    save_arrays(draft / WORDS, arrays | {"words": parent.array(WORDS, "words")})


def _read(reader: TrunkRunner, pictures: Sequence[Picture], rows: np.ndarray) -> np.ndarray:
    return embed([pictures[row] for row in rows], reader, None, lambda _: None).before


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


def _save(
    draft: Path,
    reader: TrunkRunner,
    before: np.ndarray,
    style: np.ndarray,
    rows: np.ndarray,
    config: Config,
) -> None:
    words = list(dict.fromkeys(config.words)) or everyday_nouns()
    vectors = word_vectors(reader.backbone, words, reader.hardware.device)
    offered = ~np.isin(words, [] if config.words else unwelcome_names())
    numbers, shares = likeliest_words(before, style, vectors[offered])
    names = np.array(words)[offered]
    save_arrays(draft / WORDS, {"words": names, "numbers": numbers[rows], "shares": shares[rows]})
