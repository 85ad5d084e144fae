"""Fit a net by gradient descent."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.examples import Examples
from cdad.model.net import Net

_RATE = 0.01
Loss = Callable[[Tensor, Tensor], Tensor]  # Of some choices' logits, and their numbers.


def descended(
    names: tuple[str, ...],
    inputs: np.ndarray,
    loss: Loss,
    weights: np.ndarray,
    *,
    units: int,
    decay: float,
    steps: int,
    batch: int,
    jitter: float = 0,
    members: int = 1,
) -> Net:
    """`inputs` is [choices, options, inputs]. Choices are drawn by their weights.

    The mean of several `members` is one wider net, which owes less to chance where inputs are rare.
    """
    sample = inputs[:: max(len(inputs) // 20_000, 1)].reshape(-1, len(names))
    low, high = np.quantile(sample, [0.0005, 0.9995], axis=0).astype(np.float32)
    blank = Net(names, low, np.maximum(high, low + 1e-3), *np.zeros((5, 0)))
    scaled = torch.from_numpy(blank.scaled(inputs))
    mean = scaled.mean(dim=(0, 1))
    deviation = scaled.std(dim=(0, 1)).clamp(min=0.2)
    scaled.sub_(mean).div_(deviation)

    def member(seed: int) -> list[Tensor]:
        generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
        hidden = torch.randn(len(names), units, generator=generator) * 0.5 / len(names) ** 0.5
        thresholds = torch.randn(units, generator=generator) * 0.5
        parts = [torch.zeros(len(names)), hidden, thresholds, torch.zeros(units), torch.zeros(())]
        line, hidden, thresholds, output, bias = (part.requires_grad_() for part in parts)
        optimiser = torch.optim.Adam(parts)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _RATE, total_steps=steps, pct_start=0.1
        )
        drawn = rng.choice(len(inputs), (steps, batch), p=weights / weights.sum())
        for rows in torch.from_numpy(drawn):
            given = scaled[rows] + jitter * torch.randn(batch, 1, len(names), generator=generator)
            logits = given @ line + torch.tanh(given @ hidden + thresholds) @ output + bias
            penalty = sum(part.square().sum() for part in (line, hidden, output))
            optimiser.zero_grad()
            (loss(logits, rows) + decay * penalty).backward()
            optimiser.step()
            schedule.step()
        return [part.detach() for part in parts]

    lines, hiddens, thresholds, outputs, biases = zip(*map(member, range(members)), strict=True)
    line = torch.stack(lines).mean(dim=0) / deviation
    hidden = torch.hstack(hiddens) / deviation[:, None]
    output, bias = torch.cat(outputs) / members, torch.stack(biases).mean()
    folded = line, hidden, torch.cat(thresholds) - mean @ hidden, output, bias - mean @ line
    return Net(names, blank.low, blank.high, *(part.numpy() for part in folded))


def chooser(examples: Examples, **settings: Any) -> Net:
    """Its logits, beside 0 for none of the options, give their probabilities."""
    right = torch.from_numpy(examples.right)
    right = torch.cat([right, (right != 1).all(dim=1, keepdim=True)], dim=1)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        logits = torch.nn.functional.pad(logits, (0, 1)).masked_fill(right[rows] < 0, -1e4)
        return (logits.logsumexp(1) - logits.masked_fill(right[rows] < 1, -1e4).logsumexp(1)).mean()

    return descended(examples.names, examples.inputs, loss, examples.weights, **settings)
