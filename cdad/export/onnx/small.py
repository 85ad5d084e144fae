"""The small model: the primary backbone made light, with a linear head distilled from a project."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode.backbones.backbone import Backbone, load_backbone, unpack
from cdad.export.onnx import graph
from cdad.export.onnx.testing import Trial, pixels_of
from cdad.model.arrays import like
from cdad.model.classify import with_winner
from cdad.model.geometry import class_sample, evenly_spaced, quantile, sums, unit
from cdad.project.assignments import Assignments
from cdad.project.batches import Items
from cdad.project.fitted import representatives
from cdad.project.inherited import Inherited
from cdad.project.store import Project

_SIDE = 7 / 8  # Of its own, for a backbone with a class token.
_KEPT = (
    0.91  # Of the tokens, by each block of another. A fast pass's share costs three points more.
)
_MOST_IMAGES, _MOST_OF_ANOTHER_SIDE = 4000, 1000
_HELD_BACK, _MOST_HELD_BACK = 10, 500  # One in so many.
_STEEPNESS = 50
_RIDGE = 0.1
_LABEL_WEIGHT = 0.3  # Beside the cosines to the categories, which also tell what is alike.
_FOLDS = 5
_REJECTED = 0.01  # The share of the target's own images that would fit no category,
_LEEWAY = 0.25  # but originals are further off than thumbnails: by this share of the usual gap.


@dataclass(frozen=True)
class Examples:
    """A row for each image."""

    labels: np.ndarray
    features: np.ndarray  # In which they were sorted.
    confidence: np.ndarray
    of_target: np.ndarray


@dataclass(frozen=True)
class Head:
    weights: np.ndarray  # From the feature blocks side by side to logits.
    biases: np.ndarray
    centres: np.ndarray  # In the first block, which has unit rows.
    least_cosine: float  # To the nearest of those, for an image that fits.


@dataclass(frozen=True)
class Student:
    backbone: str
    held_back: int
    agreed: int
    trial: Trial  # On those that a person has checked.

    def in_words(self) -> str:
        return (
            f"The small model agrees with the project on {self.agreed:,} of {self.held_back:,} "
            f"images that were held back from it, which is {self.agreed / self.held_back:.0%}."
        )


class LightBackbone(nn.Module):
    """An image -> its three feature blocks side by side, from fewer tokens than usual."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.frozen, self.trainable, self._side = backbone.frozen, backbone.trainable, backbone.side
        self._merges = self.frozen.has_fast_pass and not backbone.prefix
        if backbone.prefix:
            self._side = backbone.side // backbone.grid * round(backbone.grid * _SIDE)
            self.frozen.model.set_input_size(img_size=(self._side, self._side))

    def forward(self, image: Tensor) -> Tensor:
        pixels = graph.squared(image, self._side)
        packed = self.frozen.merged(pixels, _KEPT) if self._merges else self.frozen.packed(pixels)
        tokens, statistics = unpack(packed.float())
        return torch.cat([F.normalize(self.trainable(tokens))[0], statistics[0, :2].flatten()])


class Decision(nn.Module):
    """The feature blocks -> a probability for each category, and last for no-fit."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self._head = head

    def forward(self, blocks: Tensor) -> Tensor:
        head, embedding = self._head, blocks[: self._head.centres.shape[1]]
        shares = (blocks @ like(blocks, head.weights) + like(blocks, head.biases)).softmax(dim=0)
        cosine = (like(blocks, head.centres) @ embedding).amax(dim=0, keepdim=True)
        none = (_STEEPNESS * (head.least_cosine - cosine)).sigmoid()
        shares = shares * (1 - none)
        winner = torch.where(none > 0.5, len(shares), shares.argmax(dim=0))
        shares = torch.cat([shares, none])
        is_winner = torch.arange(len(shares)) == winner
        return with_winner(shares[None], is_winner[None], shares[winner][None])[0]


def distilled(
    project: Project, assignments: Assignments, ids: list[int], tested: np.ndarray, file: Path
) -> Student:
    """From thumbnails, so that it needs no originals. The head learns on the file's outputs.

    Up to half of each category's rows are held back for being among the `tested` ones.
    """
    held, jpegs, examples = _examples(project, assignments, ids, tested)
    backbone = load_backbone(project.manifest["backbone"])
    logging.getLogger("cdad").info(f"Teaching the small model with {len(jpegs):,} images.")
    graph.save(LightBackbone(backbone), file)
    graph.to_eight_bits(file)
    seen = graph.run(file, map(pixels_of, jpegs))
    graph.append(file, Decision(fit_head(np.hsplit(seen, 3), examples, len(ids))), seen.shape[1])
    shares = graph.run(file, map(pixels_of, project.target.thumbnails(held)))
    answers = np.append(ids, -1)[shares.argmax(axis=1)]
    truth, is_tested = assignments.labels[held], np.isin(held, tested)
    trial = Trial(truth[is_tested], answers[is_tested])
    return Student(backbone.name, len(held), int(np.sum(answers == truth)), trial)


def _examples(
    project: Project, assignments: Assignments, ids: list[int], tested: np.ndarray
) -> tuple[np.ndarray, list[bytes], Examples]:
    """(the rows that are held back, the others' thumbnails, and those by their places in `ids`)"""
    rows = np.flatnonzero(np.isin(assignments.labels, ids) & ~assignments.rejected)
    rows = np.intersect1d(rows, representatives(project, assignments))
    later = np.delete(rows, np.unique(assignments.labels[rows], return_index=True)[1])
    if not len(later):
        raise CdadError("This run has too few sorted images to teach a small model. Export onnx.")
    held = later[evenly_spaced(len(later), min(-(-len(later) // _HELD_BACK), _MOST_HELD_BACK))]
    theirs = pd.Series(assignments.labels[tested])
    room = np.bincount(assignments.labels[rows], minlength=max(ids) + 1)[theirs] // 2
    held = np.union1d(held, tested[theirs.groupby(theirs).cumcount() < room])
    inherited = np.where(project.inherited.has_thumbnail, project.inherited.labels(assignments), -1)
    source, confidence = assignments.source, assignments.confidence
    sides: dict[Items | Inherited, tuple[np.ndarray, np.ndarray]] = {
        project.target: (np.setdiff1d(rows, held), assignments.labels),
        project.inherited: (np.flatnonzero(np.isin(inherited, ids)), inherited),
        project.source: (np.flatnonzero(np.isin(source, ids)), source),
    }
    jpegs, parts, order = [], [], np.argsort(ids)
    for items, (own, labels) in sides.items():
        if len(own):
            is_target = items is project.target
            own = own[
                class_sample(labels[own], _MOST_IMAGES if is_target else _MOST_OF_ANOTHER_SIDE)
            ]
            jpegs += items.thumbnails(own)
            places = order[np.searchsorted(ids, labels[own], sorter=order)]
            sure = confidence[own] if is_target else np.ones(len(own))
            parts.append(
                (places, items.features[own], sure, np.full(len(own), items is not project.source))
            )
    return held, jpegs, Examples(*map(np.concatenate, zip(*parts, strict=True)))


def fit_head(blocks: list[np.ndarray], examples: Examples, count: int) -> Head:
    """The logits' scale and `least_cosine` come from images that the fit had not seen."""
    labels, rows = examples.labels, np.hstack(blocks, dtype=float)
    spreads = np.array([max(block.var(axis=0).sum(), 1e-9) * len(blocks) for block in blocks])
    scale = np.repeat(spreads**-0.5, [block.shape[1] for block in blocks])
    targets = examples.features @ unit(sums(examples.features, labels, count)).T
    targets[np.arange(len(labels)), labels] += _LABEL_WEIGHT

    def fit(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ridge = Ridge(_RIDGE).fit(
            rows[seen] * scale, targets[seen], examples.confidence[seen] + 1e-3
        )
        weights = (ridge.coef_.reshape(count, -1) * scale).T
        return weights, ridge.intercept_, unit(sums(blocks[0][seen], labels[seen], count))

    scores, cosines = np.zeros(targets.shape), np.zeros(len(rows))
    folds = np.arange(len(rows)) % _FOLDS
    for fold in np.unique(folds) if len(rows) > 1 else ():
        (weights, biases, centres), unseen = fit(folds != fold), folds == fold
        scores[unseen] = rows[unseen] @ weights + biases
        cosines[unseen] = (blocks[0][unseen] @ centres.T).max(axis=1)

    def cross_entropy(sharpness: float) -> float:
        return -log_softmax(sharpness * scores, axis=1)[np.arange(len(rows)), labels].mean()

    sharpness, (weights, biases, centres) = (
        minimize_scalar(cross_entropy, bounds=(1, 30)).x,
        fit(folds >= 0),
    )
    least = quantile(cosines[examples.of_target], share=_REJECTED)
    least -= _LEEWAY * (quantile(cosines[examples.of_target]) - least)
    return Head(sharpness * weights, sharpness * biases, centres, least)
