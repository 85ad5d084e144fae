"""The lead backbone made light, with a head that is taught a project's answers."""

import io
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode.backbones.backbone import Backbone, load_backbone, unpack
from cdad.export.onnx import graph
from cdad.export.onnx.rule import constant, decided
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.head import Head, Lessons, fit_head
from cdad.project.sorting import Sorting
from cdad.project.store import Project

_SIDE = 7 / 8  # Of its own, for a backbone with a class token.
_KEPT = 0.91  # Of the tokens, by each block of another. A glance's share costs three points more.
_MOST_IMAGES, _MOST_OF_ANOTHER_SIDE = 4000, 1000
_HELD_BACK, _MOST_HELD_BACK = 10, 500  # One in so many.
_STEEPNESS = 50


@dataclass(frozen=True)
class Student:
    backbone: str
    held_back: int
    agreed: int

    def in_words(self) -> str:
        return (
            f"The small model agrees with the project on {self.agreed:,} of {self.held_back:,} "
            f"images that were held back from it, which is {self.agreed / self.held_back:.0%}."
        )


class Glimpse(nn.Module):
    """An image -> its three views side by side, from fewer tokens than the backbone would use."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.trunk, self.tail, self._side = backbone.trunk, backbone.tail, backbone.side
        self._merges = self.trunk.can_glance and not backbone.prefix
        if backbone.prefix:
            self._side = backbone.side // backbone.grid * round(backbone.grid * _SIDE)
            self.trunk.model.set_input_size(img_size=(self._side, self._side))

    def forward(self, image: Tensor) -> Tensor:
        pixels = graph.squared(image, self._side)
        packed = self.trunk.merged(pixels, _KEPT) if self._merges else self.trunk.packed(pixels)
        tokens, statistics = unpack(packed.float())
        return torch.cat([F.normalize(self.tail(tokens))[0], statistics.flatten()])


class Decision(nn.Module):
    def __init__(self, head: Head) -> None:
        super().__init__()
        self._head = head

    def forward(self, views: Tensor) -> Tensor:
        head, embedding = self._head, views[: self._head.centres.shape[1]]
        shares = (views @ constant(head.weights) + constant(head.biases)).softmax(dim=0)
        cosine = (constant(head.centres) @ embedding).amax(dim=0, keepdim=True)
        none = (_STEEPNESS * (head.least_cosine - cosine)).sigmoid()
        shares = shares * (1 - none)
        return decided(torch.cat([shares, none, shares.amax(dim=0, keepdim=True)]))


def distilled(project: Project, sorting: Sorting, ids: list[int], file: Path) -> Student:
    """From thumbnails, so that it needs no originals. The head learns on the file's own views."""
    held, jpegs, lessons = _lessons(project, sorting, ids)
    backbone = load_backbone(project.manifest["backbone"])
    logging.getLogger("cdad").info(f"Teaching the small model with {len(jpegs):,} images.")
    graph.save(Glimpse(backbone), file)
    graph.to_eight_bits(file)
    seen = graph.run(file, map(_pixels, jpegs))
    graph.append(file, Decision(fit_head(np.hsplit(seen, 3), lessons, len(ids))), seen.shape[1])
    shares = graph.run(file, map(_pixels, project.target.thumbnails(held)))
    answers = np.append(ids, -1)[shares.argmax(axis=1)]
    return Student(backbone.name, len(held), int(np.sum(answers == sorting.labels[held])))


def _pixels(jpeg: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))


def _lessons(
    project: Project, sorting: Sorting, ids: list[int]
) -> tuple[np.ndarray, list[bytes], Lessons]:
    """(the rows that are held back, the others' thumbnails, and those by their places in `ids`)"""
    rows = np.unique(project.target.content, return_index=True)[1]
    rows = np.sort(rows[np.isin(sorting.labels[rows], ids) & ~sorting.unfit[rows]])
    later = np.delete(rows, np.unique(sorting.labels[rows], return_index=True)[1])
    if not len(later):
        raise CdadError("This run has too few sorted images to teach a small model. Export onnx.")
    held = later[evenly_spaced(len(later), min(-(-len(later) // _HELD_BACK), _MOST_HELD_BACK))]
    earlier = np.where(project.earlier.pictured(), sorting.existing(sorting.earlier), -1)
    source, trust = sorting.source, sorting.confidence
    sides = {
        project.target: (np.setdiff1d(rows, held), sorting.labels),
        project.earlier: (np.flatnonzero(np.isin(earlier, ids)), earlier),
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
            sure = trust[own] if is_target else np.ones(len(own))
            parts.append(
                (places, items.features[own], sure, np.full(len(own), items is not project.source))
            )
    return held, jpegs, Lessons(*map(np.concatenate, zip(*parts, strict=True)))
