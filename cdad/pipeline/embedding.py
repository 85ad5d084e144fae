"""Embed pictures, for discovering and for applying."""

from collections.abc import Callable

import numpy as np

from cdad.explain.names import words_fit
from cdad.forecast import Forecaster
from cdad.nets.text import everyday_nouns, word_vectors
from cdad.progress import counter
from cdad.trunk.runner import TrunkRunner


def trunk_counter(
    forecaster: Forecaster, runner: TrunkRunner, stage: str, total: int
) -> Callable[[int], None]:
    advance = counter(forecaster, stage, total)

    def advance_with_speed(count: int) -> None:
        forecaster.trunk_did(runner.computed, runner.computing_seconds)
        advance(count)

    return advance_with_speed


def nouns_fit(reader: TrunkRunner, before: np.ndarray) -> bool:
    """Whether everyday nouns describe the images that have these untrained embeddings."""
    nouns = word_vectors(reader.backbone, everyday_nouns(), reader.hardware.device)
    return words_fit(before, nouns)
