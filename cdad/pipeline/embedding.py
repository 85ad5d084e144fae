"""Embed pictures, for discovering and for applying."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from cdad.cluster.embeddings import Embeddings
from cdad.errors import CdadError
from cdad.explain.names import words_fit
from cdad.forecast import Forecaster
from cdad.intake.scan import Picture
from cdad.nets.backbone import unpack
from cdad.nets.text import everyday_nouns, word_vectors
from cdad.progress import counter
from cdad.train.data import NAN_EMBEDDINGS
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
    trained: nn.Module | None,
    advance: Callable[[int], None],
) -> Embeddings:
    """From the untrained tail, the trained one and the middle block, streamed in one pass."""
    device, width = runner.hardware.device, runner.backbone.width
    tails = [tail.to(device) for tail in (runner.backbone.tail, trained) if tail is not None]
    outputs = np.empty((len(tails), len(pictures), width), dtype=np.float32)
    middle = np.empty((len(pictures), 2 * width), dtype=np.float16)
    start = 0
    for chunk in runner.stream([View(picture) for picture in pictures], advance):
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        tokens, statistics = unpack(chunk)
        tokens = runner.hardware.upload(tokens).float()
        outputs[:, rows] = [F.normalize(tail(tokens), dim=1).cpu().numpy() for tail in tails]
        middle[rows] = statistics.flatten(1).numpy()
    if not np.isfinite(outputs).all():
        raise CdadError(NAN_EMBEDDINGS)
    return Embeddings(outputs[0], outputs[-1], middle)


def nouns_fit(reader: TrunkRunner, before: np.ndarray) -> bool:
    """Whether everyday nouns describe the images that have these untrained embeddings."""
    nouns = word_vectors(reader.backbone, everyday_nouns(), reader.hardware.device)
    return words_fit(before, nouns)
