"""The training sample's tokens, and the batches and augmentations drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cdad.common.errors import CdadError
from cdad.common.progress import Advance, Report, counter
from cdad.encode.augment import CHANGES, Augmentation
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.trainable import run_trainable
from cdad.encode.encoder import NAN_EMBEDDINGS, embed
from cdad.encode.hardware import Batches
from cdad.encode.runner import Runner
from cdad.intake.scan import Picture, in_threads
from cdad.model.embeddings import Embeddings, Task
from cdad.model.geometry import class_sample, evenly_spaced, sums, unit
from cdad.model.metric_learning import fit_space
from cdad.settings import VETTED_IMAGES, Change, Config
from cdad.train.decoder import SIDE, Patches

_CHUNK, _GPU_CHUNK = 16, 64
_HELD_OUT_EVERY = 5
_HELD_OUT = (6, 200)  # Fewer would tell nothing, and more are better spent on training.
_LEAST_OF_SOURCE = 0.2  # Of the augmentations.
_MOST_LOST = 0.15  # Of the images that were recognised before a change.
_WITHOUT_LABELS: tuple[Change, ...] = ("crop", "warp", "light")
_CHECKED_SHARE = 0.35  # Of the chance of being drawn, set apart for the rows that a person checked.
_SCATTER = 1.5  # How far chance outweighs nearness in choosing tokens.


@dataclass(frozen=True)
class Dataset:
    """The pictures that a model is fitted to. Rows count the source first, then the target."""

    source: list[Picture]
    labels: np.ndarray  # They number the classes from 0. A source image without a label has -1.
    target: list[Picture]  # Distinct, and in an order that makes any first part a fair sample.
    excluded: np.ndarray  # Whether each target image is kept out of training, as junk is.
    checked: np.ndarray | None = None  # Whether a person has checked each target image.
    traits: np.ndarray | None = None  # Plain measures of all pictures, by which junk is told.
    has_scenes: bool = False  # Whether to look for the subjects inside the target's images.

    @property
    def pictures(self) -> list[Picture]:
        return self.source + self.target

    def sample(self, most: int) -> tuple["Dataset", np.ndarray]:
        """About `most` pictures, with every class and none that is excluded. Also their rows."""
        source = np.flatnonzero(self.labels >= 0)
        source = source[class_sample(self.labels[source], max(most // 3, most - len(self.target)))]
        target = np.flatnonzero(~self.excluded)[: max(most - len(source), most // 2)]
        rows = np.concatenate([source, len(self.source) + target])
        return self.take(rows), rows

    def take(self, rows: np.ndarray) -> "Dataset":
        source, target = (
            rows[rows < len(self.source)],
            rows[rows >= len(self.source)] - len(self.source),
        )
        return Dataset(
            [self.source[row] for row in source],
            self.labels[source],
            [self.target[row] for row in target],
            self.excluded[target],
            None if self.checked is None else self.checked[target],
        )

    def task(self, embeddings: Embeddings) -> Task:
        """From the embeddings of all its pictures."""
        source, target = embeddings.split(len(self.source))
        if (self.labels < 0).any():
            source = source.take(np.flatnonzero(self.labels >= 0))
        return Task(source, self.labels[self.labels >= 0], target)


def held_out_rows(labels: np.ndarray) -> np.ndarray:
    """A fifth of each class that has three images or more. The order is by content hash."""
    ranks = np.zeros(len(labels), int)
    for label in np.unique(labels):
        ranks[labels == label] = np.arange(np.sum(labels == label))
    rows = np.flatnonzero(ranks % _HELD_OUT_EVERY == 2)
    rows = np.sort(rows[np.argsort(ranks[rows], kind="stable")][: _HELD_OUT[1]])
    return rows if len(rows) >= _HELD_OUT[0] else rows[:0]


class TrainingData:
    """The frozen blocks' tokens of a sample and of its augmentations, kept in memory."""

    def __init__(self, sample: Dataset, runner: Runner, config: Config, advance: Advance):
        self.sample = sample
        self.runner = runner
        self.hardware = runner.hardware
        self.sources = len(sample.source)
        self.classes = int(sample.labels.max(initial=-1)) + 1
        self.held_out = held_out_rows(sample.labels)[: None if config.train.guard else 0]
        self.shown = np.setdiff1d(np.arange(self.sources), self.held_out)
        # Merged tokens are one more change to learn from. A smaller picture's would not fit.
        self._fast = runner.allows_fast_pass and not runner.backbone.prefix
        self.changes: tuple[Change, ...] = ()
        self._settings = config.train
        self._batches = Batches(_GPU_CHUNK if self.hardware.is_cuda else _CHUNK)
        self._pictures = sample.pictures
        self._small: dict[int, Tensor] = {}
        self._tokens = runner.packed([*map(Augmentation, self._pictures)], advance)
        self._augmented, self._owners = self._tokens[:0], np.zeros(0, int)
        self.untrained = self._untrained(self._tokens)

    def __len__(self) -> int:
        return len(self._pictures)

    def augment(self, progress: Report) -> None:
        """Make the pool of augmentations, of both domains. Each costs a pass of the backbone."""
        settings = self._settings
        count = settings.view_count(len(self))
        advance = counter(
            progress, "views", count + settings.vetting_count(self.sources, len(self))
        )
        changes, tried = self._harmless_changes(advance)
        if not changes:
            return
        of_source = round(count * max(self.sources / len(self), _LEAST_OF_SOURCE))
        of_source = of_source if self.sources else 0
        sides = (self.shown, of_source), (np.arange(self.sources, len(self)), count - of_source)
        drawn = [(rows[n % len(rows)], n // len(rows)) for rows, most in sides for n in range(most)]
        pool = tried + [
            (row, Augmentation.drawn(self._pictures[row], changes, n)) for row, n in drawn
        ]
        if pool:
            advance(-len(tried))  # They come again, from the cache.
            self._augmented = self.runner.packed([one for _, one in pool], advance, self._fast)
            self._owners, self.changes = np.array([row for row, _ in pool]), changes

    def _harmless_changes(
        self, advance: Advance
    ) -> tuple[tuple[Change, ...], list[tuple[int, Augmentation]]]:
        """A change is refused if it makes source images look like another class.

        Also returns the augmentations that the others were tried on, with their rows.
        """
        if self._settings.changes != "auto":
            return self._settings.changes, []
        if not self._settings.vetting_count(self.sources, len(self)):
            return _WITHOUT_LABELS, []
        task = self.sample.task(self.untrained.without_auxiliary())
        labels, space = task.labels, fit_space(task, None)
        features = space.features(task.source, "source")
        rows = self.shown[class_sample(labels[self.shown], VETTED_IMAGES)]
        rows = rows[evenly_spaced(len(rows), VETTED_IMAGES)]
        # An image is not its own example, unless its class has no other.
        own = (np.bincount(labels)[labels[rows]] > 1)[:, None] * features[rows]
        totals = np.tile(sums(features, labels), (len(rows), 1, 1))
        totals[np.arange(len(rows)), labels[rows]] -= own

        def recognised(*changes: Change) -> tuple[list[Augmentation], int]:
            images = [Augmentation(self.sample.source[row], changes) for row in rows]
            found = space.features(embed(images, self.runner, None, advance, self._fast), "source")
            classes = np.einsum("rcd,rd->rc", unit(totals), found).argmax(axis=1)
            return images, int(np.sum(classes == labels[rows]))

        plain, kept, tried = recognised()[1], [], list[tuple[int, Augmentation]]()
        for change in CHANGES:
            images, right = recognised(change)
            if plain - right <= _MOST_LOST * plain:
                kept.append(change)
                tried += zip(rows.tolist(), images, strict=True)
        return tuple(kept), tried

    def pairs(self) -> tuple[Embeddings, Embeddings] | None:
        """Of the images that have augmentations, and of those."""
        if not len(self._owners):
            return None
        return self.untrained.take(self._owners), self._untrained(self._augmented)

    def _untrained(self, packed: Tensor) -> Embeddings:
        trainable, dtype = (
            self.runner.backbone.trainable.to(self.hardware.device),
            self.hardware.dtype,
        )
        before = self.embed_all(lambda tokens: run_trainable(trainable, tokens, dtype), packed)
        return Embeddings(before, before, unpack(packed)[1].flatten(1).numpy(force=True).copy())

    def tensor(self, values: np.ndarray) -> Tensor:
        return self.hardware.upload(torch.from_numpy(values))

    @torch.no_grad()
    def embed_all(
        self, trainable: Callable[[Tensor], Tensor], packed: Tensor | None = None
    ) -> np.ndarray:
        """Unit rows, of the images unless other tokens are given."""
        embedded = self._batches.through(
            lambda part: trainable(self.hardware.upload(unpack(part)[0]).float()),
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
        if self.sample.checked is not None and self.sample.checked.any():
            checked = self.sample.checked / self.sample.checked.sum()
            weights += _CHECKED_SHARE * (checked - weights)
        count = min(size - len(source), targets)
        return source, self.sources + rng.choice(targets, count, replace=False, p=weights)

    def augmented(self, rows: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Each row's image or an augmentation of it, with some tokens, mostly from one area."""
        picks = np.array([rng.choice([-1, *np.flatnonzero(self._owners == row)]) for row in rows])
        grid, prefix = self.runner.backbone.grid, self.runner.backbone.prefix
        places = np.indices((grid, grid)).reshape(2, -1).T / grid
        distances = np.linalg.norm(places - rng.random((len(rows), 1, 2)), axis=-1)
        order = np.argsort(distances + _SCATTER * rng.random(distances.shape), axis=1)
        patches = prefix + order[:, : max(round(self._settings.token_share * grid * grid), 1)]
        kept = np.hstack([np.tile(np.arange(prefix), (len(rows), 1)), patches])
        parts = [
            self.hardware.upload(_take(pool.flatten(0, 1), pool.shape[1] * at[of, None] + kept[of]))
            for pool, at, of in (
                (self._tokens, rows, picks < 0),
                (self._augmented, picks, picks >= 0),
            )
        ]
        return _take(torch.cat(parts), np.argsort(np.argsort(picks >= 0, kind="stable"))).float()

    def patches(self, rows: np.ndarray) -> Patches:
        """The images as the decoder sees them, with small pictures."""
        missing = np.setdiff1d(rows, list(self._small)).astype(int).tolist()
        decoded = in_threads(lambda row: self._pictures[row].pixels(SIDE), missing)
        for row, pixels in zip(missing, decoded, strict=True):
            self._small[row] = torch.from_numpy(pixels) / 255
        small = torch.stack([self._small[row] for row in rows.tolist()])
        tokens = unpack(_take(self._tokens, rows))[0][:, self.runner.backbone.prefix :]
        return Patches(self.hardware.upload(small), self.hardware.upload(tokens).float())


def _take(values: Tensor, rows: np.ndarray) -> Tensor:
    # Apple's GPU could read the rows after they have been freed.
    index = torch.from_numpy(rows.ravel()).to(values.device, non_blocking=values.is_cuda)
    return values.index_select(0, index).view(*rows.shape, *values.shape[1:])
