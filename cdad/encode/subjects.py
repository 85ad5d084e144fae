"""Look for the subject inside an image that, as a whole, is like no category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from cdad.common.progress import Advance, ignore
from cdad.encode.augment import Augmentation
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.trainable import last_step
from cdad.encode.encoder import Encoder
from cdad.intake.pixels.box import Rectangle, cropped
from cdad.intake.pixels.decode import square
from cdad.intake.scan import Picture, Side
from cdad.model.embeddings import Embeddings
from cdad.model.geometry import means, quantile, renumber, sums, unit
from cdad.model.space import Space

_CAMERAS = np.log([1, 5 / 4, 4 / 3, 3 / 2, 16 / 9])
_ROUNDING = 0.02
_MORE_CROPPED = 0.3
_POOR = 1 / 8  # The share of a target that fits its category least.
_WINDOWS = (3 / 14, 5 / 14, 7 / 14)  # Of the side. The best of each size gets a pass of its own.
_GAIN = 0.1  # In the cosine to the nearest category, for a window to replace the whole.
_DETAIL = 3  # Windows are cut from a picture of so many times the network's side.
_PART = 64


def are_crops_and_scenes(source: Side, target: Side) -> bool:
    """A crop has its subject's shape, and a whole photo has one of a camera's few."""

    def cropped_share(side: Side) -> float:
        shapes = np.abs(side.traits()["shape"].astype(float))
        is_odd = np.abs(shapes[:, None] - _CAMERAS).min(axis=1) > _ROUNDING
        is_a_box = np.array([picture.is_a_box for picture in side.pictures], bool)
        return float(np.sum(is_odd | is_a_box) / max(len(shapes), 1))

    return cropped_share(source) - cropped_share(target) > _MORE_CROPPED


@dataclass(frozen=True)
class SubjectSearch:
    """What each category looks like, going by the images that plainly belong to it."""

    centres: np.ndarray  # In the features.
    directions: np.ndarray  # In the untrained embeddings, from their mean.
    poor_fit: float  # An image that is less like any centre is searched.

    @classmethod
    def of(cls, features: np.ndarray, untrained: np.ndarray, labels: np.ndarray) -> "SubjectSearch":
        labels = renumber(labels)
        fit = np.einsum("nd,nd->n", features, unit(sums(features, labels)[labels] - features))
        plain = fit >= (poor_fit := quantile(fit, share=_POOR))
        labels, untrained = renumber(labels[plain]), untrained.astype(np.float32)
        directions = unit(means(untrained[plain], labels) - untrained.mean(axis=0))
        return cls(unit(sums(features[plain], labels)), directions, poor_fit)

    def refine(
        self,
        pictures: Sequence[Picture],
        embeddings: Embeddings,
        features: np.ndarray,
        allowed: np.ndarray,
        encoder: Encoder,
        space: Space,
        advance: Advance = ignore,
    ) -> np.ndarray:
        """Where a window fits far better, it replaces the image in `embeddings` and `features`.

        Returns each image's window in shares of it, or zeros. No image depends on another.
        """
        boxes, fit = np.zeros((len(pictures), 4), np.float32), self._fit(features)
        is_whole = np.array([not picture.is_a_box for picture in pictures], bool)
        doubted = np.flatnonzero(allowed & is_whole & (fit < self.poor_fit))
        for rows in (doubted[start : start + _PART] for start in range(0, len(doubted), _PART)):
            own = [pictures[row] for row in rows]
            offered = self._promising(own, encoder)
            crops = [within(p, box) for p, each in zip(own, offered, strict=True) for box in each]
            embedded = encoder.embed(crops, lambda _: advance(0))
            found = space.features(embedded, "target")
            fits = self._fit(found).reshape(len(rows), -1)
            better = np.flatnonzero(fits.max(axis=1) > fit[rows] + _GAIN)
            chosen = better * len(_WINDOWS) + fits.argmax(axis=1)[better]
            embeddings.put(rows[better], embedded.take(chosen))
            features[rows[better]] = found[chosen]
            boxes[rows[better]] = offered.reshape(-1, 4)[chosen]
        return boxes

    def _fit(self, features: np.ndarray) -> np.ndarray:
        return (features @ self.centres.T).max(axis=1)

    @torch.no_grad()
    def _promising(self, pictures: list[Picture], encoder: Encoder) -> np.ndarray:
        """[images, windows, 4]. The last block pools each window's cached patches alone."""
        backbone, grid, found = encoder.primary.backbone, encoder.primary.backbone.grid, []
        trainable = backbone.trainable.to(device := encoder.primary.hardware.device)
        directions = torch.from_numpy(self.directions).to(device)
        for chunk in encoder.primary.stream(list(map(Augmentation, pictures)), ignore):
            end, images = last_step(trainable, unpack(chunk)[0].float())
            for tokens in images:
                patches = tokens[backbone.prefix :].reshape(grid, grid, -1)
                for size in (max(round(share * grid), 1) for share in _WINDOWS):
                    windows = (
                        patches.unfold(0, size, 1).unfold(1, size, 1).flatten(3).flatten(0, 1).mT
                    )
                    prefix = tokens[: backbone.prefix].expand(len(windows), -1, -1)
                    pooled = F.normalize(end(torch.cat([prefix, windows], dim=1)))
                    best = ((pooled - pooled.mean(dim=0)) @ directions.T).amax(dim=1).argmax()
                    top, left = divmod(int(best), grid - size + 1)
                    found.append((left, top, size, size))
        return (np.array(found, np.float32) / grid).reshape(len(pictures), -1, 4)


def within(picture: Picture, box: np.ndarray) -> Picture:
    """The part of a picture inside `box`, which is in shares of it."""

    def pixels(side: int) -> np.ndarray:
        whole = Image.fromarray(picture.pixels(_DETAIL * side).transpose(1, 2, 0))
        place: Rectangle = tuple((box * _DETAIL * side).tolist())
        return square(cropped(whole, place), side)

    name = "-".join(str(round(1000 * share)) for share in box.tolist())
    return Picture(f"{picture.digest}_{name}", picture.path, pixels)
