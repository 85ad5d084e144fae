"""Fit the net that weighs the blocks, so that class mates and the right class come first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.descent import descended
from benchmarks.tasks import Task
from cdad.model.geometry import means
from cdad.model.metric_learning import MetricLearner
from cdad.model.net import Net, stacked
from cdad.model.space import nearest_subdomain

_BLOCKS, _ASKED, _RANKED, _CLASSES = 8, 48, 160, 50
_SHARPNESS = 4  # In deviations of the cosines.


@dataclass(frozen=True)
class Trial:
    """Some rows' cosines in each block, padded to one shape."""

    names: tuple[str, ...]
    inputs: np.ndarray  # [blocks, inputs]
    there: np.ndarray  # [blocks]
    to_rows: np.ndarray  # [blocks, asked, ranked]
    mates: np.ndarray  # [asked, ranked]: 1 for a class mate, 0 for another and -1 for itself.
    to_classes: np.ndarray  # [blocks, asked, classes]: products with the labelled classes' means.
    squares: np.ndarray  # [blocks, classes]: of those means.
    own: np.ndarray  # [asked, classes]: as `mates`, with -1 where there is no such class.


def trial(task: Task, rng: np.random.Generator) -> Trial:
    labels, truth, blocks = task.numbers(task.source), task.numbers(task.target), task.target.blocks
    learner = MetricLearner(task.source.blocks, labels, blocks)
    inputs, space = learner.weigh_inputs(), learner.whitened(dict.fromkeys(blocks, 1 / len(blocks)))
    subdomains = nearest_subdomain(next(iter(blocks.values())), space.subdomains)
    chances = (truth >= 0) / np.sqrt(np.bincount(truth + 1)[truth + 1])
    asked = rng.choice(len(truth), _ASKED, p=chances / chances.sum())
    ranked = np.resize(rng.permutation(len(truth)), _RANKED)
    classes, parts = np.arange(_CLASSES), []
    for name, transform in space.transforms.items():
        rows, examples = (
            transform.features(blocks[name], subdomains),
            transform.features(task.source.blocks[name], None),
        )
        centres = means(examples, labels, max(_CLASSES, len(task.classes)))[classes]
        parts.append(
            (rows[asked] @ rows[ranked].T, rows[asked] @ centres.T, np.square(centres).sum(1))
        )
    padded = np.arange(_BLOCKS).clip(max=len(blocks) - 1)
    to_rows, to_classes, squares = (np.stack(part)[padded] for part in zip(*parts, strict=True))
    return Trial(
        tuple(inputs),
        stacked(inputs, tuple(inputs))[padded],
        np.arange(_BLOCKS) < len(blocks),
        to_rows,
        np.where(asked[:, None] == ranked, -1, truth[asked, None] == truth[ranked]),
        to_classes,
        squares,
        np.where(classes < len(task.classes), truth[asked, None] == classes, -1),
    )


def errors(parts: dict[str, Tensor], weights: Tensor) -> tuple[Tensor, Tensor]:
    """Smooth stand-ins for 1 less the mean average precision, and for the share wrongly named."""
    cosines = torch.einsum("tv,tvar->tar", weights, parts["to_rows"])
    scores = _SHARPNESS * cosines / cosines.std(dim=(1, 2), keepdim=True)
    mates = parts["mates"] == 1
    outliers = scores.masked_fill(parts["mates"] != 0, -1e4).logsumexp(dim=2, keepdim=True)
    beaten = torch.sigmoid(outliers - scores - mates.sum(2, keepdim=True).clamp(min=1).log())
    ranking = (beaten * mates).sum(2) / mates.sum(2).clamp(min=1)

    lengths = torch.einsum("tv,tvc->tc", weights, parts["squares"]).add(1e-6).sqrt()
    products = torch.einsum("tv,tvac->tac", weights, parts["to_classes"]) / lengths[:, None]
    scores = _SHARPNESS * products / cosines.std(dim=(1, 2), keepdim=True)
    shares = scores.masked_fill(parts["own"] < 0, -1e4).softmax(dim=2)
    naming = (shares * (parts["own"] == 0)).sum(2) * (parts["own"] == 1).any(dim=2)
    return ranking.mean(dim=1), naming.mean(dim=1)


def _tensors(trials: list[Trial]) -> dict[str, Tensor]:
    return {
        name: torch.from_numpy(np.stack([getattr(one, name) for one in trials]))
        for name in ("there", "to_rows", "mates", "to_classes", "squares", "own")
    }


def fit_weigher(trials: list[Trial], **settings: Any) -> Net:
    parts = _tensors(trials)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        weights = logits.masked_fill(~parts["there"][rows], -1e4).softmax(dim=1)
        ranking, naming = errors({name: part[rows] for name, part in parts.items()}, weights)
        # The root, so that easy tasks have a say too.
        return (ranking + naming + 0.01).sqrt().mean()

    inputs = np.stack([one.inputs for one in trials])
    return descended(trials[0].names, inputs, loss, np.ones(len(trials)), **settings)
