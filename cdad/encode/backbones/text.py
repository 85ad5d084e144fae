"""Words in the image embedding's space, from SigLIP's text tower."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from cdad.common import atomic
from cdad.common.locations import VOCABULARY, cache_folder
from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.weights import TOKENIZER, WEIGHTS, fetch

_PROMPT = "a picture of a {}"
_BATCH = 32


def everyday_nouns() -> list[str]:
    return (VOCABULARY / "words.txt").read_text(encoding="utf-8").splitlines()


def unwelcome_names() -> list[str]:
    """Nouns that help to tell images apart, but would offend as a category's suggested name."""
    return (VOCABULARY / "never-suggested.txt").read_text(encoding="utf-8").splitlines()


def word_vectors(backbone: Backbone, words: Sequence[str], device: torch.device) -> np.ndarray:
    """Unit rows. The default backbone's nouns ship with cdad; any other list is encoded once."""
    shipped = VOCABULARY / f"{backbone.name.replace('/', '--')}.npz"
    if list(words) == everyday_nouns() and shipped.is_file():
        return read_vectors(shipped)
    key = hashlib.sha256(repr((backbone.fingerprint, _PROMPT, list(words))).encode()).hexdigest()
    cached = cache_folder() / "words" / f"{key[:32]}.npz"
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return read_vectors(cached)
    save_vectors(cached, encode(backbone.name, words, device))
    return read_vectors(cached)


@torch.no_grad()
def encode(name: str, words: Sequence[str], device: torch.device) -> np.ndarray:
    from transformers import PreTrainedTokenizerFast, SiglipTextModel, logging

    logging.set_verbosity_error()  # It would list every image weight as unused.
    logging.disable_progress_bar()
    folder = fetch(name, WEIGHTS).parent
    tokenizer_file, settings_file = (fetch(name, file) for file in TOKENIZER)
    padding = atomic.read_json(settings_file)["pad_token"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_file), pad_token=padding)
    model = SiglipTextModel.from_pretrained(folder).to(device).eval()
    tokens = tokenizer(
        [_PROMPT.format(word.lower()) for word in words],
        padding="max_length",  # SigLIP reads its output from the last position.
        max_length=model.config.max_position_embeddings,
        truncation=True,
        return_tensors="pt",
    ).input_ids
    vectors = [model(batch.to(device)).pooler_output.cpu() for batch in tokens.split(_BATCH)]
    return torch.cat(vectors).float().numpy()


def save_vectors(path: Path, vectors: np.ndarray) -> None:
    """Eight bits a value, after taking out what all prompts share."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    mean = vectors.mean(axis=0)
    scale = np.maximum(np.abs(vectors - mean).max(axis=0), 1e-9) / 127
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.writing(path, durable=False) as file:
        steps = ((vectors - mean) / scale).round().astype(np.int8)
        np.savez_compressed(file, mean=mean, scale=scale, steps=steps)


def read_vectors(path: Path) -> np.ndarray:
    with np.load(path) as archive:
        return archive["mean"] + archive["steps"] * archive["scale"]
