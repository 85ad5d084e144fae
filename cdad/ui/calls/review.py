"""The page's calls for looking at a finished run: its cards, gallery, searches and map."""

import secrets
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import Base64Bytes, Field
from typing_extensions import TypedDict

from cdad.common.errors import CdadError
from cdad.intake.pixels.decode import thumbnail
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, Placed, stamp
from cdad.project.batches import Items
from cdad.project.columns import parts_by_name
from cdad.project.edits.arrivals import merges_to_offer
from cdad.project.edits.cleaning import Side
from cdad.project.fitted import ProjectClassifier
from cdad.project.store import Project
from cdad.queries import maps, overview, quality, search, seeing
from cdad.queries.checks import source_labels
from cdad.queries.evaluate import has_true_classes
from cdad.queries.gallery import Gallery, Query, gallery, matching, needs_review
from cdad.queries.levels import levels_of, shown_columns
from cdad.queries.overview import data_url
from cdad.ui.calls.needs import Desk, Images, Posted, Viewer, existing_rows, with_labels

_MOST_SEARCHES = 12  # Their scores are kept, so that paging and editing do not search again.
_SECONDS_A_CALL = 2
_MOST_VALUES = 1000  # Of a column.
router = APIRouter()


@dataclass(frozen=True)
class ReviewCard(overview.Card):
    stamp: int
    checked: int
    named: bool
    example: int | None  # The most typical of its source rows.
    confidence: float | None


class Stamped(TypedDict):
    """A batch or a column. Its key changes with what it holds."""

    name: str
    key: str


class Overview(TypedDict):
    version: str
    summary: str
    quality: quality.Quality
    batches: list[Stamped]
    columns: list[Stamped]
    cards: list[ReviewCard]
    merges: list[tuple[int, int]]  # A new category, and a class added later that it looks like.
    count: int
    aside: int
    rejected: int
    corrected: int
    checked: int
    doubtful: int
    disputed: int
    junk: int
    suspects: int  # Source images that look like another class.
    unlabelled: int  # Source images that have lost their label.
    moved: int
    labelled: bool
    trained: bool
    undo: str
    undoesBatch: bool
    labels: dict[Side, list[int]]  # Of the images on the map.


class Searched(TypedDict, total=False):
    sought: str  # The picture.
    unread: int  # The images that it has yet to read.
    problem: str


class SearchedGallery(Gallery, Searched):
    pass


class Review(TypedDict):
    overview: Overview | None
    gallery: SearchedGallery


@router.post("/review")
def review(desk: Viewer, query: Posted[Query], known: Posted[str | None] = None) -> Review:
    """The cards and the gallery of one moment. A page that has the cards gets none."""
    entry, assignments = desk.project.log.latest()
    version = desk.version(entry)
    scores, searched = _search(desk, query)
    if searched and scores is None:
        query = query.model_copy(update={"rows": []})
    return {
        "overview": None if version == known else _overview(desk, version, assignments),
        "gallery": {**gallery(desk.editor, assignments, query, scores), **searched},
    }


class Matches(TypedDict):
    version: str
    images: Images


@router.post("/every_image")
def every_image(desk: Viewer, query: Posted[Query]) -> Matches:
    entry, assignments = desk.project.log.latest()
    rows = matching(desk.editor, assignments, query)
    return {"version": desk.version(entry), "images": with_labels(assignments, rows)}


class Notes(TypedDict):
    skipped: list[tuple[str, str, str]]
    skippedCount: int
    scorable: bool


@router.post("/notes")
def notes(desk: Viewer) -> Notes:
    skipped, scorable = desk.project.skipped(), has_true_classes(desk.project)
    return {"skipped": skipped[:200], "skippedCount": len(skipped), "scorable": scorable}


class Dots(TypedDict):
    x: list[float]
    y: list[float]
    rows: list[int]
    among: list[int]  # Each one's place among the images on the map.
    paths: list[str]


@router.post("/points")
def points(desk: Viewer, layout: Posted[maps.Kind], when: Posted[maps.When]) -> dict[Side, Dots]:
    def dots(items: Items, rows: np.ndarray, places: np.ndarray) -> Dots:
        x, y = places.astype(float).round(3).T.tolist()
        among = np.searchsorted(maps.mapped_rows(items), rows).tolist()
        return Dots(x=x, y=y, rows=rows.tolist(), among=among, paths=items.paths_of(rows))

    project = desk.project
    source, target = maps.positions(project, layout, when)
    return {"source": dots(project.source, *source), "target": dots(project.target, *target)}


class ColumnValues(TypedDict):
    names: list[str]
    sizes: list[int]
    mapped: list[int]  # The place among those of each image on the map.
    isSeries: bool


@router.post("/column")
def column(desk: Viewer, name: Posted[str]) -> ColumnValues:
    levels = levels_of(desk.project, name)
    if len(levels.values) > _MOST_VALUES:
        return {"names": [], "sizes": [], "mapped": [], "isSeries": False}
    return {
        "names": levels.names,
        "sizes": np.bincount(levels.codes, minlength=len(levels.values)).tolist(),
        "mapped": levels.codes[maps.mapped_rows(desk.project.target)].tolist(),
        "isSeries": levels.is_a_series,
    }


@router.post("/pictures")
def pictures(
    desk: Viewer, side: Posted[Side], rows: Posted[Annotated[list[int], Field(max_length=200)]]
) -> list[str]:
    items = desk.project.items[side]
    return list(map(data_url, items.thumbnails(existing_rows(items, rows))))


@router.post("/search_picture")
def search_picture(desk: Viewer, name: Posted[str], data: Posted[Base64Bytes]) -> str:
    """Returns what a query knows it by."""
    project, site, key = desk.project, desk.site, secrets.token_hex(8)
    image = search.picture_in(data, name, site.config.limits, project)
    with site.heavy:
        scores = search.by_picture(project, image, site.config.device)
    _keep(project, ("picture", key), (scores, {"sought": data_url(thumbnail(image))}))
    return key


@router.post("/warm_up")
def warm_up(desk: Viewer) -> None:
    """What the first edit and the inspector would otherwise wait for."""
    ProjectClassifier(desk.project, desk.project.assignments())
    with desk.site.heavy:
        seeing.model_of(desk.project, desk.site.config.device)


@router.post("/warm_words")
def warm_words(desk: Viewer) -> None:
    with desk.site.heavy:
        search.warm_up(desk.project)


def _overview(desk: Desk, version: str, assignments: Assignments) -> Overview:
    project, last = desk.project, desk.editor.undoable()
    keys = parts_by_name(project.database)
    return {
        "version": version,
        "summary": overview.summary(assignments),
        "quality": quality.review(project, assignments),
        "batches": [{"name": b.name, "key": b.key} for b in project.target.batches],
        "columns": [
            {"name": name, "key": keys[name][-1] + str(len(keys[name])) if name in keys else ""}
            for name in shown_columns(project)
        ],
        "cards": _cards(project, assignments),
        "merges": merges_to_offer(assignments, project),
        "count": len(assignments.labels),
        "aside": assignments.sizes.get(ASIDE, 0),
        "rejected": int(assignments.rejected.sum()),
        "corrected": int(np.sum(assignments.placed != Placed.BY_MODEL.value)),
        "checked": int(assignments.checked.sum()),
        "doubtful": int(needs_review(assignments).sum()),
        "disputed": int(assignments.disputed.sum()),
        "junk": int(assignments.flawed.sum()),
        "suspects": len(source_labels.check(project, assignments).findings),
        "unlabelled": int(np.sum(assignments.source == UNASSIGNED)),
        "moved": last.moved if last else 0,
        "labelled": bool(len(assignments.classes)),
        "trained": maps.has_before(project),
        "undo": last.action if last else "",
        "undoesBatch": last is not None and last.kind == "batch",
        "labels": {
            "target": assignments.labels[maps.mapped_rows(project.target)].tolist(),
            "source": assignments.source[maps.mapped_rows(project.source)].tolist(),
        },
    }


def _cards(project: Project, assignments: Assignments) -> list[ReviewCard]:
    def most_typical() -> dict[int, int]:
        features = project.source.features
        return {
            label: overview.previews(features, np.flatnonzero(assignments.source == label), 1)[0]
            for label in assignments.classes.tolist()
        }

    examples = project.remembered("examples", stamp(assignments.source), most_typical)
    named, checked = {c.id for c in assignments.categories if c.named}, assignments.checked
    return [
        ReviewCard(
            **vars(card),
            stamp=stamp(rows := assignments.members[card.id]),
            checked=int(checked[rows].sum()),
            named=card.id in named,
            example=examples.get(card.id),
            confidence=float(assignments.confidence[rows].mean()) if len(rows) else None,
        )
        for card in overview.cards(project, assignments, samples=4)
    ]


_Result = tuple[np.ndarray | None, Searched]  # With the scores, once there are any.


def _search(desk: Desk, query: Query) -> _Result:
    project, device = desk.project, desk.site.config.device
    if query.picture:
        lost = Searched(problem="That picture is no longer on the server. Choose it again.")
        return _kept(project).get(("picture", query.picture), (None, lost))
    if not query.words:
        return None, {}
    if found := _kept(project).get(("words", query.words)):
        return found
    try:
        with desk.site.heavy:
            if unread := search.read_for_words(project, device, _SECONDS_A_CALL):
                return None, {"unread": unread}
            scores = search.by_words(project, query.words, device)
    except CdadError as error:
        return None, {"problem": str(error)}
    return _keep(project, ("words", query.words), (scores, {}))


def _kept(project: Project) -> dict[tuple[str, str], _Result]:
    return project.remembered(_kept, None, dict)


def _keep(project: Project, key: tuple[str, str], result: _Result) -> _Result:
    kept = _kept(project)
    kept[key] = result
    for old in list(kept)[:-_MOST_SEARCHES]:
        kept.pop(old, None)
    return result
