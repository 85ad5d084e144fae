"""Share a deep tail's passes among torchrun's processes.

Each takes a part of the batch through the tail and back. The losses are worked out on rank 0, on
the whole batch, so the result is the one that a single process gets.
"""

from itertools import count
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.backbones.tail import DeepTail, run_tail
from cdad.encode.hardware import Hardware
from cdad.encode.runner import TrunkRunner

_passes = count()


def through(tail: nn.Module, tokens: Tensor, runner: TrunkRunner, adapter_rank: int) -> Tensor:
    """`tail(tokens)`, for a tail in training. One with a single query costs less than sending."""
    if shard.processes() == 1 or not isinstance(tail, DeepTail):
        return run_tail(tail, tokens, runner.hardware.trunk_dtype)
    net = (*runner.net, adapter_rank)
    order = {"net": net, "pass": next(_passes), "learning": torch.is_grad_enabled()}
    return _SharedPass.apply(TailWorker(tail, runner.hardware), order, tokens, *_trained(tail))


class TailWorker:
    """One process's part."""

    def __init__(self, tail: nn.Module, hardware: Hardware) -> None:
        self._tail = tail
        self._hardware = hardware
        self._outputs: dict[int, Tensor] = {}

    def __call__(self, order: shard.Order, rows: Tensor) -> Tensor:
        try:
            return self._forward(order, rows) if order["job"] == "tail" else self._back(order, rows)
        except torch.OutOfMemoryError as error:  # The others cannot follow to a smaller batch.
            raise CdadError("A GPU ran out of memory. Lower train.batch_size.") from error

    def _forward(self, order: shard.Order, tokens: Tensor) -> Tensor:
        weights = parameters_to_vector(_trained(self._tail)).detach().cpu()
        distributed.broadcast(weights, src=0)
        if distributed.get_rank() and not self._outputs:  # They do not change within a step.
            vector_to_parameters(weights.to(self._hardware.device), _trained(self._tail))
        learning = order["learning"]
        with torch.set_grad_enabled(learning), self._hardware.autocast(learning):
            tokens = self._hardware.upload(tokens).float()
            output = run_tail(self._tail, tokens, self._hardware.trunk_dtype).float()
        if learning:
            self._outputs[order["pass"]] = output
        return output

    def _back(self, order: shard.Order, gradient: Tensor) -> Tensor:
        output, gradient = self._outputs.pop(order["pass"]), self._hardware.upload(gradient)
        found = torch.autograd.grad(output, _trained(self._tail), gradient, materialize_grads=True)
        return torch.cat([part.flatten() for part in found])


class _SharedPass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, worker: TailWorker, order: shard.Order, tokens: Tensor, *weights: Tensor
    ) -> Tensor:
        ctx.worker, ctx.order, ctx.shapes = worker, order, [weight.shape for weight in weights]
        order = order | {"job": "tail"}
        # The tokens were stored in half precision, so this loses nothing.
        return shard.share(order, tokens.half(), lambda part: worker(order, part)).to(tokens.device)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        order, (gradient,) = ctx.order | {"job": "gradient"}, gradients
        found = shard.share(order, gradient, lambda part: ctx.worker(order, part), whole=True)
        parts = found.sum(dim=0).to(gradient.device).split([s.numel() for s in ctx.shapes])
        return None, None, None, *map(Tensor.view, parts, ctx.shapes)


def _trained(tail: nn.Module) -> list[Tensor]:
    return [parameter for parameter in tail.parameters() if parameter.requires_grad]
