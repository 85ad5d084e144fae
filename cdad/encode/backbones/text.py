"""Words in the image embedding's space, from SigLIP's text tower."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from cdad.common import atomic, npy
from cdad.common.locations import VOCABULARY, cache_folder
from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.weights import CONFIG, TOKENIZER, WEIGHTS, fetch, full_name
from cdad.model.geometry import unit

PROMPT = "a picture of a {}"
_BATCH = 32
Tower = Callable[[list[str]], np.ndarray]


def everyday_nouns() -> list[str]:
    """The 3,505 nouns from WordNet that come with cdad."""
    return (VOCABULARY / "words.txt").read_text(encoding="utf-8").splitlines()


def unwelcome_names() -> list[str]:
    """Nouns that help to tell images apart, but would offend as a category's suggested name."""
    return (VOCABULARY / "never-suggested.txt").read_text(encoding="utf-8").splitlines()


def word_vectors(
    backbone: Backbone, words: Sequence[str], device: torch.device, prompt: str = PROMPT
) -> np.ndarray:
    """Unit rows. The default backbone's nouns ship with cdad; any other list is encoded once."""
    shipped = VOCABULARY / f"{backbone.name.replace('/', '--')}.npz"
    if prompt == PROMPT and list(words) == everyday_nouns() and shipped.is_file():
        return read_vectors(shipped)
    key = hashlib.sha256(repr((backbone.fingerprint, prompt, list(words))).encode()).hexdigest()
    cached = cache_folder() / "words" / f"{key[:32]}.npz"
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return read_vectors(cached)
    save_vectors(cached, encode(backbone.name, words, device, prompt))
    return read_vectors(cached)


def encode(
    name: str, words: Sequence[str], device: torch.device, prompt: str = PROMPT
) -> np.ndarray:
    """The text tower's vector for each word, in the place of the prompt's braces."""
    return _text_tower(name, device)([prompt.replace("{}", word) for word in words])


def query_vector(name: str, text: str) -> np.ndarray:
    """Without what any prompt has, which would favour the same few images for every query."""
    tower, usual = _kept_tower(full_name(name))
    return unit(unit(tower([f"a picture of {text}"])[0]) - usual)


def sentence_vectors(name: str, words: Sequence[str], prompt: str) -> np.ndarray:
    """As `encode`, in unit rows, with a tower that stays loaded for the next words."""
    tower = _kept_tower(full_name(name))[0]
    return unit(tower([(prompt or PROMPT).replace("{}", word) for word in words]))


def width_of(name: str) -> int:
    """How many numbers a text vector of that backbone has."""
    config = atomic.read_json(fetch(full_name(name), CONFIG))
    return config["text_config"].get("hidden_size", 768)


@lru_cache(maxsize=1)
def _kept_tower(name: str) -> tuple[Tower, np.ndarray]:
    tower, nouns = _text_tower(name, torch.device("cpu")), everyday_nouns()
    some = [PROMPT.format(noun) for noun in nouns[:: len(nouns) // 16]]
    return tower, unit(tower(some)).mean(axis=0)


def _text_tower(name: str, device: torch.device) -> Tower:
    from transformers import PreTrainedTokenizerFast, SiglipTextModel, logging

    logging.set_verbosity_error()  # It would list every image weight as unused.
    logging.disable_progress_bar()
    folder = fetch(name, WEIGHTS).parent
    tokenizer_file, settings_file = (fetch(name, file) for file in TOKENIZER)
    padding = atomic.read_json(settings_file)["pad_token"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(tokenizer_file), pad_token=padding)
    model = SiglipTextModel.from_pretrained(folder).to(device).eval()

    @torch.no_grad()
    def tower(prompts: list[str]) -> np.ndarray:
        tokens = tokenizer(
            [prompt.lower() for prompt in prompts],
            padding="max_length",  # SigLIP reads its output from the last position.
            max_length=model.config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        ).input_ids
        vectors = [model(batch.to(device)).pooler_output.cpu() for batch in tokens.split(_BATCH)]
        return torch.cat(vectors).float().numpy()

    return tower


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
    """What `save_vectors` wrote."""
    with npy.archive(path) as archive:
        return archive["mean"] + archive["steps"] * archive["scale"]
