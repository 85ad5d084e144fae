"""Which images the gallery shows, in what order, and the kinds of image inside a category."""

from functools import lru_cache, partial
from typing import Any, Literal, NotRequired

import numpy as np
from pydantic import BaseModel, NonNegativeInt
from typing_extensions import TypedDict

from cdad.intake.layouts.classes import clean_name
from cdad.model.geometry import best_split
from cdad.project.arrays import Rows
from cdad.project.assignments import ASIDE, UNASSIGNED, Assignments, among, stamp
from cdad.project.batches import Items
from cdad.project.editor import Editor
from cdad.project.log import CATEGORY, STANDING
from cdad.project.store import Project
from cdad.queries.levels import has_column, levels_of, natural, ranks_of, values_of
from cdad.queries.likeness import likeness_to, typicality
from cdad.queries.overview import previews

_MOST = 4
_FEWEST_TO_CUT, _MOST_TO_CUT = 6, 20_000  # A sub-group travels in the address.
_PREVIEWS = 3
PAGE_SIZE = 60
_SURE_ENOUGH = 0.7
_MOST_MEASURED = 10_000  # Of more images, the surest stand for the most typical.


class Dissent(TypedDict):
    """An earlier reviewer's answer, until someone decides."""

    label: int
    by: str


class Tile(TypedDict):
    row: int
    path: str
    label: int
    runnerUp: int
    confidence: float
    byHand: bool
    by: str
    rejected: bool
    home: str | None
    dissent: Dissent | None
    was: NotRequired[str | None]  # The category that it has just left.
    value: NotRequired[str]  # In the query's column.


class Subgroup(TypedDict):
    rows: list[int]
    previews: list[int]


class Gallery(TypedDict):
    count: int
    hidden: int  # How many more the view holds without its filters.
    page: int
    pages: int
    items: list[Tile]
    groups: list[Subgroup]


def subgroups(features: Rows, rows: np.ndarray) -> list[Subgroup]:
    """Largest first. Empty if the rows do not come apart."""
    if len(rows) > _MOST_TO_CUT:
        return []
    members, groups = features[rows], [np.arange(len(rows))]
    while len(groups) < _MOST:
        cuts = [
            (*best_split(members, group), index)
            for index, group in enumerate(groups)
            if len(group) >= _FEWEST_TO_CUT
        ]
        if not (cuts := [cut for cut in cuts if len(cut[1])]):
            break
        _, leaving, index = max(cuts, key=lambda cut: cut[0])
        groups[index : index + 1] = [np.setdiff1d(groups[index], leaving), leaving]
    return [
        {"rows": rows[group].tolist(), "previews": previews(features, rows[group], _PREVIEWS)}
        for group in sorted(groups, key=len, reverse=True)
        if len(groups) > 1
    ]


class Query(BaseModel):
    category: int | None = None
    rows: list[int] | None = None
    like: NonNegativeInt | None = None
    review: bool = False
    moved: bool = False
    disputed: bool = False
    batch: str | None = None
    text: str = ""
    group: str | None = None
    column: str | None = None  # With a `value`, only its images. It is also what `sort` may go by.
    value: str | None = None
    words: str | None = None  # For these two, the caller gives the scores.
    picture: str | None = None
    sort: Literal["typical", "odd", "uncertain", "name", "column"] = "typical"
    page: NonNegativeInt = 0


def gallery(
    editor: Editor, assignments: Assignments, query: Query, scores: np.ndarray | None = None
) -> Gallery:
    project, rows = editor.project, matching(editor, assignments, query)
    count, keys = (
        len(rows),
        _order(project, assignments, rows, query) if scores is None else -scores[rows],
    )
    pages = max(1, -(-count // PAGE_SIZE))
    page = min(query.page, pages - 1)
    if (end := (page + 1) * PAGE_SIZE) < count:  # Sorting a million takes a while.
        early = keys <= np.partition(keys, end)[end]
        rows, keys = rows[early], keys[early]
    shown = rows[np.argsort(keys, kind="stable")][end - PAGE_SIZE : end].tolist()
    was = _last_moved(editor, assignments) if query.moved else {}
    items = tiles(project, assignments, shown)
    for item in items:
        item["was"] = was.get(item["row"])
    if query.column and has_column(project, query.column):
        for item, value in zip(items, values_of(project, query.column, shown), strict=True):
            item["value"] = value
    groups = []
    if query.category != ASIDE and query.category in assignments.members:
        members = assignments.members[query.category]
        cut = partial(subgroups, project.target.features, members)
        groups = project.remembered(subgroups, stamp(members), cut)
    unfiltered = query.model_copy(update={"batch": None, "value": None, "text": ""})
    hidden = 0 if unfiltered == query else len(matching(editor, assignments, unfiltered)) - count
    return Gallery(count=count, hidden=hidden, page=page, pages=pages, items=items, groups=groups)


def _order(
    project: Project, assignments: Assignments, rows: np.ndarray, query: Query
) -> np.ndarray:
    if (like := query.like) is not None and like < len(assignments.labels):
        return -project.remembered(likeness_to, like, partial(likeness_to, project, like))[rows]
    if query.review or query.sort == "uncertain":
        return assignments.confidence[rows] - assignments.rejected[rows]
    if query.sort == "name":
        return _name_ranks(project.target)[rows]
    if query.sort == "column" and query.column and has_column(project, query.column):
        return ranks_of(project, query.column)[rows]
    is_many = len(rows) > _MOST_MEASURED
    fits = assignments.confidence[rows] if is_many else typicality(project, assignments, rows)
    return fits if query.sort == "odd" else -fits


def needs_review(assignments: Assignments) -> np.ndarray:
    unchecked = ~assignments.by_hand & (assignments.labels != ASIDE) & ~assignments.flawed
    return unchecked & ((assignments.confidence < _SURE_ENOUGH) | assignments.rejected)


def _last_moved(editor: Editor, assignments: Assignments) -> dict[int, str]:
    """The rows that the reviewer's last refit or answer moved, with the categories they left."""
    log = editor.project.log
    entry = log.last_by(editor.own_ids(), f"moved AND {STANDING}")
    if not entry or not (cells := (change := log.change(entry)).cells.get("labels")):
        return {}
    gone = {id_: then[1] for id_, (then, _) in change.facts_about(CATEGORY).items() if then}
    names, unasked = assignments.names() | gone, np.isin(cells.ids, change.moved)
    rows, there = editor.project.target.find(cells.ids[unasked])
    left = cells.before[unasked][there].tolist()
    return {row: names.get(label, "") for row, label in zip(rows.tolist(), left, strict=True)}


def tiles(project: Project, assignments: Assignments, rows: list[int]) -> list[Tile]:
    names = {
        category.id: category.name for category in (*assignments.categories, *assignments.retired)
    }
    reviewers, by_hand = project.reviewers(), assignments.by_hand
    return [
        {
            "row": row,
            "path": path,
            "label": int(assignments.labels[row]),
            "runnerUp": int(assignments.runner_up[row]),
            "confidence": float(assignments.confidence[row]),
            "byHand": bool(by_hand[row]),
            "by": reviewers[assignments.by[row]],
            "rejected": bool(assignments.rejected[row]),
            "home": names.get(assignments.homes[row]),
            "dissent": None
            if assignments.dissent[row] == UNASSIGNED
            else {
                "label": int(assignments.dissent[row]),
                "by": reviewers[assignments.dissenter[row]],
            },
        }
        for row, path in zip(rows, project.target.paths_of(rows), strict=True)
    ]


@lru_cache(maxsize=4)
def _name_ranks(items: Items) -> np.ndarray:
    paths = items.paths
    return np.argsort(sorted(range(len(paths)), key=lambda row: natural(paths[row])))


@lru_cache(maxsize=4)
def _plain_paths(items: Items) -> list[str]:
    return [clean_name(path).casefold() for path in items.paths]


def matching(editor: Editor, assignments: Assignments, query: Query) -> np.ndarray:
    target, shown = editor.project.target, np.ones(len(assignments.labels), dtype=bool)

    def keep(rows: Any) -> None:
        shown[np.isin(np.arange(len(shown)), rows, invert=True)] = False

    if query.category is not None:
        shown &= (
            assignments.rejected
            if query.category == UNASSIGNED
            else assignments.labels == query.category
        )
    if query.rows is not None:
        keep(query.rows)
    if query.batch is not None:
        keep(next((target.rows(b) for b in target.batches if b.name == query.batch), []))
    if query.group is not None:
        shown &= among(
            assignments.labels, [c.id for c in assignments.categories if c.group == query.group]
        )
    if query.column and query.value is not None and has_column(editor.project, query.column):
        levels = levels_of(editor.project, query.column)
        shown &= (np.array(levels.names, object) == query.value)[levels.codes]
    if (query.words or query.picture) and query.category != ASIDE:
        shown &= assignments.labels != ASIDE
    if query.review:
        shown &= needs_review(assignments)
    if query.disputed:
        shown &= assignments.disputed
    if query.moved:
        keep(list(_last_moved(editor, assignments)))
    if text := clean_name(query.text).casefold():
        shown &= np.array([text in path for path in _plain_paths(target)])
    return np.flatnonzero(shown)
