"""The training sample's tokens, and the batches and views drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.encode.augment import View
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.tail import run_tail
from cdad.encode.embedding import NAN_EMBEDDINGS
from cdad.encode.hardware import Batches
from cdad.encode.runner import TrunkRunner
from cdad.intake.scan import Picture, in_threads
from cdad.model.embeddings import Embeddings
from cdad.model.learned import Learned
from cdad.settings.config import Change, Config
from cdad.train import holes

Advance = Callable[[int], None]
_CHUNK, _GPU_CHUNK = 16, 64
_HELD_OUT_EVERY = 5
_HELD_OUT = (6, 200)  # Fewer would tell nothing, and more are better spent on training.
_LEAST_SOURCE_VIEWS = 0.2
_TAUGHT_SHARE = 0.35  # Of the chance of being drawn, set apart for the rows that a person checked.
_SCATTER = 1.5  # How far chance outweighs nearness in choosing a view's tokens.


@dataclass(frozen=True)
class Sample:
    """The images that are trained on. Rows count the source first, then the target."""

    source: list[Picture]
    labels: np.ndarray
    target: list[Picture]
    taught: np.ndarray | None = None  # Whether a person has checked each target image.

    @property
    def pictures(self) -> list[Picture]:
        return self.source + self.target

    def small(self, rows: np.ndarray) -> Tensor:
        """At the decoder's size, from 0 to 1."""
        pictures = self.pictures
        decoded = in_threads(lambda row: pictures[row].pixels(holes.SIDE), rows.tolist())
        return torch.from_numpy(np.stack(list(decoded))) / 255


def held_out_rows(labels: np.ndarray) -> np.ndarray:
    """A fifth of each class that has three images or more. The order is by content hash."""
    ranks = np.zeros(len(labels), int)
    for label in np.unique(labels):
        ranks[labels == label] = np.arange(np.sum(labels == label))
    rows = np.flatnonzero(ranks % _HELD_OUT_EVERY == 2)
    rows = np.sort(rows[np.argsort(ranks[rows], kind="stable")][: _HELD_OUT[1]])
    return rows if len(rows) >= _HELD_OUT[0] else rows[:0]


class TrainingData:
    def __init__(self, sample: Sample, runner: TrunkRunner, config: Config, advance: Advance):
        self.sample = sample
        self.runner = runner
        self.hardware = runner.hardware
        self.sources = len(sample.source)
        self.classes = int(sample.labels.max(initial=-1)) + 1
        self.held_out = held_out_rows(sample.labels)[: None if config.train.guard else 0]
        self.shown = np.setdiff1d(np.arange(self.sources), self.held_out)
        # Merged tokens are one more change to learn from. A smaller picture's would not fit.
        self.glances = runner.may_glance and not runner.backbone.prefix
        self.changes: tuple[Change, ...] = ()
        self._settings = config.train
        self._batches = Batches(_GPU_CHUNK if self.hardware.is_cuda else _CHUNK)
        self._pictures = sample.pictures
        self._small: dict[int, Tensor] = {}
        self._tokens = runner.packed([*map(View, self._pictures)], advance)
        self._views, self._owners = self._tokens[:0], np.zeros(0, int)
        self.untrained = self._untrained(self._tokens)
        self.space: Learned | None = None  # If the tail's output alone is to be compared, in this.

    def __len__(self) -> int:
        return len(self._pictures)

    def add_views(
        self, changes: tuple[Change, ...], made: Sequence[tuple[int, View]], advance: Advance
    ) -> None:
        """A pool of real views, of both domains. `made` are further ones, with their rows."""
        count = self._settings.view_count(len(self)) * bool(changes)
        of_source = round(count * max(self.sources / len(self), _LEAST_SOURCE_VIEWS))
        of_source *= bool(self.sources)
        sides = (self.shown, of_source), (np.arange(self.sources, len(self)), count - of_source)
        drawn = [(rows[n % len(rows)], n // len(rows)) for rows, most in sides for n in range(most)]
        pool = [*made, *((row, View.drawn(self._pictures[row], changes, n)) for row, n in drawn)]
        if pool:
            advance(-len(made))  # They come again, from the cache.
            self._views = self.runner.packed([view for _, view in pool], advance, self.glances)
            self._owners, self.changes = np.array([row for row, _ in pool]), changes

    def pairs(self) -> tuple[Embeddings, Embeddings] | None:
        """Of the images that have views, and of those views."""
        if not len(self._owners):
            return None
        return self.untrained.take(self._owners), self._untrained(self._views)

    def _untrained(self, packed: Tensor) -> Embeddings:
        tail, dtype = self.runner.backbone.tail.to(self.hardware.device), self.hardware.trunk_dtype
        before = self.embed_all(lambda tokens: run_tail(tail, tokens, dtype), packed)
        return Embeddings(before, before, unpack(packed)[1].flatten(1).numpy(force=True).copy())

    def tensor(self, values: np.ndarray) -> Tensor:
        return self.hardware.upload(torch.from_numpy(values))

    @torch.no_grad()
    def embed_all(
        self, tail: Callable[[Tensor], Tensor], packed: Tensor | None = None
    ) -> np.ndarray:
        """Unit rows, of the images unless other tokens are given."""
        embedded = self._batches.through(
            lambda part: tail(self.hardware.upload(unpack(part)[0]).float()),
            self._tokens if packed is None else packed,
        )
        if not embedded.isfinite().all():
            raise CdadError(NAN_EMBEDDINGS)
        return F.normalize(embedded, dim=1).numpy(force=True)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows for a batch, with every known class equally likely."""
        labels, targets = self.sample.labels[self.shown], len(self) - self.sources
        source = self.shown
        if len(labels):
            count = max(round(size * self._settings.source_share), 2)
            source = rng.choice(source, count, p=1 / np.bincount(labels)[labels] / self.classes)
        weights = np.full(targets, 1 / targets)
        if self.sample.taught is not None and self.sample.taught.any():
            taught = self.sample.taught / self.sample.taught.sum()
            weights += _TAUGHT_SHARE * (taught - weights)
        count = min(size - len(source), targets)
        return source, self.sources + rng.choice(targets, count, replace=False, p=weights)

    def augmented(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Each row's image or one of its views, with some of the tokens, mostly from one area."""
        picks = np.array([rng.choice([-1, *np.flatnonzero(self._owners == row)]) for row in rows])
        grid, prefix = self.runner.backbone.grid, self.runner.backbone.prefix
        places = np.indices((grid, grid)).reshape(2, -1).T / grid
        distances = np.linalg.norm(places - rng.random((len(rows), 1, 2)), axis=-1)
        order = np.argsort(distances + _SCATTER * rng.random(distances.shape), axis=1)
        patches = prefix + order[:, : max(round(self._settings.token_share * grid * grid), 1)]
        kept = np.hstack([np.tile(np.arange(prefix), (len(rows), 1)), patches])
        parts = [
            self.hardware.upload(_take(pool.flatten(0, 1), pool.shape[1] * at[of, None] + kept[of]))
            for pool, at, of in ((self._tokens, rows, picks < 0), (self._views, picks, picks >= 0))
        ]
        return _take(torch.cat(parts), np.argsort(np.argsort(picks >= 0, kind="stable"))).float()

    def small(self, rows: np.ndarray) -> Tensor:
        """The images as the decoder sees them."""
        missing = np.setdiff1d(rows, list(self._small)).astype(int)
        if len(missing):
            self._small |= dict(zip(missing.tolist(), self.sample.small(missing), strict=True))
        return self.hardware.upload(torch.stack([self._small[row] for row in rows.tolist()]))


def _take(values: Tensor, rows: np.ndarray) -> Tensor:
    # Apple's GPU could read the rows after they have been freed.
    index = torch.from_numpy(rows.ravel()).to(values.device, non_blocking=values.is_cuda)
    return values.index_select(0, index).view(*rows.shape, *values.shape[1:])
