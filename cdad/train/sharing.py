"""Share the passes of several trainable blocks among torchrun's processes.

Each takes a part of the batch through them and back. The losses are worked out on rank 0, on
the whole batch, so the result is the one that a single process gets.
"""

from itertools import count
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from cdad.common.errors import CdadError
from cdad.encode import shard
from cdad.encode.backbones.trainable import BlockStack, run_trainable
from cdad.encode.hardware import Hardware
from cdad.encode.runner import Runner

_passes = count()


def through(trainable: nn.Module, tokens: Tensor, runner: Runner, adapter_rank: int) -> Tensor:
    """`trainable(tokens)` during training. A last block alone costs less than sending."""
    if shard.processes() == 1 or not isinstance(trainable, BlockStack):
        return run_trainable(trainable, tokens, runner.hardware.dtype)
    net = (*runner.net, adapter_rank)
    order = {"net": net, "pass": next(_passes), "learning": torch.is_grad_enabled()}
    return _SharedPass.apply(
        BlockWorker(trainable, runner.hardware), order, tokens, *_trained(trainable)
    )


class BlockWorker:
    """One process's part."""

    def __init__(self, trainable: nn.Module, hardware: Hardware) -> None:
        self._trainable = trainable
        self._hardware = hardware
        self._outputs: dict[int, Tensor] = {}

    def __call__(self, order: shard.Order, rows: Tensor) -> Tensor:
        try:
            return (
                self._forward(order, rows) if order["job"] == "forward" else self._back(order, rows)
            )
        except torch.OutOfMemoryError as error:  # The others cannot follow to a smaller batch.
            raise CdadError("A GPU ran out of memory. Lower train.batch_size.") from error

    def _forward(self, order: shard.Order, tokens: Tensor) -> Tensor:
        weights = parameters_to_vector(_trained(self._trainable)).detach().cpu()
        distributed.broadcast(weights, src=0)
        if distributed.get_rank() and not self._outputs:  # They do not change within a step.
            vector_to_parameters(weights.to(self._hardware.device), _trained(self._trainable))
        learning = order["learning"]
        with torch.set_grad_enabled(learning), self._hardware.autocast(learning):
            tokens = self._hardware.upload(tokens).float()
            output = run_trainable(self._trainable, tokens, self._hardware.dtype).float()
        if learning:
            self._outputs[order["pass"]] = output
        return output

    def _back(self, order: shard.Order, gradient: Tensor) -> Tensor:
        output, gradient = self._outputs.pop(order["pass"]), self._hardware.upload(gradient)
        found = torch.autograd.grad(
            output, _trained(self._trainable), gradient, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in found])


class _SharedPass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, worker: BlockWorker, order: shard.Order, tokens: Tensor, *weights: Tensor
    ) -> Tensor:
        ctx.worker, ctx.order, ctx.shapes = worker, order, [weight.shape for weight in weights]
        order = order | {"job": "forward"}
        # The tokens were stored in half precision, so this loses nothing.
        return shard.share(order, tokens.half(), lambda part: worker(order, part)).to(tokens.device)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        order, (gradient,) = ctx.order | {"job": "gradient"}, gradients
        found = shard.share(order, gradient, lambda part: ctx.worker(order, part), whole=True)
        parts = found.sum(dim=0).to(gradient.device).split([s.numel() for s in ctx.shapes])
        return None, None, None, *map(Tensor.view, parts, ctx.shapes)


def _trained(trainable: nn.Module) -> list[Tensor]:
    return [parameter for parameter in trainable.parameters() if parameter.requires_grad]
