"""A project's images as the inspector shows them. It needs the backbones, but not the originals.

torch is imported where it is used, so that the page starts without waiting for it.
"""

import io
from collections.abc import Sequence
from typing import Any, NotRequired

import numpy as np
from PIL import Image, ImageOps
from typing_extensions import TypedDict

from cdad.common.errors import CdadError
from cdad.intake.pixels.decode import original_size, thumbnail
from cdad.model.geometry import evenly_spaced, unit
from cdad.project.assignments import ASIDE, Assignments
from cdad.project.batches import subjects_of
from cdad.project.store import Project
from cdad.queries.evidence import evidence
from cdad.queries.likeness import centre_of, likeness_to, typicality
from cdad.queries.overview import data_url
from cdad.queries.seeing import model_of

Place = tuple[float, float]  # From the left and from the top, in shares of a picture.
CONDITIONS = ("itself", "similar", "different")
_TYPICAL, _MOST_RANKED = 6, 2000


class Scene(TypedDict):
    """The picture around a box or a sought subject, and that in shares of it."""

    picture: str
    box: list[float]
    sought: NotRequired[bool]


def surroundings(project: Project, row: int) -> Scene | None:
    target, (cut,) = project.target, project.target.cuts_of([row])
    if cut and cut.box and (scene := target.scene(row, cut)):
        return {"picture": data_url(scene), "box": (np.array(cut.box) / (cut.size * 2)).tolist()}
    return sought_in(target.thumbnail(row), subject_of(project, row))


def sought_in(jpeg: bytes, box: np.ndarray) -> Scene | None:
    return {"picture": data_url(jpeg), "box": box.tolist(), "sought": True} if box.any() else None


def subject_of(project: Project, row: int) -> np.ndarray:
    target = project.target
    batch = target.batches[target.batch_numbers(np.array(row))]
    return subjects_of(project.path, batch)[row - target.rows(batch)[0]]


def opened(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg)).convert("RGB")


def direction(
    project: Project, assignments: Assignments, label: int, against: int | None = None
) -> np.ndarray:
    """In the space: to a category's centre, from another's or else from the middle of them all."""
    features = project.target.features
    if against is None:
        origin = features[evenly_spaced(len(features), _MOST_RANKED)].mean(axis=0)
    else:
        origin = _centre(project, assignments, against)
    return _centre(project, assignments, label) - origin


def _centre(project: Project, assignments: Assignments, label: int) -> np.ndarray:
    if len(assignments.members[label]):
        return centre_of(project, assignments, label)
    if len(examples := np.flatnonzero(assignments.source == label)):
        return unit(project.source.features[examples[:_MOST_RANKED]].mean(axis=0))
    if len(examples := np.flatnonzero(project.inherited.labels(assignments) == label)):
        return unit(project.inherited.features[examples[:_MOST_RANKED]].mean(axis=0))
    raise CdadError(f"{assignments.names()[label]} has no images to compare with.")


def heat_of(
    project: Project,
    image: Image.Image,
    subject: np.ndarray,
    directions: Sequence[np.ndarray],
    device: str,
) -> list[np.ndarray]:
    """For each direction, in the image's shape. If its `subject` was sought, only that has heat."""
    from cdad.queries.heat import heat_maps

    model, window = model_of(project, device), subject if subject.any() else np.array([0, 0, 1, 1])
    left, top, right, bottom = (window * (image.size * 2)).round().astype(int).tolist()
    part = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    found = []
    for cells in heat_maps(model.encoder, model.space, part, np.stack(directions)):
        whole = Image.new("F", image.size)
        whole.paste(
            Image.fromarray(cells).resize(part.size, Image.Resampling.BILINEAR), (left, top)
        )
        found.append(np.array(whole))
    return found


def overlaid(image: Image.Image, heat: np.ndarray) -> str:
    """As a data URL. What is cold is dimmed, and the picture stays clear under what is hot."""
    strength = Image.fromarray((255 * heat).astype(np.uint8))
    colours = ImageOps.colorize(strength, "#0f172a", "#ef2020", mid="#fde047", midpoint=150)
    opacity = strength.point(lambda value: 70 + abs(value - 130) // 2)
    return data_url(thumbnail(Image.composite(colours, image, opacity)))


def typical_rows(project: Project, assignments: Assignments, label: int) -> list[int]:
    members = assignments.members[label]
    members = members[evenly_spaced(len(members), _MOST_RANKED)]
    return members[np.argsort(-typicality(project, assignments, members))[:_TYPICAL]].tolist()


def conditioning_rows(project: Project, row: int, chosen: int | None = None) -> list[int]:
    """The image itself, the `chosen` one or else its nearest other, and the one least like it."""
    likeness = likeness_to(project, row)
    different = int(likeness.argmin())
    likeness[project.target.content == project.target.content[row]] = -np.inf
    nearest = int(likeness.argmax()) if np.isfinite(likeness).any() else row
    return [row, nearest if chosen is None else chosen, different]


def fills_of(
    project: Project, rows: list[int], centre: Place | None, device: str
) -> tuple[Place, list[Image.Image]]:
    """Where the hole in the first of `rows` is, and that image filled from each of them."""
    from cdad.queries.inpainting import busiest_place, fill_hole, hole_mask

    model, images = model_of(project, device), list(map(opened, project.target.thumbnails(rows)))
    centre = centre or busiest_place(images[0])
    hole = hole_mask(images[0].size, centre)
    return centre, fill_hole(model.encoder, model.decoder, images[0], hole, images)


def explain(
    project: Project,
    assignments: Assignments,
    row: int,
    label: int,
    *,
    against: int | None = None,
    centre: Place | None = None,
    conditioning: int | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """All that the inspector shows, with the pictures at the size of the image's original."""
    from cdad.queries.inpainting import hole_mask

    target, names, found = project.target, assignments.names(), evidence(project, assignments, row)
    image, towards = opened(target.thumbnail(row)), direction(project, assignments, label, against)
    (heat,) = heat_of(project, image, subject_of(project, row), [towards], device)
    rows = conditioning_rows(project, row, conditioning)
    centre, fills = fills_of(project, rows, centre, device)
    size, rivals = original_size(image), found["candidates"][1:]
    return {
        "reason": found["reason"],
        "runner_up": names[rivals[0]["label"]] if rivals else None,
        "untrained": found["untrained"],
        "neighbours": target.paths_of([near for near, _ in found["neighbours"]]),
        "labelled": project.source.paths_of([near for near, _ in found["examples"]]),
        "typical": target.paths_of(
            [] if label == ASIDE else typical_rows(project, assignments, label)
        ),
        "heat": np.array(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR)),
        "hole": hole_mask(size, centre),
        "companions": dict(zip(CONDITIONS, target.paths_of(rows), strict=True)),
        "fills": {name: fill.resize(size) for name, fill in zip(CONDITIONS, fills, strict=True)},
    }
