"""The frozen blocks' tokens of many images: from the cache where it has them, else computed.

Threads decode the next chunks while the device works on this one, and another writes the last to
the cache. The same code runs on every device.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.augment import Augmentation
from cdad.encode.backbones.backbone import Backbone
from cdad.encode.backbones.eight_bit import has_eight_bits
from cdad.encode.cache import FAST, CacheWriter, TokenCache
from cdad.encode.hardware import Batches, Hardware
from cdad.intake.scan import in_threads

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


class Runner:
    """A backbone on a device, with its cache. `fast` asks for the cheaper, rougher pass."""

    def __init__(
        self, backbone: Backbone, hardware: Hardware, cache_gigabytes: float, exact: bool = True
    ) -> None:
        """Unless `exact`, it multiplies in 8 bits where the processor can."""
        self.backbone = backbone
        self.hardware = hardware
        self.net = (backbone.name, backbone.tail_blocks, exact)  # What a helper makes its own from.
        self.eight_bits = not exact and has_eight_bits(hardware.device, hardware.dtype)
        precision = str(hardware.dtype).removeprefix("torch.")
        precision += "-int8" if self.eight_bits else ""
        namespace = f"{backbone.fingerprint}-{hardware.device.type}-{precision}"
        self.cache = TokenCache(namespace, cache_gigabytes)
        self._on_cpu = hardware.device.type == "cpu"
        self.allows_fast_pass = not exact and self._on_cpu and backbone.frozen.has_fast_pass
        self._batches = Batches(_CPU_BATCH if self._on_cpu else _GPU_BATCH)
        self._settled = False

    def count_missing(self, images: Sequence[Augmentation]) -> int:
        """Those without tokens of either pass. This run will not evict the others'."""
        kinds = (False, True) if self.allows_fast_pass else (False,)
        return sum(not sum(self.cache.reserve(_key(one, fast)) for fast in kinds) for one in images)

    def stream(
        self,
        augmentations: Sequence[Augmentation],
        advance: Callable[[int], None],
        fast: bool = False,
    ) -> Iterator[Tensor]:
        """Packed tokens on the device, in order."""
        batches = _streams() if self._on_cpu else 2
        size = max(32, self._batches.size * batches) * shard.processes()
        chunks = [
            augmentations[start : start + size] for start in range(0, len(augmentations), size)
        ]
        with ThreadPoolExecutor(1) as ahead, CacheWriter(self.cache, self._on_cpu) as writer:
            loading = deque(ahead.submit(self._load, c, fast) for c in chunks[:_CHUNKS_AHEAD])
            for number, chunk in enumerate(chunks, _CHUNKS_AHEAD):
                loaded = loading.popleft().result()
                loading += (ahead.submit(self._load, c, fast) for c in chunks[number:][:1])
                yield self._complete(chunk, loaded, writer, fast)
                advance(len(chunk))

    def packed(
        self,
        augmentations: Sequence[Augmentation],
        advance: Callable[[int], None],
        fast: bool = False,
    ) -> Tensor:
        """All that `stream` gives, in one tensor: on a GPU only if it has room to spare."""
        packed, start = torch.empty(0), 0
        for chunk in self.stream(augmentations, advance, fast):
            if not start:
                place = self.hardware.place_for(len(augmentations) * chunk[0].nbytes)
                packed = chunk.new_empty(len(augmentations), *chunk.shape[1:], device=place)
            packed[start : start + len(chunk)] = chunk
            start += len(chunk)
        return packed

    def compute(self, pixels: Tensor, fast: bool = False) -> Tensor:
        """The frozen blocks, on this process alone. The packed tokens stay on its device."""
        self._settle()

        def forward(batch: Tensor) -> Tensor:
            with torch.no_grad():
                return self.backbone.frozen.packed(self.hardware.upload(batch), fast)

        if self._on_cpu:
            # A fast pass has fewer tokens, and would spend its time fetching the weights.
            return _in_streams(forward, pixels.split(self._batches.size * (2 if fast else 1)))
        return self._batches.through(forward, pixels)

    @torch.no_grad()
    def layers(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """For a few images: the last tokens, and the middle block's patches."""
        self._settle()
        return self.backbone.frozen.layers(self.hardware.upload(pixels))

    def _settle(self) -> None:
        if not self._settled:  # Only now, since a warm run may never need it.
            self.backbone.frozen.settle(self.hardware.device, self.hardware.dtype, self.eight_bits)
            self._settled = True

    def _load(self, chunk: Sequence[Augmentation], fast: bool) -> _Loaded:
        def load(augmentation: Augmentation) -> Tensor:
            tokens = self.cache.get(_key(augmentation, fast))
            found = augmentation.picture.pixels(self.backbone.side) if tokens is None else tokens
            return torch.from_numpy(found)

        loaded = list(in_threads(load, chunk))
        missing = [row for row, item in enumerate(loaded) if item.dtype == torch.uint8]
        cached = [row for row, item in enumerate(loaded) if item.dtype != torch.uint8]
        tokens, pixels = (
            self.hardware.staged([loaded[row] for row in rows]) for rows in (cached, missing)
        )
        return _Loaded(cached, tokens, missing, pixels)

    def _complete(
        self, chunk: Sequence[Augmentation], loaded: _Loaded, writer: CacheWriter, fast: bool
    ) -> Tensor:
        tokens = self.hardware.upload(loaded.tokens)
        if not loaded.missing:
            return tokens
        augmentations = [chunk[row] for row in loaded.missing]
        fresh = self._fresh(augmentations, loaded.pixels, fast)
        writer.put(
            [_key(augmentation, fast) for augmentation in augmentations],
            self.hardware.download_later(fresh),
        )
        if not loaded.cached:
            return fresh
        return torch.cat([tokens, fresh])[torch.tensor(loaded.cached + loaded.missing).argsort()]

    def _fresh(self, augmentations: list[Augmentation], pixels: Tensor, fast: bool) -> Tensor:
        if self.hardware.is_cuda:  # Apple's GPU lacks some of the ways of resampling.
            pixels = self.hardware.upload(pixels)
        if any(augmentation.changes for augmentation in augmentations):
            pixels = torch.stack(
                [v.changed(image) for v, image in zip(augmentations, pixels, strict=True)]
            )
        if shard.processes() > 1:
            order = {"job": "frozen", "net": self.net, "fast": fast}
            fresh = shard.share(order, pixels, lambda part: self.compute(part, fast))
        else:
            fresh = self.compute(pixels, fast)
        if fresh.isnan().any():
            raise CdadError(
                f"{self.backbone.name} gives NaN in this precision. Try precision=float32, "
                "or check that its weights are whole."
            )
        return self.hardware.upload(fresh)


def _key(augmentation: Augmentation, fast: bool) -> str:
    return augmentation.key + FAST if fast else augmentation.key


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
