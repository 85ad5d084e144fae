"""Share the trunk pass among the processes that torchrun starts.

Rank 0 runs the whole pipeline. The others only turn pixels into tokens for it, so they need
neither the images nor a shared disk.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed

Work = tuple[str, Sequence[int]]  # A backbone's name, and the shape of the pixels to come.
_MESSAGE = 32768  # Bytes: room for the longest path.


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


def serve(compute: Callable[[str, Tensor], Tensor]) -> None:
    """A helper's whole life. `compute` gets a backbone's name, and pixels."""
    while work := _announce(None):
        backbone, shape = work
        pixels = torch.empty(shape, dtype=torch.uint8)
        distributed.scatter(pixels)
        distributed.gather(compute(backbone, pixels).cpu())


def shared(compute: Callable[[Tensor], Tensor], backbone: str, pixels: Tensor) -> Tensor:
    """`compute(pixels)`, with an equal part done by every process."""
    count = processes()
    padded = torch.cat([pixels, pixels[:1].expand(-len(pixels) % count, -1, -1, -1)])
    parts = list(padded.chunk(count))
    _announce((backbone, parts[0].shape))
    distributed.scatter(torch.empty_like(parts[0]), parts)
    own = compute(parts[0]).cpu()
    gathered = [torch.empty_like(own) for _ in range(count)]
    distributed.gather(own, gathered)
    return torch.cat(gathered)[: len(pixels)]


def _launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def _announce(work: Work | None) -> Work | None:
    """As JSON, since torch's own way to send an object is a pickle."""
    message = torch.frombuffer(
        bytearray(json.dumps(work).encode().ljust(_MESSAGE)), dtype=torch.uint8
    )
    distributed.broadcast(message, src=0)
    return json.loads(message.numpy().tobytes())
