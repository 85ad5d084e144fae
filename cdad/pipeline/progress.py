"""A run's progress, with the time that is left, from rates that were measured on this machine.

There are two rates: the seconds of one pass of the primary backbone, and the pace of all else.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cdad.common import atomic
from cdad.common.locations import cache_folder
from cdad.common.progress import STAGES, FirstLook, Report, Update
from cdad.encode.cache import is_cached
from cdad.model.umap_process import umap_is_compiled
from cdad.settings import AUTO, Config

_PASS_STAGES = ("trunk", "probe", "views", "embed")
_FIRST_RATES = {"pass": 0.1, "other": 1.0}  # Until a run has been timed: those of two CPU cores.
_TRUSTED = {"pass": 16, "other": 10}  # After so much work, the run's own pace counts for half.
_FILE = "rates.json"
_START_SECONDS, _COMPILING_SECONDS = 7, 95
# Beside a full pass of a base-sized backbone:
_SMALL_BACKBONE, _FAST_PASS, _FAST_WITH_DOUBTS, _CACHED = 0.36, 0.5, 0.7, 0.03
_UNDECIDED = 0.4  # How often `auto` trains, or takes an auxiliary backbone.


@dataclass(frozen=True)
class Workload:
    """What is known of a run's size. None is for what it has yet to decide."""

    source: int
    target: int
    uncached: float = 1  # The share of the images whose tokens must be computed.
    auxiliary: bool | None = None
    trains: bool | None = None
    is_batch: bool = False  # A later batch has no sample, and gets full passes.

    def by_stage(self, config: Config) -> dict[str, float]:
        """In passes for the `_PASS_STAGES`, and for the others in seconds at the first rate."""
        images, settings, cold = self.source + self.target, config.train, self.uncached + _CACHED
        sample = 0 if self.is_batch else min(images, settings.max_images)
        steps = settings.warmup_steps + settings.step_count
        trains = _chance(self.trains, _UNDECIDED if settings.may_skip else steps > 0)
        auxiliary = _SMALL_BACKBONE * _chance(
            self.auxiliary, _UNDECIDED * (config.backbone == AUTO)
        )
        augmented = settings.view_count(sample) + settings.vetting_count(self.source, sample)
        is_fast = not self.is_batch and config.allows_fast_pass(images - sample)
        return {
            "read": 0.002 * images,
            "load": 1,
            "trunk": cold * sample,
            "probe": (cold * auxiliary + _CACHED) * sample,
            "views": cold * trains * augmented * (1 if config.exact else _FAST_PASS),
            "train": trains * (0.12 * steps * settings.tail_blocks**2 + 0.01 * sample),
            "embed": cold
            * (images - sample)
            * (1 + auxiliary)
            * (_FAST_WITH_DOUBTS if is_fast else 1),
            "cluster": 0.5 + 0.0008 * (min(self.target, 8000) + self.target / 10),
            "map": 0 if self.is_batch else 1.5 + 0.0012 * (min(images, 5000) + images / 10),
            "save": 0.2,
        }


def seconds_for(config: Config, source: int, target: int, digests: Sequence[str]) -> float:
    """An estimate before a run. The `digests` of some images tell how many are cached."""
    timed = _timed(config)
    cached = sum(is_cached(timed.get("cache", "none"), digest) for digest in digests)
    work = Workload(source, target, 1 - cached / max(len(digests), 1)).by_stage(config)
    seconds = sum(timed[_kind(stage)] * amount for stage, amount in work.items())
    return _START_SECONDS + (seconds if umap_is_compiled() else seconds + _COMPILING_SECONDS)


class Progress:
    """Passes a run's updates on to `report`, with the device and the time that is left."""

    def __init__(self, report: Report, config: Config) -> None:
        self.config, self.device = config, ""
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._report, self._workload = report, Workload(0, 0)
        self._work: dict[str, float] = {}
        self._update, self._last = Update("read", 0, 1), time.perf_counter()
        self._compiling = not umap_is_compiled()
        self._timed: dict[str, Any] = {}

    def expect(self, **known: Any) -> None:
        """Set or revise fields of the `Workload`."""
        self._workload = replace(self._workload, **known)
        self._work, self._timed = self._workload.by_stage(self.config), _timed(self.config)

    def __call__(self, update: Update) -> None:
        now = time.perf_counter()
        self.seconds[self._update.stage] += now - self._last
        skips = self._workload.trains is False or not self.config.train.may_train
        self._update, self._last = replace(update, device=self.device, skips_training=skips), now
        if self._work:
            left = sum(self._rate(kind) * self._amounts(kind)[1] for kind in _FIRST_RATES)
            if self._compiling and self._work["map"]:
                left = max(left, _COMPILING_SECONDS - sum(self.seconds.values()))
            self._update = replace(self._update, seconds_left=left)
        self._report(self._update)

    def show(self, first_look: FirstLook) -> None:
        self._report(replace(self._update, first_look=first_look))

    def remember(self, cache: str) -> None:
        """Keep the rates for the next estimate. `cache` is the namespace of this run's tokens."""
        # While UMAP compiles, no stage has the machine to itself.
        rates = {} if self._compiling else {kind: self._rate(kind) for kind in _FIRST_RATES}
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            entry = {_key(self.config): self._timed | rates | {"cache": cache}}
            atomic.write_json(cache_folder() / _FILE, _all_timed() | entry, durable=False)

    def _amounts(self, kind: str) -> tuple[float, float]:
        """The work of a kind that is done, and that is left."""
        update, stages = self._update, list(STAGES)
        shares = dict.fromkeys(stages[: stages.index(update.stage)], 1.0)
        shares[update.stage] = update.done / max(update.total, 1)
        own = {stage: amount for stage, amount in self._work.items() if _kind(stage) == kind}
        done = sum(amount * shares.get(stage, 0) for stage, amount in own.items())
        return done, sum(own.values()) - done

    def _rate(self, kind: str) -> float:
        # Loading can include a download, which says nothing of the machine.
        spent = sum(
            s for stage, s in self.seconds.items() if _kind(stage) == kind and stage != "load"
        )
        return (spent + _TRUSTED[kind] * self._timed[kind]) / (
            self._amounts(kind)[0] + _TRUSTED[kind]
        )


def _chance(decided: bool | None, otherwise: float) -> float:
    return float(otherwise if decided is None else decided)


def _kind(stage: str) -> str:
    return "pass" if stage in _PASS_STAGES else "other"


def _timed(config: Config) -> dict[str, Any]:
    size = _SMALL_BACKBONE if "small" in config.backbone else 1
    return _FIRST_RATES | {"pass": size * _FIRST_RATES["pass"]} | _all_timed().get(_key(config), {})


def _key(config: Config) -> str:
    parts = config.primary, config.exact, config.device, config.precision, config.train.tail_blocks
    return " ".join(map(str, parts))


def _all_timed() -> dict[str, Any]:
    try:
        return atomic.read_json(cache_folder() / _FILE)
    except (OSError, ValueError):
        return {}
