"""The page's calls for why an image is where it is: evidence, heat maps and inpainting."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import Base64Bytes, Field
from typing_extensions import TypedDict

from cdad.common.errors import CdadError
from cdad.intake.pixels.decode import thumbnail
from cdad.project.assignments import Assignments
from cdad.queries import inspection, predict
from cdad.queries.evidence import Evidence, evidence, nearest_examples
from cdad.queries.gallery import Tile, tiles
from cdad.queries.levels import shown_columns, values_of
from cdad.queries.likeness import products
from cdad.queries.overview import data_url
from cdad.ui.calls.needs import Desk, Images, Posted, Viewer, existing_rows, with_labels

_NEAREST = 5
Share = Annotated[float, Field(ge=0, le=1)]
router = APIRouter()


class Inspected(Tile, Evidence):
    facts: list[tuple[str, str]]
    scene: inspection.Scene | None


@router.post("/inspect")
def inspect(desk: Viewer, row: Posted[int]) -> Inspected:
    project, assignments = desk.project, desk.project.assignments()
    existing_rows(project.target, [row])
    facts = {name: values_of(project, name, [row])[0] for name in shown_columns(project)}
    return {
        **tiles(project, assignments, [row])[0],
        **evidence(project, assignments, row),
        "facts": [(name, value) for name, value in facts.items() if value],
        "scene": inspection.surroundings(project, row),
    }


@router.post("/heat")
def heat(desk: Viewer, row: Posted[int], against: Posted[int | None] = None) -> list[str]:
    """For the image's own category. `against` another one, also for that against its own."""
    project, assignments = desk.project, desk.project.assignments()
    label = int(assignments.labels[existing_rows(project.target, [row])[0]])
    pairs = [(label, None)] if against is None else [(label, against), (against, label)]
    _check_category(assignments, pairs[-1][0])
    return _overlays(desk, row, [inspection.direction(project, assignments, *p) for p in pairs])


@router.post("/typical")
def typical(desk: Viewer, category: Posted[int]) -> list[tuple[int, str]]:
    """A category's most typical rows, each with its heat."""
    project, assignments = desk.project, desk.project.assignments()
    _check_category(assignments, category)
    towards = [inspection.direction(project, assignments, category)]
    rows = inspection.typical_rows(project, assignments, category)
    return [(row, _overlays(desk, row, towards)[0]) for row in rows]


class Fill(TypedDict):
    condition: str
    conditioning: int  # The row of the image that the hole was filled from.
    picture: str


class Inpainting(TypedDict):
    hole: inspection.Place
    fills: list[Fill]


@router.post("/inpaint")
def inpaint(
    desk: Viewer,
    row: Posted[int],
    hole: Posted[tuple[Share, Share] | None] = None,
    conditioning: Posted[int | None] = None,
) -> Inpainting:
    project = desk.project
    existing_rows(project.target, [row, row if conditioning is None else conditioning])
    rows = inspection.conditioning_rows(project, row, conditioning)
    with desk.site.heavy:
        hole, images = inspection.fills_of(project, rows, hole, desk.site.config.device)
    fills = [
        Fill(condition=name, conditioning=other, picture=data_url(thumbnail(image)))
        for name, other, image in zip(inspection.CONDITIONS, rows, images, strict=True)
    ]
    return {"hole": hole, "fills": fills}


class Tried(TypedDict):
    name: str
    picture: str
    gradCam: str
    scene: inspection.Scene | None
    label: int
    confidence: float
    rejected: bool
    alike: Images  # The nearest of the project's own.
    examples: Images


@router.post("/try_image")
def try_image(desk: Viewer, name: Posted[str], data: Posted[Base64Bytes]) -> Tried:
    """What the project makes of one image from anywhere."""
    project, assignments, site = desk.project, desk.project.assignments(), desk.site
    with site.heavy:
        found, jpeg = predict.one_image(project, assignments, data, name, site.config)
        label, feature = int(found.predictions.labels[0]), found.features[0]
        image, towards = (
            inspection.opened(jpeg),
            [inspection.direction(project, assignments, label)],
        )
        (hot,) = inspection.heat_of(project, image, found.subjects[0], towards, site.config.device)
    alike = np.argsort(-products(project.target.features, feature))[:_NEAREST]
    return {
        "name": name,
        "picture": data_url(jpeg),
        "gradCam": inspection.overlaid(image, hot),
        "scene": inspection.sought_in(jpeg, found.subjects[0]),
        "label": label,
        "confidence": float(found.predictions.confidence[0]),
        "rejected": bool(found.predictions.rejected[0]),
        "alike": with_labels(assignments, alike),
        "examples": nearest_examples(project, assignments, feature),
    }


def _check_category(assignments: Assignments, label: int) -> None:
    if label not in assignments.members:
        raise CdadError("That category is gone. Reload the page.")


def _overlays(desk: Desk, row: int, directions: list[np.ndarray]) -> list[str]:
    project, device = desk.project, desk.site.config.device
    image, subject = (
        inspection.opened(project.target.thumbnail(row)),
        inspection.subject_of(project, row),
    )
    with desk.site.heavy:
        maps = inspection.heat_of(project, image, subject, directions, device)
    return [inspection.overlaid(image, each) for each in maps]
