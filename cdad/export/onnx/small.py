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
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import Backbone, load_backbone
from cdad.encode.embedding import embed
from cdad.encode.hardware import choose_hardware
from cdad.encode.runner import TrunkRunner
from cdad.export.onnx import graph
from cdad.export.onnx.rule import constant, decided
from cdad.export.onnx.whole import Eyes
from cdad.model.geometry import class_sample, evenly_spaced
from cdad.model.head import Head, fit_head
from cdad.project.sorting import Sorting
from cdad.project.store import Project
from cdad.queries.seeing import picture_in_thumbnail
from cdad.settings.config import Change

_LIGHT, _LIGHT_WIDTH = "dinov2-small", 384
_SIDE = 7 / 8  # Of the backbone's own.
_MOST_IMAGES, _MOST_LOOKS, _MOST_VERSIONS = 4000, 2400, 4
_CHANGES: tuple[Change, ...] = ("crop", "warp", "light")  # A flip or a tint may change the class.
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
        head = self._head
        row = (torch.cat(self.eyes(image)[1:]) - constant(head.origin)) * constant(head.scale)
        shares = (row @ constant(head.weights) + constant(head.biases)).softmax(dim=0)
        cosine = (constant(head.centres) @ F.normalize(row, dim=0)).amax(dim=0, keepdim=True)
        none = (_STEEPNESS * (head.least_cosine - cosine)).sigmoid()
        shares = shares * (1 - none)
        return decided(torch.cat([shares, none, shares.amax(dim=0, keepdim=True)]))


def distilled(project: Project, sorting: Sorting, ids: list[int], file: Path) -> Student:
    """From thumbnails, so that it needs no originals. The file itself is what is measured."""
    held, jpegs, labels, trust = _lessons(project, sorting, ids)
    backbone, pictures = _light(project), list(map(picture_in_thumbnail, jpegs))
    versions = range(1, min(_MOST_LOOKS // len(pictures), _MOST_VERSIONS))
    views = [
        v for p in pictures for v in (View(p), *(View.drawn(p, _CHANGES, n) for n in versions))
    ]
    logging.getLogger("cdad").info(f"Teaching {backbone.name} with {len(pictures):,} images.")
    runner = TrunkRunner(copy.deepcopy(backbone), choose_hardware(), 0)
    seen = embed(views, runner, None, lambda _: None)
    parts = [seen.before, *np.hsplit(seen.middle.astype(np.float32), 2)]
    parts = [part.reshape(len(pictures), -1, backbone.width) for part in parts]
    graph.save(Small(backbone, fit_head(parts, labels, len(ids), trust)), file)
    unseen = (
        Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in project.target.thumbnails(held)
    )
    answers = np.append(ids, -1)[graph.run(file, map(np.asarray, unseen)).argmax(axis=1)]
    return Student(backbone.name, len(held), int(np.sum(answers == sorting.labels[held])))


def _lessons(
    project: Project, sorting: Sorting, ids: list[int]
) -> tuple[np.ndarray, list[bytes], np.ndarray, np.ndarray]:
    """(the rows that are held back, thumbnails, their places in `ids`, how sure those are)"""
    rows = np.unique(project.target.content, return_index=True)[1]
    rows = np.sort(rows[np.isin(sorting.labels[rows], ids) & ~sorting.unfit[rows]])
    later = np.delete(rows, np.unique(sorting.labels[rows], return_index=True)[1])
    if not len(later):
        raise CdadError("This run has too few sorted images to teach a small model. Export onnx.")
    held = later[evenly_spaced(len(later), min(-(-len(later) // _HELD_BACK), _MOST_HELD_BACK))]
    earlier = np.where(project.earlier.pictured(), sorting.existing(sorting.earlier), -1)
    sides = (
        (project.target, np.setdiff1d(rows, held), sorting.labels, sorting.confidence),
        (project.earlier, np.flatnonzero(np.isin(earlier, ids)), earlier, np.ones(len(earlier))),
        (
            project.source,
            np.flatnonzero(np.isin(sorting.source, ids)),
            sorting.source,
            np.ones(len(sorting.source)),
        ),
    )
    place_of, jpegs, places, trust = {id_: n for n, id_ in enumerate(ids)}, [], [], []
    for (items, own, labels, sure), most in zip(
        sides, (_MOST_IMAGES, *[_MOST_IMAGES // 4] * 2), strict=True
    ):
        own = own[class_sample(labels[own], most)]
        jpegs += items.thumbnails(own)
        places += [place_of[label] for label in labels[own].tolist()]
        trust += sure[own].tolist()
    return held, jpegs, np.array(places), np.array(trust)


def _light(project: Project) -> Backbone:
    """The project's own, if that is as light, at a smaller side."""
    backbone = load_backbone(project.manifest["backbone"])
    backbone = backbone if backbone.width <= _LIGHT_WIDTH else load_backbone(_LIGHT)
    grid = round(backbone.grid * _SIDE)
    side = backbone.side // backbone.grid * grid
    backbone.trunk.model.set_input_size(img_size=(side, side))
    return replace(backbone, side=side, grid=grid, fingerprint=f"{backbone.fingerprint}-{side}")
