"""Share the trunk pass among the processes that torchrun starts.

Rank 0 runs the whole pipeline. The others only turn pixels into tokens for it, so they need
neither the images nor a shared disk.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

Compute = Callable[[Tensor], Tensor]


def is_helper() -> bool:
    return _launched() and int(os.environ["RANK"]) > 0


def processes() -> int:
    return distributed.get_world_size() if _launched() and distributed.is_initialized() else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if any, and release the helpers however rank 0 ends."""
    if not _launched():
        yield
        return
    # Helpers wait through all of training. Gloo, because the tokens go to disk anyway.
    distributed.init_process_group("gloo", timeout=timedelta(days=1))
    try:
        yield
    finally:
        if not is_helper():
            _announce(None)
        distributed.destroy_process_group()


def serve(compute: Compute) -> None:
    """A helper's whole life."""
    while (shape := _announce(None))[0]:
        pixels = torch.empty(shape, dtype=torch.uint8)
        distributed.scatter(pixels)
        distributed.gather(compute(pixels).cpu())


def shared(compute: Compute, pixels: Tensor) -> Tensor:
    """`compute(pixels)`, with an equal part done by every process."""
    count = processes()
    padded = torch.cat([pixels, pixels[:1].expand(-len(pixels) % count, -1, -1, -1)])
    parts = list(padded.chunk(count))
    _announce(parts[0].shape)
    distributed.scatter(torch.empty_like(parts[0]), parts)
    own = compute(parts[0]).cpu()
    gathered = [torch.empty_like(own) for _ in range(count)]
    distributed.gather(own, gathered)
    return torch.cat(gathered)[: len(pixels)]


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def _announce(shape: torch.Size | None) -> list[int]:
    message = torch.tensor(shape or (0, 0, 0, 0))
    distributed.broadcast(message, src=0)
    return message.tolist()
