"""The rows of each comparison. Every row is the one trainer with other settings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cdad.common.errors import CdadError
from cdad.research.protocol import OPENNESS, STRESS
from cdad.settings import AUTO, UNTRAINED, Config, load_config

Changes = Mapping[str, Any]
_COMPETITOR = {
    "train.centre_domains": False,
    "train.whiten": False,
    "train.guard": False,
    "losses.alignment": 0,
    "cluster.estimate": "brent",
}
# The competitors' rate is the best of the `rates` study on PACS.
_GCD = {
    "train.objective": "gcd",
    "train.learning_rate": 2e-3,
    "cluster.method": "semi_supervised",
    "cluster.pin_threshold": 1,
}
_SIMGCD = {"train.objective": "simgcd", "train.learning_rate": 2e-3, "cluster.method": "classifier"}


def _without(*losses: str) -> Changes:
    return {f"losses.{name}": 0 for name in losses}


_TARGET_LOSSES = ("target_contrast", "self_training")
_SETTING_STUDIES: dict[str, dict[str, Changes]] = {
    "training": {"trained": {}, "training off": UNTRAINED},
    "components": {
        "C-1 untrained": UNTRAINED,
        "C-2 warm-up": {"train.steps": 0, "train.warmup_steps": 30},
        "C-3 + source contrast": _without(*_TARGET_LOSSES, "inpainting", "alignment"),
        "C-4 + target contrast": _without("inpainting", "alignment"),
        "C-5 + inpainting": _without("alignment"),
        "C-6 + alignment": {},
    },
    "objectives": {
        "all": {},
        **{
            f"without {name.replace('_', ' ')}": _without(name)
            for name in ("source_contrast", *_TARGET_LOSSES, "inpainting", "alignment")
        },
    },
    "alignment": {
        "none": _without("alignment"),
        "entropy": {"losses.alignment_kind": "entropy"},
        "DANN": {"losses.alignment_kind": "dann"},
        "OSDA-BP": {"losses.alignment_kind": "osda"},
    },
    "departures": {
        "as it is": {},
        "the paper's learning rate": {"train.learning_rate": 0.01},
        "Eq. 2 as written": {"losses.alignment_direction": "equation"},
        "Eq. 2 reversed": {"losses.alignment_direction": "reversed"},
        "profiles over known classes": {"losses.profile_over": "known"},
        "no source temperature": {"losses.source_temperature": 1},
        "no self-training": _without("self_training"),
        "no centring": {"train.centre_domains": False},
        "DBSCAN radius 1": {"losses.dbscan_radius": 1},
        "no vocabulary": {"cluster.use_vocabulary": False},
        "semi-supervised k-means": {"cluster.method": "semi_supervised"},
    },
    "augmentations": {
        "as the labels allow": {},
        "none": {"train.view_share": 0},
        "mild": {"train.changes": ["crop", "warp", "light", "colour"]},
    },
    "readings": {
        "as it is": {},
        "untrained": UNTRAINED,
        "without Eq. 2": _without("alignment"),
        "Eq. 2 reversed": {"losses.alignment_direction": "reversed"},
        "Adam at 0.01": {"train.learning_rate": 0.01},
        "SGD at 0.01": {"train.optimiser": "sgd", "train.learning_rate": 0.01},
        "no centring": {"train.centre_domains": False},
        "no source temperature": {"losses.source_temperature": 1},
        "equal weights": {"losses.alignment": 1},
        "constrained k-means": {"cluster.method": "semi_supervised"},
        "to the letter": {
            "train.learning_rate": 0.01,
            "train.centre_domains": False,
            "losses.source_temperature": 1,
            "losses.alignment": 1,
            "cluster.method": "semi_supervised",
        },
    },
    "rates": {f"{rate:g}": {"train.learning_rate": rate} for rate in (2e-5, 2e-4, 2e-3, 1e-2)},
    "masks": {f"{cells} masked": {"losses.masked_cells": cells} for cells in (1, 2, 4, 9)},
    "hinge": {"with the hinge": {}, "without": _without("hinge")},
    "estimates": {name: {"cluster.estimate": name} for name in ("auto", "brent", "elbow")},
    "grad-cam": {"": {}},
    "refit": {"": {}},
    "teach": {"": {}},
}
_SCENARIO_STUDIES = {"stress": STRESS, "openness": OPENNESS}
STUDIES = (*_SETTING_STUDIES, *_SCENARIO_STUDIES)


@dataclass(frozen=True)
class Variant:
    method: str
    config: Config
    give_k: bool
    label: str = ""
    scenario: str = "ordinary"
    study: str | None = None


def variants(
    base: Config, overrides: Changes, methods: list[str], study: str | None, give_k: bool
) -> list[Variant]:
    """`overrides` are the user's own settings, which outrank a method's."""
    if study not in (None, *STUDIES):
        raise CdadError(f"There is no study called {study!r}. Use one of {', '.join(STUDIES)}.")
    rows = []
    for method in map(str.strip, methods):
        config = _recipe(method, base).updated(overrides).updated(_budget(method, base))
        row = Variant(method, config, give_k, study=study)
        if study is None:
            rows.append(row)
        elif study in _SCENARIO_STUDIES:
            rows += [replace(row, label=name, scenario=name) for name in _SCENARIO_STUDIES[study]]
        else:
            for label, changes in _SETTING_STUDIES[study].items():
                if config.train.objective != "cdad" and "losses.alignment_kind" in changes:
                    if changes["losses.alignment_kind"] == "entropy":
                        continue
                    changes = {**changes, "losses.alignment": base.losses.alignment}
                rows.append(replace(row, label=label, config=config.updated(changes)))
    return rows


def _recipe(method: str, base: Config) -> Config:
    if method in ("paper", "thorough"):
        # The preset itself, on its own backbone unless the user has named one.
        kept = base.of_the_machine() | {"seed": base.seed}
        return load_config(
            method, backbone=None if base.backbone == AUTO else base.backbone, **kept
        )
    recipes: dict[str, Changes] = {
        "default": {},
        "kmeans": {"cluster.method": "kmeans", "cluster.estimate": "brent"},
        "gcd": _COMPETITOR | _GCD,
        "simgcd": _COMPETITOR | _SIMGCD,
    }
    if method not in recipes:
        names = ", ".join([*recipes, "thorough", "paper"])
        raise CdadError(f"There is no method called {method!r}. Use one of {names}.")
    return base.updated(recipes[method])


def _budget(method: str, base: Config) -> Changes:
    """The competitors take the base's number of steps, and have no warm-up."""
    if method in ("gcd", "simgcd"):
        steps = base.train.warmup_steps + base.train.step_count
        return {"train.warmup_steps": 0, "train.steps": steps}
    return UNTRAINED if method == "kmeans" else {}
