"""How long a run will take, from the speeds that this machine has shown."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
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
from cdad.settings.config import AUTO, GLANCE_COST, Config

# Seconds for a unit of each stage's work, with a base-sized backbone, on a processor that
# multiplies matrices at the reference speed. They serve until this machine has timed its own.
_REFERENCE_GFLOPS = 300
_FIRST_GUESS = {
    "read": 0.0017,
    "load": 0.4,
    "trunk": 0.14,
    "probe": 0.002,
    "views": 0.003,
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
USUAL_GLANCING = 0.7  # Of a full pass, with the full looks that some images still need.
_CHANCE = 0.4  # Of a companion or of training, before a run has decided.
_EIGHT_BITS = 0.45  # Of a pass in float32.
_USUAL_DEPTH = 12
_BACKWARD = 2.4  # A step's cost, beside that of a forward pass.


@dataclass(frozen=True)
class Job:
    """What is known of a run's work. None is for what it has yet to decide."""

    source: int
    target: int
    cold_sample: float  # The lead's passes that the cache does not spare, in the training sample
    cold_rest: float  # and beyond it.
    companion: bool | None = None
    trains: bool | None = None
    companion_stays: bool = True  # Beyond the sample.


def work_of(config: Config, job: Job) -> dict[str, float]:
    """The units of work in each stage. That of the trunk counts passes, in whichever stage."""
    images, settings = job.source + job.target, config.train
    sample = min(images, settings.max_images)
    steps = settings.warmup_steps + settings.step_count
    epochs = -(-settings.step_count // settings.epoch_steps)
    trains = (_CHANCE if settings.may_skip else bool(steps)) if job.trains is None else job.trains
    companion = _CHANCE * (config.backbone == AUTO) if job.companion is None else job.companion
    # Whole blocks in the tail cost their share of a trunk pass, which takes about a plain step.
    seen = _BACKWARD * steps * settings.batch_size * settings.token_share + sample * (epochs + 1)
    deep = seen * (settings.tail_blocks - 1) / _USUAL_DEPTH
    # The views are about as cold as the images.
    views = settings.view_count(sample) + settings.vetting_count(job.source, sample)
    views_cost = (
        trains * views * job.cold_sample / max(sample, 1) * (1 if config.exact else GLANCE_COST)
    )
    accompanied = companion * (job.cold_sample + job.cold_rest * job.companion_stays)
    return {
        "read": images,
        "load": 1,
        "trunk": job.cold_sample + job.cold_rest + COMPANION_COST * accompanied + views_cost,
        "probe": sample + _CLUSTER_START_IN_IMAGES,
        "views": trains * views,
        "train": trains * (steps + deep + sample * (epochs + 4) / 50),
        "embed": images - sample,
        "cluster": min(job.target, 8000) + job.target / 10 + _CLUSTER_START_IN_IMAGES,
        "map": min(images, _MOST_LAID_OUT) + images / 10 + _MAP_START_IN_IMAGES,
        "save": 1,
    }


def forecast_before_run(config: Config, source: int, target: int, digests: Sequence[str]) -> float:
    """Seconds. `digests` is a sample of the images, to tell how many are already cached."""
    cold, sample = 1 - _cached_share(config, digests), min(source + target, config.train.max_images)
    rest = source + target - sample
    glancing = config.may_glance(rest) and "-cuda-" not in _namespace(config)
    job = Job(source, target, cold * sample, cold * rest * (USUAL_GLANCING if glancing else 1))
    work, rates = work_of(config, job), _rates(config)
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
        self._rates = _rates(config)
        self._job = Job(0, 0, 0, 0)
        self._work: dict[str, float] = {}
        self._stage, self._last = "read" if reading is None else "load", time.perf_counter()
        self._update = Update(self._stage, 0, 1)
        self._passes = (0.0, 0.0)
        self._compiling = not umap_is_compiled()

    def expect(self, job: Job) -> None:
        self._job, self._work = job, work_of(self._config, job)

    def revise(self, **decided: Any) -> None:
        self.expect(replace(self._job, **decided))

    def trunk_did(self, passes: float, seconds: float) -> None:
        """The trunk runs in several stages, so its work is counted apart from them."""
        self.seconds[self._stage] -= seconds
        self.seconds["trunk"] += seconds
        self._passes = self._passes[0] + passes, self._passes[1] + seconds
        if self._passes[0] >= _ENOUGH_TO_TIME:
            self._rates["trunk"] = self._passes[1] / self._passes[0]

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
    rates = _FIRST_GUESS | _heavy_rates(config.device, config.precision, config.exact)
    return {stage: rate * small.get(stage, 1) for stage, rate in rates.items()}


@cache
def _heavy_rates(device: str, precision: str, exact: bool) -> dict[str, float]:
    import torch  # Only here, so that the page starts without it.

    from cdad.encode.backbones.eight_bit import has_eight_bits
    from cdad.encode.hardware import choose_hardware
    from cdad.encode.peak import matmul_gflops

    hardware = choose_hardware(device, precision)
    if hardware.is_cuda:
        return {"trunk": _GPU_TRUNK}
    trunk = matmul_gflops(hardware.device, hardware.trunk_dtype, fused=True)
    tail = matmul_gflops(hardware.device, torch.float32)
    if not exact and has_eight_bits(hardware.device, hardware.trunk_dtype):
        trunk = max(trunk, matmul_gflops(hardware.device, torch.float32, fused=True) / _EIGHT_BITS)
    return {
        "trunk": _TRUNK_REST + (_FIRST_GUESS["trunk"] - _TRUNK_REST) * _REFERENCE_GFLOPS / trunk,
        "train": _FIRST_GUESS["train"] * (_REFERENCE_GFLOPS / tail) ** 0.5,
    }


def _key(config: Config) -> str:
    parts = (config.device, config.precision, config.cluster.method, config.train.tail_blocks)
    return " ".join(map(str, (full_name(config.lead), config.exact, *parts)))


def _file() -> Path:
    return cache_folder() / "speeds.json"


def _recorded() -> dict[str, Any]:
    try:
        return atomic.read_json(_file())
    except (OSError, ValueError):
        return {}
