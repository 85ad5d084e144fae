"""Look for the subject inside an image that, as a whole, is like no category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from cdad.encode.augment import View
from cdad.encode.backbones.backbone import unpack
from cdad.encode.backbones.tail import last_step
from cdad.encode.runner import TrunkRunner
from cdad.intake.pixels.box import Rectangle, cropped
from cdad.intake.pixels.decode import square
from cdad.intake.scan import Picture
from cdad.model.embeddings import Embeddings
from cdad.model.learned import Learned
from cdad.model.likenesses import Likenesses

_WINDOWS = (3 / 14, 5 / 14, 7 / 14)  # Of the side. The best of each size gets a look of its own.
_GAIN = 0.1  # In the cosine to the nearest category, for a window to replace the whole.
_DETAIL = 3  # Windows are cut from a picture of so many times the network's side.
_PART = 64


@dataclass(frozen=True)
class Seeker:
    likenesses: Likenesses
    learned: Learned
    lead: TrunkRunner
    embed: Callable[[list[Picture]], Embeddings]

    def look_closer(
        self, pictures: Sequence[Picture], seen: Embeddings, features: np.ndarray
    ) -> np.ndarray:
        """Where a window fits far better, it takes the image's place in `seen` and `features`.

        Returns each image's window in shares of it, or zeros. No image depends on another.
        """
        boxes, fit = np.zeros((len(pictures), 4), np.float32), self.likenesses.fit(features)
        is_whole = np.array([not picture.is_a_box for picture in pictures], bool)
        doubted = np.flatnonzero(is_whole & (fit < self.likenesses.poor_fit))
        for rows in (doubted[start : start + _PART] for start in range(0, len(doubted), _PART)):
            own = [pictures[row] for row in rows]
            offered = self._promising(own)
            looks = self.embed(
                [within(p, box) for p, each in zip(own, offered, strict=True) for box in each]
            )
            found = self.learned.pile(looks)
            fits = self.likenesses.fit(found).reshape(len(rows), -1)
            better = np.flatnonzero(fits.max(axis=1) > fit[rows] + _GAIN)
            chosen = better * len(_WINDOWS) + fits.argmax(axis=1)[better]
            seen.put(rows[better], looks.take(chosen))
            features[rows[better]], boxes[rows[better]] = (
                found[chosen],
                offered.reshape(-1, 4)[chosen],
            )
        return boxes

    @torch.no_grad()
    def _promising(self, pictures: list[Picture]) -> np.ndarray:
        """[images, windows, 4]. The tail pools each window's patches alone, with no trunk pass."""
        backbone, grid, found = self.lead.backbone, self.lead.backbone.grid, []
        tail = backbone.tail.to(device := self.lead.hardware.device)
        directions = torch.from_numpy(self.likenesses.directions).to(device)
        for chunk in self.lead.stream(list(map(View, pictures)), lambda _: None):
            end, images = last_step(tail, unpack(chunk)[0].float())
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
    def pixels(side: int) -> np.ndarray:
        whole = Image.fromarray(picture.pixels(_DETAIL * side).transpose(1, 2, 0))
        place: Rectangle = tuple((box * _DETAIL * side).tolist())
        return square(cropped(whole, place), side)

    name = "-".join(str(round(1000 * share)) for share in box.tolist())
    return Picture(f"{picture.digest}_{name}", picture.path, pixels)
