"""Share work among the processes that torchrun starts. Rank 0 runs the pipeline, and asks."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor, distributed

from cdad.common.locations import is_helper, under_torchrun

Order = dict[str, Any]
ROWS = "rows"
_FACTS = "facts"
_at_own_part = ContextVar("at_own_part", default=False)
# torch 2.6 can hang as it closes the group while another thread frees the last tensor sent.
_last_sent: list[Tensor] = []


@dataclass(frozen=True)
class Parcel:
    """It travels as JSON and safetensors, since torch's own way to send an object is a pickle."""

    facts: Order = field(default_factory=dict)
    tensors: Mapping[str, Tensor] = field(default_factory=dict)


def processes() -> int:
    """How many can take a part of what this one is doing."""
    joined = under_torchrun() and distributed.is_initialized()
    return distributed.get_world_size() if joined and not (is_helper() or _at_own_part.get()) else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, and release the helpers however rank 0 ends."""
    # Helpers wait through the clustering. Gloo, because it works with and without GPUs.
    distributed.init_process_group("gloo", timeout=timedelta(days=1))
    try:
        yield
    finally:
        for rank in range(1, processes()):
            _send(Parcel(), rank)
        distributed.destroy_process_group()


def serve(work: Callable[[Parcel], Parcel]) -> None:
    """A helper's whole life."""
    while (parcel := _receive(0)).facts:
        _send(work(parcel), 0)


@contextmanager
def asking(parcels: Sequence[Parcel]) -> Iterator[list[Parcel]]:
    """Give each helper its parcel, and do a part meanwhile. Then the list has the answers."""
    answers: list[Parcel] = []
    for rank, parcel in enumerate(parcels, 1):
        _send(parcel, rank)
    token = _at_own_part.set(True)
    try:
        yield answers
    finally:
        _at_own_part.reset(token)
        answers += (_receive(rank) for rank in range(1, len(parcels) + 1))


def share(
    order: Order, rows: Tensor, compute: Callable[[Tensor], Tensor], *, whole: bool = False
) -> Tensor:
    """`compute(rows)`, with an equal part done by every process. Rows of zeros make it even.

    With `whole`, the result is every process's, stacked, and not one row for each row.
    """
    count, sent = processes(), rows.detach().cpu()
    own, *parts = torch.cat([sent, sent.new_zeros(-len(sent) % count, *sent.shape[1:])]).chunk(
        count
    )
    with asking([Parcel(order, {ROWS: part}) for part in parts]) as answers:
        own = compute(own).detach().cpu()
    gathered = [own, *(answer.tensors[ROWS] for answer in answers)]
    return torch.stack(gathered) if whole else torch.cat(gathered)[: len(rows)]


def _send(parcel: Parcel, rank: int) -> None:
    tensors = {name: value.detach().cpu().contiguous() for name, value in parcel.tensors.items()}
    body = _as_tensor(save(tensors | {_FACTS: _as_tensor(json.dumps(parcel.facts).encode())}))
    _last_sent[:] = torch.tensor([len(body)]), body
    for tensor in _last_sent:
        distributed.send(tensor, rank)


def _receive(rank: int) -> Parcel:
    distributed.recv(size := torch.tensor([0]), rank)
    distributed.recv(body := torch.empty(int(size), dtype=torch.uint8), rank)
    tensors = load(body.numpy().tobytes())
    return Parcel(json.loads(tensors.pop(_FACTS).numpy().tobytes()), tensors)


def _as_tensor(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
