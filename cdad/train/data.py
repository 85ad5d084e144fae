"""The training sample's tokens, and the batches and views drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cdad.config import Config
from cdad.intake.scan import Picture, in_threads
from cdad.nets import decoder
from cdad.nets.backbone import unpack
from cdad.trunk.runner import TrunkRunner
from cdad.trunk.views import Kind, View

_POOL_SIZES = (8, 64)
_CROP_SHARE = 0.75


@dataclass(frozen=True)
class Sample:
    """The images that are trained on. Rows count the source first, then the target."""

    source: list[Picture]
    labels: np.ndarray
    target: list[Picture]

    @property
    def pictures(self) -> list[Picture]:
        return self.source + self.target


@dataclass(frozen=True)
class Masked:
    rows: np.ndarray
    tokens: Tensor
    image: Tensor
    hole: Tensor


def pool_size(images: int, config: Config) -> int:
    return int(np.clip(images * config.train.view_share / 2, *_POOL_SIZES))


def pooled_views(sample: Sample, config: Config) -> dict[tuple[str, int], View]:
    """(kind, row) -> view. Each costs a trunk pass, so a CPU can afford only a few."""
    if not config.train.steps:
        return {}
    pictures, size = sample.pictures, pool_size(len(sample.pictures), config)
    # The first by content hash: a random choice, which other runs on these images make too.
    source, target = range(len(sample.source)), range(len(sample.source), len(pictures))
    rows: dict[Kind, list[int]] = {"augmented": [*target[:size]]}
    if config.losses.inpainting and config.train.objective == "cdad":
        rows["masked"] = [*source[: size // 2], *target[: size // 2]]
    return {
        (kind, row): View(pictures[row], kind, config.losses.masked_cells)
        for kind in rows
        for row in rows[kind]
    }


class TrainingData:
    def __init__(
        self, sample: Sample, runner: TrunkRunner, config: Config, advance: Callable[[int], None]
    ) -> None:
        self.sample = sample
        self.hardware = runner.hardware
        self.sources = len(sample.source)
        self.classes = int(sample.labels.max()) + 1
        self._runner = runner
        self._cells = config.losses.masked_cells
        self._pictures = sample.pictures
        pool = {} if runner.hardware.is_cuda else pooled_views(sample, config)
        views = [*map(View, self._pictures), *pool.values()]
        self._tokens = runner.packed(views, advance)
        self.middle = unpack(self._tokens)[1][: len(self._pictures)].flatten(1).numpy().copy()
        self._pooled = {key: len(self._pictures) + number for number, key in enumerate(pool)}
        self._masked = {row: view for (kind, row), view in pool.items() if kind == "masked"}
        self._small = {row: self._shrunk([view]) for row, view in self._masked.items()}
        if self.hardware.is_cuda and self._tokens.nbytes < torch.cuda.mem_get_info()[0] // 3:
            self._tokens = self._tokens.to(self.hardware.device)

    def __len__(self) -> int:
        return len(self._pictures)

    def tensor(self, values: np.ndarray) -> Tensor:
        return self.hardware.upload(torch.from_numpy(values))

    def tokens(self, rows: np.ndarray) -> Tensor:
        if self._tokens.is_cuda:
            return unpack(self._tokens[self.tensor(rows)])[0].float()
        chosen = self.hardware.upload(self._tokens.index_select(0, torch.from_numpy(rows)))
        return unpack(chosen)[0].float()

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows for a batch with both domains alike, and every known class equally likely."""
        labels, targets = self.sample.labels, len(self) - self.sources
        weights = 1 / np.bincount(labels)[labels] / self.classes
        source = rng.choice(self.sources, size // 2, p=weights)
        return source, self.sources + rng.choice(targets, min(size // 2, targets), replace=False)

    def augmented(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Fresh views on CUDA. Elsewhere a crop of the tokens, of a pooled view if there is one."""
        if self.hardware.is_cuda:
            return self._fresh(self._views(rows, "augmented", rng))
        rows = np.array([self._pooled.get(("augmented", row), row) for row in rows.tolist()])
        backbone = self._runner.backbone
        grid, side = backbone.grid, round(backbone.grid * _CROP_SHARE)
        window = (np.arange(side)[:, None] * grid + np.arange(side)).ravel()
        corners = rng.integers(grid - side + 1, size=(len(rows), 2)) @ [grid, 1]
        prefix = np.tile(np.arange(backbone.prefix), (len(rows), 1))
        kept = np.hstack([prefix, backbone.prefix + corners[:, None] + window])
        flat = torch.from_numpy(rows[:, None] * self._tokens.shape[1] + kept)
        cropped = self._tokens.flatten(0, 1).index_select(0, flat.flatten())
        return self.hardware.upload(cropped.unflatten(0, flat.shape)).float()

    def masked(self, size: int, rng: np.random.Generator) -> Masked:
        """Masked before the trunk, because masking its tokens would leak the hidden pixels."""
        if self.hardware.is_cuda:
            rows = rng.choice(len(self), min(size, len(self)), replace=False)
            views = self._views(rows, "masked", rng)
            tokens, (image, hole) = self._fresh(views), self._shrunk(views)
        else:
            rows = rng.choice(list(self._masked), min(size, len(self._masked)), replace=False)
            tokens = self.tokens(np.array([self._pooled["masked", row] for row in rows]))
            image, hole = map(torch.cat, zip(*(self._small[row] for row in rows), strict=True))
        return Masked(rows, tokens, self.hardware.upload(image), self.hardware.upload(hole))

    def _views(self, rows: np.ndarray, kind: Kind, rng: np.random.Generator) -> list[View]:
        draw = int(rng.integers(2**31))
        return [View(self._pictures[row], kind, self._cells, draw) for row in rows]

    def _fresh(self, views: list[View]) -> Tensor:
        side = self._runner.backbone.side
        pixels = torch.stack(list(in_threads(lambda view: view.pixels(side), views)))
        return unpack(self._runner.compute(pixels))[0].float()

    def _shrunk(self, views: list[View]) -> tuple[Tensor, Tensor]:
        side = self._runner.backbone.side
        pixels = torch.from_numpy(np.stack([view.picture.pixels(side) for view in views]))
        return decoder.shrink(pixels), torch.stack([v.hole(decoder.SIDE) for v in views]).float()
