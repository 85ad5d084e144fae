"""The settings with which a run is trained again."""

from collections.abc import Mapping
from typing import Any

from cdad.config import Config, load_config
from cdad.runs.store.folder import RunFolder


def retraining_settings(folder: RunFolder, changes: Mapping[str, Any]) -> Config:
    """The run's own, with `changes`. The backbone stays, and a run that did not train now does."""
    config = folder.config
    if not config.train.steps:
        config = config.updated({"train.steps": load_config().train.steps})
    fixed = {"backbone": folder.manifest["backbone"], "clusters": None}
    return config.updated(changes).updated(fixed)
