"""How good a finished run's heat maps and inpainting are, beside their plainest rivals."""

import numpy as np
import torch
from PIL import Image, ImageStat
from torch.nn import functional as F

from cdad.encode.backbones.backbone import unpack
from cdad.intake.pixels.decode import square, squashed
from cdad.intake.scan import Picture
from cdad.model.geometry import evenly_spaced, unit
from cdad.pipeline.model import Embedded, Model
from cdad.project.assignments import Assignments
from cdad.project.store import Project
from cdad.queries.heat import heat_maps
from cdad.queries.inpainting import busiest_place, fill_hole, hole_mask
from cdad.queries.inspection import CONDITIONS, direction, opened
from cdad.queries.seeing import model_of
from cdad.train.decoder import MASK_GREY

PROBES = 32
_SIDE, _CELLS = 224, 14
_DELETED = 0.2  # Of the cells.


def heat_scores(project: Project, now: Assignments, count: int = PROBES) -> dict[str, float]:
    """The percentage of the heat on a category's own half, with two images side by side.

    Also how far the category's score falls when a fifth of an image is greyed out: the hottest, the
    hottest by a plain Grad-CAM of the embedding, or a random one.
    """
    model, target, rng = model_of(project, "cpu"), project.target, np.random.default_rng(0)
    after, halves, drops = target.embeddings[:], [], []
    for row in evenly_spaced(len(target), count):
        rows = row, rng.choice(np.flatnonzero(now.labels != now.labels[row]))
        image, other = (opened(jpeg).resize((_SIDE, _SIDE)) for jpeg in target.thumbnails(rows))
        towards = np.stack([direction(project, now, now.labels[each]) for each in rows])
        pair = Image.fromarray(np.hstack([np.array(image), np.array(other)]))
        for half, heat in enumerate(heat_maps(model.encoder, model.space, pair, towards)):
            halves.append(np.hsplit(heat, 2)[half].sum() / max(heat.sum(), 1e-9))

        plain = _plain_grad_cam(model, image, after[now.labels == now.labels[row]].mean(axis=0))
        (heat,) = heat_maps(model.encoder, model.space, image, towards[:1])
        blanked = [
            _without_hottest(image, each) for each in (heat, plain, rng.random((_CELLS,) * 2))
        ]
        scores = _embedded(model, [image, *blanked]).features @ towards[0]
        drops.append(scores[0] - scores[1:])
    names = ("drop_hottest", "drop_plain", "drop_random")
    found = dict(zip(names, np.mean(drops, axis=0).tolist(), strict=True))
    return found | {"own_half": 100 * float(np.mean(halves))}


def _plain_grad_cam(model: Model, image: Image.Image, centre: np.ndarray) -> np.ndarray:
    runner = model.encoder.primary
    pixels = torch.from_numpy(square(image, runner.backbone.side))[None]
    tokens = unpack(runner.compute(pixels))[0].float().requires_grad_()
    embedding = F.normalize((model.encoder.trained or runner.backbone.trainable)(tokens))[0]
    (gradient,) = torch.autograd.grad(embedding @ torch.from_numpy(centre), tokens)
    patches, weights = (each[0, runner.backbone.prefix :].detach() for each in (tokens, gradient))
    return (patches @ weights.mean(dim=0)).view(runner.backbone.grid, -1).numpy()


def _without_hottest(image: Image.Image, heat: np.ndarray) -> Image.Image:
    cells = np.array(Image.fromarray(heat.astype(np.float32)).resize((_CELLS, _CELLS)))
    hidden = (-cells).ravel().argsort().argsort().reshape(cells.shape) < _DELETED * cells.size
    mask = Image.fromarray(hidden).resize(image.size)
    return Image.composite(Image.new("RGB", image.size, (MASK_GREY,) * 3), image, mask)


def inpainting_scores(project: Project, unseen: list[Image.Image]) -> dict[str, float]:
    """On images that the run never saw: each fill's PSNR in the hole, and that of the mean colour.

    Also the percentages in which the similar image's fill is more like the original, to the
    untrained backbone, than the different image's and than the mean colour.
    """
    model, target, results = model_of(project, "cpu"), project.target, []
    features = target.features[:]
    for image, feature in zip(unseen, _embedded(model, unseen).features, strict=True):
        ranked = np.argsort(-features @ feature)
        others = map(opened, target.thumbnails(ranked[[0, -1]]))
        hole = hole_mask(image.size, busiest_place(image))
        fills = fill_hole(model.encoder, model.decoder, image, hole, [image, *others])
        colour = tuple(map(round, ImageStat.Stat(image, Image.fromarray(~hole)).mean))
        plain = Image.new("RGB", image.size, colour)
        fills.append(Image.composite(plain, image, Image.fromarray(hole)))
        errors = [
            np.square((np.array(f, float) - np.array(image))[hole] / 255).mean() for f in fills
        ]
        original, similar, *rivals = unit(_embedded(model, [image, *fills[1:]]).embeddings.before)
        wins = 100.0 * (similar @ original > rivals @ original)
        results.append([*-10 * np.log10(np.maximum(errors, 1e-6)), *wins])
    names = [f"psnr_{name}" for name in (*CONDITIONS, "mean_colour")]
    names += ["beats_different", "beats_mean_colour"]
    return dict(zip(names, np.mean(results, axis=0).tolist(), strict=True))


def _embedded(model: Model, images: list[Image.Image]) -> Embedded:
    def picture(image: Image.Image) -> Picture:
        return Picture("", "", lambda side: squashed(image, side))

    return model.embed(list(map(picture, images)))
