"""Get the tokens of many views: from the cache where it has them, else from the trunk."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from cdad.hardware import Hardware, with_smaller_batches
from cdad.intake.scan import in_threads
from cdad.nets.backbone import Backbone
from cdad.trunk import shard
from cdad.trunk.cache import TokenCache
from cdad.trunk.views import View

_CPU_BATCH = 4
_GPU_BATCH = 128
_MOST_STREAMS = 8


class TrunkRunner:
    def __init__(self, backbone: Backbone, hardware: Hardware, cache_gigabytes: float) -> None:
        self.backbone = backbone
        self.hardware = hardware
        precision = str(hardware.trunk_dtype).removeprefix("torch.")
        namespace = f"{backbone.fingerprint}-{hardware.device.type}-{precision}"
        self.cache = TokenCache(namespace, cache_gigabytes)
        self.computed = 0
        self.computing_seconds = 0.0
        self._on_cpu = hardware.device.type == "cpu"
        self._batch = _CPU_BATCH if self._on_cpu else _GPU_BATCH
        backbone.trunk.settle(hardware.device, hardware.trunk_dtype)

    def count_missing(self, views: Sequence[View]) -> int:
        """Also keeps the views that are there from being evicted by this run."""
        return sum(not self.cache.reserve(view.key) for view in views)

    def stream(self, views: Sequence[View], advance: Callable[[int], None]) -> Iterator[Tensor]:
        """Packed tokens on the CPU, in order. The next chunk is decoded during this one."""
        size = max(32, self._batch * (_streams() if self._on_cpu else 2)) * shard.processes()
        chunks = [views[start : start + size] for start in range(0, len(views), size)]
        with ThreadPoolExecutor(1) as ahead:
            loading = [ahead.submit(self._load, chunk) for chunk in chunks[:1]]
            for number, chunk in enumerate(chunks, 1):
                loaded = loading.pop().result()
                loading += [ahead.submit(self._load, rest) for rest in chunks[number : number + 1]]
                yield self._complete(chunk, loaded)
                advance(len(chunk))

    def packed(self, views: Sequence[View], advance: Callable[[int], None]) -> Tensor:
        """All that `stream` gives, in one tensor."""
        packed, start = torch.empty(0), 0
        for chunk in self.stream(views, advance):
            if not start:
                packed = chunk.new_empty(len(views), *chunk.shape[1:])
            packed[start : start + len(chunk)] = chunk
            start += len(chunk)
        return packed

    def compute(self, pixels: Tensor) -> Tensor:
        """The bare trunk, on this process alone. The packed tokens stay on its device."""
        if self._on_cpu:
            return self._compute_in_streams(pixels)

        def attempt(batch: int) -> Tensor:
            self._batch = batch
            return torch.cat([self._forward(part) for part in pixels.split(batch)])

        return with_smaller_batches(attempt, self._batch)

    def _forward(self, pixels: Tensor) -> Tensor:
        with torch.no_grad():
            return self.backbone.trunk.packed(self.hardware.upload(pixels))

    def _compute_in_streams(self, pixels: Tensor) -> Tensor:
        """A batch per core beats all cores on one batch, which wait for each other."""
        batches = pixels.split(self._batch)
        threads, streams = torch.get_num_threads(), min(_streams(), len(batches))
        if streams == 1:
            return torch.cat([self._forward(batch) for batch in batches])

        def forward(batch: Tensor) -> Tensor:
            torch.set_num_threads(threads // streams)
            return self._forward(batch)

        try:
            with ThreadPoolExecutor(streams) as pool:
                return torch.cat(list(pool.map(forward, batches)))
        finally:
            torch.set_num_threads(threads)

    def _load(self, chunk: Sequence[View]) -> list[Tensor]:
        """Each view's cached tokens or, failing that, its pixels."""

        def load(view: View) -> Tensor:
            tokens = self.cache.get(view.key)
            return view.pixels(self.backbone.side) if tokens is None else torch.from_numpy(tokens)

        return list(in_threads(load, chunk))

    def _complete(self, chunk: Sequence[View], loaded: list[Tensor]) -> Tensor:
        missing = [index for index, item in enumerate(loaded) if item.dtype == torch.uint8]
        if missing:
            started = time.perf_counter()
            pixels = torch.stack([loaded[index] for index in missing])
            if shard.processes() > 1:
                fresh = shard.shared(self.compute, self.backbone.name, pixels)
            else:
                fresh = self.compute(pixels).cpu()
            for index, tokens in zip(missing, fresh, strict=True):
                loaded[index] = tokens
                self.cache.put(chunk[index].key, tokens.numpy())
            self.computed += len(missing)
            self.computing_seconds += time.perf_counter() - started
        return torch.stack(loaded)


def _streams() -> int:
    return min(torch.get_num_threads(), _MOST_STREAMS)
