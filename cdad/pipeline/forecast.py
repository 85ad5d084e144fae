"""How long a run will take, from the speeds that this machine has shown."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cdad.common import atomic
from cdad.common.locations import cache_folder
from cdad.common.progress import STAGES, FirstLook, Report, Update
from cdad.encode.backbones.weights import full_name
from cdad.encode.cache import is_cached
from cdad.model.maps.mapper import umap_is_compiled
from cdad.settings.config import AUTO, CANDIDATES, Config

# Seconds for a unit of each stage's work, with a base-sized backbone, on a processor that
# multiplies matrices at the reference speed. They serve until this machine has timed its own.
_REFERENCE_GFLOPS = 300
_FIRST_GUESS = {
    "read": 0.0017,
    "load": 0.4,
    "probe": 0.05,
    "trunk": 0.14,
    "train": 0.115,
    "embed": 0.0012,
    "cluster": 0.0008,
    "map": 0.0012,
    "save": 0.2,
}
_SMALL_BACKBONE = {"trunk": 0.36, "train": 0.6, "load": 0.4}
COMPANION_COST = 0.36  # Of a pass of the lead.
_GPU_TRUNK = 0.004  # Decoding sets the pace there.
_TRUNK_REST = 0.015  # The part of its time that is not a matrix product.
_START_SECONDS = 7
_COMPILING_SECONDS = 95
_MOST_LAID_OUT = 5000
_MAP_START_IN_IMAGES = 1300
_CLUSTER_START_IN_IMAGES = 550
_ENOUGH_TO_TIME = 16
USUAL_GLANCING = 0.5  # Of a full pass, with the full looks that some images still need.
_USUAL_DEPTH = 12
_BACKWARD = 2.4  # A step's cost, beside that of a forward pass.


def work_of(config: Config, source: int, target: int, uncached: float) -> dict[str, float]:
    """The units of work in each stage. `uncached` counts the trunk passes."""
    images, settings = source + target, config.train
    sample = min(images, settings.max_images)
    steps = settings.warmup_steps + settings.step_count(sample)
    epochs = -(-settings.step_count(sample) // settings.epoch_steps)
    # Whole blocks in the tail cost their share of a trunk pass, which takes about a plain step.
    seen = _BACKWARD * steps * settings.batch_size * settings.token_share + sample * (epochs + 1)
    deep = seen * (settings.tail_blocks - 1) / _USUAL_DEPTH
    return {
        "read": images,
        "load": 1,
        "probe": 0,  # It is over before a run can tell what is left.
        "trunk": uncached,
        "train": (steps + deep + sample * (epochs + 4) / 250) * bool(steps),
        "embed": images - sample,
        "cluster": min(target, 8000) + target / 10 + _CLUSTER_START_IN_IMAGES,
        "map": min(images, _MOST_LAID_OUT) + images / 10 + _MAP_START_IN_IMAGES,
        "save": 1,
    }


def forecast_before_run(config: Config, source: int, target: int, digests: Sequence[str]) -> float:
    """Seconds. `digests` is a sample of the images, to tell how many are already cached."""
    # Most runs keep every candidate, and the first leads.
    backbones = 1 + COMPANION_COST * (config.backbone == AUTO)
    if config.backbone == AUTO:
        config = config.updated({"backbone": next(iter(CANDIDATES))})
    cold = backbones * (1 - _cached_share(config, digests))
    sample = min(source + target, config.train.max_images)
    rest = source + target - sample
    passes = sample + config.train.view_count(sample) + config.train.vetting_count(source, sample)
    glancing = config.may_glance(rest) and "-cuda-" not in _namespace(config)
    work = work_of(
        config, source, target, (passes + rest * (USUAL_GLANCING if glancing else 1)) * cold
    )
    rates = _rates(config)
    seconds = float(sum(rates[stage] * work[stage] for stage in STAGES))
    if not umap_is_compiled():  # It takes a core from the run, which then may have to wait for it.
        seconds = max(seconds + _COMPILING_SECONDS / (os.cpu_count() or 1), _COMPILING_SECONDS)
    return _START_SECONDS + seconds


def _cached_share(config: Config, digests: Sequence[str]) -> float:
    namespace = _namespace(config)
    return sum(is_cached(namespace, digest) for digest in digests) / max(len(digests), 1)


def _namespace(config: Config) -> str:
    return _recorded().get(_key(config), {}).get("namespace", "none")


class Forecaster:
    """Passes a run's updates on, with the time left, and learns from how long the stages took."""

    def __init__(
        self, config: Config, report: Report, device: str, reading: float | None = None
    ) -> None:
        """`reading` is the seconds that the first stage took, if it is over."""
        self.seconds = dict.fromkeys(STAGES, 0.0) | {"read": reading or 0.0}
        self._config = config
        self._report = report
        self._device = device
        self._rates = _rates(config) if config.backbone != AUTO else {}
        self._work: dict[str, float] = {}
        self._stage, self._last = "read" if reading is None else "load", time.perf_counter()
        self._update = Update(self._stage, 0, 1)
        self._passes = (0.0, 0.0)
        self._compiling = not umap_is_compiled()

    def use_backbone(self, name: str) -> None:
        self._config = self._config.updated({"backbone": name})
        self._rates = _rates(self._config)

    def expect(self, source: int, target: int, uncached: float) -> None:
        self._work = work_of(self._config, source, target, uncached)

    def trunk_did(self, passes: float, seconds: float) -> None:
        """The trunk runs in two stages, so its work is counted apart from both."""
        self.seconds[self._stage] -= seconds - self._passes[1]
        self.seconds["trunk"] += seconds - self._passes[1]
        self._passes = passes, seconds
        if passes >= _ENOUGH_TO_TIME:
            self._rates["trunk"] = seconds / passes

    def __call__(self, update: Update) -> None:
        now = time.perf_counter()
        self.seconds[self._stage] += now - self._last
        self._stage, self._last = update.stage, now
        left = self._left(update) if self._work else None
        self._update = replace(update, seconds_left=left, device=self._device)
        self._report(self._update)

    def show(self, first_look: FirstLook) -> None:
        self._report(replace(self._update, first_look=first_look))

    def rounded_seconds(self) -> dict[str, float]:
        return {stage: round(spent, 2) for stage, spent in self.seconds.items()}

    def remember(self, namespace: str) -> None:
        self.seconds[self._stage] += time.perf_counter() - self._last
        timed = {
            stage: self.seconds[stage] / units
            for stage, units in self._work.items()
            if units and stage != "trunk" and self.seconds[stage] > 0
        }
        # The middle way, since one run may have met a download or a busy machine.
        rates = {
            stage: float(np.sqrt(rate * timed.get(stage, rate)))
            for stage, rate in self._rates.items()
        }
        if self._compiling:  # Then no stage had the machine to itself.
            rates = _rates(self._config)
        with suppress(OSError):
            _file().parent.mkdir(parents=True, exist_ok=True)
            entry = {_key(self._config): {"rates": rates, "namespace": namespace}}
            atomic.write_json(_file(), _recorded() | entry, durable=False)

    def _left(self, update: Update) -> float:
        stages = list(STAGES)
        left = self._rates["trunk"] * max(self._work["trunk"] - self._passes[0], 0)
        for stage in stages[stages.index(update.stage) :]:
            if stage == "trunk":
                continue
            expected = self._rates[stage] * self._work[stage]
            if stage == update.stage:
                share, spent = update.done / max(update.total, 1), self.seconds[stage]
                expected = spent * (1 - share) / share if share > 0.15 else max(expected - spent, 1)
            left += expected
        return max(left, self._compiling * _COMPILING_SECONDS - sum(self.seconds.values()))


def _rates(config: Config) -> dict[str, float]:
    recorded = _recorded().get(_key(config), {}).get("rates", {})
    if recorded.keys() == STAGES.keys() and min(recorded.values()) > 0:
        return recorded
    small = _SMALL_BACKBONE if "small" in config.backbone else {}
    rates = _FIRST_GUESS | _heavy_rates(config.device, config.precision)
    return {stage: rate * small.get(stage, 1) for stage, rate in rates.items()}


@cache
def _heavy_rates(device: str, precision: str) -> dict[str, float]:
    import torch  # Only here, so that the page starts without it.

    from cdad.encode.hardware import choose_hardware
    from cdad.encode.peak import matmul_gflops

    hardware = choose_hardware(device, precision)
    if hardware.is_cuda:
        return {"trunk": _GPU_TRUNK}
    trunk = matmul_gflops(hardware.device, hardware.trunk_dtype, fused=True)
    tail = matmul_gflops(hardware.device, torch.float32)
    return {
        "trunk": _TRUNK_REST + (_FIRST_GUESS["trunk"] - _TRUNK_REST) * _REFERENCE_GFLOPS / trunk,
        "train": _FIRST_GUESS["train"] * (_REFERENCE_GFLOPS / tail) ** 0.5,
    }


def _key(config: Config) -> str:
    parts = (config.device, config.precision, config.cluster.method, config.train.tail_blocks)
    return " ".join(map(str, (full_name(config.backbone), *parts)))


def _file() -> Path:
    return cache_folder() / "speeds.json"


def _recorded() -> dict[str, Any]:
    try:
        return atomic.read_json(_file())
    except (OSError, ValueError):
        return {}
