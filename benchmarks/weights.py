"""Fit the net that weighs the views: class mates should come first, and the right class nearest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.descent import descended
from benchmarks.piles import Task
from cdad.model.geometry import means
from cdad.model.learning import Study
from cdad.model.net import Net, table
from cdad.model.space import nearest_style

_VIEWS, _ASKED, _RANKED, _CLASSES = 8, 48, 160, 50
_SHARPNESS = 4  # In deviations of the cosines.


@dataclass(frozen=True)
class Trial:
    """Some rows' cosines in each view, padded to one shape."""

    names: tuple[str, ...]
    cues: np.ndarray  # [views, cues]
    there: np.ndarray  # [views]
    to_rows: np.ndarray  # [views, asked, ranked]
    mates: np.ndarray  # [asked, ranked]: 1 for a class mate, 0 for a stranger and -1 for itself.
    to_classes: np.ndarray  # [views, asked, classes]: products with the labelled classes' means.
    squares: np.ndarray  # [views, classes]: of those means.
    own: np.ndarray  # [asked, classes]: as `mates`, with -1 where there is no such class.


def trial(task: Task, rng: np.random.Generator) -> Trial:
    labels, truth, views = task.numbers(task.source), task.numbers(task.pile), task.pile.views
    study = Study(task.source.views, labels, views)
    cues, space = study.cues(), study.blocks(dict.fromkeys(views, 1 / len(views)))
    style = nearest_style(next(iter(views.values())), space.styles)
    chances = (truth >= 0) / np.sqrt(np.bincount(truth + 1)[truth + 1])
    asked = rng.choice(len(truth), _ASKED, p=chances / chances.sum())
    ranked = np.resize(rng.permutation(len(truth)), _RANKED)
    classes, parts = np.arange(_CLASSES), []
    for name, block in space.blocks.items():
        rows, examples = (
            block.features(views[name], style),
            block.features(task.source.views[name], None),
        )
        centres = means(examples, labels, max(_CLASSES, len(task.classes)))[classes]
        parts.append(
            (rows[asked] @ rows[ranked].T, rows[asked] @ centres.T, np.square(centres).sum(1))
        )
    padded = np.arange(_VIEWS).clip(max=len(views) - 1)
    to_rows, to_classes, squares = (np.stack(part)[padded] for part in zip(*parts, strict=True))
    return Trial(
        tuple(cues),
        table(cues, tuple(cues))[padded],
        np.arange(_VIEWS) < len(views),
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
    strangers = scores.masked_fill(parts["mates"] != 0, -1e4).logsumexp(dim=2, keepdim=True)
    beaten = torch.sigmoid(strangers - scores - mates.sum(2, keepdim=True).clamp(min=1).log())
    ranking = (beaten * mates).sum(2) / mates.sum(2).clamp(min=1)

    lengths = torch.einsum("tv,tvc->tc", weights, parts["squares"]).add(1e-6).sqrt()
    products = torch.einsum("tv,tvac->tac", weights, parts["to_classes"]) / lengths[:, None]
    scores = _SHARPNESS * products / cosines.std(dim=(1, 2), keepdim=True)
    shares = scores.masked_fill(parts["own"] < 0, -1e4).softmax(dim=2)
    naming = (shares * (parts["own"] == 0)).sum(2) * (parts["own"] == 1).any(dim=2)
    return ranking.mean(dim=1), naming.mean(dim=1)


def stacked(trials: list[Trial]) -> dict[str, Tensor]:
    return {
        name: torch.from_numpy(np.stack([getattr(one, name) for one in trials]))
        for name in ("there", "to_rows", "mates", "to_classes", "squares", "own")
    }


def fit_weigher(trials: list[Trial], **settings: Any) -> Net:
    parts = stacked(trials)

    def loss(logits: Tensor, rows: Tensor) -> Tensor:
        weights = logits.masked_fill(~parts["there"][rows], -1e4).softmax(dim=1)
        ranking, naming = errors({name: part[rows] for name, part in parts.items()}, weights)
        # The root, so that easy tasks have a say too.
        return (ranking + naming + 0.01).sqrt().mean()

    cues = np.stack([one.cues for one in trials])
    return descended(trials[0].names, cues, loss, np.ones(len(trials)), **settings)
