"""Why one image is where it is. It needs only the run folder and the backbone, not the originals.

torch is imported where it is used, so that the page starts without waiting for it.
"""

import io
from typing import TYPE_CHECKING, NotRequired

import numpy as np
from PIL import Image, ImageOps
from scipy.special import softmax
from typing_extensions import TypedDict

from cdad.intake.pixels.decode import square, thumbnail
from cdad.model.geometry import evenly_spaced, unit
from cdad.project.assignments import Assignments
from cdad.project.batches import subjects_of
from cdad.project.fitted import classes_of, examples
from cdad.project.store import Project
from cdad.queries.likeness import likeness_to
from cdad.queries.overview import data_url
from cdad.queries.seeing import model_of, picture_in_thumbnail

if TYPE_CHECKING:
    from cdad.train.decoder import Decoder

_NEIGHBOURS = 5
_PROFILE_ROWS = 8
_MOST_AVERAGED = 2000
_MOST_DECODED = 250  # Of each domain.
_CAPTIONS = ("itself", "similar", "different")


class Resemblance(TypedDict):
    neighbours: list[tuple[int, int]]  # The nearest source rows, each with its class.
    profile: list[tuple[int, float]]  # The likeliest classes, each with its share.


class Scene(TypedDict):
    """The picture around a box or a sought subject, and that in shares of it."""

    picture: str
    box: list[float]
    sought: NotRequired[bool]


class Frame(TypedDict):
    caption: str
    picture: str
    psnr: float | None
    conditioning: NotRequired[int]  # The row of the image that the hole was filled from.


class Explanation(TypedDict):
    gradCam: str
    inpainting: list[Frame]


def describe(project: Project, assignments: Assignments, feature: np.ndarray) -> Resemblance:
    rows, labels = examples(assignments)
    cosines = project.source.features[rows].reshape(-1, len(feature)) @ feature
    centres = unit(classes_of(project, assignments).centroids)
    logits = centres @ feature / project.config.losses.temperature
    profile, ids = softmax(logits) if len(logits) else logits, assignments.classes.tolist()
    nearest, likeliest = np.argsort(-cosines)[:_NEIGHBOURS], np.argsort(-profile)[:_PROFILE_ROWS]
    return {
        "neighbours": [(int(rows[n]), ids[labels[n]]) for n in nearest],
        "profile": [(ids[c], float(profile[c])) for c in likeliest],
    }


def surroundings(project: Project, row: int) -> Scene | None:
    target, (cut,) = project.target, project.target.cuts_of([row])
    if cut and cut.box and (scene := target.scene(row, cut)):
        return {"picture": data_url(scene), "box": (np.array(cut.box) / (cut.size * 2)).tolist()}
    batch = target.batches[target.batch_numbers(np.array(row))]
    return sought_in(
        target.thumbnail(row), subjects_of(project.path, batch)[row - target.rows(batch)[0]]
    )


def sought_in(jpeg: bytes, box: np.ndarray) -> Scene | None:
    return {"picture": data_url(jpeg), "box": box.tolist(), "sought": True} if box.any() else None


def decoder_of(project: Project, device: str) -> "Decoder":
    """The trained one, or else a linear one that is fitted to the project's thumbnails."""
    import torch

    from cdad.train.decoder import SIDE, linear_decoder

    def fitted() -> "Decoder":
        sides = [side for side in (project.source, project.target) if len(side)]
        samples = [(side, evenly_spaced(len(side), _MOST_DECODED)) for side in sides]
        jpegs = [jpeg for side, rows in samples for jpeg in side.thumbnails(rows)]
        pixels = np.stack([picture_in_thumbnail(jpeg).pixels(SIDE) for jpeg in jpegs])
        embeddings = np.concatenate([side.embeddings[rows] for side, rows in samples])
        return linear_decoder(embeddings, lambda rows: torch.from_numpy(pixels[rows]) / 255)

    return model_of(project, device).decoder or project.remembered(linear_decoder, None, fitted)


def explain(
    project: Project, assignments: Assignments, row: int, device: str = "auto"
) -> Explanation:
    jpeg, others = project.target.thumbnail(row), conditioning_rows(project, row)
    return explain_thumbnail(project, assignments, jpeg, assignments.labels[row], others, device)


def explain_thumbnail(
    project: Project,
    assignments: Assignments,
    jpeg: bytes,
    label: int,
    others: list[int],
    device: str,
) -> Explanation:
    """Without `others` as conditioning images, nothing is inpainted."""
    from cdad.queries.explanations import explain_picture

    model, image = model_of(project, device), Image.open(io.BytesIO(jpeg)).convert("RGB")
    after, members, items = project.target.embeddings, assignments.members[label], project.target
    if not len(members):
        members, items = np.flatnonzero(assignments.source == label), project.source
    origin = after[evenly_spaced(len(after), _MOST_AVERAGED)].mean(axis=0)
    members = members[evenly_spaced(len(members), _MOST_AVERAGED)]
    found = explain_picture(
        model.encoder,
        decoder_of(project, device) if others else None,
        square(image, model.encoder.primary.backbone.side),
        origin=origin,
        centre=items.embeddings[members].mean(axis=0) if len(members) else origin,
        conditions=after[np.array(others, int)],
    )
    shape = ImageOps.contain(image, (224, 224)).size

    def frame(caption: str, pixels: np.ndarray, psnr: float | None = None) -> Frame:
        picture = Image.fromarray(pixels.transpose(1, 2, 0)).resize(shape)
        return {"caption": caption, "picture": data_url(thumbnail(picture)), "psnr": psnr}

    strip = (
        [frame("original", found.original), frame("masked", found.masked)] if found.fills else []
    )
    strip += [
        frame(caption, fill.pixels.numpy(), fill.psnr) | {"conditioning": other}
        for caption, fill, other in zip(_CAPTIONS, found.fills, others, strict=False)
    ]
    return {
        "gradCam": data_url(thumbnail(_overlay(image.resize(shape), found.heat))),
        "inpainting": strip,
    }


def conditioning_rows(project: Project, row: int) -> list[int]:
    """The image itself, its nearest neighbour, and the image least like it."""
    likeness = likeness_to(project, row)
    different = int(likeness.argmin())
    likeness[row] = -np.inf
    return [row, int(likeness.argmax()), different]


def _overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    strength = Image.fromarray((255 * heat).astype(np.uint8)).resize(
        image.size, Image.Resampling.BICUBIC
    )
    colours = ImageOps.colorize(strength, "#1e3a8a", "#ef2020", mid="#fde047")
    return Image.composite(colours, image, strength.point(lambda value: 70 + value // 3))
