"""Share batches among the processes that torchrun starts.

Rank 0 runs the whole pipeline. The others only compute what it sends them, so they need neither
the images nor a shared disk.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from cdad.common.launch import is_helper, under_torchrun

Order = dict[str, Any]  # What the helpers are to do with the rows that follow it.
# Room for the longest path. It is kept, because torch 2.6 can hang as it closes the group while
# another thread frees the last tensor that was sent.
_message = bytearray(32768)
_sent = torch.frombuffer(_message, dtype=torch.uint8)


def processes() -> int:
    return distributed.get_world_size() if under_torchrun() and distributed.is_initialized() else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, and release the helpers however rank 0 ends."""
    # Helpers wait through the clustering. Gloo, because it works with and without GPUs.
    distributed.init_process_group("gloo", timeout=timedelta(days=1))
    try:
        yield
    finally:
        if not is_helper():
            _announce(None)
        distributed.destroy_process_group()


def serve(compute: Callable[[Order, Tensor], Tensor]) -> None:
    """A helper's whole life."""
    while order := _announce(None):
        rows = torch.empty(order["shape"], dtype=getattr(torch, order["dtype"]))
        distributed.scatter(rows)
        distributed.gather(compute(order, rows).detach().cpu())


def share(
    order: Order, rows: Tensor, compute: Callable[[Tensor], Tensor], *, whole: bool = False
) -> Tensor:
    """`compute(rows)`, with an equal part done by every process. Rows of zeros make it even.

    With `whole`, the result is every process's, stacked, and not one row for each row.
    """
    count, sent = processes(), rows.detach().cpu()
    parts = list(
        torch.cat([sent, sent.new_zeros(-len(sent) % count, *sent.shape[1:])]).chunk(count)
    )
    _announce(order | {"shape": parts[0].shape, "dtype": str(sent.dtype).removeprefix("torch.")})
    distributed.scatter(torch.empty_like(parts[0]), parts)
    own = compute(parts[0]).detach().cpu()
    gathered = [torch.empty_like(own) for _ in range(count)]
    distributed.gather(own, gathered)
    return torch.stack(gathered) if whole else torch.cat(gathered)[: len(rows)]


def _announce(order: Order | None) -> Order | None:
    """As JSON, since torch's own way to send an object is a pickle."""
    _message[:] = json.dumps(order).encode().ljust(len(_message))
    distributed.broadcast(_sent, src=0)
    return json.loads(_message)
