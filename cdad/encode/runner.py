"""Get the tokens of many views: from the cache where it has them, else from the trunk.

Threads decode the next chunks while the device works on this one, and another writes the last to
the cache. The same code runs on every device.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.eight_bit import has_eight_bits
from cdad.encode.cache import GLANCE, CacheWriter, TokenCache
from cdad.encode.hardware import Batches, Hardware
from cdad.intake.scan import in_threads
from cdad.settings.config import GLANCE_COST

_CPU_BATCH = 4
_GPU_BATCH = 128
_MOST_STREAMS = 8
_CHUNKS_AHEAD = 2


@dataclass(frozen=True)
class _Loaded:
    """A chunk's rows that have tokens, and those that have only pixels."""

    cached: list[int]
    tokens: Tensor
    missing: list[int]
    pixels: Tensor


class TrunkRunner:
    def __init__(
        self, backbone: Backbone, hardware: Hardware, cache_gigabytes: float, exact: bool = True
    ) -> None:
        """Unless `exact`, it multiplies in 8 bits where the processor can."""
        self.backbone = backbone
        self.hardware = hardware
        self.net = (backbone.name, backbone.tail_blocks, exact)  # What a helper makes its own from.
        self.eight_bits = not exact and has_eight_bits(hardware.device, hardware.trunk_dtype)
        precision = str(hardware.trunk_dtype).removeprefix("torch.") + "-int8" * self.eight_bits
        namespace = f"{backbone.fingerprint}-{hardware.device.type}-{precision}"
        self.cache = TokenCache(namespace, cache_gigabytes)
        self.computed = 0.0  # In full passes.
        self.computing_seconds = 0.0
        self._on_cpu = hardware.device.type == "cpu"
        self.may_glance = not exact and self._on_cpu and backbone.trunk.can_glance
        self._batches = Batches(_CPU_BATCH if self._on_cpu else _GPU_BATCH)
        self._settled = False

    def count_missing(self, views: Sequence[View], glance: bool = False) -> int:
        """Also keeps the views that are there from being evicted by this run."""
        return sum(not self.cache.reserve(_key(view, glance)) for view in views)

    def stream(
        self, views: Sequence[View], advance: Callable[[int], None], glance: bool = False
    ) -> Iterator[Tensor]:
        """Packed tokens on the device, in order."""
        batches = _streams() if self._on_cpu else 2
        size = max(32, self._batches.size * batches) * shard.processes()
        chunks = [views[start : start + size] for start in range(0, len(views), size)]
        with ThreadPoolExecutor(1) as ahead, CacheWriter(self.cache, self._on_cpu) as writer:
            loading = deque(ahead.submit(self._load, c, glance) for c in chunks[:_CHUNKS_AHEAD])
            for number, chunk in enumerate(chunks, _CHUNKS_AHEAD):
                loaded = loading.popleft().result()
                loading += (ahead.submit(self._load, c, glance) for c in chunks[number:][:1])
                yield self._complete(chunk, loaded, writer, glance)
                advance(len(chunk))

    def packed(
        self, views: Sequence[View], advance: Callable[[int], None], glance: bool = False
    ) -> Tensor:
        """All that `stream` gives, in one tensor: on a GPU only if it has room to spare."""
        packed, start = torch.empty(0), 0
        for chunk in self.stream(views, advance, glance):
            if not start:
                place = self.hardware.place_for(len(views) * chunk[0].nbytes)
                packed = chunk.new_empty(len(views), *chunk.shape[1:], device=place)
            packed[start : start + len(chunk)] = chunk
            start += len(chunk)
        return packed

    def compute(self, pixels: Tensor, glance: bool = False) -> Tensor:
        """The bare trunk, on this process alone. The packed tokens stay on its device."""
        if not self._settled:  # Only now, since a warm run may never need it.
            hardware = self.hardware
            self.backbone.trunk.settle(hardware.device, hardware.trunk_dtype, self.eight_bits)
            self._settled = True

        def forward(batch: Tensor) -> Tensor:
            with torch.no_grad():
                return self.backbone.trunk.packed(self.hardware.upload(batch), glance)

        if self._on_cpu:
            # A glance has fewer tokens, and would spend its time fetching the weights.
            return _in_streams(forward, pixels.split(self._batches.size * (1 + glance)))
        return self._batches.through(forward, pixels)

    def _load(self, chunk: Sequence[View], glance: bool) -> _Loaded:
        def load(view: View) -> Tensor:
            tokens = self.cache.get(_key(view, glance))
            found = view.picture.pixels(self.backbone.side) if tokens is None else tokens
            return torch.from_numpy(found)

        loaded = list(in_threads(load, chunk))
        missing = [row for row, item in enumerate(loaded) if item.dtype == torch.uint8]
        cached = [row for row, item in enumerate(loaded) if item.dtype != torch.uint8]
        tokens, pixels = (
            self.hardware.staged([loaded[row] for row in rows]) for rows in (cached, missing)
        )
        return _Loaded(cached, tokens, missing, pixels)

    def _complete(
        self, chunk: Sequence[View], loaded: _Loaded, writer: CacheWriter, glance: bool
    ) -> Tensor:
        tokens = self.hardware.upload(loaded.tokens)
        if not loaded.missing:
            return tokens
        started, views = time.perf_counter(), [chunk[row] for row in loaded.missing]
        fresh = self._fresh(views, loaded.pixels, glance)
        writer.put([_key(view, glance) for view in views], self.hardware.download_later(fresh))
        self.computed += len(views) * (GLANCE_COST if glance else 1)
        self.computing_seconds += time.perf_counter() - started
        if not loaded.cached:
            return fresh
        return torch.cat([tokens, fresh])[torch.tensor(loaded.cached + loaded.missing).argsort()]

    def _fresh(self, views: list[View], pixels: Tensor, glance: bool) -> Tensor:
        if self.hardware.is_cuda:  # Apple's GPU lacks some of the ways of resampling.
            pixels = self.hardware.upload(pixels)
        if any(view.changes for view in views):
            pixels = torch.stack([v.changed(image) for v, image in zip(views, pixels, strict=True)])
        if shard.processes() > 1:
            order = {"job": "trunk", "net": self.net, "glance": glance}
            fresh = shard.share(order, pixels, lambda part: self.compute(part, glance))
        else:
            fresh = self.compute(pixels, glance)
        if fresh.isnan().any():
            raise CdadError(
                f"{self.backbone.name} gives NaN in this precision. Try precision=float32, "
                "or check that its weights are whole."
            )
        return self.hardware.upload(fresh)


def _key(view: View, glance: bool) -> str:
    return view.key + GLANCE * glance


def _streams() -> int:
    return min(torch.get_num_threads(), _MOST_STREAMS)


def _in_streams(forward: Callable[[Tensor], Tensor], batches: Sequence[Tensor]) -> Tensor:
    """A batch per core beats all cores on one batch, which wait for each other."""
    threads, streams = torch.get_num_threads(), min(_streams(), len(batches))
    if streams == 1:
        return torch.cat([forward(batch) for batch in batches])

    def on_its_cores(batch: Tensor) -> Tensor:
        torch.set_num_threads(threads // streams)
        return forward(batch)

    try:
        with ThreadPoolExecutor(streams) as pool:
            return torch.cat(list(pool.map(on_its_cores, batches)))
    finally:
        torch.set_num_threads(threads)
