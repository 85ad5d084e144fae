"""Steps that discovering and applying share: embedding pictures, and finding their words."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cdad.config import Config
from cdad.errors import CdadError
from cdad.explain.names import likeliest_words
from cdad.forecast import Forecaster
from cdad.intake.scan import Picture
from cdad.nets.backbone import unpack
from cdad.nets.text import everyday_nouns, unwelcome_names, word_vectors
from cdad.progress import counter
from cdad.runs.folder import WORDS, save_arrays
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import View


def trunk_counter(
    forecaster: Forecaster, runner: TrunkRunner, stage: str, total: int
) -> Callable[[int], None]:
    advance = counter(forecaster, stage, total)

    def advance_with_speed(count: int) -> None:
        forecaster.trunk_did(runner.computed, runner.computing_seconds)
        advance(count)

    return advance_with_speed


@torch.no_grad()
def embed(
    pictures: Sequence[Picture],
    runner: TrunkRunner,
    tail: nn.Module,
    advance: Callable[[int], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Unit embeddings from the untrained and the trained tail, streamed in one pass."""
    device = runner.hardware.device
    tails = (runner.backbone.tail.to(device), tail.to(device))
    result = np.empty((2, len(pictures), runner.backbone.width), dtype=np.float32)
    start = 0
    for chunk in runner.stream([View(picture) for picture in pictures], advance):
        tokens = runner.hardware.upload(unpack(chunk)[0]).float()
        both = torch.stack([F.normalize(each(tokens), dim=1) for each in tails])
        result[:, start : start + len(chunk)] = both.cpu().numpy()
        start += len(chunk)
    if not np.isfinite(result).all():
        raise CdadError(
            "The model's embeddings are NaN. Try a lower train.learning_rate, or precision=float32."
        )
    return result[0], result[1]


def save_words(
    draft: Path, before: np.ndarray, style: np.ndarray, runner: TrunkRunner, config: Config
) -> list[str]:
    """Store each target row's likeliest names. Returns any warning."""
    if not runner.backbone.has_text:
        unused = f"{config.backbone} has no text tower, so the candidate names were not used."
        return [unused] * bool(config.words)
    words = list(dict.fromkeys(config.words)) or everyday_nouns()
    vectors = word_vectors(runner.backbone, words, runner.hardware.device)
    offered = ~np.isin(words, [] if config.words else unwelcome_names())
    numbers, shares = likeliest_words(before, style, vectors[offered])
    names = np.array(words)[offered]
    save_arrays(draft / WORDS, {"words": names, "numbers": numbers, "shares": shares})
    return []
