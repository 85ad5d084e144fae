"""Embed pictures, for discovering and for applying."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from cdad.common.progress import counter
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import load_backbone
from cdad.encode.backbones.text import everyday_nouns, word_vectors
from cdad.encode.embedding import embed
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings
from cdad.model.word_shares import words_fit
from cdad.pipeline.forecast import COMPANION_COST, Forecaster
from cdad.project.store import Project
from cdad.settings.config import Config


@dataclass(frozen=True)
class Runners:
    """A run's backbones. Their work is counted in passes of the lead."""

    lead: TrunkRunner  # The one that trains.
    companion: TrunkRunner | None = None

    def embed(
        self,
        pictures: Sequence[Picture],
        trained: nn.Module | None,
        advance: Callable[[int], None],
        glance: bool = False,
    ) -> Embeddings:
        return self.joined(
            embed(pictures, self.lead, trained, advance, glance), pictures, advance, glance
        )

    def joined(
        self,
        of_lead: Embeddings,
        pictures: Sequence[Picture],
        advance: Callable[[int], None],
        glance: bool = False,
    ) -> Embeddings:
        if self.companion is None:
            return of_lead
        glance &= self.companion.backbone.trunk.can_glance
        return of_lead.beside(embed(pictures, self.companion, None, lambda _: advance(0), glance))

    def count_missing(self, pictures: Sequence[Picture], glance: bool = False) -> float:
        views = list(map(View, pictures))
        return sum(cost * runner.count_missing(views, glance) for runner, cost in self._costs())

    def work_done(self) -> tuple[float, float]:
        """(passes, seconds)"""
        passes = sum(cost * runner.computed for runner, cost in self._costs())
        return passes, sum(runner.computing_seconds for runner, _ in self._costs())

    def _costs(self) -> list[tuple[TrunkRunner, float]]:
        return [(self.lead, 1.0), *([(self.companion, COMPANION_COST)] if self.companion else [])]


def companion_of(project: Project, config: Config, hardware: Hardware) -> TrunkRunner | None:
    name = project.manifest.get("companion")
    return (
        TrunkRunner(load_backbone(name), hardware, config.limits.cache_gigabytes) if name else None
    )


def trunk_counter(
    forecaster: Forecaster, runners: Runners, stage: str, total: int
) -> Callable[[int], None]:
    advance = counter(forecaster, stage, total)

    def advance_with_speed(count: int) -> None:
        forecaster.trunk_did(*runners.work_done())
        advance(count)

    return advance_with_speed


def nouns_fit(reader: TrunkRunner, before: np.ndarray) -> bool:
    """Whether everyday nouns describe the images that have these untrained embeddings."""
    nouns = word_vectors(reader.backbone, everyday_nouns(), reader.hardware.device)
    return words_fit(before, nouns)
