"""The settings with which a run is trained again."""

from collections.abc import Mapping
from typing import Any

from cdad.common.errors import CdadError
from cdad.project.sorting import ASIDE, Sorting
from cdad.project.store import Project
from cdad.settings.config import AUTO_STEPS, Config

_LEAST_RATE = 2e-4  # A person's answers can bear more than the model's own guesses.


def retraining_settings(project: Project, changes: Mapping[str, Any]) -> Config:
    """The run's own, with `changes`. The backbone stays, and a run that did not train now does."""
    config = project.config
    settings = {
        "train.steps": config.train.step_count or AUTO_STEPS,
        "train.learning_rate": max(config.train.learning_rate, _LEAST_RATE),
    }
    fixed = {"backbone": project.manifest["backbone"], "clusters": None}
    config = config.updated(settings).updated(changes)
    return config.updated(fixed | {"train.steps": config.train.step_count})


def check_retraining(sorting: Sorting, config: Config) -> None:
    if (sorting.labels == ASIDE).all():
        raise CdadError("Every image is set aside, so there is nothing to train on.")
    if not len(sorting.classes) and config.train.objective != "cdad":
        raise CdadError(f"train.objective={config.train.objective} needs labelled images.")
