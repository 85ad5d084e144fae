"""Embed pictures, for discovering and for applying."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from cdad.common.progress import counter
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
        of_lead = embed(pictures, self.lead, trained, advance, glance)
        return self.joined(of_lead, pictures, lambda _: advance(0), glance)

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
        return of_lead.beside(embed(pictures, self.companion, None, advance, glance))

    def work_done(self) -> tuple[float, float]:
        """(passes, seconds) since this was last asked."""
        passes = seconds = 0.0
        for runner, cost in ((self.lead, 1), (self.companion, COMPANION_COST)):
            if runner:
                passes, seconds = (
                    passes + cost * runner.computed,
                    seconds + runner.computing_seconds,
                )
                runner.computed = runner.computing_seconds = 0
        return passes, seconds


def companion_of(
    project: Project, config: Config, hardware: Hardware, exact: bool = True
) -> TrunkRunner | None:
    name, gigabytes = project.manifest.get("companion"), config.limits.cache_gigabytes
    return TrunkRunner(load_backbone(name), hardware, gigabytes, exact) if name else None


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
