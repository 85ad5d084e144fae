"""A light backbone with a head that is taught to give a project's answers."""

import copy
import io
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from cdad.common.errors import CdadError
from cdad.encode.backbones.backbone import Backbone, load_backbone
from cdad.encode.embedding import embed
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.export.onnx import graph
from cdad.export.onnx.rule import constant, decided
from cdad.export.onnx.whole import Eyes
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.head import Head, Lessons, fit_head
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.queries.seeing import picture_in_thumbnail

_LIGHT, _LIGHT_WIDTH = "dinov2-small", 384
_SIDE = 7 / 8  # Of the backbone's own.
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


class Small(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.eyes, self._head = Eyes(backbone), head

    def forward(self, image: Tensor) -> Tensor:
        head, views = self._head, self.eyes(image)[1:]
        shares = (torch.cat(views) @ constant(head.weights) + constant(head.biases)).softmax(dim=0)
        cosine = (constant(head.centres) @ views[0]).amax(dim=0, keepdim=True)
        none = (_STEEPNESS * (head.least_cosine - cosine)).sigmoid()
        shares = shares * (1 - none)
        return decided(torch.cat([shares, none, shares.amax(dim=0, keepdim=True)]))


def distilled(project: Project, sorting: Sorting, ids: list[int], file: Path) -> Student:
    """From thumbnails, so that it needs no originals. The file itself is what is measured."""
    (held, jpegs, lessons), backbone = _lessons(project, sorting, ids), _light(project)
    logging.getLogger("cdad").info(f"Teaching {backbone.name} with {len(jpegs):,} images.")
    runner = TrunkRunner(copy.deepcopy(backbone), choose_hardware(), 0)
    seen = embed(list(map(picture_in_thumbnail, jpegs)), runner, None, lambda _: None)
    views = [seen.before, *np.hsplit(seen.middle.astype(np.float32), 2)]
    graph.save(Small(backbone, fit_head(views, lessons, len(ids))), file)
    unseen = (
        Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in project.target.thumbnails(held)
    )
    answers = np.append(ids, -1)[graph.run(file, map(np.asarray, unseen)).argmax(axis=1)]
    return Student(backbone.name, len(held), int(np.sum(answers == sorting.labels[held])))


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


def _light(project: Project) -> Backbone:
    """The project's own, if that is as light, at a smaller side."""
    backbone = load_backbone(project.manifest["backbone"])
    backbone = backbone if backbone.width <= _LIGHT_WIDTH else load_backbone(_LIGHT)
    grid = round(backbone.grid * _SIDE)
    side = backbone.side // backbone.grid * grid
    backbone.trunk.model.set_input_size(img_size=(side, side))
    return replace(backbone, side=side, grid=grid, fingerprint=f"{backbone.fingerprint}-{side}")
