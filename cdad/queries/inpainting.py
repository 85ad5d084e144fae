"""The inpainting preview: a hole in one picture, filled from each of some others."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from cdad.encode.backbones.backbone import unpack
from cdad.encode.encoder import Encoder
from cdad.intake.pixels.decode import square, squashed
from cdad.train.decoder import MASK_GREY, Decoder, Patches


def hole_mask(size: tuple[int, int], centre: tuple[float, float]) -> np.ndarray:
    """Half of the width and of the height, as near to `centre` as fits. That is in shares."""
    across, down = (
        np.abs((np.arange(length) + 0.5) / length - np.clip(middle, 0.25, 0.75)) <= 0.25
        for length, middle in zip(size, centre, strict=True)
    )
    return np.outer(down, across)


def busiest_place(image: Image.Image) -> tuple[float, float]:
    """For a hole that shows something, and leaves enough of the subject to go by."""
    busy = np.abs(np.diff(squashed(image, 65)[:, :64].astype(float))).sum(axis=0)
    places = [(0.75, 0.5), (0.25, 0.5), (0.5, 0.75), (0.5, 0.25)]
    return max(places, key=lambda place: busy[hole_mask((64, 64), place)].sum())


@torch.no_grad()
def fill_hole(
    encoder: Encoder,
    decoder: Decoder | None,
    image: Image.Image,
    hole: np.ndarray,
    conditioning: Sequence[Image.Image],
) -> list[Image.Image]:
    """The image, filled from each conditioning image. Not even the backbone sees into the hole."""
    runner, mask = encoder.primary, Image.fromarray(hole)
    backbone, device = runner.backbone, runner.hardware.device
    masked = Image.composite(Image.new("RGB", image.size, (MASK_GREY,) * 3), image, mask)
    pictures = [masked, *conditioning]
    seen = torch.from_numpy(np.stack([square(picture, backbone.side) for picture in pictures]))
    tokens = unpack(runner.compute(seen))[0].float()
    embeddings = (encoder.trained or backbone.trainable).to(device)(tokens[1:])

    side, count = max(*image.size, backbone.side), len(conditioning)
    pixels = torch.from_numpy(np.stack([squashed(picture, side) for picture in pictures]))
    pixels, patches = pixels.to(device) / 255, tokens[:, backbone.prefix :]
    # Resizing has spread the grey a little.
    reach = np.array(mask.convert("L").resize((side, side), Image.Resampling.LANCZOS)) > 0
    holes = torch.from_numpy(reach).to(device).float().expand(count, 1, -1, -1)
    own = Patches(pixels[:1].expand(count, -1, -1, -1), patches[:1].expand(count, -1, -1))
    decoder = (decoder or Decoder(backbone.width)).to(device).eval()
    filled = decoder(own, holes, Patches(pixels[1:], patches[1:]), embeddings)
    fills = (255 * filled).round().byte().permute(0, 2, 3, 1).numpy(force=True)
    return [
        Image.composite(Image.fromarray(fill).resize(image.size), image, mask) for fill in fills
    ]
